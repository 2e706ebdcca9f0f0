use std::net::IpAddr;

/// A hash that is equal on every instance and in every version: FNV-1a, then a shift and a multiply
/// so that the last byte reaches the high bits.
#[inline]
pub fn stable_hash(bytes: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325, step);
    (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The tenant that an address, or its /64, stands for. It differs from the hash of the same bytes as a name,
/// or 97.99.109.101 would be `acme`.
#[inline]
pub fn address_key(address: IpAddr) -> u64 {
    !match address {
        IpAddr::V4(address) => stable_hash(&address.octets()),
        IpAddr::V6(address) => stable_hash(&address.octets()[..8]),
    }
}

use std::net::IpAddr;

/// A hash that is equal on every instance and in every version: XXH3.
#[inline]
pub fn stable_hash(bytes: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes)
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

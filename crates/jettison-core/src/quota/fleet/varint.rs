//! The numbers of which messages are made. Reading consumes its input, and gives `None` if it is cut short.

pub(super) fn write_key(out: &mut Vec<u8>, key: u64) {
    out.extend(key.to_le_bytes());
}

pub(super) fn read_key(input: &mut &[u8]) -> Option<u64> {
    let (key, rest) = input.split_first_chunk()?;
    *input = rest;
    Some(u64::from_le_bytes(*key))
}

/// Zigzag LEB128: seven bits to a byte, with the sign in the lowest.
pub(super) fn write(out: &mut Vec<u8>, number: i64) {
    let mut rest = (number << 1 ^ number >> 63) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub(super) fn read(input: &mut &[u8]) -> Option<i64> {
    let mut bits = 0;
    for shift in (0..64).step_by(7) {
        let byte = input.split_off_first()?;
        bits |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some((bits >> 1) as i64 ^ -((bits & 1) as i64));
        }
    }
    None
}

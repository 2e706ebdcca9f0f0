//! Route classes: which requests are expected to take about the same time.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use http::Method;

pub(super) const HASHER: FixedState = FixedState::with_seed(0);

/// Deeper segments name things more often than kinds of work, and would only multiply classes.
pub(super) const DEPTH: usize = 8;

/// Hashes a route and a method, with the shape of the path if its `segments` are given.
#[inline]
pub(super) fn class<'p>(
    route: u64,
    method: &Method,
    segments: Option<impl Iterator<Item = &'p [u8]>>,
) -> u64 {
    let mut hasher = HASHER.build_hasher();
    hasher.write_u64(route);
    hasher.write(method.as_str().as_bytes());
    if let Some(segments) = segments {
        segments.take(DEPTH).for_each(|segment| hasher.write(if is_id(segment) { b"/" } else { segment }));
    }
    hasher.finish()
}

/// Whether a segment looks like a value (a number, UUID, hash, date, address, title) and not like a name in
/// the service's code (`users`, `v2`, `oauth2`, `shop.v1.Cart`). A wrong yes only merges two classes.
#[inline]
pub(super) fn is_id(segment: &[u8]) -> bool {
    let counts = segment.iter().fold(0, |counts: u64, &byte| counts.wrapping_add(KINDS[usize::from(byte)]));
    let [digits, hyphens, not_hex, free_text] =
        [0, 16, 32, 48].map(|shift| usize::from((counts >> shift) as u16));
    let is_number = digits > 0 && digits + hyphens == segment.len();
    is_number || digits >= 2 || hyphens >= 3 || free_text > 0 || (not_hex == 0 && segment.len() >= 7)
}

/// Four counts of 16 bits for each byte, so that one sum counts them all. A URI is shorter than 65,536 bytes.
const KINDS: [u64; 256] = {
    let (mut kinds, mut index) = ([0; 256], 0);
    while index < 256 {
        let byte = index as u8;
        kinds[index] = byte.is_ascii_digit() as u64
            | ((byte == b'-') as u64) << 16
            | ((!byte.is_ascii_hexdigit() && byte != b'-') as u64) << 32
            | ((!byte.is_ascii_graphic() || byte == b'@') as u64) << 48;
        index += 1;
    }
    kinds
};

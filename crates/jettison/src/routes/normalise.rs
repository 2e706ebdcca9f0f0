//! Turns a request's path into the segments that the service will see.

use percent_encoding::percent_decode_str;

/// Whether every server reads the path as it is written, apart from repeated slashes.
#[inline]
pub(super) fn is_plain(path: &str) -> bool {
    const SUSPECT: [bool; 256] = {
        let mut table = [false; 256];
        (table[b'.' as usize], table[b'%' as usize], table[b';' as usize], table[b'\\' as usize]) =
            (true, true, true, true);
        table
    };
    // Most paths pass the first test, which costs one load for each byte.
    !path.bytes().fold(false, |suspect, byte| suspect | SUSPECT[usize::from(byte)])
        || !(path.starts_with('.') || path.contains("/.") || path.bytes().any(|byte| b"%;\\".contains(&byte)))
}

/// The segments of a plain path.
#[inline]
pub(super) fn split(path: &str) -> impl Iterator<Item = &[u8]> + Clone {
    path.as_bytes().split(|byte| *byte == b'/').filter(|segment| !segment.is_empty())
}

/// The reading of RFC 3986: only a written `/` separates, and `..` can remove an empty segment.
pub(super) fn strictly(path: &str) -> Vec<Vec<u8>> {
    resolve_dots(path.split('/').map(|segment| percent_decode_str(segment).collect()))
}

/// The reading of lenient servers: `%2F` and `\` separate too, slashes merge, and `;parameters` are dropped.
pub(super) fn laxly(path: &str) -> Vec<Vec<u8>> {
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    let names =
        decoded.split(|byte| b"/\\".contains(byte)).filter_map(|s| s.split(|byte| *byte == b';').next());
    resolve_dots(names.filter(|name| !name.is_empty()).map(<[u8]>::to_vec))
}

fn resolve_dots(segments: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    let mut resolved = Vec::new();
    for segment in segments {
        match segment.as_slice() {
            b"." => {}
            b".." => drop(resolved.pop()),
            _ => resolved.push(segment),
        }
    }
    resolved.retain(|segment| !segment.is_empty());
    resolved
}

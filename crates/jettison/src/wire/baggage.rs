//! The `criticality` member of W3C baggage: `key=value;property, key=value`, over one or more lines.

use http::{HeaderMap, HeaderValue};
use jettison_core::Level;

use super::{BAGGAGE, set};

/// The value of the first `criticality` member in one header line.
pub(super) fn level_claim(line: &HeaderValue) -> Option<&[u8]> {
    members(line).find_map(claim)
}

/// Makes the baggage name no level but `level`. Other members are kept as they are.
pub(super) fn correct(headers: &mut HeaderMap, level: Level) {
    let all = || headers.get_all(BAGGAGE).into_iter().flat_map(members);
    if all().filter_map(claim).all(|claimed| claimed == level.name().as_bytes()) {
        return;
    }
    // First, because propagators drop members from the end of a list that is too long.
    let mut line = format!("criticality={level}").into_bytes();
    for member in all().filter(|member| claim(member).is_none()) {
        line.push(b',');
        line.extend_from_slice(member);
    }
    set(headers, BAGGAGE, HeaderValue::from_bytes(&line).expect("made of parts of header values"));
}

fn members(line: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    line.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii).filter(|member| !member.is_empty())
}

fn claim(member: &[u8]) -> Option<&[u8]> {
    let (key, rest) = member.split_at(member.iter().position(|byte| *byte == b'=')?);
    let value = rest[1..].split(|byte| *byte == b';').next()?;
    is_level_key(key.trim_ascii()).then(|| value.trim_ascii())
}

/// Some propagators percent-decode keys, so an encoded spelling must not slip past.
fn is_level_key(key: &[u8]) -> bool {
    let name = b"criticality";
    key.eq_ignore_ascii_case(name)
        || key.contains(&b'%')
            && percent_encoding::percent_decode(key)
                .collect::<Vec<_>>()
                .trim_ascii()
                .eq_ignore_ascii_case(name)
}

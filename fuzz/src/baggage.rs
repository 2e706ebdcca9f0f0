//! Once a level is written, no reader finds another in the baggage, and the other members are untouched.

use http::{HeaderMap, HeaderValue};
use jettison::{Level, wire};
use percent_encoding::percent_decode;

use crate::Target;

pub const TARGET: Target = Target {
    name: "baggage",
    words: &[
        "criticality=",
        ",criticality=",
        "criticality",
        "Criticality",
        "%63riticality",
        "critical_plus",
        "critical",
        "sheddable",
        "user=7",
        "=",
        ",",
        ";",
        " ",
        "\t",
        "%20",
        "%2C",
        "%3D",
        "%",
        "\"",
        "é",
        "\n",
    ],
    properties,
};

fn properties(input: &[u8]) -> bool {
    let lines = input.split(|&byte| byte == b'\n').filter_map(|line| HeaderValue::from_bytes(line).ok());
    let sent: HeaderMap = lines.map(|line| (wire::BAGGAGE, line)).collect();
    for level in [Level::Critical, Level::Sheddable] {
        let mut written = sent.clone();
        wire::write_level(&mut written, level);
        assert_corrected(&sent, &written, level);
        let mut again = written.clone();
        wire::write_level(&mut again, level);
        assert_eq!(again, written);
    }
    !members(&sent).0.is_empty()
}

pub fn assert_corrected(sent: &HeaderMap, written: &HeaderMap, level: Level) {
    let ((claims, others), (levels, kept)) = (members(sent), members(written));
    assert!(levels.iter().all(|named| named == level.name().as_bytes()), "{written:?}");
    assert_eq!(levels.is_empty(), claims.is_empty());
    assert_eq!(kept, others);
}

/// The levels that the most lenient propagator would find, and the other members.
fn members(headers: &HeaderMap) -> (Vec<Vec<u8>>, Vec<&[u8]>) {
    let (mut levels, mut others) = (Vec::new(), Vec::new());
    let all =
        headers.get_all(wire::BAGGAGE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    for member in all.map(<[u8]>::trim_ascii).filter(|member| !member.is_empty()) {
        let pair = member.split(|&byte| byte == b';').next().unwrap_or_default();
        let mut halves = pair.splitn(2, |&byte| byte == b'=').map(|half| {
            let decoded: Vec<_> = percent_decode(half).collect();
            decoded.trim_ascii().to_ascii_lowercase()
        });
        match (halves.next(), halves.next()) {
            (Some(key), Some(value)) if key == b"criticality" => levels.push(value),
            _ => others.push(member),
        }
    }
    (levels, others)
}

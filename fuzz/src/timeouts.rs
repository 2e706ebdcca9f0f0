//! A timeout means what its digits say, and what is passed on is never longer.

use std::time::Duration;

use http::HeaderValue;
use jettison::wire::Timeout;

use crate::Target;

pub const TARGET: Target = Target {
    name: "timeouts",
    words: &[
        "0",
        "1",
        "7",
        "250",
        "99999999",
        "18446744073709551615",
        "H",
        "M",
        "S",
        "m",
        "u",
        "n",
        " ",
        "-",
        "+",
        ".",
    ],
    properties,
};

/// Beyond this, any reading that is as long will do.
pub const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
/// What ten digits of milliseconds can say.
const LONGEST_WRITTEN: Duration = Duration::from_millis(9_999_999_999);
const MILLI: Duration = Duration::from_millis(1);

fn properties(input: &[u8]) -> bool {
    let Ok(value) = HeaderValue::from_bytes(input) else { return false };
    let mut understood = false;
    for header in Timeout::ALL {
        let read = header.parse(&value);
        assert_eq!(read.map(|read| read.min(CENTURY)), meaning(header, &value), "{header:?}");
        let Some(read) = read else { continue };
        understood = true;
        for next in Timeout::ALL {
            let passed_on = next.parse(&next.format(read)).expect("what is written can be read");
            assert!(!passed_on.is_zero() && passed_on <= read.max(MILLI), "{next:?} has {passed_on:?}");
            assert!(
                passed_on + MILLI.max(read / 10_000) >= read.min(LONGEST_WRITTEN),
                "{next:?} has {passed_on:?}"
            );
        }
    }
    understood
}

/// The same reading by other means: text, and integers that are wide enough.
pub fn meaning(header: Timeout, value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?.trim();
    let (digits, unit) = match header {
        Timeout::Grpc => text.split_at(text.len().checked_sub(1)?),
        _ => (text, "m"),
    };
    let units = [
        ("n", 1),
        ("u", 1000),
        ("m", 1_000_000),
        ("S", 1_000_000_000),
        ("M", 60_000_000_000),
        ("H", 3_600_000_000_000),
    ];
    let (_, nanos): (_, u128) = units.into_iter().find(|(name, _)| *name == unit)?;
    let digits = Some(digits.trim()).filter(|it| !it.is_empty() && it.chars().all(|c| c.is_ascii_digit()))?;
    let nanos = digits.parse().unwrap_or(u128::MAX).saturating_mul(nanos).min(CENTURY.as_nanos());
    (nanos > 0 || header != Timeout::Envoy).then(|| Duration::from_nanos(nanos as u64))
}

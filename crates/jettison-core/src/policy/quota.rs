use std::str::FromStr;
use std::time::Duration;

use super::value::{InvalidValue, parse_duration, written_as_text};

const EXPECTED: InvalidValue = InvalidValue(
    "expected requests in a period (\"100/s\", \"5000/10m\"), worker time in a period (\"30s/min\"), \
     or \"unlimited\"",
);

/// How much a tenant may use. One period's amount may be used at once, and comes back evenly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quota {
    /// `unlimited`.
    Unlimited,
    /// A number of requests, such as `100/s`.
    Requests {
        /// How many.
        count: u32,
        /// In what period.
        per: Duration,
    },
    /// An amount of worker time, such as `30s/min`. A request is charged the time that it held its slot.
    Cost {
        /// How much.
        time: Duration,
        /// In what period.
        per: Duration,
    },
}

impl Quota {
    /// This many requests a second.
    pub const fn per_second(count: u32) -> Self {
        Self::Requests { count, per: Duration::from_secs(1) }
    }
}

impl FromStr for Quota {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if text == "unlimited" {
            return Ok(Self::Unlimited);
        }
        let (amount, period) = text.split_once('/').ok_or(EXPECTED)?;
        let (amount, period) = (amount.trim(), period.trim());
        let one = if period.starts_with(char::is_alphabetic) { "1" } else { "" };
        let per = parse_duration(&format!("{one}{period}")).map_err(|_| EXPECTED)?;
        if per < Duration::from_millis(1) {
            return Err(InvalidValue("a quota's period is at least a millisecond"));
        }
        match amount.parse() {
            Ok(count) => Ok(Self::Requests { count, per }),
            Err(_) => parse_duration(amount).map(|time| Self::Cost { time, per }).map_err(|_| EXPECTED),
        }
    }
}

written_as_text!(Quota, "100/s", "5000/10m", "30s/min", "unlimited");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotas_are_read_in_requests_and_in_worker_time() {
        let seconds = Duration::from_secs;
        assert_eq!("100/s".parse(), Ok(Quota::per_second(100)));
        assert_eq!("0 / day".parse(), Ok(Quota::Requests { count: 0, per: seconds(86_400) }));
        assert_eq!("5000/10m".parse(), Ok(Quota::Requests { count: 5000, per: seconds(600) }));
        assert_eq!("30s/min".parse(), Ok(Quota::Cost { time: seconds(30), per: seconds(60) }));
        for wrong in ["100", "/s", "100/", "-1/s", "0.5/s", "100/0s", "1/us", "100/fortnight", "5000000000/s"]
        {
            assert!(wrong.parse::<Quota>().is_err(), "{wrong}");
        }
    }
}

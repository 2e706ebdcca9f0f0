use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::{formatted, number, set};

/// A header that says how much time a request has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    /// `request-timeout-ms`
    Request,
    /// `grpc-timeout`
    Grpc,
    /// `connect-timeout-ms`
    Connect,
    /// `x-envoy-expected-rq-timeout-ms`
    Envoy,
}

/// gRPC's units, the finest first, in nanoseconds.
const GRPC_UNITS: [(u8, u64); 6] = [
    (b'n', 1),
    (b'u', 1_000),
    (b'm', 1_000_000),
    (b'S', 1_000_000_000),
    (b'M', 60_000_000_000),
    (b'H', 3_600_000_000_000),
];
/// gRPC allows eight digits, and Connect ten.
const GRPC_MOST: u128 = 99_999_999;
const MILLIS_MOST: u128 = 9_999_999_999;

impl Timeout {
    /// Every such header.
    pub const ALL: [Self; 4] = [Self::Request, Self::Grpc, Self::Connect, Self::Envoy];

    /// The header's name.
    pub const fn name(self) -> HeaderName {
        match self {
            Self::Request => const { HeaderName::from_static("request-timeout-ms") },
            Self::Grpc => const { HeaderName::from_static("grpc-timeout") },
            Self::Connect => const { HeaderName::from_static("connect-timeout-ms") },
            Self::Envoy => const { HeaderName::from_static("x-envoy-expected-rq-timeout-ms") },
        }
    }

    /// The time that `value` gives, or `None` if it is malformed or means "no timeout".
    pub fn parse(self, value: &HeaderValue) -> Option<Duration> {
        let text = value.as_bytes().trim_ascii();
        match self {
            Self::Request | Self::Connect => number(text).map(Duration::from_millis),
            // To Envoy, zero means that there is no timeout.
            Self::Envoy => number(text).filter(|millis| *millis > 0).map(Duration::from_millis),
            Self::Grpc => {
                let (unit, digits) = text.split_last()?;
                let (_, nanos) = GRPC_UNITS.into_iter().find(|(letter, _)| letter == unit)?;
                Some(Duration::from_nanos(number(digits)?.saturating_mul(nanos)))
            }
        }
    }

    /// Writes `left`, rounded down but never to zero, which some readers take for "no timeout".
    pub fn format(self, left: Duration) -> HeaderValue {
        if self != Self::Grpc {
            return HeaderValue::from(left.as_millis().clamp(1, MILLIS_MOST) as u64);
        }
        let counts =
            GRPC_UNITS.into_iter().map(|(letter, nanos)| (left.as_nanos() / u128::from(nanos), letter));
        let (count, letter) =
            counts.skip(1).find(|(count, _)| *count <= GRPC_MOST).unwrap_or((GRPC_MOST, b'H'));
        formatted(format_args!("{}{}", count.max(1), char::from(letter)))
    }

    /// Sets this header to `left`.
    pub fn write(self, headers: &mut HeaderMap, left: Duration) {
        set(headers, self.name(), self.format(left));
    }
}

/// Sets `request-timeout-ms`, and every other timeout header that is present, to `left`.
pub fn shorten_timeouts(headers: &mut HeaderMap, left: Duration) {
    for timeout in Timeout::ALL {
        if timeout == Timeout::Request || headers.contains_key(timeout.name()) {
            timeout.write(headers, left);
        }
    }
}

//! The headers that carry a request's labels, and the answers that carry refusals.

mod baggage;
mod claims;
mod refusal;
mod timeout;

use std::fmt;
use std::io::Write;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use jettison_core::Level;
pub(crate) use jettison_core::stable_hash;

pub(crate) use self::claims::Claims;
pub use self::refusal::{Code, refusal_response};
pub use self::timeout::{Timeout, shorten_timeouts};

/// The request's level.
pub const CRITICALITY: HeaderName = HeaderName::from_static("criticality");
/// W3C baggage, whose `criticality` member also carries the level.
pub const BAGGAGE: HeaderName = HeaderName::from_static("baggage");
/// Whose request it is.
pub const TENANT: HeaderName = HeaderName::from_static("jettison-tenant");
/// The task that the request belongs to.
pub const COHORT: HeaderName = HeaderName::from_static("jettison-cohort");
/// How many earlier attempts there were.
pub const ATTEMPT: HeaderName = HeaderName::from_static("jettison-attempt");
/// How many calls of this level the caller has held back since the last that it sent.
pub const HELD_BACK: HeaderName = HeaderName::from_static("jettison-held-back");
/// Asks the service for its cheap answer. Never accepted from a caller.
pub const DEGRADE: HeaderName = HeaderName::from_static("jettison-degrade");
/// Marks a probe of `jettison trace`, by its number.
pub const PROBE: HeaderName = HeaderName::from_static("jettison-probe");
/// On a response: this hop did no work, for the reason given.
pub const REFUSED: HeaderName = HeaderName::from_static("jettison-refused");
/// On a response: `no` tells callers further up not to retry.
pub const RETRY: HeaderName = HeaderName::from_static("jettison-retry");
/// On a response, beside `jettison-retry: no`: whether the call that was given up met `overload`, a `limit` or a
/// `failure`.
pub const CAUSE: HeaderName = HeaderName::from_static("jettison-cause");
/// On a response: this is a route's fallback, in place of a refusal for the reason given.
pub const FALLBACK: HeaderName = HeaderName::from_static("jettison-fallback");
/// gRPC's status code.
pub const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
/// gRPC's pause before a retry. A negative one means no retry.
pub const GRPC_PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");

/// How a caller expects to be answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    /// With an HTTP status.
    #[default]
    Http,
    /// With a `grpc-status`.
    Grpc,
}

impl Protocol {
    /// Tells the protocol from a request's or a response's `content-type`.
    pub fn of(headers: &HeaderMap) -> Self {
        headers.get(CONTENT_TYPE).map_or(Self::Http, Self::of_content_type)
    }

    /// gRPC-Web is left to HTTP, since its clients map HTTP statuses themselves.
    pub(crate) fn of_content_type(value: &HeaderValue) -> Self {
        match strip_prefix_ignoring_case(value.as_bytes(), "application/grpc") {
            Some([] | [b'+' | b';', ..]) => Self::Grpc,
            _ => Self::Http,
        }
    }
}

/// Writes the level into `criticality`, and into any baggage member that names a different one.
pub fn write_level(headers: &mut HeaderMap, level: Level) {
    set(headers, CRITICALITY, level_value(level));
    baggage::correct(headers, level);
}

#[inline]
pub(crate) fn level_value(level: Level) -> HeaderValue {
    match level {
        Level::CriticalPlus => const { HeaderValue::from_static(Level::CriticalPlus.name()) },
        Level::Critical => const { HeaderValue::from_static(Level::Critical.name()) },
        Level::SheddablePlus => const { HeaderValue::from_static(Level::SheddablePlus.name()) },
        Level::Sheddable => const { HeaderValue::from_static(Level::Sheddable.name()) },
    }
}

/// Like `insert`, but a map that a caller filled to its limit is left as it is, with no panic.
#[inline(always)]
pub(crate) fn set(headers: &mut HeaderMap, name: HeaderName, value: HeaderValue) {
    // A map this far from its limit has room, so the name need not be kept for a failure.
    const ROOMY: usize = 1024;
    if headers.len() < ROOMY {
        _ = headers.try_insert(name, value);
    } else if headers.try_insert(&name, value).is_err() {
        headers.remove(name);
    }
}

/// A header value from at most 64 bytes of visible text, with one allocation.
pub(crate) fn formatted(text: fmt::Arguments<'_>) -> HeaderValue {
    let mut buffer = [0; 64];
    let mut rest = &mut buffer[..];
    rest.write_fmt(text).expect("the text is at most 64 bytes");
    let length = 64 - rest.len();
    HeaderValue::from_bytes(&buffer[..length]).expect("the text is visible ASCII")
}

pub(crate) fn strip_prefix_ignoring_case<'a>(text: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix.as_bytes()).then_some(rest)
}

/// Reads decimal digits. A number too large to hold saturates.
pub(crate) fn number(text: &[u8]) -> Option<u64> {
    let digits = text.trim_ascii();
    let push = |sum: u64, digit: &u8| {
        digit.is_ascii_digit().then(|| sum.saturating_mul(10).saturating_add(u64::from(digit - b'0')))
    };
    digits.iter().try_fold(0, push).filter(|_| !digits.is_empty())
}

use std::num::NonZeroU64;
use std::time::Duration;

use http::{HeaderMap, HeaderValue};

use super::{Protocol, Timeout, baggage, number, strip_prefix_ignoring_case};

/// A throttle sends one call in a hundred at least, so a count far above that is a mistake.
const MOST_HELD_BACK: u64 = 1_000;

/// What a request's headers say, before anything is believed. Malformed values count as absent.
#[derive(Debug, Default)]
pub(crate) struct Claims<'a> {
    pub(crate) level: Option<&'a [u8]>,
    pub(crate) baggage_level: Option<&'a [u8]>,
    /// The smallest of the timeouts.
    pub(crate) timeout: Option<Duration>,
    pub(crate) tenant: Option<&'a HeaderValue>,
    pub(crate) repeats_tenant: bool,
    pub(crate) cohort: Option<&'a HeaderValue>,
    pub(crate) traceparent: Option<&'a HeaderValue>,
    pub(crate) attempt: u8,
    /// Present if the header is, and zero if that is malformed.
    pub(crate) held_back: Option<u16>,
    pub(crate) probe: Option<NonZeroU64>,
    pub(crate) protocol: Protocol,
    /// It asks for an upgrade or for server-sent events.
    pub(crate) wants_stream: bool,
    pub(crate) degrade: bool,
    /// How many `criticality` lines there are.
    pub(crate) level_lines: usize,
    /// A bit for each timeout header that is present, well-formed or not.
    timeout_headers: u8,
    /// The timeouts differ from a single `request-timeout-ms` as we would write it.
    has_odd_timeout: bool,
}

impl<'a> Claims<'a> {
    /// One pass over the headers, which costs less than looking up fifteen names.
    pub(crate) fn read(headers: &'a HeaderMap) -> Self {
        let mut claims = Self::default();
        for (name, value) in headers {
            match name.as_str() {
                "criticality" => {
                    claims.level_lines += 1;
                    claims.level.get_or_insert(value.as_bytes().trim_ascii());
                }
                "baggage" => {
                    claims.baggage_level = claims.baggage_level.or_else(|| baggage::level_claim(value))
                }
                "request-timeout-ms" => claims.note_timeout(Timeout::Request, value),
                "grpc-timeout" => claims.note_timeout(Timeout::Grpc, value),
                "connect-timeout-ms" => claims.note_timeout(Timeout::Connect, value),
                "x-envoy-expected-rq-timeout-ms" => claims.note_timeout(Timeout::Envoy, value),
                // A gateway that appends its own line puts it after any that its caller sent.
                "jettison-tenant" => claims.repeats_tenant |= claims.tenant.replace(value).is_some(),
                "jettison-cohort" => claims.cohort = Some(value),
                "jettison-probe" => claims.probe = number(value.as_bytes()).and_then(NonZeroU64::new),
                "jettison-held-back" => {
                    claims.held_back = Some(number(value.as_bytes()).unwrap_or(0).min(MOST_HELD_BACK) as u16)
                }
                "traceparent" => claims.traceparent = Some(value),
                "jettison-attempt" | "grpc-previous-rpc-attempts" => claims.note_attempts(value, 0),
                // Envoy counts this attempt too.
                "x-envoy-attempt-count" => claims.note_attempts(value, 1),
                "jettison-degrade" => claims.degrade = true,
                "content-type" => claims.protocol = Protocol::of_content_type(value),
                // Some clients offer h2c with every ordinary request.
                "upgrade" => claims.wants_stream |= value != "h2c",
                "accept" => {
                    claims.wants_stream |=
                        strip_prefix_ignoring_case(value.as_bytes(), "text/event-stream").is_some();
                }
                _ => {}
            }
        }
        claims
    }

    /// The trace id of a well-formed `traceparent`. All zeros is not an id.
    #[inline]
    pub(crate) fn trace_id(&self) -> Option<[u8; 32]> {
        let [_, _, b'-', rest @ ..] = self.traceparent?.as_bytes() else { return None };
        let (id, [] | [b'-', ..]) = rest.split_first_chunk::<32>()? else { return None };
        // No early exit, so that the compiler checks many digits at a time.
        let is_hex = id.iter().fold(true, |is_hex, digit| is_hex & digit.is_ascii_hexdigit());
        (is_hex && *id != [b'0'; 32]).then_some(*id)
    }

    /// Which of [`Timeout::ALL`] are present, well-formed or not.
    pub(crate) fn timeout_headers(&self) -> [bool; 4] {
        Timeout::ALL.map(|header| self.timeout_headers & 1 << header as u8 != 0)
    }

    /// Whether the headers can be passed on as they are, if [`timeout`](Self::timeout) is the time left.
    pub(crate) fn has_plain_timeout(&self) -> bool {
        !self.has_odd_timeout
    }

    fn note_timeout(&mut self, header: Timeout, value: &HeaderValue) {
        let timeout = header.parse(value);
        let is_plain = header == Timeout::Request && value.len() < 10 && timeout > Some(Duration::ZERO);
        self.has_odd_timeout |= self.timeout_headers != 0 || !is_plain;
        self.timeout_headers |= 1 << header as u8;
        self.timeout = self.timeout.into_iter().chain(timeout).min();
    }

    fn note_attempts(&mut self, value: &HeaderValue, counted_from: u64) {
        let earlier = number(value.as_bytes()).unwrap_or(0).saturating_sub(counted_from);
        self.attempt = self.attempt.max(u8::try_from(earlier).unwrap_or(u8::MAX));
    }
}

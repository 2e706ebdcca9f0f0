//! The one place where a refusal becomes an HTTP or a gRPC answer.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use jettison_core::{Reason, Refusal, RequestQuota};

use super::{
    CRITICALITY, GRPC_PUSHBACK, GRPC_STATUS, Protocol, REFUSED, RETRY, formatted, level_value, number,
};
use crate::routes::FallbackResponse;

const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const RATELIMIT: HeaderName = HeaderName::from_static("ratelimit");
const RATELIMIT_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");

/// A gRPC status code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub u16);

impl Code {
    /// Success.
    pub const OK: Self = Self(0);
    /// Out of time.
    pub const DEADLINE_EXCEEDED: Self = Self(4);
    /// Over quota.
    pub const RESOURCE_EXHAUSTED: Self = Self(8);
    /// Replaced by a newer request.
    pub const ABORTED: Self = Self(10);
    /// No capacity.
    pub const UNAVAILABLE: Self = Self(14);

    /// The `grpc-status` of trailers, or of a trailers-only response.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        number(headers.get(GRPC_STATUS)?.as_bytes())?.try_into().ok().map(Self)
    }
}

/// The answer for a refusal: RFC 9457 problem details, or for gRPC trailers only and so no body.
pub fn refusal_response(refusal: &Refusal, protocol: Protocol) -> Response<Option<Bytes>> {
    let (status, code, detail) = meaning(refusal.reason);
    let mut response = Response::new(None);
    let mut headers = HeaderMap::with_capacity(6);
    headers.insert(REFUSED, HeaderValue::from_static(refusal.reason.name()));
    headers.insert(CRITICALITY, level_value(refusal.level));
    if refusal.retry_after.is_none() {
        headers.insert(RETRY, HeaderValue::from_static("no"));
    }
    let pause_ms = refusal.retry_after.map(|pause| i32::try_from(pause.as_millis()).unwrap_or(i32::MAX));
    match protocol {
        Protocol::Grpc => {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
            headers.insert(GRPC_STATUS, code.0.into());
            headers.insert(GRPC_MESSAGE, HeaderValue::from_static(detail));
            headers.insert(GRPC_PUSHBACK, pause_ms.unwrap_or(-1).into());
        }
        Protocol::Http => {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
            headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
            if let Some(pause_ms) = pause_ms {
                headers.insert(RETRY_AFTER, pause_ms.unsigned_abs().div_ceil(1000).max(1).into());
            }
            if refusal.reason == Reason::Quota {
                write_rate_limit(&mut headers, refusal);
            }
            *response.status_mut() = status;
            *response.body_mut() = Some(problem(refusal, status, detail));
        }
    }
    *response.headers_mut() = headers;
    response
}

/// The fields of draft-ietf-httpapi-ratelimit-headers. It has no unit for worker time, so such a quota
/// gets no `RateLimit-Policy`.
fn write_rate_limit(headers: &mut HeaderMap, refusal: &Refusal) {
    let state = match headers.get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()) {
        Some(seconds) => formatted(format_args!(r#""tenant";r=0;t={seconds}"#)),
        None => HeaderValue::from_static(r#""tenant";r=0"#),
    };
    headers.insert(RATELIMIT, state);
    if let Some(RequestQuota { requests, seconds }) = refusal.quota {
        headers.insert(RATELIMIT_POLICY, formatted(format_args!(r#""tenant";q={requests};w={seconds}"#)));
    }
}

fn meaning(reason: Reason) -> (StatusCode, Code, &'static str) {
    let unavailable = |detail| (StatusCode::SERVICE_UNAVAILABLE, Code::UNAVAILABLE, detail);
    match reason {
        Reason::Quota => {
            (StatusCode::TOO_MANY_REQUESTS, Code::RESOURCE_EXHAUSTED, "The tenant is over its quota.")
        }
        Reason::Deadline => {
            (StatusCode::GATEWAY_TIMEOUT, Code::DEADLINE_EXCEEDED, "The request could not be served in time.")
        }
        Reason::Superseded => (StatusCode::CONFLICT, Code::ABORTED, "A newer request replaced this one."),
        Reason::Throttled => unavailable("The call was held back because its destination is overloaded."),
        Reason::Breaker => unavailable("The call was held back because its destination is failing."),
        _ => unavailable("The service has no capacity for this request."),
    }
}

/// Every part is fixed text, so nothing needs escaping. With `about:blank`, the title is the status phrase.
fn problem(refusal: &Refusal, status: StatusCode, detail: &str) -> Bytes {
    let title = status.canonical_reason().unwrap_or_default();
    let parts = [
        r#"{"type":"about:blank","title":""#,
        title,
        r#"","status":"#,
        status.as_str(),
        r#","detail":""#,
        detail,
        r#"","reason":""#,
        refusal.reason.name(),
        r#"","criticality":""#,
        refusal.level.name(),
        "\"}\n",
    ];
    parts.concat().into()
}

impl FallbackResponse {
    pub(crate) fn in_place_of(&self, refusal: &Refusal) -> Response<Option<Bytes>> {
        let mut response = Response::new(Some(self.body.clone()).filter(|body| !body.is_empty()));
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, self.content_type.clone());
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert(CRITICALITY, level_value(refusal.level));
        headers.insert(REFUSED, HeaderValue::from_static(refusal.reason.name()));
        headers.insert(super::FALLBACK, HeaderValue::from_static(refusal.reason.name()));
        response
    }
}

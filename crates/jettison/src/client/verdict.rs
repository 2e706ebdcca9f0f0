//! From an answer or an error to what the core is told.

use std::error::Error;
use std::time::{Duration, SystemTime};
use std::{io, iter};

use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use jettison_core::Reason;
use jettison_core::client::{Advice, Reply};

use crate::wire::{self, Code};

const UNKNOWN: Code = Code(2);
const CANCELLED: Code = Code(1);
const INTERNAL: Code = Code(13);
const DATA_LOSS: Code = Code(15);

/// Only the head is read. A gRPC error that comes before any message is in it.
#[inline]
pub(super) fn of_head(status: StatusCode, headers: &HeaderMap) -> Reply {
    let code = if status == StatusCode::OK { Code::of(headers).unwrap_or(Code::OK) } else { Code::OK };
    if status.as_u16() < 400 && code == Code::OK {
        return Reply::Answered;
    }
    let refused = |name: &HeaderValue| Reason::ALL.into_iter().find(|reason| name == reason.name());
    if let Some(reason) = headers.get(wire::REFUSED).and_then(refused) {
        return Reply::Refused(reason, advice(headers));
    }
    let reply = match (status.as_u16(), code) {
        (429 | 502 | 503, _) | (_, Code::UNAVAILABLE | Code::RESOURCE_EXHAUSTED) => {
            Reply::Unavailable(advice(headers))
        }
        (504, _) | (_, Code::DEADLINE_EXCEEDED | CANCELLED) => Reply::SaidTimeout(advice(headers)),
        // The caller asked for something that the destination does not do.
        (501 | 505, _) => return Reply::Answered,
        (500.., _) | (_, UNKNOWN | INTERNAL | DATA_LOSS) => Reply::Faulted,
        _ => return Reply::Answered,
    };
    if forbids_retry(headers) { Reply::Relayed } else { reply }
}

/// Only a refused connection proves, whatever the transport, that nothing was sent.
pub(super) fn of_error(error: &(dyn Error + 'static)) -> Reply {
    let mut causes = iter::successors(Some(error), |&error| error.source());
    let is_refused = |cause: &io::Error| cause.kind() == io::ErrorKind::ConnectionRefused;
    if causes.any(|cause| cause.downcast_ref().is_some_and(is_refused)) {
        Reply::Unreachable
    } else {
        Reply::Unavailable(Advice::None)
    }
}

fn forbids_retry(headers: &HeaderMap) -> bool {
    headers.get(wire::RETRY).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"no"))
}

fn advice(headers: &HeaderMap) -> Advice {
    if forbids_retry(headers) {
        return Advice::Never;
    }
    // To gRPC, a pushback that is negative or cannot be read means no retry.
    if let Some(pushback) = headers.get(wire::GRPC_PUSHBACK) {
        return wire::number(pushback.as_bytes())
            .map(Duration::from_millis)
            .map_or(Advice::Never, Advice::After);
    }
    headers.get(RETRY_AFTER).and_then(retry_after).map_or(Advice::None, Advice::After)
}

fn retry_after(value: &HeaderValue) -> Option<Duration> {
    wire::number(value.as_bytes()).map(Duration::from_secs).or_else(|| {
        let date = httpdate::parse_http_date(value.to_str().ok()?).ok()?;
        date.duration_since(SystemTime::now()).ok()
    })
}

/// Tells callers further up not to retry.
pub(super) fn forbid_retry(headers: &mut HeaderMap) {
    wire::set(headers, wire::RETRY, HeaderValue::from_static("no"));
    if headers.contains_key(wire::GRPC_STATUS) {
        wire::set(headers, wire::GRPC_PUSHBACK, HeaderValue::from_static("-1"));
    }
}

/// For the answer of a handler that had to give up on a call.
pub(crate) fn forbid_retry_of_error<R>(response: &mut Response<R>) {
    if of_head(response.status(), response.headers()) != Reply::Answered {
        forbid_retry(response.headers_mut());
    }
}

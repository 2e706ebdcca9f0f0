//! From an answer or an error to what the core is told.

use std::error::Error;
use std::time::{Duration, SystemTime};
use std::{io, iter};

use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderValue, StatusCode};
use jettison_core::client::{Advice, Cause, Reply};
use jettison_core::{Level, Reason, Refusal};

use crate::wire::{self, Code};

const UNKNOWN: Code = Code(2);
const CANCELLED: Code = Code(1);
const INTERNAL: Code = Code(13);
const DATA_LOSS: Code = Code(15);

const CAUSES: [(Cause, &str); 3] =
    [(Cause::Overload, "overload"), (Cause::Limit, "limit"), (Cause::Failure, "failure")];

/// Only the head is read. A gRPC error that comes before any message is in it.
#[inline]
pub(super) fn of_head(status: StatusCode, headers: &HeaderMap) -> Reply {
    let is_telling = |(name, value): (&http::HeaderName, &HeaderValue)| match name.as_str() {
        "grpc-status" => value != "0",
        name => name == "jettison-fallback",
    };
    if status.as_u16() < 400 && !headers.iter().any(is_telling) {
        return Reply::Answered;
    }
    of_unusual_head(status, headers)
}

fn of_unusual_head(status: StatusCode, headers: &HeaderMap) -> Reply {
    let reason = |header| {
        Reason::ALL.into_iter().find(|reason| headers.get(&header).is_some_and(|name| name == reason.name()))
    };
    if let Some(reason) = reason(wire::REFUSED) {
        return Reply::Refused(refusal(reason, headers));
    }
    // The fallback of a hop further down. This one may have done work.
    if let Some(setback) =
        reason(wire::FALLBACK).and_then(|reason| Reply::Refused(refusal(reason, headers)).setback())
    {
        return Reply::Relayed(setback.cause);
    }
    let code = if status == StatusCode::OK { Code::of(headers).unwrap_or(Code::OK) } else { Code::OK };
    let reply = match (status.as_u16(), code) {
        (429, _) | (_, Code::RESOURCE_EXHAUSTED) => Reply::Limited(advice(headers)),
        (502 | 503, _) | (_, Code::UNAVAILABLE) => Reply::Unavailable(advice(headers)),
        (504, _) | (_, Code::DEADLINE_EXCEEDED | CANCELLED) => Reply::SaidTimeout(advice(headers)),
        // The caller asked for something that the destination does not do.
        (501 | 505, _) => return Reply::Answered,
        (500.., _) | (_, UNKNOWN | INTERNAL | DATA_LOSS) => Reply::Faulted,
        _ => return Reply::Answered,
    };
    if !forbids_retry(headers) {
        return reply;
    }
    let stated =
        CAUSES.into_iter().find(|(_, name)| headers.get(wire::CAUSE).is_some_and(|value| value == name));
    let is_busy = matches!(status.as_u16(), 429 | 503) || code == Code::UNAVAILABLE;
    Reply::Relayed(stated.map_or(if is_busy { Cause::Overload } else { Cause::Failure }, |(cause, _)| cause))
}

fn refusal(reason: Reason, headers: &HeaderMap) -> Refusal {
    let judged = headers.get(wire::CRITICALITY).and_then(|name| Level::from_name(name.as_bytes()));
    let refusal = Refusal::new(reason, judged.unwrap_or_default());
    match advice(headers) {
        // A fallback is the answer that the route's owner chose to give in place of a retry.
        _ if headers.contains_key(wire::FALLBACK) => refusal,
        Advice::Never => refusal,
        Advice::After(pause) => refusal.retry_after(pause),
        Advice::None => refusal.retry_after(Duration::ZERO),
    }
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

/// Tells callers further up not to retry, and why the call was given up.
pub(super) fn forbid_retry(headers: &mut HeaderMap, cause: Cause) {
    for (_, name) in CAUSES.into_iter().filter(|(known, _)| *known == cause) {
        wire::set(headers, wire::CAUSE, HeaderValue::from_static(name));
    }
    wire::set(headers, wire::RETRY, HeaderValue::from_static("no"));
    if headers.contains_key(wire::GRPC_STATUS) {
        wire::set(headers, wire::GRPC_PUSHBACK, HeaderValue::from_static("-1"));
    }
}

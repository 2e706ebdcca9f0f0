//! What an answer says about the service's load, and about the exchange.

use http::{HeaderMap, Response, StatusCode};
use http_body::Body;
use jettison_core::Outcome;

use super::start::Kind;
use crate::wire::{self, Code, Protocol};

/// A body up to this size fits the buffers on its way, and is not followed.
const SMALL_BODY: u64 = 256 * 1024;

pub(super) struct Head {
    pub(super) outcome: Outcome,
    pub(super) rest: Rest,
}

/// What follows a response's head.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rest {
    Nothing,
    SmallBody,
    /// A body that is large, or of unknown length.
    OpenBody,
    Events,
    /// gRPC's messages, and then its status.
    Messages,
    Tunnel,
}

impl Head {
    /// Reads the head, and removes a deeper hop's `jettison-refused`, since this hop did do work.
    #[inline]
    pub(super) fn read<R: Body>(response: &mut Response<R>, kind: Kind) -> Self {
        let (mut is_events, mut was_refused, mut was_shed) = (false, false, false);
        for (name, value) in response.headers() {
            match name.as_str() {
                "content-type" => {
                    is_events =
                        wire::strip_prefix_ignoring_case(value.as_bytes(), "text/event-stream").is_some();
                }
                "jettison-refused" => was_refused = true,
                "jettison-retry" | "jettison-fallback" => was_shed = true,
                _ => {}
            }
        }
        if was_refused {
            response.headers_mut().remove(wire::REFUSED);
        }

        let (status, is_grpc) = (response.status(), kind.protocol == Protocol::Grpc);
        let outcome = match status.as_u16() {
            // A deeper gate is already choosing by level. A cut here would hold back the levels it wants.
            _ if was_refused || was_shed => Outcome::Unmeasured,
            503 | 504 => Outcome::Overloaded,
            400.. => Outcome::Unmeasured,
            _ if is_grpc => grpc_outcome(response.headers()).unwrap_or(Outcome::Served),
            _ => Outcome::Served,
        };
        let rest = match response.body().size_hint().upper() {
            _ if status == StatusCode::SWITCHING_PROTOCOLS || kind.is_connect && status.is_success() => {
                Rest::Tunnel
            }
            _ if response.body().is_end_stream() => Rest::Nothing,
            _ if is_grpc => Rest::Messages,
            Some(..=SMALL_BODY) => Rest::SmallBody,
            _ if is_events => Rest::Events,
            _ => Rest::OpenBody,
        };
        Self { outcome: response.extensions().get().copied().unwrap_or(outcome), rest }
    }
}

/// What a `grpc-status` says. `RESOURCE_EXHAUSTED` is gRPC's 429, and so is no evidence of load.
pub(super) fn grpc_outcome(headers: &HeaderMap) -> Option<Outcome> {
    Code::of(headers).map(|code| match code {
        Code::OK => Outcome::Served,
        Code::UNAVAILABLE | Code::DEADLINE_EXCEEDED => Outcome::Overloaded,
        _ => Outcome::Unmeasured,
    })
}

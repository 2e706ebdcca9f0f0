//! What an outgoing call inherits, and the headers that say so.

use http::{Extensions, HeaderMap, HeaderValue, Method};
use jettison_core::client::Call;
use jettison_core::{Level, Time};

use super::{Settings, destinations};
use crate::wire::{self, Claims, Protocol, Timeout};
use crate::{Context, Id};

/// A request extension that says that the call may be repeated, whatever its method. gRPC calls are POSTs,
/// so they need it. An `Idempotency-Key` header says the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Idempotent;

/// Decides a call's level and deadline, and writes the labels that are the same for all its attempts.
#[inline]
pub(super) fn label(
    settings: &Settings,
    now: Time,
    destination: &str,
    method: &Method,
    headers: &mut HeaderMap,
    extensions: &Extensions,
) -> (Call, Protocol) {
    let claims = Claims::read(headers);
    let named = |name: Option<&[u8]>| match &settings.names {
        Some(policy) => policy.level_named(name?),
        None => Level::from_name(name?),
    };
    let stated = extensions.get::<Level>().copied().or_else(|| named(claims.level));
    let (in_baggage, protocol) = (named(claims.baggage_level), claims.protocol);
    let names_someone = claims.tenant.is_some() || claims.cohort.is_some();
    let mut call = Call {
        deadline: claims.timeout.map(|timeout| now + timeout),
        idempotent: method.is_idempotent()
            || extensions.get::<Idempotent>().is_some()
            || headers.contains_key("idempotency-key"),
        repeatable: true,
        ..Call::default()
    };

    let is_own = settings.own.iter().any(|pattern| destinations::matches(pattern, destination));
    if names_someone && !is_own {
        headers.remove(wire::TENANT);
        headers.remove(wire::COHORT);
    }
    let inherited = Context::read(|context| {
        call.deadline = call.deadline.into_iter().chain(context.deadline).min();
        call.repeatable = !context.trail.in_job;
        for (name, id) in [(wire::TENANT, &context.tenant), (wire::COHORT, &context.cohort)] {
            if is_own && !(names_someone && headers.contains_key(&name)) {
                id.iter().map(Id::to_header_value).for_each(|value| wire::set(headers, name.clone(), value));
            }
        }
        if let Some(probe) = context.trail.probe {
            wire::set(headers, wire::PROBE, probe.get().into());
        }
        context.level
    });
    // A call that nobody labelled stays unlabelled, so that its route's level applies where it arrives.
    if let Some(level) = stated.or(inherited).or(in_baggage) {
        call.level = level;
        wire::write_level(headers, level);
    }
    (call, protocol)
}

/// Writes what differs from one attempt to the next.
#[inline]
pub(super) fn stamp(now: Time, call: &Call, protocol: Protocol, headers: &mut HeaderMap) {
    if let Some(deadline) = call.deadline {
        wire::shorten_timeouts(headers, deadline - now);
        if protocol == Protocol::Grpc {
            Timeout::Grpc.write(headers, deadline - now);
        }
    }
    if call.attempts > 0 {
        wire::set(headers, wire::ATTEMPT, HeaderValue::from(u16::from(call.attempts)));
    }
}

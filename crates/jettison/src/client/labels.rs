//! What an outgoing call inherits, and the headers that say so.

use http::{Extensions, HeaderMap, HeaderValue, Method};
use jettison_core::client::Call;
use jettison_core::{Level, Time};

use super::Settings;
use crate::wire::{self, Claims, Protocol, Timeout};
use crate::{Context, Id};

/// A request extension that says that the call may be repeated, whatever its method. gRPC calls are POSTs,
/// so they need it. An `Idempotency-Key` header says the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Idempotent;

/// What the request's own headers hold, which spares looking for them again.
#[derive(Clone, Copy)]
pub(super) struct Stated {
    pub(super) protocol: Protocol,
    tenant: bool,
    cohort: bool,
    baggage_level: bool,
    held_back: bool,
    timeouts: [bool; 4],
}

/// Decides a call's level, deadline and tenant.
#[inline]
pub(super) fn read(
    settings: &Settings,
    now: Time,
    method: &Method,
    headers: &HeaderMap,
    extensions: &Extensions,
) -> (Call, Stated) {
    let claims = Claims::read(headers);
    let named = |name: Option<&[u8]>| match &settings.names {
        Some(policy) => policy.level_named(name?),
        None => Level::from_name(name?),
    };
    let mut call = Call {
        label: extensions.get::<Level>().copied().or_else(|| named(claims.level)),
        tenant: claims.tenant.map_or(0, |name| Id::from(name.clone()).key()),
        deadline: claims.timeout.map(|timeout| now + timeout),
        idempotent: method.is_idempotent()
            || extensions.get::<Idempotent>().is_some()
            || headers.contains_key("idempotency-key"),
        repeatable: true,
        ..Call::default()
    };
    Context::read(|context| {
        call.label.get_or_insert(context.level);
        call.deadline = call.deadline.into_iter().chain(context.deadline).min();
        call.repeatable = !context.trail.in_job;
        if let (None, Some(tenant)) = (claims.tenant, &context.tenant) {
            call.tenant = tenant.key();
        }
    });
    // A call that nobody labelled stays unlabelled, so that its route's level applies where it arrives.
    call.label = call.label.or_else(|| named(claims.baggage_level));
    let stated = Stated {
        protocol: claims.protocol,
        tenant: claims.tenant.is_some(),
        cohort: claims.cohort.is_some(),
        baggage_level: claims.baggage_level.is_some(),
        held_back: claims.held_back.is_some(),
        timeouts: claims.timeout_headers(),
    };
    (call, stated)
}

impl Stated {
    /// Labels one attempt.
    #[inline]
    pub(super) fn write(self, now: Time, call: &Call, is_own: bool, held_back: u32, headers: &mut HeaderMap) {
        match call.label {
            Some(level) if self.baggage_level => wire::write_level(headers, level),
            Some(level) => wire::set(headers, wire::CRITICALITY, wire::level_value(level)),
            None => {}
        }
        if let Some(deadline) = call.deadline {
            for (timeout, is_stated) in Timeout::ALL.into_iter().zip(self.timeouts) {
                let is_needed = timeout == Timeout::Request
                    || timeout == Timeout::Grpc && self.protocol == Protocol::Grpc;
                if is_stated || is_needed {
                    wire::set(headers, timeout.name(), timeout.format(deadline - now));
                }
            }
        }
        if !is_own && (self.tenant || self.cohort) {
            headers.remove(wire::TENANT);
            headers.remove(wire::COHORT);
        }
        Context::read(|context| {
            if let Some(tenant) = context.tenant.as_ref().filter(|_| is_own && !self.tenant) {
                wire::set(headers, wire::TENANT, tenant.to_header_value());
            }
            if let Some(cohort) = context.cohort.as_ref().filter(|_| is_own && !self.cohort) {
                wire::set(headers, wire::COHORT, cohort.to_header_value());
            }
            if let Some(probe) = context.trail.probe {
                wire::set(headers, wire::PROBE, probe.get().into());
            }
        });
        if call.attempts > 0 {
            wire::set(headers, wire::ATTEMPT, HeaderValue::from(u16::from(call.attempts)));
        }
        if held_back > 0 {
            wire::set(headers, wire::HELD_BACK, held_back.into());
        } else if self.held_back {
            headers.remove(wire::HELD_BACK);
        }
    }
}

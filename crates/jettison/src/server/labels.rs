//! The trust rules: from what a request claims to what is decided, and back into its headers.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, Request};
use jettison_core::{Level, Time, Work};

use super::peer::Caller;
use super::shared::{Settings, Shared};
use super::sightings::Sighting;
use crate::client::Trail;
use crate::routes::Found;
use crate::wire::{self, Claims, Timeout};
use crate::{Context, Id};

const NO_ADDRESS: &str = "unknown, as the layer was given no `Peer` or connection info";

/// What was decided about a request.
pub(super) struct Labels {
    /// What the gate is told.
    pub(super) work: Work,
    /// What the handler, and so its later calls, are told.
    pub(super) context: Context,
    /// A key that becomes a tenant of its own if the service accepts this request.
    pub(super) unproven: Option<u64>,
    stale: Stale,
}

/// The headers that may not say what was decided. Most requests have none, and skip the lookups.
struct Stale {
    level: bool,
    /// Which of [`Timeout::ALL`] are present.
    timeouts: [bool; 4],
    /// From when they no longer hold the time left.
    timeouts_from: Time,
    tenant: bool,
    /// The tenant was decided here, so the next hop has yet to be told.
    tenant_unsaid: bool,
    cohort: bool,
    degrade: bool,
    held_back: bool,
}

/// Everything that labelling reads.
pub(super) struct Arrival<'a, B> {
    pub(super) now: Time,
    pub(super) request: &'a Request<B>,
    pub(super) claims: &'a Claims<'a>,
    pub(super) caller: Caller,
    pub(super) found: &'a Found<'a>,
    pub(super) settings: &'a Settings,
}

impl<B> Arrival<'_, B> {
    #[inline]
    pub(super) fn label(&self, shared: &Shared) -> Labels {
        let Self { now, request, claims, caller, found, .. } = self;
        let claimed = self.claimed_level();
        let level = self.level(claimed, shared);
        if let Some(count) = claims.held_back.filter(|_| caller.trusted) {
            shared.counters(level).held_back.fetch_add(count.into(), Relaxed);
        }

        let claimed_deadline = claims.timeout.map(|timeout| *now + timeout);
        let route_deadline = found.route.timeout.map(|timeout| *now + timeout);
        let deadline = earlier(claimed_deadline, route_deadline);
        let believed_deadline = if caller.trusted { deadline } else { route_deadline };

        let believed = |claim: Option<&HeaderValue>| {
            claim.filter(|value| caller.trusted && !value.is_empty()).cloned().map(Id::from)
        };
        let (named_tenant, named_cohort) = (believed(claims.tenant), believed(claims.cohort));
        let stale = Stale {
            level: claims.level_lines != 1
                || claims.level != Some(level.name().as_bytes())
                || claims.baggage_level.is_some(),
            timeouts: claims.timeout_headers(),
            timeouts_from: match believed_deadline {
                _ if !claims.has_plain_timeout() || believed_deadline != claimed_deadline => Time::ZERO,
                Some(_) => *now + Duration::from_nanos(1),
                None => Time::NEVER,
            },
            tenant: claims.tenant.is_some() && named_tenant.is_none() || claims.repeats_tenant,
            tenant_unsaid: named_tenant.is_none() || claims.repeats_tenant,
            // A hop that trusts this one would otherwise take the cohort from the caller's trace id.
            cohort: !caller.trusted && (claims.cohort.is_some() || claims.traceparent.is_some()),
            degrade: claims.degrade,
            held_back: claims.held_back.is_some(),
        };
        let (tenant, unproven) =
            named_tenant.map_or_else(|| self.tenant(shared), |named| (Some(named), None));
        // Services answer these without looking at the key.
        let unproven = unproven.filter(|_| !found.health && request.method() != Method::OPTIONS);
        let cohort = named_cohort.or_else(|| claims.trace_id().filter(|_| caller.trusted).map(Id::trace));

        let work = Work {
            level,
            unlabelled: claimed.is_none(),
            deadline,
            trusted_deadline: deadline.is_some() && deadline == believed_deadline,
            tenant: tenant.as_ref().map_or(0, Id::key),
            cohort: cohort.as_ref().map(Id::key),
            route: found.class,
            attempt: claims.attempt,
            cost: request.extensions().get::<Cost>().map(|cost| cost.0).or(found.route.cost),
            supersedes: self.supersede_key(),
            bulkhead: found.route.bulkhead,
        };
        let context = Context {
            level,
            deadline: believed_deadline,
            tenant,
            cohort,
            attempt: claims.attempt,
            degrade: false,
            trail: Trail { probe: claims.probe, ..Trail::default() },
        };
        if let Some(probe) = claims.probe {
            shared.sightings.add(self.sighting(probe.get(), &context));
        }
        Labels { work, context, unproven, stale }
    }

    /// A retry is older than whatever waits with its key, so it replaces nothing.
    #[inline]
    fn supersede_key(&self) -> Option<u64> {
        let key = self.found.route.supersede_by.as_ref().filter(|_| self.claims.attempt == 0)?;
        if key.is_address() {
            return self.caller.address.map(|address| Id::from(address).key());
        }
        key.read(self.request.uri(), self.request.headers()).map(|key| wire::stable_hash(&key))
    }

    fn sighting(&self, probe: u64, context: &Context) -> Sighting {
        let millis = |deadline: Time| (deadline - self.now).as_millis() as u64;
        Sighting {
            probe,
            trusted: self.caller.trusted,
            claimed: self.claimed_level(),
            level: context.level,
            claimed_ms: self.claims.timeout.map(|timeout| millis(self.now + timeout)),
            left_ms: context.deadline.map(millis),
        }
    }

    #[inline]
    fn claimed_level(&self) -> Option<Level> {
        let named = |name: Option<&[u8]>| self.settings.policy.level_named(name?);
        named(self.claims.level).or_else(|| named(self.claims.baggage_level))
    }

    fn level(&self, claimed: Option<Level>, shared: &Shared) -> Level {
        let allowed = self.found.route.level;
        match claimed {
            Some(claimed) if self.caller.trusted || claimed <= allowed => claimed,
            Some(claimed) => {
                shared.counters(allowed).demoted.fetch_add(1, Relaxed);
                if !shared.demotion_logged.swap(true, Relaxed) {
                    tracing::warn!(
                        caller = self.caller.address.map_or_else(|| NO_ADDRESS.into(), |address| address.to_string()),
                        %claimed,
                        given = %allowed,
                        "demoted an untrusted caller; if it is one of your services, add it to `trust`. \
                         Later demotions are only counted"
                    );
                }
                allowed
            }
            None => {
                shared.counters(allowed).unlabelled.fetch_add(1, Relaxed);
                allowed
            }
        }
    }

    /// The tenant, and the key that becomes one if the service accepts this request.
    #[inline]
    fn tenant(&self, shared: &Shared) -> (Option<Id>, Option<u64>) {
        let address = || self.caller.address.map(Id::from);
        let Some(presented) = self.settings.tenants.read(self.request) else { return (address(), None) };
        let key = (presented.needs_vouching && !self.caller.trusted).then(|| presented.id.key());
        match key.filter(|&key| !shared.vouched.contains(key)) {
            Some(key) => (address(), self.settings.tenants.can_prove_key(self.request).then_some(key)),
            None => (Some(presented.id), None),
        }
    }
}

/// A request extension that states the worker time a request is expected to take, in place of its route's
/// `cost` or what was learned. Insert it in middleware outside the layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost(pub Duration);

impl Labels {
    /// Makes the headers say what was decided, and how much time is left at `now`.
    #[inline]
    pub(super) fn write(&self, now: Time, headers: &mut HeaderMap) {
        if self.stale.level {
            wire::write_level(headers, self.context.level);
        }
        if now >= self.stale.timeouts_from {
            self.write_timeouts(now, headers);
        }
        if self.stale.tenant {
            headers.remove(wire::TENANT);
        }
        if self.stale.cohort {
            headers.remove(wire::COHORT);
        }
        if self.stale.held_back {
            headers.remove(wire::HELD_BACK);
        }
        if self.context.degrade {
            wire::set(headers, wire::DEGRADE, HeaderValue::from_static("1"));
        } else if self.stale.degrade {
            headers.remove(wire::DEGRADE);
        }
    }

    /// Adds what a next hop needs, since it cannot read the context. `peer` is a name already written out.
    pub(super) fn write_for_next_hop(&self, headers: &mut HeaderMap, peer: Option<&(Id, HeaderValue)>) {
        if let Some(tenant) = self.context.tenant.as_ref().filter(|_| self.stale.tenant_unsaid) {
            let ready = peer.filter(|(id, _)| id == tenant).map(|(_, name)| name.clone());
            wire::set(headers, wire::TENANT, ready.unwrap_or_else(|| tenant.to_header_value()));
        }
        if self.stale.cohort {
            wire::set(headers, wire::COHORT, Id::random().to_header_value());
        }
    }

    fn write_timeouts(&self, now: Time, headers: &mut HeaderMap) {
        for (timeout, is_present) in Timeout::ALL.into_iter().zip(self.stale.timeouts) {
            // gRPC requires its timeout to be passed on, whoever set it.
            match if timeout == Timeout::Grpc { self.work.deadline } else { self.context.deadline } {
                Some(deadline) if is_present || timeout == Timeout::Request => {
                    timeout.write(headers, deadline - now)
                }
                None if is_present => drop(headers.remove(timeout.name())),
                _ => {}
            }
        }
    }
}

fn earlier(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}

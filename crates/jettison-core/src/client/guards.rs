//! Keeps one tenant's refusals and failures from holding back the others.
//!
//! Tenants share a throttle and a breaker until one is refused or fails. It then gets a pair of its own,
//! which starts from the shared counts, until it is well again. The shared breaker hears only the first of
//! a tenant's failures in a row, so it takes several tenants to open it.

use super::breaker::{Breaker, BreakerState, Finding, Rank, Sent, Trial};
use super::throttle::Throttle;
use crate::{Level, PerLevel, Time};

/// Further tenants in trouble go on sharing.
const MOST_APART: usize = 64;
/// When there are that many, one that has had no trouble for this many seconds makes room.
const REPLACEABLE_SECONDS: f64 = 3.0;
/// After this many seconds with no trouble a tenant is forgotten. It outlasts any open breaker.
const FORGOTTEN_SECONDS: f64 = 120.0;

#[derive(Debug, Default)]
struct Guard {
    breaker: Breaker,
    throttles: PerLevel<Throttle>,
}

impl Guard {
    fn throttles_rest(&mut self, now: Time) -> bool {
        Level::ALL.into_iter().all(|level| self.throttles[level].is_at_rest(now))
    }
}

#[derive(Debug)]
struct Apart {
    tenant: u64,
    troubled: Time,
    guard: Box<Guard>,
}

/// Whose trial an attempt is, if anyone's.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Trials {
    shared: Option<Trial>,
    own: Option<Trial>,
}

#[derive(Debug, Default)]
pub(super) struct Guards {
    shared: Guard,
    apart: Vec<Apart>,
}

impl Guards {
    /// The state of the breaker that is furthest from closed.
    pub(super) fn state(&self, now: Time) -> BreakerState {
        let remembered = self.apart.iter().filter(|one| now.seconds_since(one.troubled) < FORGOTTEN_SECONDS);
        remembered.map(|one| one.guard.breaker.state(now)).fold(self.shared.breaker.state(now), Ord::max)
    }

    /// The breakers that a call by `tenant` must pass.
    pub(super) fn breakers(&self, tenant: u64) -> impl Iterator<Item = &Breaker> {
        let own = self.position(tenant).map(|index| &self.apart[index].guard.breaker);
        [&self.shared.breaker].into_iter().chain(own)
    }

    pub(super) fn throttle(&mut self, tenant: u64, level: Level) -> &mut Throttle {
        match self.position(tenant) {
            Some(index) => &mut self.apart[index].guard.throttles[level],
            None => &mut self.shared.throttles[level],
        }
    }

    pub(super) fn enter(&mut self, tenant: u64, call: Rank) -> Trials {
        let own = self.position(tenant).and_then(|index| self.apart[index].guard.breaker.enter(call));
        Trials { shared: self.shared.breaker.enter(call), own }
    }

    /// Tells the breakers how an attempt ended.
    pub(super) fn leave(
        &mut self,
        now: Time,
        tenant: u64,
        (sent, trials): (Sent, Trials),
        finding: Finding,
        random: &mut fastrand::Rng,
    ) {
        let index =
            if finding.may_be_the_callers() { self.set_apart(now, tenant) } else { self.position(tenant) };
        let mut shared_finding = finding;
        if let Some(index) = index {
            let own = &mut self.apart[index].guard;
            let is_repeated = own.breaker.last_failed(sent.rank.level) && trials.shared.is_none();
            if finding.may_be_the_callers() && (is_repeated || own.breaker.holds(sent.rank)) {
                shared_finding = Finding::Nothing;
            }
            own.breaker.leave(now, sent, trials.own, finding, random);
            if finding == Finding::Healthy && own.throttles_rest(now) && own.breaker.is_at_rest(now) {
                self.apart.swap_remove(index);
            }
        }
        self.shared.breaker.leave(now, sent, trials.shared, shared_finding, random);
    }

    /// Tells the throttle of a refusal for overload.
    pub(super) fn refused(&mut self, now: Time, tenant: u64, level: Level) {
        self.throttle(tenant, level).refused(now);
        self.set_apart(now, tenant);
    }

    /// Counts calls that were answered, by tenants that share.
    pub(super) fn answered(&mut self, now: Time, level: Level, calls: u32) {
        self.shared.throttles[level].accepted(now, calls);
        self.shared.breaker.succeeded(now, level, calls);
    }

    /// The tenants that do not share, if no call by any other would be held back.
    pub(super) fn exceptions(&mut self, now: Time) -> Option<impl Iterator<Item = u64>> {
        let is_calm =
            self.shared.breaker.state(now) == BreakerState::Closed && self.shared.throttles_rest(now);
        self.apart.retain(|one| now.seconds_since(one.troubled) < FORGOTTEN_SECONDS);
        is_calm.then(|| self.apart.iter().map(|one| one.tenant))
    }

    fn position(&self, tenant: u64) -> Option<usize> {
        self.apart.iter().position(|one| one.tenant == tenant)
    }

    /// Notes that `tenant` has had trouble, and gives its place if there is room for it.
    fn set_apart(&mut self, now: Time, tenant: u64) -> Option<usize> {
        if let Some(index) = self.position(tenant) {
            self.apart[index].troubled = now;
            return Some(index);
        }
        if self.apart.len() == MOST_APART {
            let is_replaceable = |one: &Apart| {
                now.seconds_since(one.troubled) > REPLACEABLE_SECONDS
                    && one.guard.breaker.state(now) != BreakerState::Open
            };
            self.apart.swap_remove(self.apart.iter().position(is_replaceable)?);
        }
        let guard = Guard { breaker: self.shared.breaker.offshoot(), throttles: self.shared.throttles };
        self.apart.push(Apart { tenant, troubled: now, guard: Box::new(guard) });
        Some(self.apart.len() - 1)
    }
}

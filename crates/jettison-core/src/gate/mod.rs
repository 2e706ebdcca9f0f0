//! The gate: a slot now, a short wait, or a refusal.
//!
//! This file holds the calls. [`admission`] says whether there is a slot, [`waiting`] who may wait and for
//! how long, and [`settling`] who is next.

mod admission;
mod bulkheads;
mod cohorts;
mod debt;
mod headroom;
mod lease;
mod overload;
mod refusing;
mod settling;
mod shadow;
mod snapshot;
mod strained;
mod tenancy;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::VecDeque;
use std::time::Duration;

use admission::TENANT_CREDIT;
use bulkheads::Bulkheads;
use cohorts::UnderWay;
use headroom::Traffic;
pub use lease::Lease;
use lease::Lending;
use overload::Overload;
pub use snapshot::{BulkheadSnapshot, GateSnapshot, LevelSnapshot, Refused};
use strained::Strained;
use tenancy::Dues;
use waiting::Waiter;

use crate::limit::{Limit, Tag};
use crate::monitor::{Record, Recorder};
use crate::queue::{Entry, Queue, Ticket};
use crate::quota::Quotas;
use crate::{Level, Outcome, PerLevel, Policy, Reason, Refusal, Time, Work};

/// What happened to work on arrival.
#[derive(Debug)]
#[must_use]
pub enum Arrival {
    /// It may start.
    Admitted(Permit),
    /// It waits. The answer comes from [`Gate::pop_decision`].
    Waiting(Ticket),
    /// It must not start.
    Refused(Refusal),
}

/// The right to one slot. Give it back to [`Gate::finish`], exactly once.
#[derive(Debug)]
#[must_use]
pub struct Permit {
    started: Time,
    tenant: u64,
    /// Nanoseconds charged to the tenant in advance, if tenants were competing.
    charged: Option<u64>,
    tag: Option<Tag>,
    level: Level,
    dues: Dues,
}

/// Decides which work runs, which waits and which is refused. `W` is whatever wakes a waiter.
///
/// After every call that takes `&mut self`, drain [`pop_decision`](Self::pop_decision) and see whether
/// [`next_wake`](Self::next_wake) has moved.
#[derive(Debug)]
pub struct Gate<W> {
    in_flight: u32,
    /// Whether overload is sustained at any level.
    overloaded: bool,
    /// Whether there is any quota or bulkhead.
    has_tenancy: bool,
    /// The latest time seen.
    now: Time,
    next_sample: Time,
    lending: Lending,
    levels: PerLevel<LevelSnapshot>,
    decisions: VecDeque<(W, Result<Permit, Refusal>)>,
    queue: Queue<Entry<Waiter<W>>>,
    limit: Limit,
    traffic: PerLevel<Traffic>,
    overload: PerLevel<Overload>,
    under_way: UnderWay,
    shadow: shadow::Rates,
    most_waiting: usize,
    max_wait: PerLevel<Option<Duration>>,
    random: fastrand::Rng,
    seed: u64,
    quotas: Option<Box<Quotas>>,
    bulkheads: Bulkheads<W>,
    strained: Strained,
    recorder: Recorder,
}

impl<W> Gate<W> {
    /// A gate that knows nothing about its service yet. The same seed and calls give the same decisions.
    pub fn new(policy: &Policy, seed: u64) -> Self {
        let mut gate = Self {
            in_flight: 0,
            has_tenancy: false,
            overloaded: false,
            now: Time::ZERO,
            next_sample: Time::ZERO,
            lending: Lending::default(),
            levels: PerLevel::default(),
            decisions: VecDeque::new(),
            queue: Queue::new(seed),
            limit: Limit::new(policy.limit),
            traffic: PerLevel::default(),
            overload: PerLevel::default(),
            under_way: UnderWay::default(),
            shadow: shadow::Rates::default(),
            most_waiting: policy.limit.queue as usize,
            max_wait: PerLevel::from_fn(|level| policy.levels[level].max_wait),
            random: fastrand::Rng::with_seed(seed),
            seed,
            quotas: None,
            bulkheads: Bulkheads::new(),
            strained: Strained::default(),
            recorder: Recorder::new(policy, seed),
        };
        gate.configure_tenancy(policy, seed);
        gate
    }

    /// Applies a new policy and keeps everything that was learned.
    pub fn reconfigure(&mut self, now: Time, policy: &Policy) {
        self.advance(now);
        self.limit.set_bounds(self.now, policy.limit);
        self.most_waiting = policy.limit.queue as usize;
        self.max_wait = PerLevel::from_fn(|level| policy.levels[level].max_wait);
        self.configure_tenancy(policy, self.seed);
        self.recorder.configure(policy);
        self.update_headroom();
        self.settle();
        self.shed_down_to(self.most_waiting);
    }

    /// Decides about new work. `waiter` is called only if it has to wait.
    #[inline]
    pub fn arrive(&mut self, now: Time, work: &Work, waiter: impl FnOnce() -> W) -> Arrival {
        self.advance(now);
        if self.has_tenancy {
            return self.arrive_as_tenant(work, waiter);
        }
        if work.deadline.is_some_and(|deadline| deadline <= self.now) {
            let refusal = self.refusal(work, Reason::Deadline);
            return self.turn_away(work, refusal);
        }
        self.arrive_in_pool(work, waiter)
    }

    #[inline(always)]
    fn arrive_in_pool(&mut self, work: &Work, waiter: impl FnOnce() -> W) -> Arrival {
        if self.queue.len() > 0 {
            self.settle();
            self.supersede(work);
        }
        // Whatever still waits has no room, and neither has anything of its level or below.
        if self.has_room(work.level) && !(self.overloaded && self.must_yield(work.level)) {
            return Arrival::Admitted(self.admit(work, self.now, self.overloaded));
        }
        self.wait_or_refuse(work, waiter)
    }

    /// Admits work whatever the load, for shadow mode, and says whether the gate would have refused it.
    ///
    /// With nothing held back the limit cannot be tested, so this is an estimate.
    pub fn force(&mut self, now: Time, work: &Work) -> (Permit, Option<Refusal>) {
        self.advance(now);
        if self.has_tenancy {
            return self.force_as_tenant(work);
        }
        let refusal = self.would_refuse(work).map(|reason| self.refusal(work, reason));
        self.recorder.would_refuse(self.now, work, refusal);
        (self.admit_regardless(work), refusal)
    }

    fn admit_regardless(&mut self, work: &Work) -> Permit {
        if !self.has_room(work.level) {
            self.limit.note_bound(self.now, self.in_flight + 1);
        }
        self.admit(work, self.now, false)
    }

    /// Takes a slot again, whatever the load, for admitted work that gave its own back for a while.
    /// It is not counted or measured a second time.
    pub fn resume(&mut self, now: Time, work: &Work) -> Permit {
        self.advance(now);
        self.in_flight += 1;
        self.levels[work.level].in_flight += 1;
        let (tenant, level, dues) = (work.tenant, work.level, Dues::default());
        let mut permit = Permit { started: self.now, tenant, charged: None, tag: None, level, dues };
        self.resume_as_tenant(&mut permit, work);
        permit
    }

    /// Withdraws waiting work. `None` if it has already been decided.
    pub fn cancel(&mut self, now: Time, ticket: Ticket) -> Option<W> {
        self.advance(now);
        let entry = self.queue.remove(ticket).or_else(|| self.cancel_in_bulkhead(ticket))?;
        self.refund(&entry.work);
        self.levels[entry.work.level].cancelled += 1;
        self.recorder.left(&entry.work, self.now.seconds_since(entry.item.arrived));
        self.note_caller_left(entry.work.level, entry.item.arrived);
        Some(entry.item.waker)
    }

    /// Takes the latency sample now, while the slot stays held, as for a stream that is the work.
    pub fn observe(&mut self, now: Time, permit: &mut Permit) {
        self.advance(now);
        if let Some(tag) = &mut permit.tag {
            self.limit.record_stream(tag, self.now.seconds_since(permit.started));
        }
        self.settle();
    }

    /// Takes a slot back.
    #[inline]
    pub fn finish(&mut self, now: Time, mut permit: Permit, outcome: Outcome) {
        self.advance(now);
        self.in_flight -= 1;
        self.levels[permit.level].in_flight -= 1;
        if let Some(tag) = &mut permit.tag {
            let seconds = self.now.seconds_since(permit.started);
            self.limit.record(tag, seconds, outcome);
            self.recorder.ended(permit.level, seconds, outcome);
            if outcome == Outcome::Served {
                self.limit.record_cost(*tag, seconds);
                self.traffic[permit.level].note_served(seconds);
            }
        }
        if self.has_tenancy {
            self.finish_as_tenant(&mut permit);
        }
        if let Some(charged) = permit.charged {
            let used = self.now.as_nanos() - permit.started.as_nanos();
            self.queue.correct(permit.level, permit.tenant, used.wrapping_sub(charged) as i64);
        }
        if permit.tag.is_some() || self.queue.len() > 0 {
            self.settle();
        }
    }

    /// Acts on whatever has come due.
    pub fn on_timer(&mut self, now: Time) {
        self.advance(now);
        self.settle();
    }

    /// When [`on_timer`](Self::on_timer) is next needed. `None` while nothing waits.
    #[inline]
    pub fn next_wake(&self) -> Option<Time> {
        if self.queue.len() + self.bulkheads.waiting == 0 {
            return None;
        }
        let expiries = self.queue.next_expiry().into_iter().chain(self.bulkheads.next_expiry());
        expiries.min().map(|expiry| expiry.max(self.now).min(self.limit.next_review()))
    }

    /// The next waiter whose wait is over, with its slot or its refusal.
    #[inline]
    pub fn pop_decision(&mut self) -> Option<(W, Result<Permit, Refusal>)> {
        self.decisions.pop_front()
    }

    /// Whether work at this level should get the cheap answer, because refusals are near or have begun.
    #[inline]
    pub fn should_degrade(&self, level: Level) -> bool {
        if self.queue.len() + self.bulkheads.waiting == 0 && !self.overloaded {
            return false;
        }
        Level::ALL.into_iter().take_while(|&other| other >= level).any(|other| {
            let waiting = self.queue.len_of(other) + self.bulkheads.waiting_for_pool(other);
            self.overload[other].is_sustained() || waiting > self.short_queue(other)
        })
    }

    /// The gate's state and counts.
    pub fn snapshot(&self, now: Time) -> GateSnapshot {
        let repaid = self.idle_since_last_call(now);
        GateSnapshot {
            limit: self.limit.slots(),
            limit_before: self.limit.before,
            limit_reason: self.limit.reason(),
            in_flight: self.in_flight,
            waiting: (self.queue.len() + self.bulkheads.waiting) as u32,
            latency_seconds: self.limit.latency(),
            pressure: self.strained.utilisation(now),
            levels: PerLevel::from_fn(|level| LevelSnapshot {
                waiting: (self.queue.len_of(level) + self.bulkheads.waiting_at(level)) as u32,
                sustained: self.overload[level].outlasts(repaid[level]),
                ..self.levels[level]
            }),
            bulkheads: self.bulkheads.snapshot(),
            quota_table_bytes: self.quotas.as_ref().map_or(0, |quotas| quotas.table_bytes()),
            fleet: self
                .quotas
                .as_ref()
                .and_then(|quotas| quotas.fleet.as_ref())
                .map(|fleet| fleet.snapshot()),
        }
    }

    /// What has happened since this was last called, for a [`Monitor`](crate::monitor::Monitor).
    pub fn take_record(&mut self) -> Box<Record> {
        self.recorder.take()
    }

    #[inline]
    fn advance(&mut self, now: Time) {
        if self.overloaded {
            self.repay(now);
        }
        self.now = self.now.max(now);
    }
}

//! The gate: a slot now, a short wait, or a refusal.
//!
//! This file hands out slots and takes them back. [`waiting`] decides who may wait and for how long.

mod bulkheads;
mod cohorts;
mod headroom;
mod overload;
mod shadow;
mod snapshot;
mod strained;
mod tenancy;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::VecDeque;
use std::time::Duration;

use bulkheads::Bulkheads;
use cohorts::{Lot, UnderWay};
use headroom::Traffic;
use overload::Overload;
pub use snapshot::{BulkheadSnapshot, GateSnapshot, LevelSnapshot, Refused};
use strained::Strained;
use tenancy::Dues;
use waiting::Waiter;

use crate::limit::{Demand, Limit, Tag};
use crate::monitor::{Record, Recorder};
use crate::queue::{Entry, Queue, Ticket};
use crate::quota::Quotas;
use crate::{Level, Outcome, PerLevel, Policy, Reason, Refusal, Time, Work};

/// Nanoseconds between the requests that are measured, on average. Above 20,000 a second, more samples
/// would only cost time.
const SAMPLE_GAP: u64 = 50_000;
/// This many can be measured at once, as when a raised limit fills.
const SAMPLE_BURST: u64 = 512;
/// A light tenant can save up this many service times of the whole capacity.
const TENANT_CREDIT: f64 = 4.0;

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

    #[inline]
    fn has_room(&self, level: Level) -> bool {
        self.in_flight + self.bulkheads.reserved + self.levels[level].headroom < self.limit.slots()
            || level.is_protected() && self.in_flight + self.bulkheads.reserved < self.limit.protected_slots()
            || self.has_kept_room(level)
    }

    /// Headroom holds even while slow lower-level work, admitted before a cut, is still over the limit.
    fn has_kept_room(&self, level: Level) -> bool {
        let kept = self.levels[Level::Sheddable].headroom - self.levels[level].headroom;
        let quick = self.levels.iter().filter(|(_, other)| other.headroom <= self.levels[level].headroom);
        let allowed = self.in_flight + self.bulkheads.reserved < self.limit.most_slots();
        // In a probe the levels above may use the whole lowered limit, so they never wait for slow work to drain.
        let probing = self.limit.before_probe().is_some_and(|before| self.in_flight < before);
        let room = if probing { self.limit.slots() - self.levels[level].headroom } else { kept };
        kept > 0 && allowed && quick.map(|(_, other)| other.in_flight).sum::<u32>() < room
    }

    #[inline]
    fn admit(&mut self, work: &Work, arrived: Time, contended: bool) -> Permit {
        self.in_flight += 1;
        let counts = &mut self.levels[work.level];
        counts.in_flight += 1;
        counts.admitted += 1;
        let tag = (self.now >= self.next_sample).then(|| self.measure(work, arrived));
        let charged = contended.then(|| self.charge(work));
        Permit {
            started: self.now,
            tenant: work.tenant,
            charged,
            tag,
            level: work.level,
            dues: Dues::default(),
        }
    }

    fn measure(&mut self, work: &Work, arrived: Time) -> Tag {
        let saved_up = self.now.as_nanos().saturating_sub(SAMPLE_BURST * SAMPLE_GAP);
        self.next_sample = Time::from_nanos(self.next_sample.as_nanos().max(saved_up) + SAMPLE_GAP);
        self.recorder.measured(work, self.levels[work.level].admitted);
        let traffic = &mut self.traffic[work.level];
        let deadline = work.deadline.filter(|_| work.trusted_deadline);
        traffic.note_timeout(deadline.map(|deadline| deadline.seconds_since(arrived)));
        traffic.note_admitted(self.now, self.levels[work.level].in_flight - 1);
        let free = self.limit.slots().saturating_sub(self.in_flight + self.bulkheads.reserved);
        self.limit.follow(self.now, work, self.in_flight, self.held_by_limit().min(free))
    }

    /// Tenants and tasks are tracked only while they compete, which keeps an ordinary day cheap.
    fn charge(&mut self, work: &Work) -> u64 {
        if let Some(cohort) = work.cohort {
            self.under_way.insert(Lot::of(cohort, self.now));
        }
        let cost = (self.cost_of(work) * 1e9) as u64;
        let credit = TENANT_CREDIT * f64::from(self.limit.slots()) * self.service_time(work.level);
        self.queue.charge(work, cost, (credit * 1e9) as u64);
        cost
    }

    /// Reviews the limit, ends the waits that are over and fills the free slots.
    fn settle(&mut self) {
        if self.limit.is_due(self.now) {
            let waiting = self.held_by_limit();
            let delicate = self.levels[Level::Sheddable].headroom > 0;
            let wanted = |level| self.levels[level].in_flight + self.queue.len_of(level) as u32;
            let protected = wanted(Level::Critical) + wanted(Level::CriticalPlus);
            let total =
                |count: fn(&LevelSnapshot) -> u64| self.levels.iter().map(|(_, one)| count(one)).sum();
            let admitted: u64 = total(|level| level.admitted);
            let demand = Demand {
                admitted,
                arrived: admitted
                    + u64::from(waiting)
                    + total(|level| level.refused.total() + level.cancelled),
                in_flight: self.in_flight,
                waiting,
                protected,
                pressed: self.is_pressed(),
                overloaded: self.overloaded,
                refuses_protected: self.overload[Level::Critical].is_sustained(),
                delicate,
            };
            self.limit.review(self.now, demand);
            self.resize_floors();
            self.update_headroom();
        }
        self.expire();
        if self.bulkheads.waiting > 0 {
            self.settle_bulkheads();
        }
        while self.serve_next() {}
    }

    /// Gives a slot to the best waiter in the queue, if there is room for it.
    #[inline]
    fn serve_next(&mut self) -> bool {
        let level = self.queue.highest_level().filter(|&level| self.has_room(level));
        let Some(entry) =
            level.and_then(|level| self.queue.best_of(level)).and_then(|best| self.queue.remove(best))
        else {
            return false;
        };
        self.note_waited(&entry.work, entry.item.arrived);
        let mut permit = self.admit(&entry.work, entry.item.arrived, true);
        self.note_estimate(&mut permit, &entry.work);
        self.decisions.push_back((entry.item.waker, Ok(permit)));
        true
    }

    /// Waiters that a higher limit would let in.
    fn held_by_limit(&self) -> u32 {
        self.queue.len() as u32 + self.bulkheads.held_by_limit()
    }

    fn update_headroom(&mut self) {
        let pool = self.limit.slots() - self.bulkheads.floors;
        let usual = self.limit.before_probe().map_or(pool, |before| before - self.bulkheads.floors);
        for (level, &slots) in headroom::headroom(&self.traffic, self.now, usual).iter() {
            self.levels[level].headroom = slots.min(pool / 2);
        }
    }

    /// Seconds that `work` is expected to hold its slot.
    fn cost_of(&self, work: &Work) -> f64 {
        let learned = || self.limit.latency_of(work).unwrap_or_else(|| self.service_time(work.level));
        work.cost.map_or_else(learned, |cost| cost.as_secs_f64().min(1e6))
    }

    /// Mean seconds that a request of this level holds its slot. A guess until one has been served.
    fn service_time(&self, level: Level) -> f64 {
        self.traffic[level].latency.get().or(self.limit.latency()).unwrap_or(0.001).max(1e-6)
    }

    fn note_waited(&mut self, work: &Work, arrived: Time) {
        let seconds = self.now.seconds_since(arrived);
        self.levels[work.level].wait_seconds += seconds;
        self.recorder.waited(work, seconds);
    }

    /// Counts a refusal on arrival that more capacity would not have changed.
    fn turn_away(&mut self, work: &Work, refusal: Refusal) -> Arrival {
        self.levels[work.level].refused[refusal.reason] += 1;
        self.recorder.turned_away(self.now, work, refusal.reason);
        Arrival::Refused(refusal)
    }

    fn refuse(&mut self, work: &Work, reason: Reason) -> Refusal {
        self.recorder.refused(self.now, work, reason);
        self.levels[work.level].refused[reason] += 1;
        self.refund(work);
        self.refusal(work, reason)
    }

    fn refusal(&mut self, work: &Work, reason: Reason) -> Refusal {
        let refusal = Refusal::new(reason, work.level);
        // A refused retry means that retrying is not helping, here or for the callers further up.
        if reason != Reason::Overload || work.attempt > 0 {
            return refusal;
        }
        let seconds = match work.level {
            Level::CriticalPlus => 0.1,
            Level::Critical => 0.25,
            Level::SheddablePlus => 2.0,
            Level::Sheddable => 5.0,
        };
        refusal.retry_after(Duration::from_secs_f64(seconds * (1.0 + self.random.f64())))
    }
}

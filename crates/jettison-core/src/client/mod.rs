//! What a caller decides: whether to send a call, whether to send it again, and at which level.
//!
//! A [`Destination`] holds everything known about one dependency. A call meets, in order: its deadline, the
//! breaker, the bound on calls in flight and the throttle. [`Reply`] says which of them each answer feeds.

mod breaker;
mod in_flight;
mod job;
mod reply;
mod retry;
#[cfg(test)]
mod tests;
mod throttle;
mod window;

use std::time::Duration;

use serde::Serialize;

pub use self::breaker::BreakerState;
use self::breaker::{Breaker, Pass};
use self::in_flight::InFlight;
pub use self::job::{Job, JobCall};
pub use self::reply::{Advice, Reply};
use self::retry::Budget;
use self::throttle::Throttle;
use crate::policy::CallPolicy;
use crate::{Level, PerLevel, Reason, Refusal, Time};

/// Capacity is kept for a higher level only if it has called within this many seconds.
const ACTIVE_SECONDS: f64 = 10.0;

/// One call, over all its attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Call {
    /// How much its failure matters.
    pub level: Level,
    /// When its answer stops being useful.
    pub deadline: Option<Time>,
    /// Whether doing it twice is as good as doing it once.
    pub idempotent: bool,
    /// Whether the caller is able and willing to send it again.
    pub repeatable: bool,
    /// How many attempts have ended. [`Destination::end`] counts them.
    pub attempts: u8,
}

/// An attempt that may be sent. Give it back to [`Destination::end`], exactly once.
#[derive(Debug)]
#[must_use]
pub struct Attempt {
    started: Time,
    pass: Pass,
    held_back: u32,
}

impl Attempt {
    /// How many calls of this level the throttle has held back since the last attempt that was sent. Told
    /// to the destination, this lets it see its whole demand.
    pub fn held_back(&self) -> u32 {
        self.held_back
    }
}

/// What follows an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// The reply stands.
    Done,
    /// Try again after this pause.
    Retry(Duration),
    /// The reply stands, and callers further up should not retry either.
    GiveUp,
}

/// What became of one level's calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CallCounts {
    /// First attempts that were sent.
    pub sent: u64,
    /// Later attempts that were sent.
    pub retries: u64,
    /// Attempts that the throttle held back.
    pub throttled: u64,
    /// Attempts that the breaker, or the bound on calls in flight, held back.
    pub breaker: u64,
    /// Attempts that had no time left, and were not sent.
    pub expired: u64,
}

/// A destination's state and counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DestinationSnapshot {
    /// Whether the breaker lets calls through.
    pub breaker: BreakerState,
    /// Attempts that have no answer yet.
    pub in_flight: u32,
    /// Counts by level.
    pub levels: PerLevel<CallCounts>,
}

/// The throttle, retry budget and breaker for one dependency.
#[derive(Debug)]
pub struct Destination {
    policy: CallPolicy,
    breaker: Breaker,
    in_flight: InFlight,
    throttles: PerLevel<Throttle>,
    budgets: PerLevel<Budget>,
    last_call: PerLevel<Option<Time>>,
    counts: PerLevel<CallCounts>,
    unreported: PerLevel<u32>,
    random: fastrand::Rng,
}

impl Destination {
    /// A destination that is taken to be healthy. The same seed and calls give the same decisions.
    pub fn new(policy: CallPolicy, seed: u64) -> Self {
        Self {
            policy,
            breaker: Breaker::default(),
            in_flight: InFlight::default(),
            throttles: PerLevel::default(),
            budgets: PerLevel::default(),
            last_call: PerLevel::default(),
            counts: PerLevel::default(),
            unreported: PerLevel::default(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Applies a new policy and keeps everything that was learned.
    pub fn reconfigure(&mut self, policy: CallPolicy) {
        self.policy = policy;
    }

    /// Decides whether the call's next attempt may be sent.
    #[inline]
    pub fn begin(&mut self, now: Time, call: &Call) -> Result<Attempt, Refusal> {
        let level = call.level;
        if call.deadline.is_some_and(|deadline| deadline <= now) {
            self.counts[level].expired += 1;
            return Err(Refusal::new(Reason::Deadline, level));
        }
        let before = self.last_call[level].replace(now);
        if self.unreported[level] > 0 && before.is_some_and(|at| now.seconds_since(at) > ACTIVE_SECONDS) {
            self.unreported[level] = 0;
        }
        let outranked_by = || active_above(&self.last_call, level, now);
        let is_trial = self.breaker.state(now) == BreakerState::HalfOpen;
        if !self.breaker.allows(now, outranked_by)
            || !self.in_flight.has_room(now, self.policy.max_in_flight, is_trial, outranked_by)
        {
            self.counts[level].breaker += 1;
            return Err(Refusal::new(Reason::Breaker, level));
        }
        if self.throttles[level].holds_back(now, self.policy.throttle_ratio, &mut self.random) {
            self.counts[level].throttled += 1;
            self.unreported[level] += u32::from(call.attempts == 0);
            return Err(Refusal::new(Reason::Throttled, level));
        }
        if call.attempts == 0 {
            self.counts[level].sent += 1;
            self.budgets[level].earn();
        } else {
            self.counts[level].retries += 1;
        }
        self.in_flight.enter(now);
        let held_back = std::mem::take(&mut self.unreported[level]);
        Ok(Attempt { started: now, pass: self.breaker.enter(), held_back })
    }

    /// Learns from the reply, and decides whether to try again.
    #[inline]
    pub fn end(&mut self, now: Time, attempt: Attempt, call: &mut Call, reply: Reply) -> Next {
        let reply = reply.blaming_deadline(attempt.started, now, call.deadline);
        call.attempts = call.attempts.saturating_add(1);
        self.in_flight.leave(now, attempt.started, reply);
        self.breaker.leave(now, attempt.pass, reply, &mut self.random);
        if let Some(accepted) = reply.accepted() {
            self.throttles[call.level].record(now, accepted);
        }
        match reply {
            Reply::Answered | Reply::Abandoned | Reply::Faulted => Next::Done,
            _ => self.retry(now, call, reply).map_or(Next::GiveUp, Next::Retry),
        }
    }

    /// The state and the counts so far.
    pub fn snapshot(&self, now: Time) -> DestinationSnapshot {
        DestinationSnapshot {
            breaker: self.breaker.state(now),
            in_flight: self.in_flight.count(),
            levels: self.counts,
        }
    }

    /// When a call was last asked for.
    pub fn last_used(&self) -> Option<Time> {
        self.last_call.iter().filter_map(|(_, at)| *at).max()
    }

    fn retry(&mut self, now: Time, call: &Call, reply: Reply) -> Option<Duration> {
        let is_safe = call.idempotent || reply.did_no_work();
        let is_allowed = call.repeatable && call.attempts < self.policy.attempts;
        if !is_safe || !is_allowed || self.breaker.state(now) != BreakerState::Closed {
            return None;
        }
        let time_left = call.deadline.map(|deadline| deadline - now);
        let pause = retry::pause(call.attempts, reply.advice(), time_left, &mut self.random)?;
        self.budgets[call.level].spend().then_some(pause)
    }
}

/// How many levels above `level` have called lately.
fn active_above(last_call: &PerLevel<Option<Time>>, level: Level, now: Time) -> u32 {
    let is_recent = |at: Time| now.seconds_since(at) < ACTIVE_SECONDS;
    last_call.iter().filter(|(other, at)| *other > level && at.is_some_and(is_recent)).count() as u32
}

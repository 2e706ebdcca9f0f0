//! What a caller decides: whether to send a call, whether to send it again, and at which level.
//!
//! A [`Destination`] holds everything known about one dependency. A call meets, in order: its deadline, the
//! breaker, the bound on calls in flight and the throttle. [`Reply`] says which of them each answer feeds.

mod breaker;
mod guards;
mod in_flight;
mod job;
mod judged;
mod leeway;
mod reply;
mod retry;
#[cfg(test)]
mod tests;
mod throttle;
mod window;

use std::time::Duration;

use serde::Serialize;

pub use self::breaker::BreakerState;
use self::breaker::{Finding, Rank, Sent};
use self::guards::{Guards, Trials};
use self::in_flight::InFlight;
pub use self::in_flight::SHORTEST_STALL;
pub use self::job::{Job, JobCall, Step};
use self::judged::JudgedRoutes;
use self::leeway::Granted;
pub use self::leeway::{Leeway, Tally};
pub use self::reply::{Advice, Cause, Reply, Setback};
use self::retry::Budget;
use crate::policy::CallPolicy;
use crate::{Level, PerLevel, Reason, Refusal, Time};

/// Capacity is kept for a higher level only if it has called within this many seconds.
const ACTIVE_SECONDS: f64 = 10.0;

/// One call, over all its attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Call {
    /// The level that it is sent at. With none, the destination gives it its route's.
    pub label: Option<Level>,
    /// Whose call it is.
    pub tenant: u64,
    /// What kind of request it is, such as a hash of its method and the shape of its path.
    pub route: u64,
    /// When its answer stops being useful.
    pub deadline: Option<Time>,
    /// Whether doing it twice is as good as doing it once.
    pub idempotent: bool,
    /// Whether the caller is able and willing to send it again.
    pub repeatable: bool,
    /// How many attempts have ended. [`Destination::end`] counts them.
    pub attempts: u8,
}

impl Call {
    fn rank(&self, level: Level, at: Time) -> Rank {
        Rank { level, patience: self.deadline.map_or(Duration::MAX, |deadline| deadline - at) }
    }
}

/// An attempt that may be sent. Give it back to [`Destination::end`], exactly once.
#[derive(Debug)]
#[must_use]
pub struct Attempt {
    started: Time,
    waiting_since: Time,
    /// The level at which it is expected to be judged, if that is known.
    level: Option<Level>,
    trials: Trials,
    held_back: u32,
    is_tallied: bool,
}

impl Attempt {
    #[inline]
    fn new(now: Time, level: Option<Level>) -> Self {
        Self {
            started: now,
            waiting_since: now,
            level,
            trials: Trials::default(),
            held_back: 0,
            is_tallied: false,
        }
    }

    /// How many calls of this level the throttle has held back since the last attempt that was sent. Told
    /// to the destination, this lets it see its whole demand.
    pub fn held_back(&self) -> u32 {
        self.held_back
    }

    /// Whether it was begun under a [`Leeway`].
    #[inline]
    pub fn is_tallied(&self) -> bool {
        self.is_tallied
    }

    /// Says that the time until `moment` went on the request's body, and is not the destination's.
    pub fn upload_took_until(&mut self, moment: Time) {
        self.waiting_since = self.waiting_since.max(moment);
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
    /// Whether the breaker lets every call through. It may be open for one tenant or level alone.
    pub breaker: BreakerState,
    /// Attempts whose answers have not ended.
    pub in_flight: u32,
    /// Counts by level.
    pub levels: PerLevel<CallCounts>,
}

/// The throttle, retry budget and breaker for one dependency.
#[derive(Debug)]
pub struct Destination {
    policy: CallPolicy,
    guards: Guards,
    in_flight: InFlight,
    judged: JudgedRoutes,
    granted: Granted,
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
            guards: Guards::default(),
            in_flight: InFlight::default(),
            judged: JudgedRoutes::default(),
            granted: Granted::default(),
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
    pub fn begin(&mut self, now: Time, call: &Call) -> Result<Attempt, Refusal> {
        self.judged.forget_old(now);
        let known = self.judged.level_of(call);
        let level = known.unwrap_or_default();
        if call.deadline.is_some_and(|deadline| deadline <= now) {
            self.counts[level].expired += 1;
            return Err(Refusal::new(Reason::Deadline, level));
        }
        if !self.is_active(now, level) {
            self.unreported[level] = 0;
        }
        self.last_call[level] = Some(now);
        let rank = call.rank(level, now);
        if !self.is_open_to(now, call.tenant, rank) {
            self.counts[level].breaker += 1;
            return Err(Refusal::new(Reason::Breaker, level));
        }
        let throttle = self.guards.throttle(call.tenant, level);
        if known.is_some() && throttle.holds_back(now, self.policy.throttle_ratio, &mut self.random) {
            self.counts[level].throttled += 1;
            self.unreported[level] += u32::from(call.attempts == 0);
            return Err(Refusal::new(Reason::Throttled, level));
        }
        if call.attempts == 0 {
            self.count_first_attempts(level, 1);
        } else {
            self.counts[level].retries += 1;
        }
        self.in_flight.enter(now, 1);
        let held_back = known.map_or(0, |level| std::mem::take(&mut self.unreported[level]));
        Ok(Attempt { trials: self.guards.enter(call.tenant, rank), held_back, ..Attempt::new(now, known) })
    }

    /// Learns from the reply, and decides whether to try again.
    pub fn end(&mut self, now: Time, attempt: Attempt, call: &mut Call, reply: Reply) -> Next {
        let reply = reply.blaming_deadline(attempt.started, now, call.deadline);
        let level = attempt.level.unwrap_or_default();
        call.attempts = call.attempts.saturating_add(1);
        self.granted.in_flight -= u32::from(attempt.is_tallied);
        match reply {
            Reply::Answered => self.guards.throttle(call.tenant, level).accepted(now, 1),
            Reply::Refused(Refusal { reason: Reason::Overload, level: judged, .. }) => {
                // A throttle that heard the refusals of a route and not its accepts would close too far.
                if attempt.level == Some(judged) {
                    self.guards.refused(now, call.tenant, judged);
                }
                self.judged.learn(now, call, judged);
            }
            _ => {}
        }
        let hangs = self.in_flight.shows_hang(now, attempt.waiting_since, reply, &self.policy);
        let finding = if hangs { Finding::Slow(Advice::None) } else { reply.finding() };
        let sent = Sent { at: attempt.started, rank: call.rank(level, attempt.started) };
        self.in_flight.leave(now, attempt.started, reply);
        self.guards.leave(now, call.tenant, (sent, attempt.trials), finding, &mut self.random);
        match reply {
            Reply::Answered | Reply::Abandoned | Reply::Faulted => Next::Done,
            _ => self.retry(now, call, level, reply).map_or(Next::GiveUp, Next::Retry),
        }
    }

    /// From when the destination counts as stalled, if it answers nobody until then. Work that waits for a
    /// stalled destination uses none of its own service's capacity. This is sooner than calls are held back,
    /// since a mistake refuses nothing.
    pub fn stalled_from(&self, now: Time) -> Time {
        self.in_flight.stalled_from(now)
    }

    /// Counts an answer's body as in flight, until [`end_stream`](Self::end_stream).
    pub fn begin_stream(&mut self) {
        self.in_flight.change_streams(1);
    }

    /// Notes that such a body has ended or was dropped.
    pub fn end_stream(&mut self) {
        self.in_flight.change_streams(-1);
    }

    /// Whether the breaker lets every call through.
    pub fn breaker(&self, now: Time) -> BreakerState {
        self.guards.state(now)
    }

    /// The state and the counts so far.
    pub fn snapshot(&self, now: Time) -> DestinationSnapshot {
        DestinationSnapshot {
            breaker: self.breaker(now),
            in_flight: self.in_flight.count(),
            levels: self.counts,
        }
    }

    /// When a call was last asked for.
    pub fn last_used(&self) -> Option<Time> {
        self.last_call.iter().filter_map(|(_, at)| *at).max()
    }

    fn is_active(&self, now: Time, level: Level) -> bool {
        self.last_call[level].is_some_and(|at| now.seconds_since(at) < ACTIVE_SECONDS)
    }

    /// Whether the breakers and the bound on calls in flight let such a call go.
    fn is_open_to(&self, now: Time, tenant: u64, call: Rank) -> bool {
        let is_active = |level| self.is_active(now, level);
        let outranked_by = Level::ALL.into_iter().filter(|level| *level > call.level && is_active(*level));
        let mut is_trial = false;
        self.guards.breakers(tenant).all(|breaker| {
            is_trial |= breaker.holds(call);
            breaker.allows(now, call, is_active)
        }) && self.in_flight.has_room(now, &self.policy, is_trial, outranked_by.count() as u32)
    }

    fn count_first_attempts(&mut self, level: Level, count: u32) {
        self.counts[level].sent += u64::from(count);
        self.budgets[level].earn(count);
    }

    fn retry(&mut self, now: Time, call: &Call, level: Level, reply: Reply) -> Option<Duration> {
        let is_safe = call.idempotent || reply.did_no_work();
        let is_allowed = call.repeatable && call.attempts < self.policy.attempts;
        let is_held = self.guards.breakers(call.tenant).any(|breaker| breaker.holds(call.rank(level, now)));
        if !is_safe || !is_allowed || is_held {
            return None;
        }
        let time_left = call.deadline.map(|deadline| deadline - now);
        let pause = retry::pause(call.attempts, reply.advice(), time_left, &mut self.random)?;
        self.budgets[level].spend().then_some(pause)
    }
}

//! What the gate writes down between two looks. It writes only for the requests that it measures anyway,
//! and for those that wait or are refused, and never allocates to do so.

use super::histogram::Histogram;
use super::leaders::{Leaders, Usage};
use super::sample::{Example, Reservoir};
use crate::{Level, LossBudget, Outcome, PerLevel, Policy, Reason, Refusal, Time, Work};

/// A caller that leaves after this many seconds in the queue was driven away. Before, it changed its mind.
const GAVE_UP_AFTER: f64 = 0.5;

/// What happened at a gate since the last one was taken, for [`Monitor::observe`](super::Monitor::observe).
#[derive(Debug, Default)]
pub struct Record {
    pub(super) levels: PerLevel<LevelRecord>,
    pub(super) tenants: Leaders<256>,
    pub(super) unlabelled: Leaders<64>,
    pub(super) refusals: PerLevel<Reservoir>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LevelRecord {
    /// Of the admitted requests that had to wait.
    pub(super) waits: Histogram,
    pub(super) waited_too_long: u64,
    /// Of the measured requests that were served.
    pub(super) latencies: Histogram,
    /// Measured requests that ended in any other way.
    pub(super) unserved: u64,
    pub(super) shed: u64,
    pub(super) turned_away: u64,
    pub(super) would_turn_away: u64,
}

#[derive(Debug)]
pub(crate) struct Recorder {
    record: Box<Record>,
    may_wait: PerLevel<f64>,
    /// The gate's counts at each level's last measured request.
    admitted: PerLevel<u64>,
    /// Its own, so that watching changes no decision.
    random: fastrand::Rng,
}

impl Recorder {
    pub(crate) fn new(policy: &Policy, seed: u64) -> Self {
        let (record, admitted, may_wait) = Default::default();
        let mut recorder = Self { record, admitted, may_wait, random: fastrand::Rng::with_seed(!seed) };
        recorder.configure(policy);
        recorder
    }

    pub(crate) fn configure(&mut self, policy: &Policy) {
        self.may_wait = PerLevel::from_fn(|level| LossBudget::of(policy, level).may_wait.as_secs_f64());
    }

    pub(crate) fn take(&mut self) -> Box<Record> {
        std::mem::take(&mut self.record)
    }

    /// A measured request stands for all of its level since the last. `admitted` is the level's count.
    #[inline]
    pub(crate) fn measured(&mut self, work: &Work, admitted: u64) {
        let weight = admitted.saturating_sub(std::mem::replace(&mut self.admitted[work.level], admitted));
        self.attribute(work, Usage { admitted: weight.max(1), ..Usage::default() });
    }

    #[inline]
    pub(crate) fn ended(&mut self, level: Level, seconds: f64, outcome: Outcome) {
        let record = &mut self.record.levels[level];
        if outcome == Outcome::Served {
            record.latencies.add(seconds);
        } else {
            record.unserved += 1;
        }
    }

    /// Work was admitted after a wait.
    pub(crate) fn waited(&mut self, work: &Work, seconds: f64) {
        let record = &mut self.record.levels[work.level];
        record.waits.add(seconds);
        record.waited_too_long += u64::from(seconds > self.may_wait[work.level]);
    }

    /// A caller left after a wait.
    pub(crate) fn left(&mut self, work: &Work, seconds: f64) {
        if seconds >= GAVE_UP_AFTER {
            self.count_shed(work);
        }
    }

    /// Work was refused by the gate, at its door or in its queue.
    pub(crate) fn refused(&mut self, now: Time, work: &Work, reason: Reason) {
        if !matches!(reason, Reason::Overload | Reason::Deadline) {
            return self.turned_away(now, work, reason);
        }
        self.count_shed(work);
        self.sample(now, work, reason);
    }

    /// Work was refused for a reason that more capacity would not have changed, so it is not lost: it was
    /// over its quota, was superseded, or arrived with no time left.
    pub(crate) fn turned_away(&mut self, now: Time, work: &Work, reason: Reason) {
        self.record.levels[work.level].turned_away += 1;
        if reason == Reason::Quota {
            self.attribute(work, Usage { over_quota: 1, ..Usage::default() });
        }
        self.sample(now, work, reason);
    }

    /// Shadow mode admitted work that would have been refused.
    pub(crate) fn would_refuse(&mut self, now: Time, work: &Work, refusal: Option<Refusal>) {
        if let Some(Refusal { reason, .. }) = refusal {
            self.record.levels[work.level].would_turn_away += u64::from(reason != Reason::Overload);
            self.sample(now, work, reason);
        }
    }

    fn sample(&mut self, at: Time, work: &Work, reason: Reason) {
        let Work { level, tenant, route, attempt, .. } = *work;
        let example = || Example { at, level, reason, tenant, route, attempt };
        self.record.refusals[level].offer(&mut self.random, example);
    }

    fn count_shed(&mut self, work: &Work) {
        self.record.levels[work.level].shed += 1;
        self.attribute(work, Usage { shed: 1, ..Usage::default() });
    }

    #[inline]
    fn attribute(&mut self, work: &Work, usage: Usage) {
        self.record.tenants.add(work.tenant, work.level, usage);
        if work.unlabelled {
            self.record.unlabelled.add(work.route, work.level, usage);
        }
    }
}

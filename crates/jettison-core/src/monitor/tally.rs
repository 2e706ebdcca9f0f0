//! Counts over a stretch of time.

use serde::Serialize;

use super::histogram::Histogram;
use super::leaders::Leader;
use super::sample::Weighted;
use crate::{PerLevel, Time};

/// What became of one level's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// They were given a slot.
    pub admitted: u64,
    /// They were refused for want of a slot, a seat or a resource, ran out of time in the queue, or their
    /// caller gave up on a long wait.
    pub shed: u64,
    /// Trusted callers say that they did not send them, because so many were being refused.
    pub held_back: u64,
    /// They were over quota, superseded, or out of time on arrival. That is no loss.
    pub turned_away: u64,
    /// Shadow mode admitted them, and would otherwise have shed them.
    pub would_refuse: u64,
    /// They were admitted after more than `may_wait`.
    pub waited_too_long: u64,
    /// How long the admitted ones waited.
    #[serde(skip)]
    pub waits: Histogram,
    /// How long the served ones held their slots. Above 20,000 a second this is a sample.
    #[serde(skip)]
    pub latencies: Histogram,
    /// Those of the same sample that ended in an error, a timeout or a stream, or were abandoned.
    #[serde(skip)]
    pub unserved: u64,
}

impl Tally {
    /// What counts against `may_lose`.
    pub fn lost(&self) -> u64 {
        self.shed + self.held_back
    }

    /// The requests that had a claim on capacity.
    pub fn demand(&self) -> u64 {
        self.admitted + self.lost()
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.admitted += other.admitted;
        self.shed += other.shed;
        self.held_back += other.held_back;
        self.turned_away += other.turned_away;
        self.would_refuse += other.would_refuse;
        self.waited_too_long += other.waited_too_long;
        self.waits.merge(&other.waits);
        self.latencies.merge(&other.latencies);
        self.unserved += other.unserved;
    }
}

/// About a second of the window.
#[derive(Debug, Default)]
pub(super) struct Tick {
    pub(super) from: Time,
    pub(super) to: Time,
    pub(super) levels: PerLevel<Tally>,
    /// By how much the queue grew, which is demand that has yet to be admitted or lost.
    pub(super) queued: PerLevel<f64>,
    /// Requests that gave their slots back.
    pub(super) finished: PerLevel<f64>,
    /// Whether anything was refused for resource pressure.
    pub(super) pressed: bool,
    pub(super) tenants: Vec<Leader>,
    pub(super) unlabelled: Vec<Leader>,
    pub(super) refusals: Vec<Weighted>,
}

impl Tick {
    pub(super) fn starting(now: Time) -> Self {
        Self { from: now, to: now, ..Self::default() }
    }

    pub(super) fn seconds(&self) -> f64 {
        self.to.seconds_since(self.from)
    }

    /// The counts of all these ticks as one, without the lists.
    pub(super) fn sum<'a>(ticks: impl Iterator<Item = &'a Self>) -> Self {
        let mut sum = Self { from: Time::NEVER, ..Self::default() };
        for tick in ticks {
            (sum.from, sum.to) = (sum.from.min(tick.from), sum.to.max(tick.to));
            for (level, tally) in tick.levels.iter() {
                sum.levels[level].merge(tally);
                sum.queued[level] += tick.queued[level];
                sum.finished[level] += tick.finished[level];
            }
        }
        sum
    }

    /// A count as a rate. A moment's worth of counts is spread over most of a second, not extrapolated.
    pub(super) fn rate(&self, count: f64) -> f64 {
        count / self.seconds().max(super::TICK)
    }
}

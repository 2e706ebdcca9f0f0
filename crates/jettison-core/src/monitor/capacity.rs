//! Demand against capacity.
//!
//! Capacity shows only while the service is saturated: it is what gets done then. That is remembered as
//! requests a second at each level, and both it and demand are weighted by what a request of each level
//! costs now. So a change of mix is followed, and latency that rises for all levels alike changes nothing.

use serde::Serialize;

use super::tally::Tick;
use crate::{Level, PerLevel, Time};

/// Seconds of saturation over which the measurement is averaged.
const MEMORY: f64 = 10.0;
/// Or longer, until this many requests have finished, so that a slow service is not measured by chance.
const ENOUGH: f64 = 200.0;
/// A level's cost follows about this many of its latest requests.
const COST_SAMPLES: f64 = 300.0;
/// Doing this much more than was measured, without saturating, shows that the service has changed.
const DISPROOF: f64 = 1.1;
/// Seconds for which a measurement stands. One from a brownout must not outlast it for ever.
const VALID_FOR: f64 = 3_600.0;

/// Demand and capacity, in requests a second of average cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Demand {
    /// What the protected levels ask for.
    pub protected: f64,
    /// What the best-effort levels ask for.
    pub best_effort: f64,
    /// The part of those two that callers held back.
    pub held_back: f64,
    /// What the service can do. Until it is measured, this is the limit over the mean latency, which may be
    /// far off. `None` until a request has been served.
    pub capacity: Option<f64>,
    /// How long ago saturation last showed the capacity. `None` while it is only an estimate.
    pub measured_seconds_ago: Option<f64>,
    /// All demand over capacity. Above 1, work is queued or shed.
    pub over_capacity: f64,
    /// Protected demand over capacity. Above 1, shedding all best-effort work is not enough.
    pub protected_over_capacity: f64,
}

impl Demand {
    /// The capacity, if saturation has shown it.
    pub fn measured_capacity(&self) -> Option<f64> {
        self.measured_seconds_ago.and(self.capacity)
    }

    /// Whether the service is known to be too small for its protected work alone.
    pub fn protected_overflows(&self) -> bool {
        self.measured_seconds_ago.is_some() && self.protected_over_capacity > 1.0 + 1e-9
    }
}

#[derive(Debug, Default)]
pub(super) struct Capacity {
    /// Seconds that a request of each level takes, and how many samples say so.
    costs: PerLevel<(f64, f64)>,
    measured: Option<Measured>,
}

/// Counts from saturated time, which fade only as more are added.
#[derive(Debug, Default)]
struct Measured {
    finished: PerLevel<f64>,
    seconds: f64,
    at: Time,
}

impl Capacity {
    /// `recent` is the last several ticks, `tick` among them.
    pub(super) fn learn(&mut self, tick: &Tick, saturated: bool, recent: &Tick) {
        self.learn_costs(tick);
        if saturated {
            let measured = self.measured.get_or_insert_default();
            let requests = total(|level| measured.finished[level]);
            let memory = MEMORY.max(measured.seconds * (ENOUGH / requests.max(1.0)).min(12.0)).min(120.0);
            let is_stale = tick.from.seconds_since(measured.at) > memory;
            let kept = if is_stale { 0.0 } else { (-tick.seconds() / memory).exp() };
            *measured = Measured {
                finished: PerLevel::from_fn(|level| kept * measured.finished[level] + tick.finished[level]),
                seconds: kept * measured.seconds + tick.seconds(),
                at: tick.to,
            };
        } else if let Some(capacity) = self.measured_work() {
            let requests = total(|level| recent.finished[level]);
            let done = recent.rate(total(|level| recent.finished[level] * self.cost(level)));
            let is_old = self.measured.as_ref().is_some_and(|old| tick.to.seconds_since(old.at) > VALID_FOR);
            if is_old || done > capacity * (DISPROOF + 2.0 / requests.sqrt()) {
                self.measured = None;
            }
        }
    }

    /// What all levels did together moves every cost, so that a level that is wholly refused keeps its
    /// proportion to the others.
    fn learn_costs(&mut self, tick: &Tick) {
        let known = |level: Level| f64::from(self.costs[level].1 > 0.0);
        let took = total(|level| known(level) * tick.levels[level].latencies.sum_seconds);
        let expected = total(|level| self.costs[level].0 * tick.levels[level].latencies.count() as f64);
        let scale = if took > 0.0 && expected > 0.0 { took / expected } else { 1.0 };
        for (level, tally) in tick.levels.iter() {
            let (cost, samples) = &mut self.costs[level];
            let count = tally.latencies.count() as f64;
            *cost *= scale;
            if tally.latencies.sum_seconds > 0.0 {
                *cost = (*cost * *samples + tally.latencies.sum_seconds) / (*samples + count);
                *samples = (*samples + count).min(COST_SAMPLES);
            }
        }
    }

    /// A level with few samples leans on the mean of all.
    fn cost(&self, level: Level) -> f64 {
        let samples = total(|level| self.costs[level].1);
        let mean = if samples > 0.0 {
            total(|level| self.costs[level].0 * self.costs[level].1) / samples
        } else {
            1.0
        };
        let (cost, samples) = self.costs[level];
        (cost * samples + mean) / (samples + 1.0)
    }

    /// Seconds of work a second.
    fn measured_work(&self) -> Option<f64> {
        let measured = self.measured.as_ref()?;
        Some(total(|level| measured.finished[level] * self.cost(level)) / measured.seconds)
    }

    /// `estimate` is the requests a second that the limit allows.
    pub(super) fn demand(&self, span: &Tick, estimate: Option<f64>) -> Demand {
        let asked = |level| span.rate((span.levels[level].demand() as f64 + span.queued[level]).max(0.0));
        let (requests, work) = (total(asked), total(|level| asked(level) * self.cost(level)));
        let usual = match &self.measured {
            _ if work > 0.0 => work / requests,
            Some(measured) => {
                total(|level| measured.finished[level] * self.cost(level))
                    / total(|level| measured.finished[level]).max(1e-9)
            }
            None => 1.0,
        };
        let weight = |level| self.cost(level) / usual.max(1e-12);
        let class = |protected| {
            total(|level| f64::from(level.is_protected() == protected) * asked(level) * weight(level))
        };
        let (protected, best_effort) = (class(true), class(false));
        let capacity = self.measured_work().map(|work| work / usual.max(1e-12)).or(estimate);
        // Whatever was measured, a service that keeps up can do what is asked of it.
        let behind = total(|level| {
            (span.levels[level].lost() + span.levels[level].would_refuse) as f64 + span.queued[level]
        });
        let capacity = capacity.map(|capacity| if behind > 0.0 { capacity } else { capacity.max(requests) });
        // A service that finishes nothing is as overloaded as this can say.
        let over =
            |demand: f64| capacity.map_or(0.0, |capacity| demand / capacity.max(requests / 100.0).max(1e-9));
        Demand {
            protected,
            best_effort,
            held_back: total(|level| span.rate(span.levels[level].held_back as f64) * weight(level)),
            capacity,
            measured_seconds_ago: self.measured.as_ref().map(|measured| span.to.seconds_since(measured.at)),
            over_capacity: over(requests),
            protected_over_capacity: over(protected),
        }
    }
}

pub(super) fn total(of: impl Fn(Level) -> f64) -> f64 {
    Level::ALL.into_iter().map(of).sum()
}

//! A window on the calls to dependencies.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::Serialize;

use crate::Time;
use crate::client::{CallCounts, DestinationSnapshot};

/// The first this many destinations are followed, for good, which bounds their metrics.
const MOST_FOLLOWED: usize = 64;
/// The window is kept in this many steps.
const STEPS: f64 = 12.0;

/// One dependency, as its caller sees it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DependencyReport {
    /// Its name in the policy, or its host and port.
    pub name: String,
    /// Its breaker, and its counts since the start.
    #[serde(flatten)]
    pub state: DestinationSnapshot,
    /// Its counts over the window, at all levels.
    pub recent: CallCounts,
}

/// Each followed destination's totals at some past moments, oldest first.
#[derive(Debug, Default)]
pub struct Calls(BTreeMap<String, VecDeque<(Time, CallCounts)>>);

impl Calls {
    /// Reports on the followed ones of `destinations`, and says how many others there are.
    pub fn observe(
        &mut self,
        now: Time,
        window: Duration,
        destinations: BTreeMap<String, DestinationSnapshot>,
    ) -> (Vec<DependencyReport>, usize) {
        let (all, window) = (destinations.len(), window.as_secs_f64());
        let report = |(name, state): (String, DestinationSnapshot)| {
            if self.0.len() >= MOST_FOLLOWED && !self.0.contains_key(&name) {
                return None;
            }
            let past = self.0.entry(name.clone()).or_insert_with(|| [(now, CallCounts::default())].into());
            let levels = state.levels.iter().map(|(_, counts)| *counts);
            let totals =
                levels.fold(CallCounts::default(), |sum, counts| combine(sum, counts, u64::saturating_add));
            while past.get(1).is_some_and(|&(at, _)| now.seconds_since(at) >= window) {
                past.pop_front();
            }
            let recent = combine(totals, past[0].1, u64::saturating_sub);
            if past.back().is_some_and(|&(at, _)| now.seconds_since(at) >= window / STEPS) {
                past.push_back((now, totals));
            }
            Some(DependencyReport { name, state, recent })
        };
        let reports: Vec<_> = destinations.into_iter().filter_map(report).collect();
        let others = all - reports.len();
        (reports, others)
    }
}

fn combine(a: CallCounts, b: CallCounts, with: fn(u64, u64) -> u64) -> CallCounts {
    CallCounts {
        sent: with(a.sent, b.sent),
        retries: with(a.retries, b.retries),
        throttled: with(a.throttled, b.throttled),
        breaker: with(a.breaker, b.breaker),
        expired: with(a.expired, b.expired),
    }
}

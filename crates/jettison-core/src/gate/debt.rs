//! Sustained overload lasts until idle slots have made up for the work that was refused.

use super::Gate;
use crate::{Level, PerLevel, Time};

/// Refused work is remembered up to this many service times of the whole capacity.
const MOST_DEBT: f64 = 2.0;

impl<W> Gate<W> {
    /// Levels below one in sustained overload get nothing, so the same holds for them.
    pub(super) fn declare_sustained(&mut self, level: Level) {
        self.overloaded = true;
        for lower in Level::ALL.into_iter().filter(|&lower| lower <= level) {
            if !self.overload[lower].is_sustained() {
                let most = self.most_debt(lower);
                self.overload[lower].owe(most / 2.0, most);
                let rate = f64::from(self.levels[lower].in_flight) / self.service_time(lower);
                self.overload[lower].judge_backlog(self.queue.len_of(lower) as f64 / rate);
            }
        }
    }

    pub(super) fn most_debt(&self, level: Level) -> f64 {
        MOST_DEBT * f64::from(self.limit.slots().max(4)) * self.service_time(level)
    }

    /// Slot-seconds that each level could have used since the last call, and did not.
    pub(super) fn idle_since_last_call(&self, now: Time) -> PerLevel<f64> {
        let mut idle = PerLevel::default();
        let mut taken = 0;
        for level in Level::ALL {
            // What lower levels hold would have been this level's for the asking.
            taken += self.levels[level].in_flight;
            let usable = self.usable(self.limit.slots() - self.levels[level].headroom)
                - f64::from(self.bulkheads.withheld_from(level));
            let free = if self.queue.len_of(level) > 0 { 0.0 } else { usable - f64::from(taken) };
            idle[level] = free.max(0.0) * now.seconds_since(self.now);
        }
        idle
    }

    pub(super) fn repay(&mut self, now: Time) {
        for (level, &idle) in self.idle_since_last_call(now).iter() {
            self.overload[level].repay(idle);
        }
        self.overloaded = self.overload.iter().any(|(_, overload)| overload.is_sustained());
    }
}

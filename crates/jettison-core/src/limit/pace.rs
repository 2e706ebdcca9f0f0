//! Whether the gate's own traffic could have caused a rise in latency.

use super::Demand;
use crate::Time;
use crate::average::Average;

/// More arrivals than this, for each one served before latency rose, may themselves be the cause.
const SURGE: f64 = 1.4;

/// Compares the rate of arrivals with the rate that was served while latency was in order.
#[derive(Debug, Default)]
pub(super) struct Pace {
    served: Average<4>,
    /// The end of the last such round, with the counts of arrived and admitted work then.
    mark: Option<(Time, u64, u64)>,
}

impl Pace {
    pub(super) fn note_sound_round(&mut self, now: Time, demand: &Demand) {
        if let Some((then, _, admitted)) = self.mark.replace((now, demand.arrived, demand.admitted)) {
            self.served.add((demand.admitted - admitted) as f64 / now.seconds_since(then).max(1e-6));
        }
    }

    pub(super) fn has_surged(&self, now: Time, demand: &Demand) -> bool {
        self.mark.zip(self.served.get()).is_none_or(|((then, arrived, _), served)| {
            demand.arrived.saturating_sub(arrived) as f64 > SURGE * served * now.seconds_since(then) + 4.0
        })
    }
}

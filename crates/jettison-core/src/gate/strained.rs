//! The way into a gate whose service is short of a resource.

use super::cohorts::Lot;
use super::{Arrival, Gate};
use crate::pressure::Strain;
use crate::{PerLevel, Reason, Refusal, Time, Work};

/// Seconds after a refusal for which lower levels get only time that would otherwise be idle.
const YIELD_FOR: f64 = 3.0;
/// Tasks under way are refused at the very end of their level's band, and new ones before that.
const UNDER_WAY: f64 = 0.99;

/// What the gate remembers of pressure.
#[derive(Debug, Default)]
pub(super) struct Strained {
    yield_until: PerLevel<Time>,
    utilisation: f64,
    felt: Time,
}

impl Strained {
    /// The utilisation that the last request met, or zero if none has met any for a second.
    pub(super) fn utilisation(&self, now: Time) -> f64 {
        if now.seconds_since(self.felt) < 1.0 { self.utilisation } else { 0.0 }
    }
}

impl<W> Gate<W> {
    /// [`arrive`](Self::arrive), for a service under strain.
    pub fn arrive_under(
        &mut self,
        strain: Strain,
        now: Time,
        work: &Work,
        waiter: impl FnOnce() -> W,
    ) -> Arrival {
        let Some(refusal) = self.judge_strain(strain, now, work) else {
            return self.arrive(now, work, waiter);
        };
        self.recorder.refused(now, work, refusal.reason);
        let counts = &mut self.levels[work.level];
        counts.refused[refusal.reason] += 1;
        counts.refused_for_pressure += 1;
        Arrival::Refused(refusal)
    }

    /// The refusal that `work` meets under this strain, if any. It is not counted, which suits shadow mode.
    pub fn judge_strain(&mut self, strain: Strain, now: Time, work: &Work) -> Option<Refusal> {
        (self.strained.utilisation, self.strained.felt) = (strain.utilisation(), now);
        if work.deadline.is_some_and(|deadline| deadline <= now) {
            return None;
        }
        let lot = work.cohort.map(|cohort| Lot::of(cohort, now));
        let endures = match lot {
            _ if work.attempt > 0 => 0.0,
            Some(lot) if self.under_way.contains(lot) => UNDER_WAY,
            _ => UNDER_WAY * (1.0 - lot.map_or_else(|| self.random.f64(), Lot::fraction)),
        };
        // The margin keeps rounding from refusing a level whose trigger was only just reached.
        let is_excess = strain.excess(work.level) > endures + 1e-9;
        if is_excess {
            self.strained.yield_until[work.level] = now.plus_seconds(YIELD_FOR);
        }
        let must_yield =
            self.strained.yield_until.iter().any(|(level, &until)| level > work.level && now < until);
        if is_excess || (strain.is_busy() && must_yield) {
            return Some(self.refusal(work, Reason::Overload));
        }
        if let Some(lot) = lot.filter(|_| strain.is_busy()) {
            self.under_way.insert(lot);
        }
        None
    }
}

//! Making refusals and counting them.

use std::time::Duration;

use super::{Arrival, Gate};
use crate::{Level, Reason, Refusal, Work};

impl<W> Gate<W> {
    /// Counts a refusal on arrival that more capacity would not have changed.
    pub(super) fn turn_away(&mut self, work: &Work, refusal: Refusal) -> Arrival {
        self.levels[work.level].refused[refusal.reason] += 1;
        self.recorder.turned_away(self.now, work, refusal.reason);
        Arrival::Refused(refusal)
    }

    pub(super) fn refuse(&mut self, work: &Work, reason: Reason) -> Refusal {
        self.recorder.refused(self.now, work, reason);
        self.levels[work.level].refused[reason] += 1;
        self.refund(work);
        self.refusal(work, reason)
    }

    pub(super) fn refusal(&mut self, work: &Work, reason: Reason) -> Refusal {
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

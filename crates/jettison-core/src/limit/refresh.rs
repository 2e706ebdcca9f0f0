//! When to probe for a fresh baseline. While saturated, the service never shows its unqueued latency.

use crate::Time;
use crate::average::Average;

/// The gap between refreshes, in probes' durations, while the baseline is in doubt.
const SHORTEST_GAP: f64 = 2.0;
/// A refresh costs up to 40% of the goodput while it lasts, so this keeps the cost near 1%.
const LONGEST_GAP: f64 = 30.0;

#[derive(Debug)]
pub(super) struct Refresh {
    gap: f64,
    /// Seconds that an exact reading takes while saturated.
    round: Average<8>,
    /// Seconds that the last refresh took. Slow work can take many rounds to drain.
    took: f64,
    began: Option<Time>,
    due: Option<Time>,
}

impl Refresh {
    pub(super) fn new() -> Self {
        Self { gap: SHORTEST_GAP, round: Average::default(), took: 0.0, began: None, due: None }
    }

    pub(super) fn due(&self) -> Option<Time> {
        self.due
    }

    /// Whether the last refresh agreed with the baseline.
    pub(super) fn is_trusting(&self) -> bool {
        self.gap > SHORTEST_GAP
    }

    pub(super) fn note_round(&mut self, seconds: f64) {
        self.round.add(seconds);
    }

    pub(super) fn is_untimed(&self) -> bool {
        self.round.get().is_none()
    }

    /// Plans the next one. `costly` says that it hurts a higher level, so a sound baseline is checked less.
    pub(super) fn plan(&mut self, now: Time, costly: bool) {
        let gap = self.gap * if costly && self.is_trusting() { 3.0 } else { 1.0 };
        if let Some(round) = self.round.get() {
            let wait = 1.4 * gap * round.max(self.took / 1.5);
            // On a grid of the clock, with few steps, so that gates before one service dip together.
            let grid = 1 << (((2.5e9 * wait) as u64).max(1).ilog2() & !1);
            let due = now.plus_seconds(wait / 5.0).next_multiple_of(grid);
            self.due = Some(self.due.map_or(due, |planned| planned.min(due)));
        }
    }

    pub(super) fn cancel(&mut self) {
        self.due = None;
    }

    pub(super) fn take_if_due(&mut self, now: Time) -> bool {
        self.due.take_if(|due| now >= *due).is_some()
    }

    pub(super) fn begin(&mut self, now: Time) {
        self.began = Some(now);
    }

    /// Notes the end of any probe, and whether it found the baseline sound.
    pub(super) fn end(&mut self, now: Time, agreed: bool) {
        if let Some(began) = self.began.take() {
            self.took = now.seconds_since(began);
        }
        self.gap = if agreed { LONGEST_GAP.min(4.0 * self.gap) } else { SHORTEST_GAP };
    }
}

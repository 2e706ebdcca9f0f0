//! Lowering the limit for a moment, to see whether latency follows.
//!
//! Half the workers lost and a delay added downstream both double latency. With fewer in flight the first
//! gets quicker and the second does not. The gate's queue holds the excess meanwhile.

use super::baseline::Reading;
use super::verdict::{CALM, JUMP, Situation, TARGET};

/// A probe divides the number in flight by at least this, which from the target lands below the knee.
const DEPTH: f32 = 1.8;
/// After a large jump it goes deeper, since the two answers then lie further apart.
const GREATEST_DEPTH: f32 = 2.6;
/// The number in flight must fall by this much, as a log, before latency can be said not to follow.
const LEAST_CONTRAST: f32 = 0.38;

#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    /// The reading at the higher limit.
    pub(super) before: Reading,
    pub(super) limit: f32,
    /// The limit to go back to if nothing was queued.
    pub(super) resume: f32,
    /// It refreshes the baseline, and nothing is known to be wrong.
    pub(super) routine: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Finding {
    /// A routine probe agrees with the baseline.
    AsExpected,
    /// Latency followed, to below the baseline.
    BaselineWasQueued,
    /// A routine probe did not move latency, which stays a little above the baseline.
    BaselineWasLow,
    /// Latency is back at its baseline.
    QueueGone,
    /// Latency followed, and is still stretched.
    QueueShorter,
    /// Latency did not follow: the service itself is slower.
    NotAQueue,
    /// The probe was too shallow to tell.
    Unclear,
}

impl Probe {
    pub(super) fn routine(before: &Reading, resume: f32) -> Self {
        Self { before: *before, limit: (before.in_flight.min(resume) / DEPTH).round(), resume, routine: true }
    }

    /// `calm` is a number in flight that the service lately handled well, which is tried first if it is near.
    pub(super) fn after_jump(before: &Reading, resume: f32, calm: Option<f32>) -> Self {
        let in_flight = before.in_flight.min(resume);
        let deep = in_flight / (before.least_stretch - 0.2).exp().clamp(DEPTH, GREATEST_DEPTH);
        // For a small service one slot is a large share, so a needless cut costs more than a second probe.
        let near = calm.filter(|&calm| deep < 3.0 && (deep..in_flight - 0.5).contains(&calm));
        Self {
            before: *before,
            limit: near.unwrap_or(deep).round().max((in_flight - 2.0).round().min(3.0)),
            resume,
            routine: false,
        }
    }

    /// `None` while the evidence does not exceed the noise.
    pub(super) fn find(&self, reading: &Reading, at: &Situation) -> Option<Finding> {
        let (stretch, noise) = (reading.stretch, at.noise(reading));
        let contrast = (self.before.in_flight / reading.in_flight).ln();
        // Positive when latency fell with the number in flight. Taking a queue for a slower service is
        // the worse mistake, so a little under half as much is enough.
        let followed = self.before.stretch - stretch - 0.43 * contrast.max(0.3);
        let clear = followed.abs() > 1.3 * reading.error.hypot(self.before.error);
        let decided = match self.routine {
            true => {
                reading.error < 0.1 && (stretch.abs() < CALM || clear) || stretch - 2.0 * reading.error > JUMP
            }
            // A baseline is not thrown away on a rough reading.
            false if stretch < -CALM => {
                at.baseline_error > 0.05 && reading.error < 0.19 && stretch < -3.0 * reading.error
                    || reading.error < 0.11
            }
            false => {
                reading.error < if clear || at.demand.pressed && reading.ended >= 12 { 0.19 } else { 0.125 }
            }
        };
        if !(decided || at.is_exact(reading)) {
            return None;
        }
        // Where protected work is let past the limit, a lower one would change nothing.
        let can_go_deeper = at.limit > at.least && reading.in_flight < 2.0 * at.limit;
        let surprising = if self.routine || at.baseline_error > 0.05 { CALM } else { TARGET };
        Some(
            if stretch < -surprising.max(2.0 * reading.error.hypot(at.baseline_error.min(0.06)))
                && followed > 0.1 * contrast
                && can_go_deeper
            {
                Finding::BaselineWasQueued
            } else if self.routine && stretch < JUMP {
                if followed > 0.0 || stretch < CALM + 1.7 * reading.error {
                    Finding::AsExpected
                } else {
                    Finding::BaselineWasLow
                }
            } else if stretch < CALM + noise.min(0.2) {
                Finding::QueueGone
            } else if !can_go_deeper {
                Finding::NotAQueue
            } else if followed > 0.0 {
                Finding::QueueShorter
            } else if contrast < LEAST_CONTRAST || self.routine {
                Finding::Unclear
            } else {
                Finding::NotAQueue
            },
        )
    }
}

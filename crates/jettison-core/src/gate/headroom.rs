//! Slots that slow lower-level work must leave free, where waiting for it would hurt a higher level.

use crate::average::Average;
use crate::{Level, PerLevel, Time};

/// A level that has sent nothing for this many seconds needs nothing kept for it.
const ABSENT: f64 = 30.0;
/// A wait for a slot is roughly exponential, and one in a thousand exceeds this many times the mean.
const RARE_WAIT: f64 = 7.0;
/// A mean wait, in seconds, that is not worth an idle worker.
const NEGLIGIBLE_WAIT: f64 = 0.002;

/// What one level's traffic is like.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    /// Seconds that a request takes.
    pub(super) latency: Average<64>,
    log_latency: Average<64>,
    /// The reciprocal of trusted timeouts, so that the short ones count most.
    urgency: Average<64>,
    /// How many of this level are in flight when another is admitted.
    in_flight: Average<256>,
    /// How far that number swings. It moves only for a clear change, so that headroom does not flap.
    swing: f64,
    seen: Option<Time>,
}

impl Traffic {
    pub(super) fn note_timeout(&mut self, seconds: Option<f64>) {
        self.urgency.add(seconds.map_or(0.0, |seconds| 1.0 / seconds.max(0.001)));
    }

    pub(super) fn note_admitted(&mut self, now: Time, others: u32) {
        self.in_flight.add(f64::from(others));
        self.seen = Some(now);
        // The number in flight is about Poisson, so its swings grow with its square root.
        let swing = self.in_flight.get().unwrap_or(0.0).sqrt();
        if !(0.55 * self.swing..=self.swing).contains(&swing) {
            self.swing = 1.05 * swing;
        }
    }

    pub(super) fn note_served(&mut self, seconds: f64) {
        self.latency.add(seconds);
        self.log_latency.add(f64::from((seconds as f32 + 1e-6).ln()));
    }

    /// Slots to keep free for this level from work that takes `slow` seconds.
    fn needs(&self, now: Time, slow: f64, limit: u32) -> Option<u32> {
        self.seen.filter(|&seen| now.seconds_since(seen) < ABSENT)?;
        let (latency, typical) = (self.latency.get()?, self.log_latency.get()?.exp());
        // With every slot taken, this is the mean time until one is free.
        let wait = slow / f64::from(limit);
        let slack = 1.0 / self.urgency.get()? - latency;
        let swing = self.swing;
        Some(if slow < 3.0 * latency {
            0
        } else if RARE_WAIT * wait > slack {
            ((3.0 * swing + 1.5) as u32).min(limit / 2)
        } else if wait > (2.0 * typical).max(NEGLIGIBLE_WAIT) {
            // Latency alone is not worth more than an eighth of the goodput.
            ((3.0 * swing + 1.0) as u32).min(limit / 8)
        } else {
            0
        })
    }
}

/// For each level, how many slots it leaves free for those above it.
pub(super) fn headroom(traffic: &PerLevel<Traffic>, now: Time, limit: u32) -> PerLevel<u32> {
    let mut headroom = PerLevel::default();
    // A lower level never reaches further than a higher one, or it could be served while that one waits.
    let mut kept = 0;
    for level in Level::ALL {
        if let Some(slow) = traffic[level].latency.get() {
            let above = traffic.iter().filter(|&(other, _)| other > level);
            kept = above.filter_map(|(_, other)| other.needs(now, slow, limit)).fold(kept, u32::max);
        }
        headroom[level] = kept;
    }
    headroom
}

//! The bound on calls in flight.
//!
//! No fixed number suits both a busy, healthy dependency and one that hangs. So the configured bound is
//! generous, and a much lower one applies while many calls are out and nothing at all comes back.

use super::Reply;
use crate::Time;
use crate::average::Average;

/// The bound while the destination is silent.
const WHILE_SILENT: u32 = 16;
/// Silence is this many usual latencies without an answer,
const SILENT_LATENCIES: f64 = 10.0;
/// and at least this many seconds, which outlasts a pause for garbage collection or a lost packet.
const SILENT_SECONDS: f64 = 0.5;
/// Seconds between the calls that still go, since the ones that hang may never end.
const PROBE_SECONDS: f64 = 1.0;

#[derive(Debug, Default)]
pub(super) struct InFlight {
    count: u32,
    latency: Average<32>,
    /// Since when [`WHILE_SILENT`] calls or more have been out with no answer to any.
    unanswered_since: Option<Time>,
    last_sent: Time,
}

impl InFlight {
    pub(super) fn count(&self) -> u32 {
        self.count
    }

    /// A tenth of the bound is kept for each busy level above the call's.
    #[inline]
    pub(super) fn has_room(
        &self,
        now: Time,
        most: u32,
        is_trial: bool,
        outranked_by: impl Fn() -> u32,
    ) -> bool {
        let is_probe = || is_trial || now.seconds_since(self.last_sent) >= PROBE_SECONDS;
        let bound = if self.is_silent(now) && !is_probe() { most.min(WHILE_SILENT) } else { most };
        self.count < bound / 4
            || self.count < bound.saturating_sub(outranked_by() * bound.div_ceil(10)).max(1)
    }

    #[inline]
    pub(super) fn enter(&mut self, now: Time) {
        self.count += 1;
        self.last_sent = now;
        if self.count >= WHILE_SILENT {
            self.unanswered_since.get_or_insert(now);
        }
    }

    #[inline]
    pub(super) fn leave(&mut self, now: Time, started: Time, reply: Reply) {
        self.count -= 1;
        if reply.is_sign_of_life() || self.count < WHILE_SILENT / 2 {
            self.unanswered_since = None;
        }
        if reply == Reply::Answered {
            self.latency.add(now.seconds_since(started));
        }
    }

    /// A destination that has never answered may just be slow by nature.
    #[inline]
    fn is_silent(&self, now: Time) -> bool {
        self.unanswered_since.zip(self.latency.get()).is_some_and(|(since, usual)| {
            now.seconds_since(since) > SILENT_SECONDS.max(SILENT_LATENCIES * usual)
        })
    }
}

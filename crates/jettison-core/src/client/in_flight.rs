//! The bound on calls in flight, and telling a destination that hangs from one that is slow.
//!
//! No fixed number suits both a busy, healthy dependency and one that hangs. So the configured bound is
//! generous, and a much lower one applies while many calls are out and nothing at all comes back.

use std::time::Duration;

use super::Reply;
use crate::Time;
use crate::average::Average;
use crate::policy::CallPolicy;

/// The bound while the destination is silent.
const WHILE_SILENT: u32 = 16;
/// Silence is this many usual latencies without an answer,
const SILENT_LATENCIES: f64 = 10.0;
/// or this share of the timeout if the destination has never answered,
const SILENT_SHARE_OF_TIMEOUT: f64 = 0.1;
/// and at least this many seconds, which outlasts a pause for garbage collection or a lost packet.
const SILENT_SECONDS: f64 = 0.5;
/// Seconds between the calls that still go, since the ones that hang may never end.
const PROBE_SECONDS: f64 = 1.0;
/// A destination that has never answered is stalled after half a second, and none sooner than this.
pub const SHORTEST_STALL: Duration = Duration::from_millis(100);
/// A call that gave up gave the destination a fair chance if it waited this many usual latencies,
const FAIR_LATENCIES: f64 = 3.0;
/// and this many seconds until its deadline,
const FAIR_DEADLINE_SECONDS: f64 = 0.1;
/// or this many before it left. That takes more, since patient calls look the same and are held back too.
const FAIR_ABANDON_SECONDS: f64 = 0.25;

#[derive(Debug, Default)]
pub(super) struct InFlight {
    /// Attempts that have no answer yet.
    waiting: u32,
    /// Answers whose bodies are still arriving.
    streams: u32,
    latency: Average<32>,
    /// Since when calls have gone out with no answer to any.
    unanswered_since: Option<Time>,
    /// The same, for [`WHILE_SILENT`] calls or more at once.
    crowded_since: Option<Time>,
    last_sent: Time,
}

impl InFlight {
    pub(super) fn count(&self) -> u32 {
        self.waiting + self.streams
    }

    /// A tenth of the bound is kept for each busy level above the call's.
    pub(super) fn has_room(&self, now: Time, policy: &CallPolicy, is_trial: bool, outranked_by: u32) -> bool {
        let fits =
            |count: u32, bound: u32| count < bound.saturating_sub(outranked_by * bound.div_ceil(10)).max(1);
        let is_probe = is_trial || now.seconds_since(self.last_sent) >= PROBE_SECONDS;
        fits(self.count(), policy.max_in_flight)
            && (!self.is_silent(now, policy) || is_probe || fits(self.waiting, WHILE_SILENT))
    }

    pub(super) fn enter(&mut self, now: Time, calls: u32) {
        self.waiting += calls;
        self.last_sent = self.last_sent.max(now);
        self.unanswered_since.get_or_insert(now);
        if self.waiting >= WHILE_SILENT {
            self.crowded_since.get_or_insert(now);
        }
    }

    pub(super) fn leave(&mut self, now: Time, started: Time, reply: Reply) {
        if reply == Reply::Answered {
            self.latency.add(now.seconds_since(started));
        }
        if reply.is_sign_of_life() {
            return self.answered(now, 1);
        }
        self.waiting -= 1;
        self.crowded_since.take_if(|_| self.waiting < WHILE_SILENT / 2);
    }

    pub(super) fn answered(&mut self, now: Time, calls: u32) {
        self.waiting -= calls;
        self.unanswered_since = (self.waiting > 0).then_some(now);
        self.crowded_since = None;
    }

    pub(super) fn change_streams(&mut self, by: i32) {
        self.streams = self.streams.saturating_add_signed(by);
    }

    /// Whether many calls are out and none has been answered for long.
    pub(super) fn is_silent(&self, now: Time, policy: &CallPolicy) -> bool {
        self.is_long_ago(self.crowded_since, now, policy)
    }

    /// Whether an attempt that gave up after waiting `since` then shows that the destination hangs. One
    /// caller's haste does not: it has to have waited a while, and nobody else may have been answered.
    pub(super) fn shows_hang(&self, now: Time, since: Time, reply: Reply, policy: &CallPolicy) -> bool {
        let least = match reply {
            Reply::OutOfTime => FAIR_DEADLINE_SECONDS,
            Reply::Abandoned => FAIR_ABANDON_SECONDS,
            _ => return false,
        };
        now.seconds_since(since) >= least.max(FAIR_LATENCIES * self.latency.get().unwrap_or(0.0))
            && self.is_long_ago(self.unanswered_since, now, policy)
    }

    pub(super) fn stalled_from(&self, now: Time) -> Time {
        let seconds = self.latency.get().map_or(SILENT_SECONDS, |usual| SILENT_LATENCIES * usual);
        self.unanswered_since.unwrap_or(now).plus_seconds(seconds.max(SHORTEST_STALL.as_secs_f64()))
    }

    fn is_long_ago(&self, since: Option<Time>, now: Time, policy: &CallPolicy) -> bool {
        since.is_some_and(|since| {
            let unknown = || SILENT_SHARE_OF_TIMEOUT * policy.timeout.as_secs_f64();
            let silence = self.latency.get().map_or_else(unknown, |usual| SILENT_LATENCIES * usual);
            now.seconds_since(since) > silence.max(SILENT_SECONDS)
        })
    }
}

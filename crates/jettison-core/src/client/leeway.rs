//! Lets calls to a healthy destination go without asking it, so that threads need share nothing.
//!
//! While no call would be held back, a [`Destination`] grants a short [`Leeway`]. Callers count what they
//! send under it and what is answered, and hand in the [`Tally`] before they next ask anything. Any other
//! ending goes to [`Destination::end`] as usual.

use std::time::Duration;

use super::{Attempt, Call, Destination};
use crate::{Level, PerLevel, Time};

/// One call in each such span is decided in full, which keeps the latency known and notices silence.
const SPAN: Duration = Duration::from_millis(10);

/// Which first attempts may go without [`Destination::begin`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leeway {
    /// When it ends. The default has ended.
    pub until: Time,
    /// How many calls may be in flight under it.
    pub calls: u32,
    /// A bit for each tenant that it does not cover, which other tenants may share.
    pub exceptions: u64,
}

impl Leeway {
    fn bit(tenant: u64) -> u64 {
        1 << (tenant % 64)
    }

    /// Whether the answer to a call that was sent under a leeway may just be counted.
    #[inline]
    pub fn covers(&self, call: &Call) -> bool {
        self.until != Time::ZERO && self.exceptions & Self::bit(call.tenant) == 0
    }

    /// Starts the call, if it may go with `in_flight` others already out under the leeway.
    #[inline]
    pub fn begin(&self, now: Time, call: &Call, in_flight: u32) -> Option<Attempt> {
        let is_plain = call.attempts == 0 && call.deadline.is_none_or(|deadline| now < deadline);
        (is_plain && now < self.until && in_flight < self.calls && self.covers(call))
            .then(|| Attempt { is_tallied: true, ..Attempt::new(now, call.label) })
    }
}

/// What happened under a leeway since the last tally.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Calls that were sent.
    pub sent: PerLevel<u32>,
    /// Calls that were answered, and so are not given to [`Destination::end`].
    pub answered: PerLevel<u32>,
    /// The change in the number of answers whose bodies are still arriving.
    pub streams: i32,
}

/// What is out under leeways.
#[derive(Debug, Default)]
pub(super) struct Granted {
    until: Time,
    pub(super) in_flight: u32,
}

impl Destination {
    /// What may go from now on without being asked for. It replaces any earlier leeway.
    pub fn leeway(&mut self, now: Time) -> Leeway {
        // Together these two shares are what the lowest level may use.
        let (asked_for, calls) = (self.policy.max_in_flight / 5, self.policy.max_in_flight / 2);
        let is_calm = self.judged.is_empty()
            && self.in_flight.count().saturating_sub(self.granted.in_flight) <= asked_for
            && !self.in_flight.is_silent(now, &self.policy);
        let Some(tenants) = self.guards.exceptions(now).filter(|_| is_calm) else { return Leeway::default() };
        if self.granted.until <= now {
            self.granted.until = now + SPAN;
        }
        Leeway {
            until: self.granted.until,
            calls,
            exceptions: tenants.map(Leeway::bit).fold(0, |a, b| a | b),
        }
    }

    /// Whether the tallies so far leave any call in flight.
    pub fn awaits_tally(&self) -> bool {
        self.granted.in_flight > 0
    }

    /// Learns what happened under leeways. A call must be tallied as sent no later than it ends.
    pub fn tally(&mut self, now: Time, tally: &Tally) {
        let sent_by = now.min(self.granted.until);
        for (level, &sent) in tally.sent.iter().filter(|(_, sent)| **sent > 0) {
            self.last_call[level] = self.last_call[level].max(Some(sent_by));
            self.count_first_attempts(level, sent);
            self.in_flight.enter(sent_by, sent);
            self.granted.in_flight += sent;
        }
        for level in Level::ALL.into_iter().filter(|level| tally.answered[*level] > 0) {
            self.guards.answered(now, level, tally.answered[level]);
            self.in_flight.answered(now, tally.answered[level]);
            self.granted.in_flight -= tally.answered[level];
        }
        self.in_flight.change_streams(tally.streams);
        self.granted.in_flight = self.granted.in_flight.saturating_add_signed(tally.streams);
    }
}

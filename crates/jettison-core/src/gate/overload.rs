//! Telling a burst, which waits, from sustained overload, which is refused at the door.

use crate::Time;
use crate::average::Average;

/// A queue that stays long for this many times its callers' patience is not a burst.
const PATIENCES: f64 = 3.0;
/// Nor is one that this many callers have tired of.
const MOST_DEPARTURES: u32 = 16;
/// How fast the door's threshold follows the queue, for each arrival.
const DOOR_GAIN: f64 = 0.05;

/// One level's state.
#[derive(Debug, Default)]
pub(super) struct Overload {
    /// Slot-seconds of refused work that idle slots have not yet made up for. Overload is sustained while
    /// there are any: this is the queue that would stand here had nothing been refused.
    debt: f64,
    /// Seconds that this level's requests are willing to wait.
    patience: Average<32>,
    crowded_since: Option<Time>,
    /// Callers that have left since then, after a long wait.
    departures: u32,
    /// Log of the share of lots that the door lets in. Never above zero.
    door: f64,
    /// Whether the backlog from before the overload was recognised is more than can be served in time.
    pub(super) hopeless: bool,
}

impl Overload {
    #[inline]
    pub(super) fn is_sustained(&self) -> bool {
        self.debt > 0.0
    }

    /// Whether it is still sustained after `idle` more slot-seconds.
    pub(super) fn outlasts(&self, idle: f64) -> bool {
        self.debt > idle
    }

    /// Notes a request that has to wait, and says whether the queue has now stood for too long.
    pub(super) fn note_wait(&mut self, now: Time, patience: f64, crowded: bool) -> bool {
        // One caller with a day's deadline must not speak for the rest.
        self.patience.add(self.patience.get().map_or(patience, |usual| patience.min(4.0 * usual + 1.0)));
        let since = if crowded { self.crowded_since.unwrap_or(now) } else { now };
        self.crowded_since = crowded.then_some(since);
        self.departures *= u32::from(crowded);
        now.seconds_since(since) > PATIENCES * self.patience.get().unwrap_or(patience).max(0.1)
    }

    /// Notes a caller that tired of waiting, and says whether too many have for it to be chance.
    pub(super) fn note_departure(&mut self) -> bool {
        self.departures = self.departures.saturating_add(1);
        self.departures >= MOST_DEPARTURES
    }

    /// Whether a request that gave up after `waited` seconds speaks for its level, or was just in a hurry.
    pub(super) fn is_usual_patience(&self, waited: f64) -> bool {
        self.patience.get().is_some_and(|usual| waited >= usual / 2.0)
    }

    /// Notes how many seconds the present backlog would take to serve.
    pub(super) fn judge_backlog(&mut self, seconds: f64) {
        self.hopeless = self.patience.get().is_some_and(|patience| seconds > 1.5 * patience);
    }

    /// Adds refused work, up to `most`, which bounds how long the state outlasts the overload.
    pub(super) fn owe(&mut self, slot_seconds: f64, most: f64) {
        self.debt = (self.debt + slot_seconds).min(most);
        self.crowded_since = None;
    }

    pub(super) fn repay(&mut self, slot_seconds: f64) {
        self.debt = (self.debt - slot_seconds).max(0.0);
        if !self.is_sustained() {
            self.door = 0.0;
        }
    }

    /// Whether `lot` gets into a short queue that is `fill` full. The threshold settles where the queue is
    /// half full, so the same low lots get in from one moment, and one instance, to the next.
    pub(super) fn lets_in(&mut self, lot: f64, fill: f64) -> bool {
        self.door = (self.door + DOOR_GAIN * (0.5 - fill.min(1.0))).clamp(-5.0, 0.0);
        fill == 0.0 || lot < self.door.exp() * 2.0 * (1.0 - fill)
    }
}

//! Telling long polls from a hung service.
//!
//! When every slot is held by requests that do not end, no sample can show that there is room. So one
//! request of each route class may go above the limit. If those come back promptly, the limit grows.

use crate::Time;

const MOST_SCOUTS: usize = 4;
/// No slot has come free for this many service times, and at least this many seconds.
const SILENCE: (f64, f64) = (4.0, 0.25);

#[derive(Debug, Default)]
pub(super) struct Scouts {
    /// The classes that have one out.
    out: Vec<u16>,
    sending: bool,
    /// When a request was last admitted in the ordinary way.
    admitted: Time,
}

impl Scouts {
    pub(super) fn is_blocked(&self, now: Time, latency: f64) -> bool {
        now.seconds_since(self.admitted) > (SILENCE.0 * latency).max(SILENCE.1)
    }

    pub(super) fn send(&mut self, class: u16) -> bool {
        self.sending = self.out.len() < MOST_SCOUTS && !self.out.contains(&class);
        self.out.extend(self.sending.then_some(class));
        self.sending
    }

    /// Notes an admission, and says whether it is the scout that was just sent.
    pub(super) fn note_admitted(&mut self, now: Time) -> bool {
        if !self.sending {
            self.admitted = now;
        }
        std::mem::take(&mut self.sending)
    }

    pub(super) fn note_return(&mut self, class: u16) {
        self.out.retain(|&out| out != class);
    }
}

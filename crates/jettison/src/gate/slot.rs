use std::fmt;
use std::sync::Arc;

use jettison_core::{Outcome, Time};

use super::shared::Shared;
use crate::clock;

/// The right to do one piece of work. It can outlive the future that asked for it.
///
/// Call [`finish`](Self::finish) so that the gate learns from the work. Dropping the slot, on cancellation
/// or in a panic, releases it as [`Outcome::Abandoned`].
#[must_use = "the slot is released when this is dropped"]
pub struct Slot {
    shared: Arc<Shared>,
    /// Where the gate keeps this slot's permit.
    key: usize,
    released: bool,
    degrade: bool,
}

impl Slot {
    #[inline]
    pub(super) fn new(shared: Arc<Shared>, key: usize, degrade: bool) -> Self {
        Self { shared, key, released: false, degrade }
    }

    /// Whether this work should get the cheap answer, as judged when it was admitted.
    #[inline]
    pub fn should_degrade(&self) -> bool {
        self.degrade
    }

    /// Takes the latency sample now and keeps the slot, for work whose length says little about load.
    pub fn observe(&mut self) {
        let now = clock::now();
        self.shared.update(|state| state.core.observe(now, &mut state.permits[self.key]));
    }

    /// Releases the slot, and says how the work ended.
    #[inline]
    pub fn finish(self, outcome: Outcome) {
        self.finish_at(clock::now(), outcome);
    }

    #[inline]
    pub(crate) fn finish_at(mut self, now: Time, outcome: Outcome) {
        self.release(now, outcome);
    }

    #[inline]
    fn release(&mut self, now: Time, outcome: Outcome) {
        self.released = true;
        self.shared.update(|state| state.core.finish(now, state.permits.remove(self.key), outcome));
    }
}

impl Drop for Slot {
    #[inline]
    fn drop(&mut self) {
        if !self.released {
            self.release(clock::now(), Outcome::Abandoned);
        }
    }
}

impl fmt::Debug for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot").finish_non_exhaustive()
    }
}

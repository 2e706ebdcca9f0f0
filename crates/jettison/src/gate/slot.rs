use std::fmt;
use std::sync::Arc;

use jettison_core::{Outcome, Permit, Time};

use super::shared::Shared;
use crate::clock;

/// The right to do one piece of work. It can outlive the future that asked for it.
///
/// Call [`finish`](Self::finish) so that the gate learns from the work. Dropping the slot, on cancellation
/// or in a panic, releases it as [`Outcome::Abandoned`].
#[must_use = "the slot is released when this is dropped"]
pub struct Slot {
    shared: Arc<Shared>,
    permit: Option<Permit>,
    degrade: bool,
}

impl Slot {
    #[inline]
    pub(super) fn new(shared: Arc<Shared>, permit: Permit, degrade: bool) -> Self {
        Self { shared, permit: Some(permit), degrade }
    }

    /// Whether this work should get the cheap answer, as judged when it was admitted.
    #[inline]
    pub fn should_degrade(&self) -> bool {
        self.degrade
    }

    /// Takes the latency sample now and keeps the slot, for work whose length says little about load.
    pub fn observe(&mut self) {
        let now = clock::now();
        if let Some(permit) = &mut self.permit {
            self.shared.update(|state| state.core.observe(now, permit));
        }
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
        if let Some(permit) = self.permit.take() {
            self.shared.update(|state| state.core.finish(now, permit, outcome));
        }
    }
}

impl Drop for Slot {
    #[inline]
    fn drop(&mut self) {
        if self.permit.is_some() {
            self.release(clock::now(), Outcome::Abandoned);
        }
    }
}

impl fmt::Debug for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot").finish_non_exhaustive()
    }
}

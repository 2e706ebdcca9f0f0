use std::sync::Arc;
use std::{fmt, mem};

use jettison_core::{Level, Outcome, Time};

use super::lane::Lane;
use crate::clock;

/// The right to do one piece of work. It can outlive the future that asked for it.
///
/// Call [`finish`](Self::finish) so that the gate learns from the work. Dropping the slot, on cancellation
/// or in a panic, releases it as [`Outcome::Abandoned`].
#[must_use = "the slot is released when this is dropped"]
pub struct Slot {
    lane: Arc<Lane>,
    source: Source,
    degrade: bool,
}

/// Its tag is as wide as its key, as copying a value that was written in odd pieces stalls the processor.
#[derive(Clone, Copy)]
#[repr(u32)]
enum Source {
    /// The gate keeps the permit under this key.
    Gate(u32),
    /// The lane's lease gave it, and it is not measured.
    Lease(Level),
    Released,
}

impl Slot {
    #[inline]
    pub(super) fn new(lane: Arc<Lane>, key: usize, degrade: bool) -> Self {
        Self { lane, source: Source::Gate(key as u32), degrade }
    }

    #[inline]
    pub(super) fn leased(lane: Arc<Lane>, level: Level) -> Self {
        Self { lane, source: Source::Lease(level), degrade: false }
    }

    /// Whether it is only counted, so that it matters neither when nor how it ends.
    #[inline]
    pub(crate) fn is_leased(&self) -> bool {
        matches!(self.source, Source::Lease(_))
    }

    /// Whether this work should get the cheap answer, as judged when it was admitted.
    #[inline]
    pub fn should_degrade(&self) -> bool {
        self.degrade
    }

    /// Takes the latency sample now and keeps the slot, for work whose length says little about load.
    pub fn observe(&mut self) {
        let Source::Gate(key) = self.source else { return };
        let now = clock::now();
        self.lane.shared.update(|state| state.core.observe(now, &mut state.permits[key as usize]));
    }

    /// Releases the slot, and says how the work ended.
    #[inline]
    pub fn finish(mut self, outcome: Outcome) {
        self.release(clock::now, outcome);
    }

    #[inline]
    pub(crate) fn finish_at(mut self, now: Time, outcome: Outcome) {
        self.release(|| now, outcome);
    }

    #[inline]
    fn release(&mut self, now: impl FnOnce() -> Time, outcome: Outcome) {
        match mem::replace(&mut self.source, Source::Released) {
            Source::Released => {}
            Source::Lease(level) if self.lane.lease().finish(level) => {}
            source => self.return_to_gate(source, now(), outcome),
        }
    }

    fn return_to_gate(&self, source: Source, now: Time, outcome: Outcome) {
        self.lane.shared.update(|state| match source {
            Source::Gate(key) => state.core.finish(now, state.permits.remove(key as usize), outcome),
            Source::Lease(level) => state.core.finish_leased(now, level),
            Source::Released => {}
        });
    }
}

impl Drop for Slot {
    #[inline]
    fn drop(&mut self) {
        self.release(clock::now, Outcome::Abandoned);
    }
}

impl fmt::Debug for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot").finish_non_exhaustive()
    }
}

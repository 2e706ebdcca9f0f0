//! One thread's way into a gate. Everything that an ordinary request writes is here, the count of handles
//! included, so that threads do not pass cache lines to and fro.

use std::ops::DerefMut;
use std::sync::Arc;

use jettison_core::Lease;

use super::shared::{Mutex, Shared, lock};

#[repr(align(128))]
pub(super) struct Lane {
    pub(super) shared: Arc<Shared>,
    /// Taken alone, or after the gate's own lock.
    lease: Mutex<Lease>,
}

impl Lane {
    #[cold]
    pub(super) fn open(shared: &Arc<Shared>) -> Arc<Self> {
        let lane = Arc::new(Self { shared: shared.clone(), lease: Mutex::new(Lease::default()) });
        shared.update(|state| state.lanes.push(Arc::downgrade(&lane)));
        lane
    }

    #[inline]
    pub(super) fn lease(&self) -> impl DerefMut<Target = Lease> {
        lock(&self.lease)
    }
}

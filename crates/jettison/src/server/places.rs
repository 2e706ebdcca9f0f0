//! Places outside the limit, each given back on drop: a stream's seat and a health check's pass.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jettison_core::{Refusal, Time, Work};

use super::handle::Handle;

pub(super) struct Seat {
    shared: Arc<Handle>,
    tenant: u64,
}

impl Seat {
    pub(super) fn request(shared: &Arc<Handle>, work: &Work) -> Result<Self, Refusal> {
        shared.seats.lock().request(work)?;
        Ok(Self { shared: shared.clone(), tenant: work.tenant })
    }

    pub(super) fn take(shared: &Arc<Handle>, tenant: u64) -> Self {
        shared.seats.lock().take(tenant);
        Self { shared: shared.clone(), tenant }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.shared.seats.lock().release(self.tenant);
    }
}

/// An upgraded connection's place under the stream bound. It counts until the last clone is dropped.
///
/// The layer cannot see an upgraded connection end, so whatever serves one must keep this. It is in the
/// extensions of a request that asks for an upgrade, and of the response that grants one.
#[derive(Clone)]
pub struct StreamSeat(#[expect(dead_code, reason = "held for its drop")] pub(super) Arc<Seat>);

impl fmt::Debug for StreamSeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamSeat").finish_non_exhaustive()
    }
}

pub(super) struct HealthPass {
    shared: Arc<Handle>,
    tenant: u64,
}

impl HealthPass {
    pub(super) fn request(shared: &Arc<Handle>, now: Time, tenant: u64) -> Option<Self> {
        shared.allowance.lock().request(now, tenant).then(|| {
            shared.health_checks.fetch_add(1, Relaxed);
            Self { shared: shared.clone(), tenant }
        })
    }
}

impl Drop for HealthPass {
    fn drop(&mut self) {
        self.shared.allowance.lock().release(self.tenant);
    }
}

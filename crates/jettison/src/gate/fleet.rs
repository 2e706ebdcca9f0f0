//! Where the gate meets the fleet's exchange.

use std::sync::Arc;

use jettison_core::Policy;
#[cfg(feature = "redis")]
use jettison_core::fleet::{FleetState, Member, Tally};

use super::Gate;
use super::shared::Shared;

#[cfg(feature = "redis")]
impl Gate {
    pub(super) fn around(shared: Arc<Shared>) -> Self {
        Self { shared, lanes: Arc::default(), senses: Arc::default(), fleet: Arc::default() }
    }

    pub(super) fn join_fleet(&self, policy: &Policy) {
        // The thread's own handle does not hold the link, so the thread ends with the last of the others.
        self.fleet.configure(policy, Self::around(self.shared.clone()));
    }

    pub(crate) fn take_tally(&self) -> Option<Tally> {
        self.shared.update(|state| state.core.take_tally())
    }

    pub(crate) fn follow(&self, member: &mut Member) -> Option<FleetState> {
        let now = crate::clock::now();
        self.shared.update(|state| state.core.follow(now, member))
    }
}

#[cfg(not(feature = "redis"))]
impl Gate {
    pub(super) fn around(shared: Arc<Shared>) -> Self {
        Self { shared, lanes: Arc::default(), senses: Arc::default() }
    }

    pub(super) fn join_fleet(&self, policy: &Policy) {
        if policy.fleet.store.is_some() {
            tracing::error!(
                "`[fleet] store` needs jettison's `redis` feature; quotas are kept in this process"
            );
        }
    }
}

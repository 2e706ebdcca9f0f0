//! What every clone of a layer has in common.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;
use jettison_core::{Allowance, PerLevel, Policy, Seats, Shapes};
use parking_lot::Mutex;

use super::sweeper::Sweeper;
use crate::Gate;
use crate::routes::{KeyReader, Routes};

pub(super) struct Shared {
    pub(super) gate: Gate,
    pub(super) settings: ArcSwap<Settings>,
    pub(super) shapes: Shapes,
    pub(super) seats: Mutex<Seats>,
    pub(super) allowance: Mutex<Allowance>,
    pub(super) sweeper: Sweeper,
    pub(super) counters: PerLevel<Counters>,
    pub(super) health_checks: AtomicU64,
    pub(super) demotion_logged: AtomicBool,
    always_shadow: AtomicBool,
}

/// The policy, and what is compiled from it. A reload replaces it whole.
pub(super) struct Settings {
    pub(super) policy: Policy,
    pub(super) routes: Routes,
    pub(super) tenant_key: KeyReader,
}

/// On a cache line of its own, since unlabelled traffic writes to it with every request.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Counters {
    pub(super) unlabelled: AtomicU64,
    pub(super) demoted: AtomicU64,
    pub(super) degraded: AtomicU64,
    pub(super) fallbacks: AtomicU64,
    pub(super) would_refuse: AtomicU64,
}

impl Shared {
    pub(super) fn new(policy: &Policy) -> Self {
        Self {
            gate: Gate::from_policy(policy),
            settings: ArcSwap::from_pointee(Settings::compile(policy)),
            shapes: Shapes::default(),
            seats: Mutex::new(Seats::new(policy.limit.streams, fastrand::u64(..))),
            allowance: Mutex::default(),
            sweeper: Sweeper::default(),
            counters: PerLevel::default(),
            health_checks: AtomicU64::new(0),
            demotion_logged: AtomicBool::new(false),
            always_shadow: AtomicBool::new(false),
        }
    }

    pub(super) fn reload(&self, policy: &Policy) {
        self.settings.store(Arc::new(Settings::compile(policy)));
        self.gate.reload(policy);
        self.seats.lock().set_bound(policy.limit.streams);
        // The new policy may be an attempt to mend `trust`, so say again if callers are still demoted.
        self.demotion_logged.store(false, Relaxed);
    }

    pub(super) fn set_shadow(&self, shadow: bool) {
        self.always_shadow.store(shadow, Relaxed);
    }

    pub(super) fn is_shadow(&self, settings: &Settings) -> bool {
        settings.policy.shadow || self.always_shadow.load(Relaxed)
    }
}

impl Settings {
    fn compile(policy: &Policy) -> Self {
        for mistake in policy.validate() {
            tracing::error!(%mistake, "the policy has a mistake");
        }
        let (routes, tenant_key) = (Routes::new(policy), KeyReader::new(&policy.tenants.from));
        Self { policy: policy.clone(), routes, tenant_key }
    }
}

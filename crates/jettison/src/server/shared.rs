//! What every clone of a layer has in common.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;
use jettison_core::{Allowance, Level, PerLevel, Policy, Seats, Shapes, Vouched};
use parking_lot::Mutex;
use thread_local::ThreadLocal;

use super::sightings::Sightings;
use super::sweeper::Sweeper;
use super::tenant::{TenantFunction, Tenants};
use super::watch::Watch;
use crate::Gate;
use crate::routes::Routes;

pub(super) struct Shared {
    pub(super) gate: Gate,
    pub(super) settings: ArcSwap<Settings>,
    pub(super) shapes: Shapes,
    pub(super) seats: Mutex<Seats>,
    pub(super) allowance: Mutex<Allowance>,
    pub(super) vouched: Vouched,
    pub(super) sweeper: Sweeper,
    pub(super) sightings: Sightings,
    pub(super) watch: Watch,
    pub(super) counters: ThreadLocal<PerLevel<Counters>>,
    pub(super) health_checks: AtomicU64,
    pub(super) demotion_logged: AtomicBool,
    always_shadow: AtomicBool,
}

/// The policy, and what is compiled from it. A reload replaces it whole.
pub(super) struct Settings {
    pub(super) policy: Policy,
    pub(super) routes: Routes,
    pub(super) tenants: Tenants,
}

/// One thread's counts, on a cache line of their own, since unlabelled traffic writes with every request.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Counters {
    pub(super) unlabelled: AtomicU64,
    pub(super) demoted: AtomicU64,
    pub(super) degraded: AtomicU64,
    pub(super) fallbacks: AtomicU64,
    pub(super) would_refuse: AtomicU64,
    pub(super) held_back: AtomicU64,
}

impl Shared {
    pub(super) fn new(policy: &Policy) -> Self {
        Self {
            gate: Gate::from_policy(policy),
            settings: ArcSwap::from_pointee(Settings::compile(policy, None)),
            shapes: Shapes::default(),
            seats: Mutex::new(Seats::new(policy.limit.streams, fastrand::u64(..))),
            allowance: Mutex::default(),
            vouched: Vouched::new(fastrand::u64(..)),
            sweeper: Sweeper::default(),
            sightings: Sightings::default(),
            watch: Watch::new(),
            counters: ThreadLocal::new(),
            health_checks: AtomicU64::new(0),
            demotion_logged: AtomicBool::new(false),
            always_shadow: AtomicBool::new(false),
        }
    }

    #[inline]
    pub(super) fn counters(&self, level: Level) -> &Counters {
        &self.counters.get_or_default()[level]
    }

    pub(super) fn reload(&self, policy: &Policy) {
        self.settings.rcu(|old| Settings::compile(policy, old.tenants.function.clone()));
        self.gate.reload(policy);
        self.seats.lock().set_bound(policy.limit.streams);
        // The new policy may be an attempt to mend `trust`, so say again if callers are still demoted.
        self.demotion_logged.store(false, Relaxed);
    }

    pub(super) fn set_tenant_function(&self, function: TenantFunction) {
        self.settings.rcu(|old| Settings::compile(&old.policy, Some(function.clone())));
    }

    pub(super) fn set_shadow(&self, shadow: bool) {
        self.always_shadow.store(shadow, Relaxed);
    }

    pub(super) fn is_shadow(&self, settings: &Settings) -> bool {
        settings.policy.shadow || self.always_shadow.load(Relaxed)
    }
}

impl Settings {
    fn compile(policy: &Policy, function: Option<TenantFunction>) -> Self {
        for mistake in policy.validate() {
            tracing::error!(%mistake, "the policy has a mistake");
        }
        let (routes, tenants) = (Routes::new(policy), Tenants::new(&policy.tenants, function));
        Self { policy: policy.clone(), routes, tenants }
    }
}

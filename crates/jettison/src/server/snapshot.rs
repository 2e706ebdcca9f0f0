use std::sync::atomic::Ordering::Relaxed;

use jettison_core::{GateSnapshot, PerLevel, SeatsSnapshot};
use serde::Serialize;

use super::shared::Shared;

/// A layer's state and counts: the source of `/status`, `/metrics` and reports.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// Whether refusals are only counted.
    pub shadow: bool,
    /// The limit, the queue, and each level's outcomes.
    #[serde(flatten)]
    pub gate: GateSnapshot,
    /// Long exchanges, which hold no slot.
    pub streams: SeatsSnapshot,
    /// What the layer did with requests, by the level that they were given.
    pub requests: PerLevel<RequestCounts>,
    /// Health checks that passed the gate by.
    pub health_checks: u64,
}

/// What the layer did with one level's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RequestCounts {
    /// They had no label, or one that names no level.
    pub unlabelled: u64,
    /// An untrusted caller claimed a higher level.
    pub demoted: u64,
    /// The service was asked for its cheap answer.
    pub degraded: u64,
    /// They were refused, and got their route's fallback.
    pub fallbacks: u64,
    /// Shadow mode let them through, and an enforcing layer would probably have refused them.
    pub would_refuse: u64,
}

impl Snapshot {
    pub(super) fn of(shared: &Shared) -> Self {
        let requests = PerLevel::from_fn(|level| {
            let counters = &shared.counters[level];
            RequestCounts {
                unlabelled: counters.unlabelled.load(Relaxed),
                demoted: counters.demoted.load(Relaxed),
                degraded: counters.degraded.load(Relaxed),
                fallbacks: counters.fallbacks.load(Relaxed),
                would_refuse: counters.would_refuse.load(Relaxed),
            }
        });
        let streams = shared.seats.lock().snapshot();
        Self {
            shadow: shared.is_shadow(&shared.settings.load()),
            gate: shared.gate.snapshot(),
            streams,
            requests,
            health_checks: shared.health_checks.load(Relaxed),
        }
    }
}

use std::sync::atomic::Ordering::Relaxed;

use jettison_core::monitor::{Backlog, DependencyReport, Report, Verdict};
use jettison_core::{GateSnapshot, PerLevel, SeatsSnapshot};
use serde::Serialize;

use super::shared::Counters;

/// A layer's state and counts: the source of `/status`, `/metrics` and the dashboard.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// Whether only what was agreed is being dropped.
    pub verdict: Verdict,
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
    /// The recent past: budgets, demand, tenants, routes and refusals.
    #[serde(flatten)]
    pub report: Report,
    /// The first 64 destinations of the [watched clients](crate::ServerLayer::watch_client).
    pub dependencies: Vec<DependencyReport>,
    /// How many further destinations those clients know.
    pub dependencies_unlisted: usize,
    /// The queue, the streams, and the [watched buffers](crate::ServerLayer::watch_buffer).
    pub buffers: Vec<Backlog>,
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
    /// Trusted callers say that they did not send them.
    pub held_back: u64,
}

impl RequestCounts {
    pub(super) fn of<'a>(threads: impl Iterator<Item = &'a Counters>) -> Self {
        threads.fold(Self::default(), |sum, own| Self {
            unlabelled: sum.unlabelled + own.unlabelled.load(Relaxed),
            demoted: sum.demoted + own.demoted.load(Relaxed),
            degraded: sum.degraded + own.degraded.load(Relaxed),
            fallbacks: sum.fallbacks + own.fallbacks.load(Relaxed),
            would_refuse: sum.would_refuse + own.would_refuse.load(Relaxed),
            held_back: sum.held_back + own.held_back.load(Relaxed),
        })
    }
}

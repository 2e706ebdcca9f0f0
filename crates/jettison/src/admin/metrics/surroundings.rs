//! The metrics that are labelled with users' names. The snapshot bounds how many there are.

use std::fmt;

use super::page::{Page, count, gauge, real};
use crate::buffer::DropReason;
use crate::client::BreakerState;
use crate::{BulkheadSnapshot, FleetState, Snapshot};

pub(super) fn tenants(page: &mut Page<'_>, Snapshot { gate, report, .. }: &Snapshot) -> fmt::Result {
    let usage = report.tenant_totals.iter().flat_map(|(name, usage)| {
        [("admitted", usage.admitted), ("shed", usage.shed), ("over_quota", usage.over_quota)]
            .map(|(outcome, value)| ([&**name, outcome], count(value)))
    });
    page.family("tenant_requests", "Requests of named and heavy tenants.", ["tenant", "outcome"], usage)?;

    let mut by_bulkhead = |name, help, value: fn(&BulkheadSnapshot) -> Option<u32>| {
        let series = gate.bulkheads.iter().filter_map(|one| Some(([&*one.name], gauge(value(one)?))));
        page.family(name, help, ["bulkhead"], series)
    };
    by_bulkhead("bulkhead_in_flight", "Slots that a bulkhead holds.", |one| Some(one.in_flight))?;
    by_bulkhead("bulkhead_waiting", "Requests that wait in a bulkhead.", |one| Some(one.waiting))?;
    by_bulkhead("bulkhead_floor", "Slots kept for a bulkhead.", |one| Some(one.floor))?;
    by_bulkhead("bulkhead_ceiling", "The most slots that a bulkhead may hold.", |one| one.ceiling)?;

    let Some(fleet) = &gate.fleet else { return Ok(()) };
    let is_sharing = fleet.state == FleetState::Sharing;
    page.one("fleet_sharing", "1 while the fleet's shares are current.", gauge(is_sharing))?;
    page.one("fleet_instances", "Instances in the fleet.", gauge(fleet.instances))?;
    page.one(
        "fleet_tenants_over_quota",
        "Tenants that the fleet holds back.",
        gauge(fleet.tenants_over_quota),
    )
}

pub(super) fn dependencies(page: &mut Page<'_>, Snapshot { dependencies, .. }: &Snapshot) -> fmt::Result {
    let breakers = dependencies.iter().flat_map(|one| {
        [
            ("closed", BreakerState::Closed),
            ("open", BreakerState::Open),
            ("half_open", BreakerState::HalfOpen),
        ]
        .map(|(name, state)| ([&*one.name, name], gauge(one.state.breaker == state)))
    });
    page.family("dependency_breaker", "1 for the breaker's state.", ["dependency", "state"], breakers)?;
    let in_flight = dependencies.iter().map(|one| ([&*one.name], gauge(one.state.in_flight)));
    page.family("dependency_in_flight", "Attempts that have no answer yet.", ["dependency"], in_flight)?;
    let attempts = dependencies.iter().flat_map(|one| {
        one.state.levels.iter().flat_map(|(level, counts)| {
            let outcomes = [
                ("sent", counts.sent),
                ("retried", counts.retries),
                ("throttled", counts.throttled),
                ("breaker", counts.breaker),
                ("expired", counts.expired),
            ];
            outcomes.map(|(outcome, value)| ([&*one.name, level.name(), outcome], count(value)))
        })
    });
    let labels = ["dependency", "level", "outcome"];
    page.family("dependency_attempts", "Attempts that were sent or held back.", labels, attempts)
}

pub(super) fn buffers(page: &mut Page<'_>, Snapshot { buffers, .. }: &Snapshot) -> fmt::Result {
    let used = buffers.iter().map(|one| ([&*one.name, one.unit], real(one.used as f64)));
    page.family("buffer_used", "How much a buffer holds.", ["buffer", "unit"], used)?;
    let bounds = buffers.iter().map(|one| ([&*one.name, one.unit], real(one.bound as f64)));
    page.family("buffer_bound", "How much a buffer can hold.", ["buffer", "unit"], bounds)?;
    let draining = buffers.iter().filter_map(|one| Some(([&*one.name], real(one.seconds_to_drain?))));
    page.family("buffer_drain_seconds", "Time until it is empty at this pace.", ["buffer"], draining)?;

    let pipelines = || buffers.iter().filter_map(|one| Some((&*one.name, one.pipeline.as_ref()?)));
    let levels =
        || pipelines().flat_map(|(name, pipeline)| pipeline.levels.iter().map(move |level| (name, level)));
    let items = levels().flat_map(|(name, (level, counts))| {
        [("delivered", counts.delivered), ("returned", counts.returned)]
            .map(|(outcome, value)| ([name, level.name(), outcome], count(value)))
    });
    page.family("buffer_items", "Items that left a buffer intact.", ["buffer", "level", "outcome"], items)?;
    let dropped = levels().flat_map(|(name, (level, counts))| {
        DropReason::ALL.map(|reason| ([name, level.name(), reason.name()], count(counts.dropped[reason])))
    });
    page.family("buffer_dropped", "Items that a buffer dropped.", ["buffer", "level", "reason"], dropped)
}

//! The metrics that every layer has. Their set of series is fixed.

use std::fmt;

use jettison_core::{Reason, Standing};

use super::page::{Buckets, Page, count, gauge, real};
use crate::Snapshot;

pub(super) fn state(page: &mut Page<'_>, Snapshot { gate, streams, shadow, .. }: &Snapshot) -> fmt::Result {
    let levels = &gate.levels;
    page.one("shadow", "1 if refusals are only counted.", gauge(*shadow))?;
    page.one("limit", "How many requests may be in flight.", gauge(gate.limit))?;
    page.one("pressure", "Resource use, from 0 to 1. Zero until it affects a level.", real(gate.pressure))?;
    page.one("streams", "Open streams.", gauge(streams.open))?;
    page.one("stream_bound", "How many streams may be open.", gauge(streams.bound))?;
    if let Some(seconds) = gate.latency_seconds {
        page.one("latency_seconds", "Mean time that a request holds its slot.", real(seconds))?;
    }
    page.by_level("in_flight", "Requests that hold a slot.", |l| gauge(levels[l].in_flight))?;
    page.by_level("waiting", "Requests that wait for a slot.", |l| gauge(levels[l].waiting))?;
    page.by_level("headroom", "Slots left free for higher levels.", |l| gauge(levels[l].headroom))?;
    page.by_level("overloaded", "1 while overload is sustained.", |l| gauge(levels[l].sustained))
}

pub(super) fn outcomes(page: &mut Page<'_>, snapshot: &Snapshot) -> fmt::Result {
    let Snapshot { requests, streams, .. } = snapshot;
    let (levels, totals) = (&snapshot.gate.levels, &snapshot.report.totals);
    let refused = levels.iter().flat_map(|(level, counts)| {
        Reason::ALL.map(|reason| ([level.name(), reason.name()], count(counts.refused[reason])))
    });
    page.one("health_checks", "Health checks that passed the gate by.", count(snapshot.health_checks))?;
    page.by_level("admitted", "Requests given a slot.", |l| count(levels[l].admitted))?;
    page.family("refused", "Requests refused by the gate.", ["level", "reason"], refused)?;
    page.by_level("refused_for_pressure", "Overload refusals for want of a resource.", |l| {
        count(levels[l].refused_for_pressure)
    })?;
    page.by_level("cancelled", "Callers that left while waiting.", |l| count(levels[l].cancelled))?;
    page.by_level("streams_refused", "Streams refused at their bound.", |l| count(streams.refused[l]))?;
    page.by_level("held_back", "Requests that callers did not send.", |l| count(requests[l].held_back))?;
    page.by_level("unlabelled", "Requests with no known label.", |l| count(requests[l].unlabelled))?;
    page.by_level("demoted", "Untrusted claims of a higher level.", |l| count(requests[l].demoted))?;
    page.by_level("degraded", "Requests marked for the cheap answer.", |l| count(requests[l].degraded))?;
    page.by_level("fallbacks", "Refusals answered with a fallback.", |l| count(requests[l].fallbacks))?;
    page.by_level("would_refuse", "Refusals that shadow mode held back.", |l| {
        count(requests[l].would_refuse)
    })?;
    page.by_level("queue_time_seconds", "Each admitted request's wait.", |l| Buckets(&totals[l].waits))?;
    page.by_level("service_time_seconds", "Time that a sample of served requests held a slot.", |l| {
        Buckets(&totals[l].latencies)
    })
}

pub(super) fn budgets(page: &mut Page<'_>, Snapshot { report, verdict, .. }: &Snapshot) -> fmt::Result {
    let (budgets, totals) = (&report.budgets, &report.totals);
    let standings = Standing::ALL.map(|standing| ([standing.name()], gauge(standing == verdict.standing)));
    page.family("verdict", "1 for the standing over the budget window.", ["standing"], standings)?;
    page.by_level("lost", "Requests that count against may_lose.", |l| count(totals[l].lost()))?;
    page.by_level("waited_too_long", "Requests admitted after more than may_wait.", |l| {
        count(totals[l].waited_too_long)
    })?;
    page.by_level("may_lose_ratio", "The share that may be lost.", |l| real(budgets[l].budget.may_lose))?;
    page.by_level("may_wait_seconds", "The wait that 99% must stay within.", |l| {
        real(budgets[l].budget.may_wait.as_secs_f64())
    })?;
    page.by_level("budget_broken", "1 if the level's budget is broken over the window.", |l| {
        gauge(budgets[l].judgement.is_broken())
    })
}

pub(super) fn demand(page: &mut Page<'_>, snapshot: &Snapshot) -> fmt::Result {
    let demand = &snapshot.report.demand;
    let classes = [(["protected"], real(demand.protected)), (["best_effort"], real(demand.best_effort))];
    page.family("demand_per_second", "Demand, in requests of average cost.", ["class"], classes)?;
    if let Some(capacity) = demand.capacity {
        page.one("capacity_per_second", "Capacity, in requests of average cost.", real(capacity))?;
    }
    let is_measured = demand.measured_capacity().is_some();
    page.one("capacity_measured", "1 if saturation has shown the capacity.", gauge(is_measured))?;
    page.one(
        "demand_over_capacity",
        "All demand over capacity, for autoscalers.",
        real(demand.over_capacity),
    )?;
    let help = "Protected demand over capacity.";
    page.one("protected_demand_over_capacity", help, real(demand.protected_over_capacity))
}

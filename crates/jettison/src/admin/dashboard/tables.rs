//! Who is calling, who is being called, and where work waits.

use jettison_core::monitor::{Backlog, RefusalExample};
use jettison_page::words::{duration, number, percent};
use jettison_page::{Tone, badge, meter, table};
use maud::{Markup, html};

use crate::Snapshot;
use crate::client::BreakerState;

fn card(id: &str, title: &str, note: &str, content: Markup) -> Markup {
    html! { section.card id=(id) data-live { h2 { (title) } p.note { (note) } (content) } }
}

/// A table, or in place of one with no rows the reason for that.
fn listing(headings: &[&str], rows: Markup, why_empty: &str) -> Markup {
    if rows.0.is_empty() {
        html! { p.empty { (why_empty) } }
    } else {
        table(headings, rows)
    }
}

fn count(value: u64) -> Markup {
    html! { td.number.note[value == 0] { (number(value as f64)) } }
}

fn name(name: &Option<String>) -> Markup {
    html! { @if let Some(name) = name { bdi { (name) } } @else { span.note { "name not seen" } } }
}

pub(super) fn tenants(Snapshot { report, gate, .. }: &Snapshot) -> Markup {
    let all: u64 = (report.budgets.iter().map(|(_, level)| level.counts))
        .map(|counts| counts.admitted + counts.shed + counts.turned_away)
        .sum();
    let rows = html! {
        @for tenant in &report.top_tenants {
            @let share = (tenant.usage.total() as f64 / all.max(1) as f64).min(1.0);
            tr {
                th scope="row" { (name(&tenant.name)) }
                td.number { (percent(share)) }
                td.bar { (meter(share, None)) }
                (count(tenant.usage.admitted)) (count(tenant.usage.shed)) (count(tenant.usage.over_quota))
            }
        }
    };
    let bulkheads = html! {
        @for one in &gate.bulkheads {
            tr {
                th scope="row" { (one.name) }
                (count(one.in_flight.into())) (count(one.waiting.into())) (count(one.floor.into()))
                td.number { (one.ceiling.map_or("none".into(), |ceiling| number(ceiling.into()))) }
            }
        }
    };
    let content = html! {
        (listing(&["Tenant", ">Share", "", ">Served", ">Shed", ">Over quota"], rows, "No requests in this window."))
        @if !gate.bulkheads.is_empty() {
            (table(&["Bulkhead", ">In flight", ">Waiting", ">Floor", ">Ceiling"], bulkheads))
        }
    };
    card("tenants", "Top tenants", "The ten that sent most requests.", content)
}

pub(super) fn dependencies(snapshot: &Snapshot) -> Markup {
    let mut worst_first: Vec<_> = snapshot.dependencies.iter().collect();
    worst_first.sort_by_key(|one| (one.state.breaker == BreakerState::Closed, one.recent.throttled == 0));
    let rows = html! {
        @for one in worst_first {
            tr {
                th scope="row" { (one.name) }
                td { @match one.state.breaker {
                    BreakerState::Closed => (badge(Tone::Good, "Closed")),
                    BreakerState::HalfOpen => (badge(Tone::Notice, "Half-open")),
                    BreakerState::Open => (badge(Tone::Bad, "Open")),
                } }
                (count(one.recent.sent)) (count(one.recent.retries))
                (count(one.recent.throttled)) (count(one.recent.breaker))
            }
        }
    };
    let headings = ["Dependency", "Breaker", ">Sent", ">Retries", ">Throttled", ">Stopped"];
    let content = html! {
        (listing(&headings, rows, "No calls have gone through a dependency port or a watched client."))
        @if snapshot.dependencies_unlisted > 0 {
            p.note { (number(snapshot.dependencies_unlisted as f64)) " more are not followed." }
        }
    };
    card("dependencies", "Dependencies", "Calls that were sent, throttled, or stopped by a breaker.", content)
}

pub(super) fn buffers(snapshot: &Snapshot) -> Markup {
    let rows = html! {
        @for one in &snapshot.buffers {
            tr {
                th scope="row" { (one.name) }
                (count(one.used))
                td.bar { (meter(one.used as f64 / one.bound.max(1) as f64, None)) }
                td.tight { (number(one.bound as f64)) " " span.note { (one.unit) } }
                td.wordy { (outlook(one)) }
                td.wordy { (one.when_full) }
            }
        }
    };
    let content = table(&["Buffer", ">Holds", "", "Bound", "At this pace", "When full"], rows);
    card("buffers", "Buffers", "Where work piles up, and what happens at each bound.", content)
}

fn outlook(backlog: &Backlog) -> Markup {
    let until_full = backlog.pipeline.as_ref().and_then(|pipeline| pipeline.time_until_full);
    let dropped = backlog.pipeline.as_ref().map_or(0, |pipeline| pipeline.dropped());
    html! {
        @match (backlog.seconds_to_drain, until_full) {
            _ if backlog.used == 0 => span.note { "Empty" },
            _ if backlog.used >= backlog.bound => (badge(Tone::Notice, "Full")),
            (None, _) => span.note { "–" },
            (Some(seconds), _) if seconds.is_finite() => { "Drains in " (duration(seconds)) },
            (_, Some(time)) => { "Full in " (duration(time.as_secs_f64())) },
            _ => "Not draining",
        }
        @if dropped > 0 { span.note { " · " (number(dropped as f64)) " dropped so far" } }
    }
}

pub(super) fn unlabelled(Snapshot { report, .. }: &Snapshot) -> Markup {
    let rows = html! {
        @for route in &report.unlabelled_routes {
            tr {
                th scope="row" { code { (name(&route.name)) } }
                td { (report.budgets[route.level].name) }
                (count(route.requests))
            }
        }
    };
    let content =
        listing(&["Route", "Level given", ">Requests"], rows, "No unlabelled requests in this window.");
    let note = "Their callers named no level, so they got their route's or the default.";
    card("unlabelled", "Unlabelled traffic", note, content)
}

pub(super) fn refusals(Snapshot { report, shadow, .. }: &Snapshot) -> Markup {
    // Examples that differ only in their time share a row.
    let mut kinds = Vec::<RefusalExample>::new();
    let kind = |one: &RefusalExample| {
        (one.level, one.reason, one.attempt > 0, one.route.clone(), one.tenant.clone())
    };
    for one in &report.refusal_sample {
        match kinds.iter_mut().find(|other| kind(other) == kind(one)) {
            Some(other) => other.weight += one.weight,
            None => kinds.push(one.clone()),
        }
    }
    let rows = html! {
        @for one in &kinds {
            tr {
                th scope="row" { code { (name(&one.route)) } div.note { (name(&one.tenant)) } }
                td { (report.budgets[one.level].name) div.note { (one.reason) @if one.attempt > 0 { ", a retry" } } }
                td.number { (number(one.weight)) }
            }
        }
    };
    let headings = ["Route and tenant", "Level and reason", ">Stands for"];
    let content = listing(&headings, rows, "No refusals in this window.");
    let title = if *shadow { "Sample of would-be refusals" } else { "Sample of refusals" };
    card("refusals", title, "Up to six a level, chosen at random, with like ones together.", content)
}

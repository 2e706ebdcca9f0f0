//! Demand against capacity, and the limit.

use jettison_page::words::{duration, number, percent};
use jettison_page::{Ink, Mark, Tone, Unit, badge, figure};
use maud::{Markup, html};

use super::Timeline;
use crate::{LimitReason, Snapshot};

pub(super) fn demand(snapshot: &Snapshot, timeline: &Timeline<'_>) -> Markup {
    let demand = &snapshot.report.demand;
    let rate = |value: f64| number(value) + "/s";
    let chart = timeline
        .chart("Protected and best-effort demand, and capacity", Unit::PerSecond)
        .series("protected", Mark::Area, Ink::Primary, timeline.values(|point| point.demand.protected))
        .series(
            "best-effort",
            Mark::Stippled,
            Ink::Secondary,
            timeline.values(|point| point.demand.best_effort),
        )
        .series(
            "capacity",
            Mark::Dashed,
            Ink::Strong,
            timeline.values(|point| point.demand.measured_capacity()),
        );
    html! {
        section #demand .card data-live {
            div.heading {
                h2 { "Demand against capacity" }
                @match demand.measured_capacity() {
                    None => (badge(Tone::Quiet, "Capacity not measured yet")),
                    Some(_) if demand.protected_overflows() => (badge(Tone::Bad, "Protected demand does not fit")),
                    Some(_) if demand.over_capacity > 1.005 => (badge(Tone::Notice, "Only protected demand fits")),
                    Some(_) => (badge(Tone::Good, "All demand fits")),
                }
            }
            p.note {
                "Requests of average cost. "
                @match demand.measured_seconds_ago {
                    None => "Capacity shows only once the service has been saturated.",
                    Some(..5.0) => "Capacity is what the saturated service is getting done.",
                    Some(seconds) => { "Capacity was last measured " (duration(seconds.round())) " ago." },
                }
            }
            dl.figures {
                (figure("Protected", rate(demand.protected)))
                (figure("Best-effort", rate(demand.best_effort)))
                @if demand.held_back > 0.0 { (figure("Of these, held back", rate(demand.held_back))) }
                (figure("Capacity", demand.measured_capacity().map_or("–".into(), rate)))
                (figure("Demand ÷ capacity", demand.measured_capacity().map_or("–".into(), |_| percent(demand.over_capacity))))
            }
            (chart.unless_zero("No requests"))
        }
    }
}

pub(super) fn limit(Snapshot { gate, report, .. }: &Snapshot, timeline: &Timeline<'_>) -> Markup {
    let chart = timeline
        .chart("The limit, and requests in flight", Unit::Count)
        .series("in flight", Mark::Area, Ink::Secondary, timeline.values(|point| f64::from(point.in_flight)))
        .series("limit", Mark::Line, Ink::Strong, timeline.values(|point| f64::from(point.limit)));
    html! {
        section #limit .card data-live {
            h2 { "Concurrency limit" }
            p.note {
                @if let Some(change) = report.limit_change {
                    (if change.to > change.from { "Raised" } else { "Lowered" })
                    " from " (number(change.from.into())) " to " (number(change.to.into())) ", "
                    @if change.seconds_ago < 1.5 { "just now" } @else { (duration(change.seconds_ago.round())) " ago" }
                    ". " (reason(change.reason))
                } @else {
                    (reason(gate.limit_reason))
                }
            }
            dl.figures {
                (figure("Limit", number(gate.limit.into())))
                (figure("In flight", number(gate.in_flight.into())))
                (figure("Waiting", number(gate.waiting.into())))
                (figure("Mean latency", gate.latency_seconds.map_or("–".into(), duration)))
                @if gate.pressure > 0.0 { (figure("Resource pressure", percent(gate.pressure))) }
            }
            (chart)
        }
    }
}

fn reason(reason: LimitReason) -> &'static str {
    match reason {
        LimitReason::Initial => "It has not had to move yet.",
        LimitReason::Configured => "The policy fixes or bounds it.",
        LimitReason::RoomToGrow => "Work was waiting, and latency was near its baseline.",
        LimitReason::Unused => "Traffic never came near it, so it went back to what was tested.",
        LimitReason::Queueing => "Latency rose with the number in flight.",
        LimitReason::OverloadReplies => "The service timed out, or said that it is overloaded.",
        LimitReason::Probing => "It dips briefly, to see whether latency follows.",
        LimitReason::NewBaseline => "Latency did not follow a lower limit, so the service has changed.",
        LimitReason::Shared => "Other gates seem to share the service.",
        _ => "The reason is in /status.",
    }
}

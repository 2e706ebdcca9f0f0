//! One card for each level: what was served and refused, and how that compares with its budget.

use jettison_core::monitor::{LevelRates, LevelReport};
use jettison_page::words::{duration, percent};
use jettison_page::{Chart, Ink, Mark, Tone, Unit, badge, meter};
use maud::{Markup, html};

use super::{Timeline, name_of};
use crate::{Level, Snapshot, Standing};

pub(super) fn cards(snapshot: &Snapshot, timeline: &Timeline<'_>) -> Markup {
    html! {
        @for (level, report) in snapshot.report.budgets.iter() {
            section.card id=(level.name()) data-live {
                div.heading {
                    h2 { (report.name) }
                    @if report.counts.demand() == 0 {
                        (badge(Tone::Quiet, "Idle"))
                    } @else if snapshot.verdict.failing && report.judgement.standing == Standing::Healthy {
                        (badge(Tone::Quiet, "Nothing shed"))
                    } @else {
                        (badge(report.judgement.standing, name_of(report.judgement.standing)))
                    }
                }
                p.note {
                    (if level.is_protected() { "Protected" } else { "Best-effort" })
                    @if report.name != level.name() { " · " (level.name()) }
                }
                (chart(level, snapshot.shadow, timeline).unless_zero("No requests"))
                (budget(report, snapshot.shadow))
            }
        }
    }
}

fn chart(level: Level, shadow: bool, timeline: &Timeline<'_>) -> Chart {
    let values = |of: fn(&LevelRates) -> f64| timeline.values(|point| of(&point.levels[level]));
    let refused = if shadow { "would be shed" } else { "shed" };
    let chart = timeline
        .chart(&format!("Requests a second at {level}: served and refused"), Unit::PerSecond)
        .series("served", Mark::Area, Ink::Primary, values(|rates| rates.admitted - rates.would_refuse))
        .series(refused, Mark::Hatched, Ink::Loss, values(|rates| rates.shed + rates.would_refuse));
    let rare = [
        ("held back", Mark::Stippled, Ink::Failure, values(|rates| rates.held_back)),
        ("refused, no loss", Mark::Dashed, Ink::Strong, values(|rates| rates.turned_away)),
    ];
    let present = rare.into_iter().filter(|(.., values)| values.iter().any(|&value| value > 0.0));
    present.fold(chart, |chart, (name, mark, ink, values)| chart.series(name, mark, ink, values))
}

fn budget(report: &LevelReport, shadow: bool) -> Markup {
    let (may_lose, may_wait) = (report.budget.may_lose, report.budget.may_wait.as_secs_f64());
    let wait = report.wait_p99_seconds.unwrap_or(0.0);
    // The bar has room for a wait that is past its bound.
    let wait_scale = (1.25 * may_wait).max(wait).max(1e-9);
    let or_dash = |seconds: Option<f64>| seconds.map_or("–".into(), duration);
    html! {
        div {
            p.spread {
                span {
                    (if shadow { "Would lose " } else { "Lost " })
                    strong { @if report.counts.demand() > 0 { (percent(report.lost)) } @else { "–" } }
                }
                span.note { "may lose " (percent(may_lose)) }
            }
            (meter(report.lost, Some(may_lose)))
        }
        div {
            p.spread {
                span { "Wait p99 " strong { (or_dash(report.wait_p99_seconds)) } }
                span.note { "may wait " (duration(may_wait)) }
            }
            (meter(wait / wait_scale, Some(may_wait / wait_scale)))
        }
        p.note {
            "Latency p50 " (or_dash(report.latency_p50_seconds)) ", p99 " (or_dash(report.latency_p99_seconds))
            @if let Some(means) = &report.means { br; "When shed: " (means) }
        }
    }
}

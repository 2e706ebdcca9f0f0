//! The state of things, in one sentence.

use serde::Serialize;

use super::{Backlog, DependencyReport, LevelReport, Report, Tally};
use crate::buffer::Load;
use crate::client::BreakerState;
use crate::fleet::FleetState;
use crate::pressure::FIRST_TRIGGER;
use crate::words::{duration, number, percent};
use crate::{GateSnapshot, Level, Standing};

/// Seconds without loss after which shedding is said to have stopped.
const STOPPED_AFTER: f64 = 5.0;

/// Whether only what was agreed is being dropped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The worst of the levels' standings.
    pub standing: Standing,
    /// Whether there were no requests to judge.
    pub idle: bool,
    /// Whether half or more of the admitted requests ended in an error, a timeout or a stream. That is the
    /// service's doing and not the gate's, so it does not change the standing.
    pub failing: bool,
    /// The reason, for people.
    pub sentence: String,
    /// What else they should know. These do not change the standing.
    pub notes: Vec<String>,
}

impl Verdict {
    /// Judges a report. In `shadow` mode it speaks of what would have been lost.
    pub fn of(
        report: &Report,
        shadow: bool,
        gate: &GateSnapshot,
        dependencies: &[DependencyReport],
        buffers: &[Backlog],
    ) -> Self {
        let levels = || report.budgets.iter();
        let sum = |of: fn(&Tally) -> u64| levels().map(|(_, level)| of(&level.counts)).sum::<u64>();
        let window = format!("in the last {}", duration(report.window_seconds.round().max(1.0)));
        let (lost, was) = if shadow { ("would have lost", "would have been") } else { ("lost", "was") };
        let mut problems = levels().flat_map(|(level, report)| problems(level, report, lost, &window));
        let standing = levels().map(|(_, level)| level.judgement.standing).max().unwrap_or_default();
        let idle = sum(Tally::demand) + sum(|counts| counts.turned_away) + u64::from(gate.waiting) == 0;

        let (unserved, served) = (sum(|counts| counts.unserved), sum(|counts| counts.latencies.count()));
        let failing = unserved >= served.max(10);
        let mut failures = failing.then(|| {
            let share = percent(unserved as f64 / (unserved + served) as f64);
            format!("{share} of admitted requests ended in an error, a timeout or a stream")
        });

        let sentence = match problems.next() {
            Some(worst) => worst,
            None if idle => format!("No requests have arrived {window}."),
            None if standing == Standing::Healthy => match failures.take() {
                Some(failures) => format!("Nothing {was} shed {window}, but {failures}."),
                None => format!("Nothing {was} shed {window}."),
            },
            None => {
                let losses = levels().filter(|(_, level)| level.lost > 0.0);
                let losses: Vec<_> =
                    losses.map(|(_, level)| format!("{} of {}", percent(level.lost), level.name)).collect();
                format!("Only agreed work {was} shed: {} {window}.", losses.join(" and "))
            }
        };
        let mut notes: Vec<_> = problems.collect();
        if shadow {
            notes.push("Shadow mode is on: every request is let through, and losses are estimates.".into());
        }
        if report.demand.protected_overflows() {
            let share = percent(report.demand.protected_over_capacity);
            notes.push(format!(
                "Protected demand alone is {share} of capacity, so only more capacity can serve it."
            ));
        }
        if let Some(seconds) = report.seconds_since_loss.filter(|&seconds| seconds >= STOPPED_AFTER) {
            notes.push(format!("The last loss was {} ago.", duration(seconds.round())));
        }
        notes.extend(failures.map(|failures| failures + "."));
        if let turned_away @ 1.. = sum(|counts| counts.turned_away) {
            notes.push(format!(
                "Not counted as loss: {} refused as over quota, superseded or already out of time.",
                number(turned_away as f64)
            ));
        }
        notes.extend(surroundings(gate, dependencies, buffers));
        Self { standing, idle, failing, sentence, notes }
    }
}

fn problems(
    level: Level,
    report: &LevelReport,
    lost: &str,
    window: &str,
) -> impl Iterator<Item = String> + use<> {
    let LevelReport { name, budget, judgement, .. } = report;
    let share = percent(report.lost);
    let loss = if level.is_protected() && report.lost > 0.0 {
        Some(format!("Protected work is affected: {name} {lost} {share} of its requests {window}."))
    } else {
        let may_lose = percent(budget.may_lose);
        (judgement.lost_too_much).then(|| {
            format!("A loss budget is broken: {name} {lost} {share} {window}, and may lose {may_lose}.")
        })
    };
    let wait = judgement.waited_too_long.then(|| {
        let late = percent(report.counts.waited_too_long as f64 / report.counts.admitted.max(1) as f64);
        let may_wait = duration(budget.may_wait.as_secs_f64());
        format!("A wait budget is broken: {late} of {name} waited over {may_wait} {window}, and 1% may.")
    });
    loss.into_iter().chain(wait)
}

fn surroundings(gate: &GateSnapshot, dependencies: &[DependencyReport], buffers: &[Backlog]) -> Vec<String> {
    let mut notes = Vec::new();
    if gate.pressure >= FIRST_TRIGGER {
        notes.push(format!("This process is short of a resource: pressure is {}.", percent(gate.pressure)));
    }
    if gate.fleet.as_ref().is_some_and(|fleet| fleet.state != FleetState::Sharing) {
        notes.push("Quotas are not being shared with the fleet.".into());
    }
    let failing = dependencies.iter().filter(|dependency| dependency.state.breaker != BreakerState::Closed);
    let failing: Vec<_> = failing.map(|dependency| &*dependency.name).collect();
    if !failing.is_empty() {
        notes.push(format!("A breaker is holding back calls to {}.", failing.join(", ")));
    }
    for buffer in buffers {
        if buffer.pipeline.as_ref().is_some_and(|pipeline| pipeline.load == Load::Sustained) {
            notes.push(format!("The buffer {} is in sustained overload.", buffer.name));
        }
    }
    notes
}

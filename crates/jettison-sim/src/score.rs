//! Turns finished tasks into a table by level and the figures that a scenario's `want` names.

use std::collections::BTreeMap;
use std::fmt;

use hdrhistogram::Histogram;
use jettison_core::{GateSnapshot, Level, PerLevel};
use serde::{Deserialize, Serialize};

use crate::Scenario;

/// What the service could have done is summed over slices this many seconds long, or 1,000 of them if fewer.
const SLICE: f64 = 1.0;

/// How a task ended for its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Answered in time.
    Served,
    /// Turned away by Jettison.
    Refused,
    /// Answered with an error by the service.
    Failed,
    /// Not answered in time.
    TimedOut,
}

/// Durations in seconds, kept to three digits.
#[derive(Clone, Debug)]
struct Durations(Histogram<u64>);

impl Default for Durations {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are within the library's range"))
    }
}

impl Durations {
    fn add(&mut self, seconds: f64) {
        let micros = (seconds * 1e6) as u64;
        if self.0.record(micros).is_err() {
            self.0.saturating_record(micros);
        }
    }

    fn quantile(&self, quantile: f64) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.0.value_at_quantile(quantile) as f64 / 1e6)
    }
}

/// One level's line in a [`Tally`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct LevelRow {
    /// Tasks that callers started.
    pub offered: u64,
    /// Those answered in time.
    pub served: u64,
    /// Those that Jettison turned away.
    pub refused: u64,
    /// Those that timed out or got an error.
    pub failed: u64,
    /// 99th percentile of the served tasks' latency.
    pub p99_ms: Option<f64>,
}

/// Outcomes by level, from a simulation or from real traffic. Displays as a table.
#[derive(Clone, Debug, Default)]
pub struct Tally(PerLevel<(LevelRow, Durations)>);

impl Tally {
    /// Counts a task that ended `seconds` after it was due to start.
    pub fn record(&mut self, level: Level, ending: Ending, seconds: f64) {
        let (row, latencies) = &mut self.0[level];
        row.offered += 1;
        match ending {
            Ending::Served => {
                row.served += 1;
                latencies.add(seconds);
            }
            Ending::Refused => row.refused += 1,
            Ending::Failed | Ending::TimedOut => row.failed += 1,
        }
    }

    /// The line for one level.
    pub fn row(&self, level: Level) -> LevelRow {
        let (row, latencies) = &self.0[level];
        LevelRow { p99_ms: latencies.quantile(0.99).map(|seconds| seconds * 1e3), ..*row }
    }
}

impl Serialize for Tally {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        PerLevel::from_fn(|level| self.row(level)).serialize(serializer)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "level            offered    served   refused    failed  served %       p99")?;
        for (level, row) in Level::ALL.map(|level| (level, self.row(level))) {
            let LevelRow { offered, served, refused, failed, p99_ms } = row;
            // Rounded down, so that 100.0 means all.
            if let Some(thousandths) = (served * 1000).checked_div(offered) {
                let share = thousandths as f64 / 10.0;
                let p99 = p99_ms.map_or("-".into(), |ms| format!("{ms:.0} ms"));
                writeln!(f, "{level:14}{offered:10}{served:10}{refused:10}{failed:10}{share:10.1}{p99:>10}")?;
            }
        }
        Ok(())
    }
}

/// A number that sums up a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    /// Percent of judged tasks answered in time.
    Served,
    /// Work that ended in a timely answer, as a percentage of the most that the service could have done.
    Goodput,
    /// 99th percentile of judged tasks' latency, over that of their pure service time.
    P99x,
    /// 99th percentile of judged tasks' latency beyond their service time.
    WaitMs,
    /// Median latency of the other served tasks, over their median service time.
    OthersP50x,
    /// Median time until a task that was not served knew it.
    RefusalMs,
    /// Percent of served best-effort tasks that were `sheddable`, not `sheddable_plus`.
    Inverted,
    /// Percent of all tasks that were left to time out.
    Unanswered,
    /// In a chain, retries that reached the last hop, as a percentage of the first attempts that did.
    RetryLoad,
    /// In a chain, the work that reached the last hop, over its capacity.
    ReachingX,
    /// In a chain, protected calls that a caller held back.
    ProtectedHeld,
    /// Jobs that missed their deadline.
    JobsLate,
    /// Jobs that rose in level.
    JobsRisen,
}

impl Figure {
    /// Whether `want` is a floor for this figure. For the others it is a ceiling.
    pub fn is_floor(self) -> bool {
        matches!(self, Self::Served | Self::Goodput)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What came of a simulation.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// Outcomes by level.
    pub levels: Tally,
    /// Each figure that the run gave something to measure.
    pub figures: BTreeMap<Figure, f64>,
    /// The figures of `want` that were not reached.
    pub missed: Vec<Figure>,
    /// The limit through the scored part, summed over the gates, as (second, limit).
    pub limits: Vec<(f64, u32)>,
    /// Whether any level was ever kept short of the limit.
    pub kept_headroom: bool,
}

/// One caller's task.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Task {
    pub(crate) stream: usize,
    pub(crate) cohort: u64,
    pub(crate) start: f64,
    pub(crate) deadline: f64,
    /// Mean seconds of work that it needs.
    pub(crate) expected: f64,
    /// Seconds of work that this attempt has had.
    pub(crate) cost: f64,
    pub(crate) calls_done: u32,
    pub(crate) retries: u32,
}

#[derive(Debug, Default)]
struct Group {
    tasks: u64,
    latencies: Durations,
    costs: Durations,
    waits: Durations,
}

impl Group {
    fn stretch(&self, quantile: f64) -> Option<f64> {
        Some(self.latencies.quantile(quantile)? / self.costs.quantile(quantile)?)
    }
}

#[derive(Debug)]
pub(crate) struct Scorer<'a> {
    scenario: &'a Scenario,
    tally: Tally,
    judged: Group,
    others: Group,
    unserved: Durations,
    unanswered: u64,
    /// Figures that the caller measured itself.
    pub(crate) more_figures: Vec<(Figure, Option<f64>)>,
    useful: f64,
    /// Seconds of work offered in each slice.
    offered: Vec<f64>,
    limits: Vec<(f64, u32)>,
    kept_headroom: bool,
}

impl<'a> Scorer<'a> {
    pub(crate) fn new(scenario: &'a Scenario) -> Self {
        let slices = ((scenario.seconds - scenario.score_from) / SLICE).clamp(1.0, 1000.0) as usize;
        Self {
            scenario,
            tally: Tally::default(),
            judged: Group::default(),
            others: Group::default(),
            unserved: Durations::default(),
            unanswered: 0,
            more_figures: Vec::new(),
            useful: 0.0,
            offered: vec![0.0; slices],
            limits: Vec::new(),
            kept_headroom: false,
        }
    }

    fn slice_seconds(&self) -> f64 {
        (self.scenario.seconds - self.scenario.score_from) / self.offered.len() as f64
    }

    pub(crate) fn note_limit(&mut self, second: f64, gates: impl Iterator<Item = GateSnapshot>) {
        let limits = gates.map(|gate| {
            self.kept_headroom |= gate.levels[Level::Sheddable].headroom > 0;
            gate.limit
        });
        self.limits.extend(limits.reduce(u32::saturating_add).map(|limit| (second, limit)));
    }

    pub(crate) fn record(&mut self, task: &Task, end: f64, ending: Ending) {
        let Scenario { score_from, seconds, .. } = *self.scenario;
        let served = ending == Ending::Served;
        if served && (score_from..seconds).contains(&end) {
            self.useful += task.cost;
        }
        if task.start < score_from {
            return;
        }
        let slice = (((task.start - score_from) / self.slice_seconds()) as usize).min(self.offered.len() - 1);
        self.offered[slice] += if served { task.cost } else { task.expected };
        let (stream, latency) = (&self.scenario.streams[task.stream], end - task.start);
        self.tally.record(stream.level, ending, latency);
        self.unanswered += u64::from(ending == Ending::TimedOut);
        let judged = stream.judged.unwrap_or(stream.level.is_protected());
        let group = if judged { &mut self.judged } else { &mut self.others };
        group.tasks += 1;
        if served {
            group.latencies.add(latency);
            group.costs.add(task.cost);
            group.waits.add(latency - task.cost);
        } else {
            self.unserved.add(latency);
        }
    }

    fn possible(&self) -> f64 {
        let (slice, speed) = (self.slice_seconds(), 1.0 / self.scenario.batch_slowdown.unwrap_or(1.0));
        let capacity = |at: usize| {
            let from = self.scenario.score_from + slice * at as f64;
            self.scenario
                .workers
                .as_ref()
                .map_or(f64::INFINITY, |workers| speed * workers.total(from, from + slice))
        };
        self.offered.iter().enumerate().map(|(at, offered)| offered.min(capacity(at))).sum()
    }

    pub(crate) fn report(self) -> Report {
        let percent = |part: f64, whole: f64| (whole > 0.0).then(|| (100.0 * part / whole).min(100.0));
        let [upper, lower] = [Level::SheddablePlus, Level::Sheddable].map(|level| self.tally.row(level));
        let inverted = percent(lower.served as f64, (upper.served + lower.served) as f64);
        let figures = [
            (Figure::Served, percent(self.judged.latencies.0.len() as f64, self.judged.tasks as f64)),
            (Figure::Goodput, percent(self.useful, self.possible())),
            (Figure::P99x, self.judged.stretch(0.99)),
            (Figure::WaitMs, self.judged.waits.quantile(0.99).map(|seconds| seconds * 1e3)),
            (Figure::OthersP50x, self.others.stretch(0.5)),
            (Figure::RefusalMs, self.unserved.quantile(0.5).map(|seconds| seconds * 1e3)),
            (Figure::Inverted, inverted.filter(|_| upper.offered > upper.served)),
            (
                Figure::Unanswered,
                percent(self.unanswered as f64, (self.judged.tasks + self.others.tasks) as f64),
            ),
        ];
        let figures: BTreeMap<_, _> = figures
            .into_iter()
            .chain(self.more_figures)
            .filter_map(|(name, got)| Some((name, got?)))
            .collect();
        // A ceiling with nothing to measure is met: nothing was refused, say. A floor is not.
        let is_missed = |&(figure, &want): &(&Figure, &f64)| match figures.get(figure) {
            got if figure.is_floor() => got.is_none_or(|&got| got < want),
            got => got.is_some_and(|&got| got > want),
        };
        let missed = self.scenario.want.iter().filter(is_missed).map(|(&figure, _)| figure).collect();
        Report { levels: self.tally, figures, missed, limits: self.limits, kept_headroom: self.kept_headroom }
    }
}

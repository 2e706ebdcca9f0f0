//! Turns finished tasks into a table by level and the figures that a scenario's `want` names.

use std::collections::BTreeMap;

use jettison_core::{GateSnapshot, Level};
use serde::Serialize;

use crate::tally::Durations;
use crate::{Ending, Figure, Scenario, Tally, Timeline};

/// What the service could have done is summed over slices this many seconds long, or 1,000 of them if fewer.
const SLICE: f64 = 1.0;

/// What came of a simulation or a drill.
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
    /// Outcomes over time, the part before `score_from` included.
    pub timeline: Timeline,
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
    timeline: Timeline,
    judged: Group,
    others: Group,
    unserved: Durations,
    unanswered: u64,
    /// Figures that the caller measured itself.
    pub(crate) more_figures: Vec<(Figure, Option<f64>)>,
    /// Figures that this run cannot know, and so cannot miss.
    pub(crate) unknown: Vec<Figure>,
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
            timeline: Timeline::new(scenario.seconds, scenario.score_from),
            judged: Group::default(),
            others: Group::default(),
            unserved: Durations::default(),
            unanswered: 0,
            more_figures: Vec::new(),
            unknown: Vec::new(),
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
        let (stream, latency) = (&self.scenario.streams[task.stream], end - task.start);
        self.timeline.record(task.start, stream.level, ending, latency);
        if task.start < score_from {
            return;
        }
        let slice = (((task.start - score_from) / self.slice_seconds()) as usize).min(self.offered.len() - 1);
        self.offered[slice] += if served { task.cost } else { task.expected };
        let delay = self.scenario.delay_ms.as_ref().map_or(0.0, |steps| steps.at(end) / 1e3);
        // Running in a full batch is the service's own time, and no wait.
        let own_time =
            task.cost * self.scenario.batch_slowdown.unwrap_or(1.0) + delay * f64::from(stream.calls);
        self.tally.record(stream.level, ending, latency, latency - own_time);
        self.unanswered += u64::from(ending == Ending::TimedOut);
        let judged = stream.judged.unwrap_or(stream.level.is_protected());
        let group = if judged { &mut self.judged } else { &mut self.others };
        group.tasks += 1;
        if served {
            group.latencies.add(latency);
            group.costs.add(task.cost);
            if judged {
                group.waits.add(latency - task.cost);
            }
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
        // Recorded traffic comes in bursts, whose excess can be done for as long as its callers wait.
        let recorded = self.scenario.streams.iter().filter(|stream| stream.recorded.is_some());
        let patience = recorded.map(|stream| stream.timeout_ms / 1e3).fold(0.0, f64::max);
        let (mut possible, mut backlog) = (0.0, 0.0);
        for (at, offered) in self.offered.iter().enumerate() {
            let (waiting, capacity): (f64, f64) = (backlog + offered, capacity(at));
            possible += waiting.min(capacity);
            backlog =
                if waiting > capacity { (waiting - capacity).min(capacity * patience / slice) } else { 0.0 };
        }
        possible
    }

    pub(crate) fn report(self) -> Report {
        let percent = |part: f64, whole: f64| (whole > 0.0).then(|| (100.0 * part / whole).min(100.0));
        let [upper, lower] = [Level::SheddablePlus, Level::Sheddable].map(|level| self.tally.row(level));
        let inverted = percent(lower.served as f64, (upper.served + lower.served) as f64);
        let figures = [
            (Figure::Served, percent(self.judged.latencies.count() as f64, self.judged.tasks as f64)),
            (Figure::Goodput, percent(self.useful, self.possible())),
            (Figure::P99x, self.judged.stretch(0.99)),
            (Figure::WaitMs, self.judged.waits.quantile_ms(0.99)),
            (Figure::OthersP50x, self.others.stretch(0.5)),
            (Figure::RefusalMs, self.unserved.quantile_ms(0.5)),
            (Figure::Inverted, inverted.filter(|_| upper.offered > upper.served)),
            (
                Figure::Unanswered,
                percent(self.unanswered as f64, (self.judged.tasks + self.others.tasks) as f64),
            ),
        ];
        let figures: BTreeMap<_, _> = figures
            .into_iter()
            .chain(self.more_figures)
            .filter(|(name, _)| !self.unknown.contains(name))
            .filter_map(|(name, got)| Some((name, got?)))
            .collect();
        // A ceiling with nothing to measure is met: nothing was refused, say. A floor is not.
        let is_missed = |&(figure, &want): &(&Figure, &f64)| match figures.get(figure) {
            _ if self.unknown.contains(figure) => false,
            got if figure.is_floor() => got.is_none_or(|&got| got < want),
            got => got.is_some_and(|&got| got > want),
        };
        let missed = self.scenario.want.iter().filter(is_missed).map(|(&figure, _)| figure).collect();
        Report {
            levels: self.tally,
            figures,
            missed,
            limits: self.limits,
            kept_headroom: self.kept_headroom,
            timeline: self.timeline,
        }
    }
}

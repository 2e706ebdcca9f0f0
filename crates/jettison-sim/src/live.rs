//! Scores real traffic, where the time that the service spent on a task cannot be seen.

use crate::score::{Scorer, Task};
use crate::tally::Durations;
use crate::{Due, Ending, Figure, Report, Scenario};

/// Scores a drill as a simulation is scored, less the figures that need each task's service time.
#[derive(Debug)]
pub struct LiveScorer<'a> {
    scenario: &'a Scenario,
    scorer: Scorer<'a>,
    /// Each stream's quickest served task so far, which stands for its service time if none is stated.
    quickest: Vec<f64>,
    lags: Durations,
}

impl<'a> LiveScorer<'a> {
    /// Nothing has ended yet.
    pub fn new(scenario: &'a Scenario) -> Self {
        let mut scorer = Scorer::new(scenario);
        scorer.unknown = vec![Figure::P99x, Figure::WaitMs, Figure::OthersP50x];
        if scenario.workers.is_none() || scenario.cost_ms.is_empty() {
            scorer.unknown.push(Figure::Goodput);
        }
        let quickest = vec![f64::INFINITY; scenario.streams.len()];
        Self { scenario, scorer, quickest, lags: Durations::default() }
    }

    /// Notes how many seconds after it was due a task was started.
    pub fn note_lag(&mut self, seconds: f64) {
        self.lags.add(seconds);
    }

    /// Counts a task that ended `latency` seconds after it was due.
    pub fn record(&mut self, due: Due, ending: Ending, latency: f64) {
        let (stream, quickest) = (&self.scenario.streams[due.stream], &mut self.quickest[due.stream]);
        if ending == Ending::Served {
            *quickest = quickest.min(latency);
        }
        let slowdown = self.scenario.slowdown.as_ref().map_or(1.0, |steps| steps.at(due.second));
        let stated = self.scenario.route(stream).map(|(_, mean)| mean * slowdown * f64::from(stream.calls));
        let cost = stated.unwrap_or(quickest.min(latency));
        let task = Task { stream: due.stream, start: due.second, expected: cost, cost, ..Task::default() };
        self.scorer.record(&task, due.second + latency, ending);
    }

    /// What came of the drill.
    pub fn report(mut self) -> Report {
        self.scorer.more_figures.push((Figure::LagMs, self.lags.quantile_ms(0.99)));
        self.scorer.report()
    }
}

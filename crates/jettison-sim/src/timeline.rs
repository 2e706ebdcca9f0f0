//! Outcomes over time.

use jettison_core::{Level, PerLevel};
use serde::Serialize;

use crate::Ending;

/// Enough for a chart, and few enough that each slice has a fair sample.
const MOST_SLICES: f64 = 150.0;
const ROUND_WIDTHS: [f64; 11] = [0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0];

/// One level's tasks that started in one slice of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Slice {
    /// Answered in time.
    pub served: u64,
    /// Turned away by Jettison.
    pub refused: u64,
    /// Those of the refused that were over quota or superseded.
    pub excused: u64,
    /// Timed out, or got an error.
    pub failed: u64,
    /// The sum of the served ones' latencies.
    pub latency_seconds: f64,
}

/// A run in equal slices, of which the last may be cut short.
#[derive(Clone, Debug, Serialize)]
pub struct Timeline {
    /// The length of a slice.
    pub slice_seconds: f64,
    /// The slices, from second 0.
    pub slices: Vec<PerLevel<Slice>>,
    /// The first slice that is scored whole.
    #[serde(skip)]
    first_scored: usize,
}

impl Timeline {
    pub(crate) fn new(seconds: f64, score_from: f64) -> Self {
        let least = seconds / MOST_SLICES;
        let round = ROUND_WIDTHS.into_iter().find(|&width| width >= least);
        let slice_seconds = round.unwrap_or((least / 300.0).ceil() * 300.0);
        let count = (seconds / slice_seconds).ceil().max(1.0) as usize;
        let first_scored = ((score_from / slice_seconds).ceil() as usize).min(count);
        Self { slice_seconds, slices: vec![PerLevel::default(); count], first_scored }
    }

    /// The largest share that `level` lost in any scored stretch of `window` seconds, rounded up to whole
    /// slices. `None` if the run is no longer than that.
    pub fn worst_loss(&self, level: Level, window: f64) -> Option<f64> {
        let (scored, width) =
            (&self.slices[self.first_scored..], (window / self.slice_seconds).ceil() as usize);
        let loss = |slices: &[PerLevel<Slice>]| {
            let (lost, offered) = slices.iter().map(|slice| slice[level]).fold((0, 0), |sum, it| {
                (sum.0 + it.refused - it.excused + it.failed, sum.1 + it.served + it.refused + it.failed)
            });
            lost as f64 / offered.max(1) as f64
        };
        (scored.len() > width).then(|| scored.windows(width.max(1)).map(loss).fold(0.0, f64::max))
    }

    pub(crate) fn record(&mut self, start: f64, level: Level, ending: Ending, latency: f64) {
        let at = ((start / self.slice_seconds) as usize).min(self.slices.len() - 1);
        let slice = &mut self.slices[at][level];
        match ending {
            Ending::Served => {
                slice.served += 1;
                slice.latency_seconds += latency;
            }
            Ending::Refused | Ending::Excused => {
                slice.refused += 1;
                slice.excused += u64::from(ending == Ending::Excused);
            }
            Ending::Failed | Ending::TimedOut => slice.failed += 1,
        }
    }
}

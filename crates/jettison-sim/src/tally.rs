//! Outcomes by level.

use hdrhistogram::Histogram;
use jettison_core::{Level, LossBudget, PerLevel, Reason};
use serde::Serialize;

/// How a task ended for its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Answered in time.
    Served,
    /// Turned away by Jettison.
    Refused,
    /// Turned away for its tenant's quota, or for a newer request. No loss budget counts that.
    Excused,
    /// Answered with an error by the service.
    Failed,
    /// Not answered in time.
    TimedOut,
}

impl From<Reason> for Ending {
    fn from(reason: Reason) -> Self {
        if matches!(reason, Reason::Quota | Reason::Superseded) { Self::Excused } else { Self::Refused }
    }
}

/// Durations in seconds, kept to three digits.
#[derive(Clone, Debug)]
pub(crate) struct Durations(Histogram<u64>);

impl Default for Durations {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are within the library's range"))
    }
}

impl Durations {
    pub(crate) fn add(&mut self, seconds: f64) {
        let micros = (seconds * 1e6) as u64;
        if self.0.record(micros).is_err() {
            self.0.saturating_record(micros);
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.len()
    }

    pub(crate) fn quantile_ms(&self, quantile: f64) -> Option<f64> {
        self.quantile(quantile).map(|seconds| seconds * 1e3)
    }

    pub(crate) fn quantile(&self, quantile: f64) -> Option<f64> {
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
    /// Those of the refused that were over quota or superseded.
    pub excused: u64,
    /// Those that timed out or got an error.
    pub failed: u64,
    /// Median of the served tasks' latency.
    pub p50_ms: Option<f64>,
    /// 99th percentile of the served tasks' latency.
    pub p99_ms: Option<f64>,
    /// 99th percentile of the served tasks' latency beyond their service time.
    pub wait_ms: Option<f64>,
}

impl LevelRow {
    /// The share that counts against a loss budget, from 0 to 1.
    pub fn lost(&self) -> f64 {
        (self.offered - self.served - self.excused) as f64 / self.offered.max(1) as f64
    }
}

/// Outcomes by level, from a simulation or from real traffic.
#[derive(Clone, Debug, Default)]
pub struct Tally(PerLevel<(LevelRow, Durations, Durations)>);

impl Tally {
    /// Counts a task that ended `seconds` after it was due to start, of which it waited `wait`.
    pub(crate) fn record(&mut self, level: Level, ending: Ending, seconds: f64, wait: f64) {
        let (row, latencies, waits) = &mut self.0[level];
        row.offered += 1;
        match ending {
            Ending::Served => {
                row.served += 1;
                latencies.add(seconds);
                waits.add(wait);
            }
            Ending::Refused | Ending::Excused => {
                row.refused += 1;
                row.excused += u64::from(ending == Ending::Excused);
            }
            Ending::Failed | Ending::TimedOut => row.failed += 1,
        }
    }

    /// The line for one level.
    pub fn row(&self, level: Level) -> LevelRow {
        let (row, latencies, waits) = &self.0[level];
        LevelRow {
            p50_ms: latencies.quantile_ms(0.5),
            p99_ms: latencies.quantile_ms(0.99),
            wait_ms: waits.quantile_ms(LossBudget::WAIT_QUANTILE),
            ..*row
        }
    }
}

impl Serialize for Tally {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        PerLevel::from_fn(|level| self.row(level)).serialize(serializer)
    }
}

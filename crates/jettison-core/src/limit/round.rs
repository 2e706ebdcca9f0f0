//! The requests admitted under one value of the limit.

use super::fit::Value;
use crate::Time;

/// Enough for a standard error of 0.06 when latency's deviation is 2.5 times its mean.
pub(super) const MOST_SAMPLES: usize = 512;

#[derive(Clone, Copy, Debug)]
pub(super) enum Progress {
    Running,
    /// Finished, in this log latency.
    Served(f32),
    /// Dropped at this log age, so it would have taken longer.
    Dropped(f32),
    Overloaded,
    Unmeasured,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) started: Time,
    pub(super) class: u16,
    pub(super) log_in_flight: f32,
    pub(super) progress: Progress,
}

impl Sample {
    /// What is known of its latency, against `baseline`.
    pub(super) fn value(&self, now: Time, baseline: f32) -> Option<Value> {
        let age = log_seconds(now.seconds_since(self.started)) - baseline;
        let (latency, served) = match self.progress {
            Progress::Running => (age, false),
            Progress::Served(latency) => (latency - baseline, true),
            Progress::Dropped(latency) => (latency - baseline, false),
            Progress::Overloaded | Progress::Unmeasured => return None,
        };
        Some(Value { latency, age, served, log_in_flight: self.log_in_flight, baseline })
    }
}

pub(super) fn log_seconds(seconds: f64) -> f32 {
    (seconds as f32 + 1e-6).ln()
}

#[derive(Debug, Default)]
pub(super) struct Round {
    pub(super) samples: Vec<Sample>,
    /// The number of the first sample. Numbers run on from round to round.
    pub(super) first: u32,
}

impl Round {
    /// The number that the next sample gets.
    pub(super) fn end(&self) -> u32 {
        self.first.wrapping_add(self.samples.len() as u32)
    }

    pub(super) fn get_mut(&mut self, number: u32) -> Option<&mut Sample> {
        self.samples.get_mut(number.wrapping_sub(self.first) as usize)
    }

    /// Drops samples that predate a change in the service.
    pub(super) fn drop_first(&mut self, count: usize) {
        self.samples.drain(..count);
        self.first = self.first.wrapping_add(count as u32);
    }

    pub(super) fn is_full(&self) -> bool {
        self.samples.len() >= MOST_SAMPLES
    }
}

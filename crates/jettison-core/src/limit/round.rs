//! The requests admitted under one value of the limit, and what their latencies say.
//!
//! Waiting for every straggler would make each verdict as slow as the tail, and leaving stragglers out
//! would make a stalled service look fast. So an unfinished request counts as "at least this slow": the
//! stretch is the maximum-likelihood shift of log latency under right censoring, with its standard error.

use super::routes::Routes;
use crate::Time;

/// Enough for a standard error of 0.06 when latency's deviation is 2.5 times its mean.
pub(super) const MOST_SAMPLES: usize = 512;
/// No one request pulls harder than this many deviations.
const MOST_PULL: f32 = 3.3;
/// With no evidence the stretch is taken to be zero, give or take this.
const PRIOR: f32 = 1.5;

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
    /// Its log latency, and whether that is final or only a lower bound.
    pub(super) fn observed(&self, now: Time) -> Option<(f32, bool)> {
        match self.progress {
            Progress::Running => Some((log_seconds(now.seconds_since(self.started)), false)),
            Progress::Served(latency) => Some((latency, true)),
            Progress::Dropped(age) => Some((age, false)),
            Progress::Overloaded | Progress::Unmeasured => None,
        }
    }
}

pub(super) fn log_seconds(seconds: f64) -> f32 {
    (seconds as f32 + 1e-6).ln()
}

#[derive(Debug, Default)]
pub(super) struct Round {
    pub(super) id: u32,
    pub(super) samples: Vec<Sample>,
    /// Samples before this one predate a change in the service.
    pub(super) first: usize,
}

impl Round {
    pub(super) fn current(&self) -> &[Sample] {
        &self.samples[self.first..]
    }

    pub(super) fn is_full(&self) -> bool {
        self.samples.len() >= MOST_SAMPLES
    }
}

/// Latency in a run of samples, against the baselines.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fit {
    /// Log of latency over baseline.
    pub(super) shift: f32,
    /// Standard error of `shift`.
    pub(super) error: f32,
    /// Deviation of single samples around `shift`.
    pub(super) spread: f32,
    /// Whether a sign test, which assumes nothing about the spread, also finds a jump.
    pub(super) mostly_late: bool,
    pub(super) served: u32,
    pub(super) unfinished: u32,
}

/// Fits the samples whose class has a baseline. `spread` is the deviation that is usual for the service.
pub(super) fn fit(samples: &[Sample], routes: &Routes, spread: f32, now: Time) -> Fit {
    let residuals = samples.iter().filter_map(|sample| {
        let class = &routes.0[usize::from(sample.class)];
        let (latency, served) = sample.observed(now).filter(|_| class.weight > 0.0)?;
        Some((latency - class.baseline, served))
    });
    fit_residuals(residuals, spread, PRIOR)
}

/// Fits values paired with whether each is final or a lower bound, drawn to zero by a prior of that width.
pub(super) fn fit_residuals(values: impl Iterator<Item = (f32, bool)>, usual: f32, prior: f32) -> Fit {
    let mut store = [0.0; MOST_SAMPLES];
    let (mut served, mut split) = (0, MOST_SAMPLES);
    for (value, is_final) in values {
        if is_final {
            store[served] = value;
            served += 1;
        } else {
            split -= 1;
            store[split] = value;
        }
    }
    let (finals, bounds) = (&store[..served], &store[split..]);
    let count = served as f32;
    let (mut shift, mut spread, mut scale, mut information) = (0.0, usual, usual, 1.0);
    if served > 0 {
        shift = finals.iter().sum::<f32>() / count;
    }
    // From the left tail alone, a wide spread cannot be told from a large shift.
    let shows_spread = served >= 4 && 3 * served >= bounds.len();
    for _ in 0..20 {
        let deviations = |value: &f32| ((value - shift) / scale).clamp(-MOST_PULL, MOST_PULL);
        let prior_weight = (scale / prior).powi(2);
        let mut pull = finals.iter().map(deviations).sum::<f32>() - prior_weight * shift / scale;
        let mut squares: f32 = finals.iter().map(|value| deviations(value).powi(2)).sum();
        let mut freedom = count - 1.0;
        information = prior_weight + count;
        for bound in bounds.iter().map(deviations) {
            let (beyond, slope) = mean_beyond(bound);
            pull += beyond;
            information += slope;
            squares += slope + bound * beyond;
            freedom += slope;
        }
        let step = scale * pull / information;
        shift += step.clamp(-1.0, 1.0);
        if step.abs() > 0.1 * scale {
            continue;
        }
        if shows_spread {
            // Two samples' worth of the usual spread steady the estimate while little has finished.
            spread = ((squares.max(0.0) * scale * scale + 2.0 * usual * usual) / (freedom + 2.0)).sqrt();
        }
        let wider = spread.max(usual) / scale;
        scale *= wider;
        if step.abs() < 0.01 && (wider - 1.0).abs() < 0.02 {
            break;
        }
    }
    let late = finals.iter().chain(bounds).filter(|&&value| value > super::search::JUMP).count();
    let prompt = finals.iter().filter(|&&value| value <= super::search::JUMP).count();
    let mostly_late = late as f32 - prompt as f32 > 2.2 * ((late + prompt) as f32).sqrt();
    let error = scale / information.sqrt();
    Fit { shift, error, spread, mostly_late, served: served as u32, unfinished: bounds.len() as u32 }
}

/// The mean of a standard normal variable that exceeds `bound`, and its slope there (the inverse Mills ratio).
fn mean_beyond(bound: f32) -> (f32, f32) {
    const AT_HALVES: [f32; 13] =
        [0.0, 0.018, 0.055, 0.139, 0.288, 0.509, 0.798, 1.141, 1.525, 1.939, 2.373, 2.823, 3.283];
    if bound <= -3.0 {
        return (0.0, 0.0);
    }
    let position = ((bound + 3.0) * 2.0).min(11.999);
    let (low, high) = (AT_HALVES[position as usize], AT_HALVES[position as usize + 1]);
    (low + (high - low) * position.fract(), (high - low) * 2.0)
}

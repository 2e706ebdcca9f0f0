//! Estimating how slow requests are while many of them are still running.
//!
//! Waiting for every straggler would make each verdict as slow as the tail, and leaving stragglers out
//! would make a stalled service look fast. So an unfinished request counts as "at least this slow", and the
//! estimate is the maximum-likelihood shift of log latency under right censoring, with its standard error.

use super::round::MOST_SAMPLES;

/// No one request pulls harder than this many deviations.
const MOST_PULL: f32 = 3.3;

/// One request's log latency, less its baseline.
#[derive(Clone, Copy, Debug)]
pub(super) struct Value {
    /// Its latency if it was served, or else how long it is known to have taken at least.
    pub(super) latency: f32,
    /// Time since it started, on the same scale.
    pub(super) age: f32,
    pub(super) served: bool,
    pub(super) log_in_flight: f32,
    pub(super) baseline: f32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fit {
    /// Mean of the values, had all finished.
    pub(super) shift: f32,
    /// Standard error of `shift`.
    pub(super) error: f32,
    /// Deviation of single values around `shift`.
    pub(super) spread: f32,
    /// Means over the values that it rests on.
    pub(super) log_in_flight: f32,
    pub(super) baseline: f32,
    /// How many of the values that it rests on were served, and how many were not.
    pub(super) served: u32,
    pub(super) unfinished: u32,
}

/// Fits the values that are old enough for half to have finished. Of younger ones only the quickest are
/// known, and the answer would rest on the assumed shape of the rest.
///
/// `usual` is the service's usual spread. With no evidence the shift is zero, give or take `prior`.
pub(super) fn fit(values: &[Value], usual: f32, prior: f32) -> Fit {
    let rough = solve(values.iter(), usual, prior);
    if rough.unfinished == 0 || rough.served >= 3 && values.iter().all(|value| value.age >= rough.shift) {
        return rough;
    }
    let ripe = solve(values.iter().filter(|value| value.age >= rough.shift), usual, prior);
    if ripe.served >= 3 { ripe } else { Fit { served: 0, ..rough } }
}

fn solve<'a>(values: impl Iterator<Item = &'a Value>, usual: f32, prior: f32) -> Fit {
    let mut store = [0.0; MOST_SAMPLES];
    let (mut served, mut split) = (0, MOST_SAMPLES);
    let (mut log_in_flight, mut baseline) = (0.0, 0.0);
    for value in values {
        log_in_flight += value.log_in_flight;
        baseline += value.baseline;
        if value.served {
            store[served] = value.latency;
            served += 1;
        } else {
            split -= 1;
            store[split] = value.latency;
        }
    }
    let (finals, bounds) = (&store[..served], &store[split..]);
    let count = served as f32;
    let mut shift = finals.iter().sum::<f32>() / count.max(1.0);
    let (mut spread, mut scale, mut information) = (usual, usual, 1.0);
    // From the left tail alone, a wide spread cannot be told from a large shift.
    let shows_spread = served >= 4 && 3 * served >= bounds.len();
    for _ in 0..20 {
        let deviations = |value: &f32| ((value - shift) / scale).clamp(-MOST_PULL, MOST_PULL);
        let prior_weight = (scale / prior).powi(2);
        let (sum, mut squares) = sum_and_squares(finals, deviations);
        let mut pull = sum - prior_weight * shift / scale;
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
        let wider = spread.max(usual / 2.0) / scale;
        scale *= wider;
        if step.abs() < 0.01 && (wider - 1.0).abs() < 0.02 {
            break;
        }
    }
    // Latencies in a queue are more alike than usual, but not independent, so they earn no smaller error.
    let error = scale.max(usual) / information.sqrt();
    let [log_in_flight, baseline] =
        [log_in_flight, baseline].map(|sum| sum / (served + bounds.len()).max(1) as f32);
    Fit {
        shift,
        error,
        spread,
        log_in_flight,
        baseline,
        served: served as u32,
        unfinished: bounds.len() as u32,
    }
}

/// In eight sums at a time, since each addition to a single one must wait for the last.
fn sum_and_squares(values: &[f32], change: impl Fn(&f32) -> f32) -> (f32, f32) {
    let (mut sums, mut squares) = ([0.0; 8], [0.0; 8]);
    let mut add = |chunk: &[f32]| {
        for ((sum, square), value) in sums.iter_mut().zip(&mut squares).zip(chunk.iter().map(&change)) {
            *sum += value;
            *square += value * value;
        }
    };
    let (chunks, rest) = values.as_chunks::<8>();
    chunks.iter().for_each(|chunk| add(chunk));
    add(rest);
    (sums.iter().sum(), squares.iter().sum())
}

/// Whether most values exceed `mark`, beyond chance. This sign test assumes nothing about their spread.
pub(super) fn mostly_exceed(values: &[Value], mark: f32) -> bool {
    let (mut over, mut under) = (0.0_f32, 0.0);
    for value in values.iter().filter(|value| value.age > mark) {
        over += f32::from(value.latency > mark);
        under += f32::from(value.latency <= mark && value.served);
    }
    over - under > 2.2 * (over + under).sqrt()
}

/// The mean of a standard normal variable that exceeds `bound`, and its slope there (the inverse Mills ratio).
fn mean_beyond(bound: f32) -> (f32, f32) {
    const AT_HALVES: [f32; 13] =
        [0.0, 0.018, 0.055, 0.139, 0.288, 0.509, 0.798, 1.141, 1.525, 1.939, 2.373, 2.823, 3.283];
    if bound <= -3.0 {
        return (0.0, 0.0);
    }
    let position = ((bound + 3.0) * 2.0).min(11.999);
    // A float converts to a byte much faster than to a `usize`.
    let half = position as u8;
    let (low, high) = (AT_HALVES[usize::from(half)], AT_HALVES[usize::from(half) + 1]);
    (low + (high - low) * (position - f32::from(half)), (high - low) * 2.0)
}

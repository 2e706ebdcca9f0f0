//! How the service behaves with nothing queued in it, and how far a round departs from that.

use super::round::{self, Progress, Sample};
use super::routes::Routes;
use crate::Time;

/// Below this mean latency, in seconds, a queue in the service costs less than holding work back does.
const NEGLIGIBLE_LATENCY: f32 = 0.0015;
/// One overload reply in ten weighs as much as latency 35% above its baseline.
const OVERLOAD_WEIGHT: f32 = 3.0;
/// Samples are never quite independent, so even a constant latency is not taken as exact.
const LEAST_SPREAD: f32 = 0.15;
/// A class's baseline remembers about this many samples.
const MOST_WEIGHT: f32 = 300.0;
const PROVISIONAL: f32 = 0.5;

/// What a run of samples says.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    /// Log of latency over baseline, plus a term for the service's own overload replies.
    pub(super) stretch: f32,
    /// Standard error of `stretch`.
    pub(super) error: f32,
    /// Geometric mean of the number in flight when the samples were admitted.
    pub(super) in_flight: f32,
    /// Samples that have ended with a latency or an overload reply.
    pub(super) ended: u32,
    /// Share of the samples that are still running.
    pub(super) running: f32,
    /// Share of the samples whose class has a baseline.
    pub(super) known: f32,
    /// Share of the ended samples that were overload replies.
    pub(super) overloaded: f32,
    pub(super) latency: round::Fit,
}

impl Reading {
    /// Whether it can be acted on whatever it says.
    pub(super) fn is_exact(&self) -> bool {
        self.error <= 0.07 && self.running <= 0.65
    }

    /// Whether latency is far above its baseline, beyond doubt.
    pub(super) fn has_jumped(&self, baseline_error: f32) -> bool {
        let seen = self.latency.mostly_late || self.running <= 0.65;
        seen && self.stretch - 2.0 * self.error.hypot(baseline_error) > super::search::JUMP
    }

    /// This reading and another of the same latency, as one.
    pub(super) fn pooled(&self, other: &Self) -> Self {
        let share = self.error.powi(2) / (self.error.powi(2) + other.error.powi(2));
        let shift = self.latency.shift + share * (other.latency.shift - self.latency.shift);
        let latency = round::Fit { shift, ..self.latency };
        Self { error: self.error * (1.0 - share).sqrt(), latency, ..*self }
    }

    /// How much of the stretch is owed to latency.
    pub(super) fn latency_shift(&self) -> f32 {
        self.latency.shift
    }
}

#[derive(Debug)]
pub(super) struct Baseline {
    pub(super) routes: Routes,
    /// Variance of the error that all classes' baselines share.
    variance: f32,
    /// Deviation of log latency within a class.
    spread: f32,
    spread_weight: f32,
    /// Share of overload replies that come whatever the load.
    overloaded: f32,
}

impl Baseline {
    pub(super) fn new() -> Self {
        Self { routes: Routes::new(), variance: 1.0, spread: 0.5, spread_weight: 2.0, overloaded: 0.0 }
    }

    pub(super) fn error(&self) -> f32 {
        self.variance.sqrt()
    }

    pub(super) fn read(&self, samples: &[Sample], now: Time) -> Reading {
        let latency = round::fit(samples, &self.routes, self.spread, now);
        let (mut in_flight, mut seconds, mut timed, mut running, mut replies) = (0.0, 0.0, 0.0_f32, 0.0, 0);
        for sample in samples {
            in_flight += sample.log_in_flight;
            running += f32::from(matches!(sample.progress, Progress::Running));
            replies += u32::from(matches!(sample.progress, Progress::Overloaded));
            if let Some((log_latency, _)) = sample.observed(now) {
                seconds += log_latency.exp();
                timed += 1.0;
            }
        }
        let count = samples.len().max(1) as f32;
        let judged = (timed + replies as f32).max(1.0);
        let overloaded = replies as f32 / judged;
        let noticeable = super::search::TARGET + (seconds / timed.max(1.0) / NEGLIGIBLE_LATENCY).ln();
        let reply_error = OVERLOAD_WEIGHT * (overloaded * (1.0 - overloaded) / judged).sqrt();
        // Where nearly every answer is an overload reply, the few latencies must not hold up the verdict.
        let trust = if overloaded > 0.5 { 2.0 * (1.0 - overloaded) } else { 1.0 };
        Reading {
            stretch: trust * latency.shift.min(noticeable.max(0.0))
                + OVERLOAD_WEIGHT * (overloaded - self.overloaded),
            error: (trust * latency.error).hypot(reply_error),
            in_flight: (in_flight / count).exp(),
            ended: latency.served + replies,
            running: running / count,
            known: (latency.served + latency.unfinished + replies) as f32 / judged,
            overloaded,
            latency,
        }
    }

    /// Gives a first baseline to classes that have none, taking `samples` to be stretched by `shift`.
    /// Until they are compared with the rest, such baselines are provisional and taken afresh each time.
    pub(super) fn meet_classes(&mut self, samples: &[Sample], shift: f32, now: Time) {
        self.each_class(samples, now, |class, fit| {
            if class.weight <= PROVISIONAL && fit.served >= 2.max(fit.unfinished / 2) {
                (class.baseline, class.weight) = (fit.shift - shift, PROVISIONAL);
            }
        });
    }

    /// Refines how the classes differ from each other. Their common level stays where it is.
    pub(super) fn compare_classes(&mut self, samples: &[Sample], reading: &Reading, now: Time) {
        self.each_class(samples, now, |class, fit| {
            if class.weight > 0.0 && fit.served > fit.unfinished / 2 {
                let served = fit.served as f32;
                let gain = served / (served + class.weight);
                class.baseline += gain * (fit.shift - reading.latency.shift - class.baseline);
                class.weight = MOST_WEIGHT.min(class.weight + served);
            }
        });
    }

    fn each_class(
        &mut self,
        samples: &[Sample],
        now: Time,
        mut visit: impl FnMut(&mut super::routes::Class, round::Fit),
    ) {
        let mut sorted = samples.to_vec();
        sorted.sort_by_key(|sample| sample.class);
        for same in sorted.chunk_by(|a, b| a.class == b.class) {
            let values = same.iter().filter_map(|sample| sample.observed(now));
            visit(
                &mut self.routes.0[usize::from(same[0].class)],
                round::fit_residuals(values, self.spread, 1e3),
            );
        }
    }

    /// Takes in a reading with nothing queued, weighed against what is already known.
    pub(super) fn refine(&mut self, reading: &Reading) {
        let gain = self.variance / (self.variance + reading.error.powi(2));
        self.variance *= 1.0 - gain;
        self.routes.0.iter_mut().for_each(|class| class.baseline += gain * reading.latency.shift);
        self.overloaded += gain * (reading.overloaded - self.overloaded);

        let weight = reading.latency.served as f32;
        self.spread += (reading.latency.spread - self.spread) * weight / (weight + self.spread_weight);
        self.spread = self.spread.max(LEAST_SPREAD);
        self.spread_weight = 100_f32.min(self.spread_weight + weight);
    }

    /// Whether any reading has been taken in yet.
    pub(super) fn is_known(&self) -> bool {
        self.variance < 1.0
    }

    /// Allows for the service having moved by about `by` since the last refinement.
    pub(super) fn doubt(&mut self, by: f32) {
        self.variance += by * by;
    }
}

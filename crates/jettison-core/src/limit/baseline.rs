//! How the service behaves with nothing queued in it, and how far a round departs from that.

use super::fit::{self, Fit, Value};
use super::round::{Progress, Sample};
use super::routes::Routes;
use super::verdict::{JUMP, TARGET};
use crate::Time;

/// Below this mean latency, in seconds, a queue in the service costs less than holding work back does.
const NEGLIGIBLE_LATENCY: f32 = 0.0015;
/// The latency of a service that can answer this fast is mostly scheduling, and more in flight lets it batch.
const INSTANT: f32 = 0.0007;
const NEGLIGIBLE_IF_INSTANT: f32 = 0.006;
const MOST_REPLIES: f32 = 0.995;
/// Samples are never quite independent, so even a constant latency is not taken as exact.
const LEAST_SPREAD: f32 = 0.15;
/// A class's baseline remembers about this many samples.
const MOST_WEIGHT: f32 = 300.0;
/// With no evidence the stretch is taken to be zero, give or take this.
const PRIOR: f32 = 1.5;
const YOUNG: f32 = 30.0;
/// Servers of streams batch them, and a fuller batch is slower by design, so their stretch counts for less.
/// A queue beyond the batch still shows plainly, in the time to the first chunk.
const STREAM_WEIGHT: f32 = 0.6;
const PROVISIONAL: f32 = 0.5;

/// What a run of samples says.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    /// Log of latency over baseline, plus a term for the service's own overload replies.
    pub(super) stretch: f32,
    /// Standard error of `stretch`.
    pub(super) error: f32,
    /// The least stretch in worker time that would explain it, as a log. A wait that is nothing to the
    /// average request stretches the quick ones greatly, and they are what `stretch` mostly sees.
    pub(super) least_stretch: f32,
    /// Geometric mean of the number in flight when the samples were admitted.
    pub(super) in_flight: f32,
    /// Samples that have ended with a latency or an overload reply.
    pub(super) ended: u32,
    /// Share of the samples that are still running.
    pub(super) running: f32,
    /// Share of the samples whose class has a baseline.
    pub(super) known: f32,
    /// Share of the samples that got an overload reply, beyond the usual share, and its standard error.
    pub(super) extra_replies: f32,
    pub(super) reply_error: f32,
    /// Whether most samples are known to have jumped, whatever their spread.
    pub(super) mostly_late: bool,
    /// Mean baseline of the samples, in seconds.
    usual: f32,
    latency: Fit,
}

impl Reading {
    /// Whether it can be acted on whatever it says.
    pub(super) fn is_exact(&self) -> bool {
        // Requests that queue together are late together, so a handful proves little however alike they are.
        self.error <= 0.07 && self.ended >= 3 * super::FEWEST_SAMPLES
    }

    /// Whether latency is far above its baseline, beyond doubt.
    pub(super) fn has_jumped(&self, baseline_error: f32) -> bool {
        let seen = self.mostly_late || self.ended >= super::FEWEST_SAMPLES;
        seen && self.stretch > JUMP
            && self.stretch - 2.2 * self.error.hypot(baseline_error) > (TARGET + JUMP) / 2.0
    }

    /// The same reading against a baseline from which it differs by `shift`.
    pub(super) fn shifted_to(&self, shift: f32) -> Self {
        Self { stretch: shift, least_stretch: shift, latency: Fit { shift, ..self.latency }, ..*self }
    }

    /// Stands for the round that gave the first baseline, which was at `limit` once it had filled.
    pub(super) fn first_round(&self, limit: f32, error: f32) -> Self {
        Self { in_flight: 0.9 * limit, error: error / 2.0, ..self.shifted_to(0.0) }
    }

    /// This reading and another as one, if they agree.
    pub(super) fn pooled(&self, other: &Self) -> Self {
        if (self.stretch - other.stretch).abs() > 2.0 * self.error.hypot(other.error) {
            return *self;
        }
        let share = self.error.powi(2) / (self.error.powi(2) + other.error.powi(2));
        let shift = self.latency.shift + share * (other.latency.shift - self.latency.shift);
        let latency = Fit { shift, ..self.latency };
        Self { error: self.error * (1.0 - share).sqrt(), latency, ..*self }
    }

    /// Deviation of single samples' log latency.
    pub(super) fn spread(&self) -> f32 {
        self.latency.spread
    }

    /// How much of the stretch is owed to latency.
    pub(super) fn latency_shift(&self) -> f32 {
        self.latency.shift
    }
}

#[derive(Debug)]
pub(super) struct Baseline {
    pub(super) routes: Routes,
    /// How far all classes have moved together since the start.
    pub(super) level: f32,
    /// Variance of the error that all classes' baselines share.
    variance: f32,
    /// Deviation of log latency within a class.
    pub(super) spread: f32,
    spread_weight: f32,
    /// Mean baseline of recent traffic, in seconds. A short round may hold none of the rare slow requests.
    usual: f32,
    is_instant: bool,
    /// Share of overload replies that come whatever the load.
    overloaded: f32,
}

impl Baseline {
    pub(super) fn new() -> Self {
        Self {
            routes: Routes::new(),
            level: 0.0,
            variance: 1.0,
            spread: 0.5,
            spread_weight: 2.0,
            usual: 0.0,
            is_instant: false,
            overloaded: 0.0,
        }
    }

    /// How many times its mean the slowest request in a hundred takes.
    pub(super) fn tail(&self) -> f32 {
        let spread = self.spread.min(2.3);
        (2.3 * spread - spread * spread / 2.0).exp()
    }

    pub(super) fn error(&self) -> f32 {
        self.variance.sqrt()
    }

    /// A sample against its class's baseline, if that has one.
    pub(super) fn value(&self, sample: &Sample, now: Time) -> Option<Value> {
        let class = &self.routes.0[usize::from(sample.class)];
        sample.value(now, class.baseline).filter(|_| class.weight > 0.0)
    }

    pub(super) fn read(&self, samples: &[Sample], now: Time) -> Reading {
        let mut values = Vec::with_capacity(samples.len());
        let (mut in_flight, mut log_seconds, mut timed, mut running, mut replies) =
            (0.0, 0.0, 0.0_f32, 0.0, 0);
        for sample in samples {
            in_flight += sample.log_in_flight;
            running += f32::from(matches!(sample.progress, Progress::Running));
            replies += u32::from(matches!(sample.progress, Progress::Overloaded));
            let class = &self.routes.0[usize::from(sample.class)];
            if let Some(value) = sample.value(now, class.baseline) {
                log_seconds += value.latency + class.baseline;
                timed += 1.0;
                values.extend((class.weight > 0.0).then_some(value));
            }
        }
        let latency = fit::fit(&values, self.spread, PRIOR);
        let count = samples.len().max(1) as f32;
        let judged = (timed + replies as f32).max(1.0);
        let overloaded = replies as f32 / judged;
        let negligible = if self.is_instant { NEGLIGIBLE_IF_INSTANT } else { NEGLIGIBLE_LATENCY };
        // The geometric mean is smaller and far cheaper, so the true mean is taken only where it could matter.
        let mut noticeable = TARGET + log_seconds / timed.max(1.0) - negligible.ln();
        if noticeable < latency.shift || timed == 0.0 {
            let timed_values = samples.iter().filter_map(|sample| sample.value(now, 0.0));
            let seconds: f32 = timed_values.map(|value| value.latency.exp()).sum();
            noticeable = TARGET + (seconds / timed.max(1.0) / negligible).ln();
        }
        let reply_error = (overloaded * (1.0 - overloaded) / judged).sqrt();
        // Where nearly every answer is an overload reply, the few latencies must not hold up the verdict.
        let trust = if overloaded > 0.5 { 2.0 * (1.0 - overloaded) } else { 1.0 };
        let streams =
            samples.iter().filter(|sample| self.routes.0[usize::from(sample.class)].is_stream).count();
        let trust = trust * if 2 * streams > samples.len() { STREAM_WEIGHT } else { 1.0 };
        let shift = trust * latency.shift.min(noticeable.max(0.0));
        let replies_term = replies_stretch(overloaded) - replies_stretch(self.overloaded);
        let usual =
            samples.iter().map(|sample| self.routes.0[usize::from(sample.class)].usual()).sum::<f32>()
                / count;
        let quick_share = (latency.baseline - self.spread.powi(2) / 2.0).exp() / usual.max(self.usual);
        Reading {
            stretch: shift + replies_term,
            least_stretch: (quick_share.min(1.0) * shift.exp_m1()).ln_1p()
                + replies_term.min(-(1.0 - overloaded.min(MOST_REPLIES)).ln()),
            error: (trust * latency.error)
                .hypot(replies_stretch(overloaded) - replies_stretch(overloaded - reply_error)),
            in_flight: if latency.served > replies { latency.log_in_flight } else { in_flight / count }.exp(),
            ended: latency.served + replies,
            running: running / count,
            known: (values.len() as u32 + replies) as f32 / judged,
            usual,
            mostly_late: fit::mostly_exceed(&values, JUMP),
            extra_replies: overloaded - self.overloaded,
            reply_error,
            latency,
        }
    }

    /// Gives a first baseline to classes that have none, taking `samples` to be stretched by `shift`.
    /// Until they are compared with the rest, such baselines are provisional and taken afresh each time.
    pub(super) fn meet_classes(&mut self, samples: &[Sample], shift: f32, now: Time) {
        let mut fits = self.fit_classes(samples, now);
        fits.retain(|&(class, fit)| self.routes.0[class].weight <= PROVISIONAL && fit.served >= 2);
        for &(class, fit) in &fits {
            // A route mostly costs the same at every level, and a few samples of each differ by chance.
            let alike = self
                .sibling_in(&fits, class)
                .filter(|(_, other)| (other.shift - fit.shift).abs() < 3.0 * other.error.hypot(fit.error));
            let latency = alike.map_or(fit.shift, |(_, other)| {
                fit.shift
                    + (other.shift - fit.shift) * other.served as f32 / (other.served + fit.served) as f32
            });
            let class = &mut self.routes.0[class];
            (class.baseline, class.weight) = (latency - shift, PROVISIONAL);
        }
    }

    /// Refines how the classes differ from each other. Their common level stays where it is.
    ///
    /// A queue stretches quick classes more than slow ones, so with one only the young classes learn.
    pub(super) fn compare_classes(&mut self, samples: &[Sample], queued: bool, now: Time) {
        let mut fits = self.fit_classes(samples, now);
        fits.retain(|&(class, _)| self.routes.0[class].weight > 0.0);
        self.doubt_parted_siblings(&fits);
        let (mut sum, mut total) = (0.0, 0.0);
        for &(class, fit) in &fits {
            let class = &self.routes.0[class];
            let trust = 1.0 / (1.0 / class.weight + 1.0 / fit.served as f32);
            sum += trust * (fit.shift - class.baseline);
            total += trust;
        }
        for (class, fit) in fits {
            let (class, served) = (&mut self.routes.0[class], fit.served as f32);
            if !queued || class.weight < YOUNG {
                class.baseline +=
                    served / (served + class.weight) * (fit.shift - sum / total - class.baseline);
                class.weight = (class.weight + served).min(if queued { YOUNG } else { MOST_WEIGHT });
            }
        }
    }

    /// Probes see only protected traffic, so a wrong best-effort baseline would pass for a queue for ever.
    /// It shows when a route's two classes are far more alike than their baselines are.
    fn doubt_parted_siblings(&mut self, fits: &[(usize, Fit)]) {
        for &(class, fit) in fits {
            let Some((sibling, other)) = self.sibling_in(fits, class) else { continue };
            let believed = (self.routes.0[class].baseline - self.routes.0[sibling].baseline).abs();
            let seen = (fit.shift - other.shift).abs() + 1.5 * fit.error.hypot(other.error);
            if believed > (1.5 * seen).max(TARGET) {
                self.routes.0[class].weight = self.routes.0[class].weight.min(YOUNG / 2.0);
            }
        }
    }

    fn sibling_in(&self, fits: &[(usize, Fit)], class: usize) -> Option<(usize, Fit)> {
        let place = fits.binary_search_by_key(&self.routes.sibling(class)?, |&(other, _)| other).ok()?;
        Some(fits[place])
    }

    /// The log latency of each class that has been served in `samples`, in the order of the classes.
    fn fit_classes(&self, samples: &[Sample], now: Time) -> Vec<(usize, Fit)> {
        let mut sorted = samples.to_vec();
        sorted.sort_by_key(|sample| sample.class);
        let fits = sorted.chunk_by(|a, b| a.class == b.class).map(|same| {
            let values: Vec<_> = same.iter().filter_map(|sample| sample.value(now, 0.0)).collect();
            (usize::from(same[0].class), fit::fit(&values, self.spread, 1e3))
        });
        fits.filter(|(_, fit)| fit.served > 0).collect()
    }

    /// Takes in a reading with nothing queued. The service may have moved by about `doubt` since the last.
    pub(super) fn refine(&mut self, reading: &Reading, doubt: f32) {
        self.variance += doubt * doubt;
        let gain = self.variance / (self.variance + reading.error.powi(2));
        self.variance *= 1.0 - gain;
        self.routes.0.iter_mut().for_each(|class| class.baseline += gain * reading.latency.shift);
        self.usual += (reading.usual - self.usual) * gain.max(0.2);
        self.usual *= (gain * reading.latency.shift).exp();
        self.level += gain * reading.latency.shift;
        self.overloaded += gain * reading.extra_replies;

        let weight = reading.latency.served as f32;
        self.spread += (reading.latency.spread - self.spread) * weight / (weight + self.spread_weight);
        self.spread = self.spread.max(LEAST_SPREAD);
        self.spread_weight = 100_f32.min(self.spread_weight + weight);
        let mean = self.usual * (self.spread.powi(2) / 2.0).exp();
        self.is_instant = mean > 0.0 && mean < if self.is_instant { NEGLIGIBLE_IF_INSTANT } else { INSTANT };
    }

    /// Whether any reading has been taken in yet.
    pub(super) fn is_known(&self) -> bool {
        self.variance < 1.0
    }

    /// Takes in the first reading. Its overload replies are presumed to be overload.
    pub(super) fn begin(&mut self, reading: &Reading) {
        self.refine(&Reading { extra_replies: 0.0, ..*reading }, 0.0);
        // It was taken before the spread was known, and perhaps with a queue.
        self.variance = (2.0 * self.variance).min(0.5);
    }

    /// Starts over from `samples`, most of whose classes have no baseline.
    pub(super) fn start_afresh(&mut self, samples: &[Sample], now: Time) {
        self.meet_classes(samples, 0.0, now);
        self.variance = 1.0;
    }
}

/// The stretch that a share of overload replies stands for: how many were sent for each one served, and a
/// steep start on top, since even a few hit protected work. One in sixteen equals the target.
fn replies_stretch(share: f32) -> f32 {
    4.0 * share.min(0.15) - (1.0 - share.min(MOST_REPLIES)).ln()
}

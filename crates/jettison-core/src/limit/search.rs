//! Where to move the limit, given what the last round showed. Nothing here looks at single requests.
//!
//! While latency stays at its baseline the limit grows, in steps that double. Once latency stretches, the
//! steps shrink and hold it about 30% above the baseline. A stretch that our own step does not explain
//! may be a queue or a slower service, and only a probe at a lower limit tells which.

use serde::Serialize;

use super::baseline::Reading;

/// The stretch to hold while saturated: enough that no worker idles, as a log.
pub(super) const TARGET: f32 = 0.26;
/// Below this there is no queue in the service.
const CALM: f32 = 0.12;
/// Above this, small steps are too slow.
pub(super) const JUMP: f32 = 0.6;
/// A reading this exact is acted on, whatever it says.
pub(super) const EXACT: f32 = 0.07;
const LEAST_STEP: f32 = 0.04;
/// A probe divides the number in flight by this, which from the target lands below the knee.
const PROBE_DEPTH: f32 = 1.8;

/// Why the limit last moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LimitReason {
    /// It has not moved yet.
    Initial,
    /// The policy fixes or bounds it.
    Configured,
    /// Work was waiting and latency was near its baseline.
    RoomToGrow,
    /// Latency rose with the number in flight.
    Queueing,
    /// The service timed out or said that it is overloaded.
    OverloadReplies,
    /// It is briefly lower, to see whether latency follows.
    Probing,
    /// Latency did not follow a lower limit, so the service itself has changed.
    NewBaseline,
}

/// What a verdict means for the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lesson {
    None,
    /// Nothing was queued, and latency agrees with the baseline.
    Refine,
    /// The same, from a probe: the baseline may have aged.
    Confirm,
    /// The baseline was wrong.
    Replace,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Verdict {
    pub(super) limit: f32,
    pub(super) reason: LimitReason,
    pub(super) lesson: Lesson,
}

/// The circumstances of a reading.
#[derive(Clone, Copy, Debug)]
pub(super) struct Situation {
    pub(super) limit: f32,
    /// The most that was in flight or waiting during the round, if the limit held anything back.
    pub(super) wanted: Option<f32>,
    pub(super) in_flight: f32,
    /// No better reading will come from this round.
    pub(super) exhausted: bool,
    pub(super) baseline_error: f32,
    /// Seconds that a request takes.
    pub(super) latency: f32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    /// The reading at the higher limit.
    pub(super) before: Reading,
    /// The limit to go back to if nothing was queued.
    pub(super) resume: f32,
    /// It refreshes the baseline, and nothing is known to be wrong.
    pub(super) routine: bool,
}

#[derive(Debug)]
pub(super) struct Search {
    /// Log of the largest move that the next verdict may make.
    step: f32,
    /// The limit before the last move, if that was a raise.
    raised_from: Option<f32>,
    pub(super) probe: Option<Probe>,
}

impl Search {
    pub(super) fn new() -> Self {
        Self { step: f32::MAX, raised_from: None, probe: None }
    }

    /// Whether the limit is still far from settled.
    pub(super) fn is_unsettled(&self) -> bool {
        self.probe.map_or(self.step > 0.5, |probe| !probe.routine)
    }

    /// `None` while the evidence does not exceed the noise.
    pub(super) fn judge(&mut self, reading: &Reading, situation: &Situation) -> Option<Verdict> {
        match (self.probe, situation.wanted) {
            (Some(probe), _) => self.judge_probe(&probe, reading, situation),
            (None, Some(wanted)) => self.judge_bound(wanted, reading, situation),
            (None, None) => self.judge_idle(reading, situation),
        }
    }

    /// The limit held nothing back, so it has no reason to grow and nothing to gain from a cut.
    fn judge_idle(&mut self, reading: &Reading, at: &Situation) -> Option<Verdict> {
        let jumped = reading.stretch - 3.0 * reading.error > JUMP;
        if !(jumped || at.exhausted || reading.error <= EXACT) {
            return None;
        }
        self.raised_from = None;
        // If the stretch is a queue it will keep growing, so bring the limit to where it soon binds.
        let near = (2.0 * at.in_flight.max(reading.in_flight)).max(super::INITIAL);
        let limit = if jumped { at.limit.min(near) } else { at.limit };
        let calm = reading.stretch < CALM.max(2.0 * at.baseline_error.min(0.2));
        let lesson = if calm { Lesson::Refine } else { Lesson::None };
        Some(Verdict { limit, reason: LimitReason::Queueing, lesson })
    }

    fn judge_bound(&mut self, wanted: f32, reading: &Reading, at: &Situation) -> Option<Verdict> {
        // Callers' patience is in seconds, not in rounds, so a slow service takes longer strides.
        let stride = (1.0 + at.latency / 0.1).clamp(2.0, 4.0).ln();
        self.step = self.step.min(stride);
        let noise = reading.error.hypot(at.baseline_error);
        if reading.stretch - 2.0 * noise > JUMP {
            return Some(self.retreat(reading, at));
        }
        let climbing = self.step > 0.3;
        let exact = at.exhausted || reading.error <= EXACT;
        let calm = if climbing {
            // The last step, had it passed the knee, would show as a stretch of about its own size.
            let sharp = exact || reading.error <= self.step / 5.0;
            sharp && reading.stretch < (CALM + 1.5 * noise).min(0.4 * self.step + 0.05)
        } else {
            reading.stretch + if exact { 0.0 } else { 1.5 * reading.error } < CALM
        };
        if calm {
            let ceiling = (1.5 * wanted).min(at.limit * self.step.exp());
            // A limit that binds only now and then says little about the service at that limit.
            let ceiling = ceiling.min((2.0 * reading.in_flight * self.step.exp()).max(at.limit));
            let limit = ceiling.max(at.limit + 1.0);
            self.step = 2.0 * self.step.max((limit / at.limit).ln());
            self.raised_from = Some(at.limit);
            let refine = climbing || reading.stretch < 0.0;
            let lesson = if refine { Lesson::Refine } else { Lesson::None };
            return Some(Verdict { limit, reason: LimitReason::RoomToGrow, lesson });
        }
        if !exact {
            return None;
        }
        if reading.stretch > JUMP {
            return Some(self.retreat(reading, at));
        }
        let change = (0.6 * (TARGET - reading.stretch)).clamp(-0.15, self.step);
        let limit = (at.limit * change.exp()).max(self.raised_from.take().unwrap_or(0.0));
        self.step = (self.step / 2.0).clamp(LEAST_STEP, 0.15);
        let reason = if change > 0.0 { LimitReason::RoomToGrow } else { cause(reading) };
        Some(Verdict { limit, reason, lesson: Lesson::None })
    }

    /// Latency is far above its baseline.
    fn retreat(&mut self, reading: &Reading, at: &Situation) -> Verdict {
        match self.raised_from.take() {
            Some(calm) => {
                let limit = knee(reading).clamp(calm, (calm * at.limit).sqrt().max(calm));
                self.step = ((at.limit / limit).ln() / 4.0).clamp(LEAST_STEP, 0.25);
                Verdict { limit, reason: cause(reading), lesson: Lesson::None }
            }
            None => self.start_probe(reading, at.limit, false),
        }
    }

    pub(super) fn start_probe(&mut self, reading: &Reading, resume: f32, routine: bool) -> Verdict {
        self.probe = Some(Probe { before: *reading, resume, routine });
        self.raised_from = None;
        let limit = (reading.in_flight.min(resume) / PROBE_DEPTH).round();
        Verdict { limit, reason: LimitReason::Probing, lesson: Lesson::None }
    }

    /// Gives up a probe that cannot be finished.
    pub(super) fn abandon_probe(&mut self) -> Option<f32> {
        self.probe.take().map(|probe| probe.resume)
    }

    fn judge_probe(&mut self, probe: &Probe, reading: &Reading, at: &Situation) -> Option<Verdict> {
        let exact = at.exhausted || reading.error <= EXACT;
        let contrast = (probe.before.in_flight / reading.in_flight).ln();
        // Positive when latency fell by more than half as much as the number in flight.
        let followed = probe.before.stretch - reading.stretch - contrast.max(0.3) / 2.0;
        let decided = followed.abs() > 1.5 * reading.error.hypot(probe.before.error.min(reading.error));
        if !(exact || decided && !probe.routine && reading.error < 0.15) {
            return None;
        }
        self.probe = None;
        let noise = reading.error.hypot(at.baseline_error);
        let deeper = at.limit >= 2.0;
        if reading.stretch < -(CALM.max(1.5 * noise)) && followed > 0.0 && deeper {
            // Faster than the baseline: that was taken with a queue, and this one may be too.
            let rebased = Reading { stretch: 0.0, ..*reading };
            let verdict = self.start_probe(&rebased, at.limit * TARGET.exp(), true);
            return Some(Verdict { lesson: Lesson::Replace, ..verdict });
        }
        let verdict = |limit, reason, lesson| Some(Verdict { limit, reason, lesson });
        if probe.routine && reading.stretch < JUMP {
            return verdict(probe.resume, LimitReason::RoomToGrow, Lesson::Confirm);
        }
        if reading.stretch < CALM + noise {
            self.step = 0.2;
            self.raised_from = Some(at.limit);
            let limit = knee(&probe.before).max(at.limit * TARGET.exp()).min(probe.resume);
            return verdict(limit.max(at.limit), cause(&probe.before), Lesson::None);
        }
        if followed < 0.0 || !deeper {
            self.step = f32::MAX;
            self.raised_from = Some(at.limit);
            // The same traffic now needs more slots, by as much as it has slowed.
            let limit = probe.resume * reading.latency_shift().exp().clamp(1.0, 2.0);
            return verdict(limit, LimitReason::NewBaseline, Lesson::Replace);
        }
        self.step = 0.2;
        if reading.stretch < JUMP {
            return verdict(knee(reading), cause(reading), Lesson::None);
        }
        let next = self.start_probe(reading, at.limit, false);
        verdict(next.limit.min(knee(reading).max(next.limit / 2.0)), cause(reading), Lesson::None)
    }
}

/// By Little's law the service works on in-flight over stretch at once. This is the target above that.
fn knee(reading: &Reading) -> f32 {
    reading.in_flight * (TARGET - reading.stretch).exp()
}

fn cause(reading: &Reading) -> LimitReason {
    let mostly_replies = reading.overloaded > 0.0 && reading.latency_shift() < reading.stretch / 2.0;
    if mostly_replies { LimitReason::OverloadReplies } else { LimitReason::Queueing }
}

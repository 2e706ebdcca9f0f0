//! Where to move the limit, given what the last round showed. Nothing here looks at single requests.
//!
//! While latency stays at its baseline the limit grows, in steps that double. Once latency stretches, the
//! steps shrink and hold it about 30% above the baseline. A stretch that our own step does not explain
//! may be a queue or a slower service, and only a probe at a lower limit tells which.

use serde::Serialize;

use super::baseline::Reading;

/// The stretch to hold while saturated: enough that no worker idles, as a log.
pub(super) const TARGET: f32 = 0.31;
/// Below this there is no queue in the service.
const CALM: f32 = 0.12;
/// Above this, small steps are too slow.
pub(super) const JUMP: f32 = 0.65;

/// This many small cuts in a row have not brought latency down, so it may not be a queue.
const LONGEST_SLIDE: u32 = 3;
/// Calm rounds before a limit that hurt a higher level is tried again.
const CEILING_REST: u32 = 12;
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
#[derive(Clone, Copy, Debug)]
pub(super) enum Lesson {
    None,
    /// Nothing was queued, and latency agrees with the baseline.
    Refine,
    /// The same, from a probe: the baseline may have aged.
    Confirm,
    /// The baseline was wrong, and this reading is the new one.
    Replace(Reading),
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
    /// Even a brief overshoot hurts.
    pub(super) delicate: bool,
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
    /// The limit before the present run of small cuts, and their number.
    slide: Option<(f32, u32)>,
    /// The lowest limit lately seen to be too high, and the calm rounds to sit out before trying it again.
    ceiling: Option<(f32, u32)>,
    pub(super) probe: Option<Probe>,
}

impl Search {
    pub(super) fn new() -> Self {
        Self { step: f32::MAX, raised_from: None, slide: None, ceiling: None, probe: None }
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
        let jumped = reading.has_jumped(at.baseline_error);
        // If the stretch is a queue it will keep growing, so bring the limit to where it soon binds.
        let near = (2.0 * at.in_flight.max(reading.in_flight)).max(super::INITIAL);
        if !(jumped && near < 0.8 * at.limit || at.exhausted || reading.is_exact()) {
            return None;
        }
        self.raised_from = None;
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
        // Our own raise is undone at once. A probe needs a fair reading to be compared with.
        let comparable = reading.error <= 0.13 && reading.running <= 0.75;
        if reading.has_jumped(at.baseline_error) && (self.raised_from.is_some() || comparable) {
            return Some(self.retreat(reading, at));
        }
        let climbing = self.step > 0.3;
        let exact = at.exhausted || reading.is_exact();
        let calm = if climbing {
            // The last step, had it passed the knee, would show as a stretch of about its own size.
            let sharp = exact || reading.error <= self.step / 5.0;
            sharp && reading.stretch < (CALM + 1.5 * noise).min(0.4 * self.step + 0.05)
        } else {
            reading.stretch + if exact { 0.0 } else { 1.5 * reading.error } < CALM
        };
        if calm {
            // A limit that binds only now and then says little about the service at that limit.
            let tested = at.limit.min(2.0 * reading.in_flight);
            let limit = (tested * self.step.exp()).min(1.25 * wanted).max(at.limit + 1.0);
            let limit = self.raise(limit, at);
            self.step = 2.0 * self.step.max((limit / at.limit).ln());
            let lesson = if climbing || reading.stretch < 0.0 { Lesson::Refine } else { Lesson::None };
            return Some(Verdict { limit, reason: LimitReason::RoomToGrow, lesson });
        }
        if !exact {
            return None;
        }
        if reading.stretch > JUMP {
            return Some(self.retreat(reading, at));
        }
        let mut change = (0.6 * (TARGET - reading.stretch)).clamp(-0.15, self.step);
        if reading.stretch < TARGET - 0.08 && self.raised_from.is_some() {
            // Still short of the target after a raise: the baseline may be a little low.
            change = self.step.min(0.3);
            self.step *= 1.7;
        } else {
            self.step = (self.step / 2.0).clamp(LEAST_STEP, 0.15);
        }
        if change > 0.0 {
            let limit = self.raise(at.limit * change.exp(), at);
            return Some(Verdict { limit, reason: LimitReason::RoomToGrow, lesson: Lesson::None });
        }
        let (from, cuts) = self.slide.unwrap_or((at.limit, 0));
        if cuts + 1 >= LONGEST_SLIDE && from > 1.15 * at.limit {
            return Some(self.start_probe(reading, from, false));
        }
        self.slide = Some((from, cuts + 1));
        let limit = (at.limit * change.exp()).max(self.raised_from.take().unwrap_or(0.0));
        Some(Verdict { limit, reason: cause(reading), lesson: Lesson::None })
    }

    /// Goes towards `limit`, and creeps where that nears a limit that hurt.
    fn raise(&mut self, limit: f32, at: &Situation) -> f32 {
        self.slide = None;
        self.ceiling = self.ceiling.filter(|&(ceiling, _)| at.delicate && at.limit < ceiling);
        let limit = match &mut self.ceiling {
            Some((ceiling, rest)) if at.limit + 1.5 > *ceiling && *rest > 0 => {
                *rest -= 1;
                at.limit
            }
            Some((ceiling, _)) => limit.min(at.limit + ((*ceiling - at.limit) / 4.0).floor().max(1.0)),
            None => limit,
        };
        if self.ceiling.is_some() {
            self.step = self.step.min(0.1);
        }
        self.raised_from = (limit > at.limit).then_some(at.limit);
        limit
    }

    /// Latency is far above its baseline.
    fn retreat(&mut self, reading: &Reading, at: &Situation) -> Verdict {
        self.ceiling = Some((at.limit, CEILING_REST));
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
        (self.raised_from, self.slide) = (None, None);
        let limit = (reading.in_flight.min(resume) / PROBE_DEPTH).round();
        Verdict { limit, reason: LimitReason::Probing, lesson: Lesson::None }
    }

    /// Gives up a probe that cannot be finished.
    pub(super) fn abandon_probe(&mut self) -> Option<f32> {
        self.probe.take().map(|probe| probe.resume)
    }

    fn judge_probe(&mut self, probe: &Probe, reading: &Reading, at: &Situation) -> Option<Verdict> {
        let exact = at.exhausted || reading.is_exact();
        let contrast = (probe.before.in_flight / reading.in_flight).ln();
        // Positive when latency fell by more than half as much as the number in flight.
        let followed = probe.before.stretch - reading.stretch - contrast.max(0.3) / 2.0;
        let decided = if probe.routine {
            reading.stretch.abs() < CALM && reading.error < 0.1 && reading.running <= 0.65
        } else {
            let clear = followed.abs() > reading.error.hypot(probe.before.error);
            reading.error < if clear { 0.16 } else { 0.1 }
        };
        if !(exact || decided) {
            return None;
        }
        self.probe = None;
        let noise = reading.error.hypot(at.baseline_error);
        let deeper = at.limit >= 2.0;
        if reading.stretch < -(CALM.max(1.5 * noise)) && followed > 0.0 && deeper {
            // Faster than the baseline: that was taken with a queue, and this one may be too.
            let rebased = Reading { stretch: 0.0, ..*reading };
            let verdict = self.start_probe(&rebased, at.limit * TARGET.exp(), false);
            return Some(Verdict { lesson: Lesson::Replace(*reading), ..verdict });
        }
        let verdict = |limit, reason, lesson| Some(Verdict { limit, reason, lesson });
        if probe.routine && (followed > 0.0 || reading.stretch < CALM + noise) && reading.stretch < JUMP {
            return verdict(probe.resume, LimitReason::RoomToGrow, Lesson::Confirm);
        }
        if reading.stretch < CALM + noise {
            // Calmer than the reading before allows for: the trouble may have passed, so look up quickly.
            self.step = if knee(&probe.before) < at.limit { 0.6 } else { 0.2 };
            let limit = knee(&probe.before).max(at.limit * TARGET.exp()).min(probe.resume);
            let limit = self.raise(limit.max(at.limit), at);
            return verdict(limit, cause(&probe.before), Lesson::Refine);
        }
        if followed < 0.0 || !deeper {
            (self.step, self.raised_from, self.ceiling) = (f32::MAX, Some(at.limit), None);
            // The same traffic now needs more slots, by as much as it has slowed.
            let limit = probe.resume * reading.latency_shift().exp().clamp(1.0, 2.0);
            return verdict(limit, LimitReason::NewBaseline, Lesson::Replace(reading.pooled(&probe.before)));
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

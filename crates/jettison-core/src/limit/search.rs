//! Where to move the limit, given what the last round showed. Nothing here looks at single requests.
//!
//! While latency stays at its baseline the limit grows, in steps that double. Once latency stretches, the
//! steps shrink and hold it about a third above the baseline. A stretch that our own step does not explain
//! may be a queue or a slower service, and only a [`probe`](super::probe) tells which.

use super::baseline::Reading;
use super::ceiling::Ceiling;
use super::probe::{Finding, Probe};
use super::verdict::{CALM, JUMP, Lesson, LimitReason, Situation, TARGET, Verdict, cause, knee};

/// A probe that finds the baseline queued goes no deeper from here.
const FEW_SLOTS: f32 = 5.0;
/// Seconds that a request takes at a very quick service.
const QUICK: f32 = 0.004;
const LEAST_STEP: f32 = 0.04;
/// Steps larger than this are a climb, which needs only rough readings.
const CLIMB: f32 = 0.3;

#[derive(Debug)]
pub(super) struct Search {
    /// Log of the largest move that the next verdict may make.
    step: f32,
    /// The limit before the last move, if that was a raise.
    raised_from: Option<f32>,
    /// An earlier reading, to check that latency follows the small steps taken since.
    anchor: Option<Reading>,
    ceiling: Ceiling,
    /// Small cuts tried since latency was last in order.
    steps_back: u32,
    /// The reading that began the present run of cuts.
    origin: Option<Reading>,
    /// The most that the service has had in flight without strain since the last jump.
    proven: f32,
    pub(super) probe: Option<Probe>,
}

impl Search {
    pub(super) fn new() -> Self {
        Self {
            step: f32::MAX,
            raised_from: None,
            anchor: None,
            ceiling: Ceiling::new(),
            steps_back: 0,
            origin: None,
            proven: 0.0,
            probe: None,
        }
    }

    /// Forgets what it was doing, because the limit is being set another way.
    pub(super) fn stand_down(&mut self) {
        *self = Self { step: CLIMB, ..Self::new() };
    }

    /// Whether the limit is still far from settled.
    pub(super) fn is_unsettled(&self) -> bool {
        self.probe.map_or(self.step > 0.5, |probe| !probe.routine)
    }

    /// Whether a jump in latency at `limit` cannot be the doing of a probe or a large raise.
    pub(super) fn is_steady(&self, limit: f32) -> bool {
        self.probe.is_none() && self.raised_from.is_none_or(|from| limit < 1.5 * from)
    }

    /// `None` while the evidence does not exceed the noise.
    pub(super) fn judge(&mut self, reading: &Reading, at: &Situation) -> Option<Verdict> {
        if reading.error < 0.2 && reading.ended >= super::FEWEST_SAMPLES {
            self.origin = self.origin.filter(|_| reading.stretch > TARGET + 0.1);
            // Each cut may seem to help by chance. All of them together cannot.
            if let Some(origin) = self.origin
                && let fall = (origin.in_flight / reading.in_flight).ln()
                && fall > if at.protected > at.limit { 0.65 } else { 1.05 }
                && origin.stretch - reading.stretch < 0.25 * fall
            {
                return Some(self.adopt(reading, &origin, origin.in_flight, at));
            }
        }
        match (self.probe, at.wanted) {
            (Some(probe), _) => Some(self.conclude(&probe, probe.find(reading, at)?, reading, at)),
            (None, Some(wanted)) => self.judge_bound(wanted, reading, at),
            (None, None) => self.judge_idle(reading, at),
        }
    }

    /// The limit held nothing back, so it has no reason to grow and nothing to gain from a deep cut.
    fn judge_idle(&mut self, reading: &Reading, at: &Situation) -> Option<Verdict> {
        // If a jump is a queue it will keep growing, so bring the limit to where it soon binds.
        let near = (1.5 * at.in_flight.max(reading.in_flight)).max(super::INITIAL);
        let jumped = reading.has_jumped(at.baseline_error);
        if !(jumped && near < 0.8 * at.limit || at.is_exact(reading)) {
            return None;
        }
        (self.raised_from, self.anchor, self.step) = (None, None, self.step.min(CLIMB + 0.05));
        let calm = reading.stretch < CALM + at.noise(reading).min(0.3);
        if reading.stretch < CALM {
            self.proven = self.proven.max(reading.in_flight);
        }
        // A raise that the traffic never reached is untested, and would let a later surge queue unseen.
        // Before a very quick service that costs little, and requests come in batches far above their mean.
        let margin = if at.latency < QUICK { 3.0 } else { 1.45 };
        let tested = (margin * self.proven.max(reading.in_flight)).max(super::INITIAL);
        let lesson = if calm { Lesson::Refine } else { Lesson::None };
        let (most, reason) = if jumped { (near, cause(reading)) } else { (tested, LimitReason::Unused) };
        Some(Verdict { limit: at.limit.min(most), reason, lesson })
    }

    fn judge_bound(&mut self, wanted: f32, reading: &Reading, at: &Situation) -> Option<Verdict> {
        // Callers' patience is in seconds, not in rounds, so a slow service takes longer strides.
        self.step = self.step.min((1.0 + at.latency / 0.1).clamp(2.0, 4.0).ln());
        // A large raise of our own is undone at once. A probe needs a fair reading to be compared with.
        let comparable = reading.error <= 0.16 && reading.ended >= super::FEWEST_SAMPLES;
        let comparable = comparable && (at.delicate || reading.in_flight > 0.7 * at.limit);
        let raise = self.raised_from.map_or(0.0, |from| (at.limit / from).ln());
        let urgent = raise > 0.4 || raise > 0.0 && (at.delicate || reading.least_stretch < raise + TARGET);
        if reading.has_jumped(at.baseline_error) && (urgent || comparable) {
            // A small raise that cannot explain the jump merely came at the same time.
            self.raised_from = self.raised_from.filter(|_| urgent);
            return Some(self.retreat(reading, at));
        }
        // One more slot is a long step for a small service, and a rough reading shows what it did.
        let exact = at.is_exact(reading) || reading.error < 0.3 / at.limit && reading.ended >= 20;
        let calm = if self.step > CLIMB {
            // The last step, had it passed the knee, would show as a stretch of about its own size.
            let sharp = exact || reading.error <= self.step / 5.0;
            sharp && reading.stretch < (CALM + 1.5 * at.noise(reading)).min(0.4 * self.step + 0.05)
        } else {
            reading.stretch < CALM && (exact || reading.stretch + 2.0 * reading.error < TARGET)
        } && (!at.delicate || self.ceiling.limit().is_none() || reading.error < 0.11);
        if calm || exact && reading.stretch <= JUMP {
            self.steps_back = 0;
        }
        if calm {
            Some(self.grow(wanted, reading, at))
        } else if !exact {
            (reading.ended >= 3 * super::FEWEST_SAMPLES)
                .then(|| self.relieve_protected(reading, at))
                .flatten()
        } else if reading.stretch > JUMP {
            Some(self.retreat(reading, at))
        } else {
            Some(self.cruise(reading, at))
        }
    }

    fn grow(&mut self, wanted: f32, reading: &Reading, at: &Situation) -> Verdict {
        // Refining only from readings that happen to be low would drag the baseline down.
        let lesson = if reading.stretch + 2.5 * at.noise(reading) < -TARGET {
            // The service has become quicker, and a queue could hide in the difference.
            self.step = self.step.min(0.1);
            Lesson::Replace(*reading)
        } else if self.step > CLIMB || reading.stretch < -2.0 * at.noise(reading) {
            Lesson::Refine
        } else {
            Lesson::None
        };
        self.anchor = None;
        if reading.stretch < CALM {
            self.proven = self.proven.max(reading.in_flight);
        }
        // A limit that binds only now and then says little about the service at that limit.
        let tested = at.limit.min(2.0 * reading.in_flight);
        let aim = (tested * self.step.exp()).min(1.25 * wanted).max(at.limit + 1.0);
        // If it has only just begun to bind, the cause may be a slowdown that these samples predate.
        let is_untested = reading.in_flight < 0.65 * at.limit && self.step < 2.0 * CLIMB;
        let aim = if is_untested { at.limit + 1.0 } else { aim };
        // Pause short of a limit that was too high, in case it still is.
        let pause =
            self.ceiling.limit().map(|ceiling| 0.93 * ceiling).filter(|&pause| pause > 1.1 * at.limit + 1.0);
        let limit = self.raise(aim.min(pause.unwrap_or(aim)), at);
        self.step = match self.ceiling.limit() {
            Some(_) if at.delicate => 1.3 * self.step,
            Some(ceiling) if limit < aim && limit < ceiling => 0.1,
            _ => 2.0 * self.step.max((limit / at.limit).ln()),
        };
        Verdict { limit, reason: LimitReason::RoomToGrow, lesson }
    }

    /// Latency is stretched a little, as it should be.
    fn cruise(&mut self, reading: &Reading, at: &Situation) -> Verdict {
        let verdict = |limit, reason| Verdict { limit, reason, lesson: Lesson::None };
        // The stretch may be nothing but the baseline's error. Looking higher is the quicker test of that.
        if at.baseline_error > 0.09 && self.step > CLIMB && self.anchor.is_none() && !at.delicate {
            (self.anchor, self.step) = (Some(*reading), CLIMB);
            return verdict(self.raise(1.5 * at.limit, at), LimitReason::RoomToGrow);
        }
        if at.baseline_error > 0.15 && self.anchor.is_none() {
            return self.start_probe(Probe::routine(reading, at.limit));
        }
        let anchor = *self.anchor.get_or_insert(*reading);
        let moved = (reading.in_flight / anchor.in_flight).ln();
        if moved.abs() > 0.33 {
            self.anchor = Some(*reading);
            // Small steps have added up and latency has not followed, so this stretch may not be a queue.
            if (reading.stretch - anchor.stretch) / moved < 0.35 {
                if moved < 0.0 {
                    return self.start_probe(Probe::after_jump(
                        reading,
                        anchor.in_flight.max(at.limit),
                        None,
                    ));
                }
                let limit = self.raise(at.limit * CLIMB.exp(), at);
                self.step = 2.0 * CLIMB;
                return Verdict { limit, reason: LimitReason::NewBaseline, lesson: Lesson::Confirm };
            }
        }
        if at.headroom {
            self.step = LEAST_STEP;
            if reading.stretch < TARGET + (at.baseline_error - 0.05).max(0.0) {
                self.ceiling.note_near(at.limit);
                return verdict(self.raise(at.limit + 1.0, at), LimitReason::RoomToGrow);
            }
            self.raised_from = None;
            self.ceiling.note_strain(at.limit);
            return verdict((0.96 * at.limit).floor(), cause(reading));
        }

        if let Some(relief) = self.relieve_protected(reading, at) {
            return relief;
        }
        if reading.stretch < TARGET - 0.08 && self.raised_from.is_some() {
            // Still short of the target after a raise: the baseline may be a little low.
            let limit = self.raise(at.limit * self.step.min(0.2).exp(), at);
            self.step = CLIMB.min(1.7 * self.step);
            return verdict(limit, LimitReason::RoomToGrow);
        }
        let change = (0.7 * (TARGET - reading.stretch)).clamp(-0.2, self.step);
        self.step = (self.step / 2.0).clamp(LEAST_STEP, 0.15);
        if change > 0.0 {
            return verdict(self.raise(at.limit * change.exp(), at), LimitReason::RoomToGrow);
        }
        verdict((at.limit * change.exp()).max(self.raised_from.take().unwrap_or(0.0)), cause(reading))
    }

    /// Where protected work alone needs nearly the whole limit, accepts more latency than usual. If other
    /// gates share the service, that makes them give up their best-effort work.
    fn relieve_protected(&mut self, reading: &Reading, at: &Situation) -> Option<Verdict> {
        let squeezed = 1.15 * at.protected > at.limit
            && !at.demand.refuses_protected
            && !at.delicate
            && at.protected < 3.0 * at.limit + 30.0
            && at.spread < 0.9;
        (squeezed && reading.stretch < JUMP - 0.12).then(|| Verdict {
            limit: self.raise(1.15 * at.limit + 0.5, at),
            reason: LimitReason::RoomToGrow,
            lesson: Lesson::None,
        })
    }

    /// Goes towards `limit`, and creeps where that nears a limit that hurt a higher level.
    fn raise(&mut self, limit: f32, at: &Situation) -> f32 {
        // Slow work arrives too seldom to fill a raise at once, and until it has, calm means nothing.
        if at.headroom && self.ceiling.limit().is_some() && !at.work_waits {
            self.step = LEAST_STEP;
            return at.limit;
        }
        if at.headroom {
            self.ceiling.move_past(at.limit);
        }
        let crept = at.delicate.then(|| self.ceiling.creep(at.limit)).flatten();
        if crept.is_some() {
            self.step = LEAST_STEP;
        }
        let limit = crept.unwrap_or(limit);
        self.raised_from = (limit > at.limit).then_some(at.limit);
        limit
    }

    /// Latency is far above its baseline.
    fn retreat(&mut self, reading: &Reading, at: &Situation) -> Verdict {
        self.ceiling.note_harm(at.limit);
        if self.raised_from.is_none() {
            self.origin.get_or_insert(*reading);
        }
        let limit = if let Some(calm) = self.raised_from.take() {
            if calm == super::INITIAL && at.baseline_error > 0.1 && at.limit >= 1.9 * calm && !at.delicate {
                // The very first raise was too much, so the first baseline may have been queued already.
                let first = reading.first_round(calm, at.baseline_error);
                return self.start_probe(Probe::after_jump(&first, calm, None));
            }
            let midway = (calm * at.limit).sqrt().max(calm);
            // Ages alone show that the raise went too far, but not by how much.
            let unknown = reading.ended < super::FEWEST_SAMPLES;
            match (at.delicate, unknown) {
                (false, true) if at.limit > 2.5 * calm => midway,
                (false, false) => knee(reading).clamp(calm, midway.max(0.7 * at.limit)),
                _ => calm,
            }
        } else if reading.least_stretch < TARGET.max(0.35 * reading.stretch).min(0.5)
            && self.steps_back < if reading.least_stretch < 0.3 * reading.stretch { 3 } else { 1 }
            && at.limit > at.least
            && at.baseline_error < 0.25
        {
            // It may be only just past the knee, which a step back cures for less than a probe costs.
            self.steps_back += 1;
            knee(reading).min(at.limit - 1.0)
        } else {
            let proven = std::mem::take(&mut self.proven);
            return self.start_probe(Probe::after_jump(reading, at.limit, Some(proven)));
        };
        self.step = ((at.limit / limit).ln() / 4.0).clamp(LEAST_STEP, 0.25);
        Verdict { limit, reason: cause(reading), lesson: Lesson::None }
    }

    pub(super) fn start_probe(&mut self, probe: Probe) -> Verdict {
        (self.probe, self.raised_from, self.anchor) = (Some(probe), None, None);
        self.step = self.step.min(CLIMB);
        Verdict { limit: probe.limit, reason: LimitReason::Probing, lesson: Lesson::None }
    }

    fn conclude(&mut self, probe: &Probe, finding: Finding, reading: &Reading, at: &Situation) -> Verdict {
        self.probe = None;
        let verdict = |limit, reason, lesson| Verdict { limit, reason, lesson };
        match finding {
            Finding::AsExpected => verdict(probe.resume, LimitReason::RoomToGrow, Lesson::Confirm),
            Finding::BaselineWasQueued if at.limit <= FEW_SLOTS => {
                // Lower still would starve protected work. The next refresh will show if it is needed.
                self.step = CLIMB;
                verdict(
                    self.raise(at.limit * TARGET.exp(), at),
                    LimitReason::Queueing,
                    Lesson::Replace(*reading),
                )
            }
            Finding::BaselineWasQueued => {
                // This reading may have been queued too.
                let next = Probe::after_jump(&reading.shifted_to(0.0), at.limit * TARGET.exp(), None);
                Verdict { lesson: Lesson::Replace(*reading), ..self.start_probe(next) }
            }
            Finding::BaselineWasLow => {
                self.step = CLIMB;
                verdict(probe.resume, LimitReason::NewBaseline, Lesson::Replace(*reading))
            }
            Finding::QueueGone => {
                // Calmer than the reading before allows for: the trouble may have passed, so look up quickly.
                self.step = if knee(&probe.before) < at.limit { 0.6 } else { 0.1 };
                self.proven = reading.in_flight;
                let limit = knee(&probe.before).max(at.limit * TARGET.exp()).min(probe.resume);
                verdict(self.raise(limit.max(at.limit), at), cause(&probe.before), Lesson::Refine)
            }
            Finding::QueueShorter if reading.stretch < JUMP => {
                self.step = 0.2;
                verdict(knee(reading).max(0.85 * at.limit), cause(reading), Lesson::None)
            }
            Finding::QueueShorter | Finding::Unclear => {
                let resume = if finding == Finding::Unclear { probe.resume } else { at.limit };
                let next = self.start_probe(Probe::after_jump(reading, resume, None));
                Verdict { reason: cause(reading), ..next }
            }
            Finding::NotAQueue => self.adopt(reading, &probe.before, probe.resume.max(reading.in_flight), at),
        }
    }

    /// Takes a slower service as the new normal, and climbs from `resume`.
    fn adopt(&mut self, reading: &Reading, before: &Reading, resume: f32, at: &Situation) -> Verdict {
        *self = Self { raised_from: Some(at.limit), ..Self::new() };
        // The same traffic now needs more slots, by as much as it has slowed.
        let limit = resume * reading.latency_shift().exp().clamp(1.0, 4.0);
        Verdict { limit, reason: LimitReason::NewBaseline, lesson: Lesson::Replace(reading.pooled(before)) }
    }
}

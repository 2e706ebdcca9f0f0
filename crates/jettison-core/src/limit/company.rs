//! Sharing a bottleneck with other gates.
//!
//! One of four gates that cuts its limit sees latency barely move, exactly as if the service had slowed.
//! Were each to take that for a new baseline, all would climb for ever, and alone none can tell. So a rise
//! in the baseline is put on trial: on a beat of the clock that all gates share, each cuts its limit at
//! once. If latency falls then, the rise was the others' queue. For a good while after, the gate
//! changes its baseline only in such joint probes.

use super::baseline::Reading;
use super::pace::Pace;
use super::probe::Probe;
use super::verdict::{CALM, JUMP, Lesson, LimitReason, Situation, TARGET, Verdict, cause};
use crate::Time;

/// A rise in the baseline beyond this is put on trial.
const NOTABLE_RISE: f32 = 0.45;
/// Seconds. For all but slow services the beat is this, rounded up, so gates cannot disagree about it.
const SHORTEST_BEAT: f64 = 1.0;
/// Service times in a beat, at least.
const BEAT: f64 = 10.0;
/// Once the baseline is sound, one beat in this many has a joint probe.
const QUIET_BEATS: u64 = 8;
/// A joint probe is judged after this many service times however rough its reading, which bounds its cost.
const LONGEST_TRIAL: f64 = 6.0;
/// Among known company it lasts at least this many, as their queue drains only while all stay low.
const SHORTEST_SHARED_TRIAL: f64 = 3.5;
/// With latency more scattered than this, rises come by chance, and only a large one is worth a trial.
const MOST_SPREAD: f32 = 0.9;
/// With no more than this, a trial needs only a few requests, and is worth holding on slight grounds.
const CHEAP_SPREAD: f32 = 0.72;
/// Each gate aims to keep this many slots' worth more in the service's queue, which evens out their shares.
const FAIR_SLOTS: f32 = 1.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Belief {
    #[default]
    Alone,
    /// A rise awaits its trial, and until then the limit stays here.
    Doubtful(f32),
    Shared,
}

#[derive(Debug, Default)]
pub(super) struct Company {
    belief: Belief,
    /// The baseline's level when it was last known not to include a queue.
    sound_level: f32,
    /// Its level after the last rise that stood trial.
    tried_level: f32,
    /// Its level after a rise that was accepted ahead of its trial, as the traffic could not have caused it.
    excused_level: f32,
    /// How far the last round's latency was above the sound level, and that figure's error.
    excess: f32,
    excess_error: f32,
    /// The most that protected work may raise the limit to.
    most_protected: f32,
    /// Joint probes in a row that did not bring latency down.
    failed_trials: u32,
    /// When the gate last was bound or stretched.
    strained_at: Time,
    /// Whether the last round found room to grow.
    is_climbing: bool,
    /// Joint probes to go before the search takes over again, unless one moves the baseline.
    watches: u32,
    pace: Pace,
    beat: Option<Time>,
    trial_began: Option<Time>,
}

impl Company {
    /// Whether the limit is set here and not by the search.
    pub(super) fn is_in_charge(&self) -> bool {
        self.belief != Belief::Alone || self.trial_began.is_some()
    }

    pub(super) fn beat(&self) -> Option<Time> {
        self.beat
    }

    /// Notes that the baseline with no queue may be as low as `level`.
    pub(super) fn suspect_baseline(&mut self, level: f32) {
        (self.sound_level, self.tried_level, self.excused_level) = (level, level, level);
    }

    /// Holds back a verdict of the search that accepts a notable rise in latency, if a queue is a likely
    /// cause: more is arriving than was ever served, or the last rise is still untried. `held` is the limit
    /// to keep meanwhile.
    pub(super) fn check(
        &mut self,
        now: Time,
        verdict: Verdict,
        held: f32,
        reading: &Reading,
        at: &Situation,
    ) -> Verdict {
        let rise = at.level + reading.stretch - reading.error - self.tried_level.max(self.excused_level);
        let notable = match verdict.lesson {
            Lesson::Replace(_) if reading.stretch < CALM => false,
            Lesson::Replace(_) if at.demand.overloaded => {
                rise > TARGET || at.protected > held && !at.delicate
            }
            Lesson::Replace(_) => rise > NOTABLE_RISE,
            _ => verdict.limit > 1.2 * held && rise > NOTABLE_RISE + TARGET,
        };
        // The usual spread is overstated if it was learned while a queue was building.
        let spread = if at.baseline_error > 0.1 { at.spread.min(reading.spread()) } else { at.spread };
        if !notable || at.baseline_error >= 1.0 || spread > MOST_SPREAD && rise < 2.0 * NOTABLE_RISE {
            return verdict;
        }
        if self.excused_level <= self.tried_level
            && !(spread < CHEAP_SPREAD && self.pace.has_surged(now, &at.demand))
        {
            self.excused_level = at.level + reading.stretch;
            return verdict;
        }
        (self.belief, self.most_protected) = (Belief::Doubtful(held), verdict.limit.max(2.0 * held + 8.0));
        Verdict { limit: held, reason: LimitReason::Shared, lesson: Lesson::None }
    }

    /// Notes how a round ended, with the baseline now at `level`, and plans the next joint probe.
    pub(super) fn note(&mut self, now: Time, reading: &Reading, at: &Situation, level: f32) {
        // Ages alone show that latency is high, but not how high.
        if reading.ended >= super::FEWEST_SAMPLES {
            self.excess = at.level + reading.stretch.min(3.0) - self.sound_level.min(level);
            self.excess_error = reading.error;
        }
        // By the latency with no queue, which gates agree on however far each has drifted.
        let beat = SHORTEST_BEAT.max(BEAT * f64::from(at.latency * (-self.excess.max(0.0)).exp()));
        let is_loose = at.wanted.is_none() || reading.in_flight < 0.7 * at.limit;
        let calm = is_loose && !at.demand.overloaded && reading.stretch.abs() < TARGET;

        if !calm {
            self.strained_at = now;
        } else if now.seconds_since(self.strained_at) > 2.0 * beat {
            (self.belief, self.sound_level, self.failed_trials) = (Belief::Alone, level, 0);
        }
        self.is_climbing = reading.stretch < TARGET;
        if reading.stretch < JUMP {
            self.pace.note_sound_round(now, &at.demand);
        }
        self.sound_level = self.sound_level.min(level);
        self.tried_level = self.tried_level.min(level).max(self.sound_level);
        self.excused_level = self.excused_level.min(level).max(self.tried_level);

        let beats = match self.belief {
            Belief::Alone if calm || level - self.tried_level < NOTABLE_RISE || at.spread > MOST_SPREAD => {
                None
            }
            Belief::Shared
                if self.failed_trials == 0
                    && self.excess + self.sound_level - self.tried_level < 2.5 * TARGET =>
            {
                Some(QUIET_BEATS)
            }
            _ => Some(1),
        };
        let gap = beats.map(|beats| ((beat * 1e9) as u64).next_power_of_two().saturating_mul(beats));
        let next = gap.map(|gap| now.next_multiple_of(gap));
        self.beat = next.map(|next| self.beat.map_or(next, |planned| planned.min(next)));
    }

    /// If a joint probe is due, begins it and gives the factor by which to cut.
    pub(super) fn begin_if_due(&mut self, now: Time, overloaded: bool) -> Option<f32> {
        self.beat.take_if(|beat| now >= *beat)?;
        // A climb after a real slowdown may be about to end the wait, and must not be interrupted.
        if self.belief == Belief::Alone && self.is_climbing && !overloaded {
            return None;
        }
        self.trial_began = Some(now);
        // The gate with the largest share has the highest baseline, and so sees the least reason to cut.
        let (least, most) = match self.belief {
            Belief::Alone => (1.8, 2.4),
            Belief::Doubtful(_) => (1.8, 12.0),
            Belief::Shared => (4.0, 12.0),
        };
        Some((self.excess + 0.15).exp().clamp(least, most))
    }

    pub(super) fn judge_probe(
        &mut self,
        now: Time,
        probe: &Probe,
        reading: &Reading,
        at: &Situation,
    ) -> Option<Verdict> {
        let lasted =
            self.trial_began.map_or(f64::MAX, |began| now.seconds_since(began)) / f64::from(at.latency);
        let is_over = lasted > LONGEST_TRIAL || at.demand.pressed;
        let has_drained = self.belief != Belief::Shared || lasted > SHORTEST_SHARED_TRIAL;
        if !(is_over || has_drained && (at.is_exact(reading) || reading.error < 0.1)) {
            return None;
        }
        self.trial_began = None;
        let verdict = |limit, reason, lesson| Some(Verdict { limit, reason, lesson });
        let excess = at.level + reading.stretch - self.sound_level;
        let fell = self.excess - excess > TARGET + 1.5 * reading.error.hypot(self.excess_error);
        let queued_baseline = reading.stretch < -CALM - 2.0 * reading.error;
        let shared = match self.belief {
            Belief::Alone => queued_baseline && reading.stretch < -TARGET,
            Belief::Doubtful(_) => fell,
            Belief::Shared => fell || at.level + reading.stretch - self.tried_level < TARGET + reading.error,
        };
        if shared {
            if reading.stretch.abs() < TARGET && reading.error < 0.15 {
                self.sound_level +=
                    if fell { 0.3 } else { 0.6 } * excess.min(self.tried_level - self.sound_level + CALM);
            }
            let is_news = queued_baseline || self.belief != Belief::Shared;
            self.watches = if is_news { watches(at) } else { self.watches.saturating_sub(1) };
            self.belief = if self.watches == 0 { Belief::Alone } else { Belief::Shared };
            self.failed_trials = 0;
            let limit = probe.resume.min(if queued_baseline {
                1.6 * at.limit
            } else {
                2.0 * at.limit.max(reading.in_flight)
            });
            self.most_protected = (2.0 * probe.resume).min(3.0 * reading.in_flight) + 8.0;
            let lesson = match reading.stretch {
                _ if queued_baseline => Lesson::Replace(*reading),
                ..CALM => Lesson::Confirm,
                _ => Lesson::None,
            };
            return verdict(limit, LimitReason::Shared, lesson);
        }
        // Another gate may have missed a beat, the more likely so where there are known to be others.
        self.failed_trials += 1;
        let trials = match self.belief {
            Belief::Alone => 2,
            Belief::Doubtful(_) => 1,
            Belief::Shared => 3,
        };
        if self.failed_trials < trials {
            return verdict(probe.resume, LimitReason::Shared, Lesson::None);
        }
        let was_alone = self.belief == Belief::Alone;
        // Gates that missed this beat may be pushed into the next, so only a false alarm ends the watch.
        let has_passed = reading.stretch < TARGET + reading.error;
        let false_alarm = was_alone || has_passed && self.belief != Belief::Shared;
        self.watches = watches(at).min(3);
        (self.belief, self.failed_trials) = (if false_alarm { Belief::Alone } else { Belief::Shared }, 0);
        self.most_protected = self.most_protected.max(2.0 * probe.resume + 8.0);
        if was_alone || has_passed {
            self.tried_level = at.level;
            return verdict(probe.resume, LimitReason::RoomToGrow, Lesson::None);
        }
        let slower = reading.pooled(&probe.before);
        self.tried_level = at.level + slower.latency_shift();
        verdict(probe.resume, LimitReason::NewBaseline, Lesson::Replace(slower))
    }

    /// Judges an ordinary round while others are thought to share the service.
    pub(super) fn judge(&self, reading: &Reading, at: &Situation) -> Option<Verdict> {
        let jumped = reading.has_jumped(at.baseline_error) && reading.ended >= 2 * super::FEWEST_SAMPLES;
        if !(at.is_exact(reading) || reading.error < 0.1 || jumped && self.belief == Belief::Shared) {
            return None;
        }
        // A little more latency makes the other gates give up their best-effort work.
        let (target, fair) =
            if at.demand.refuses_protected { (1.6 * TARGET, 4.0 * FAIR_SLOTS) } else { (TARGET, FAIR_SLOTS) };
        let change = (0.5 * (target + fair / at.limit - reading.stretch)).clamp(-0.4, 0.25);
        let used = at.wanted.map_or(2.0 * reading.in_flight, |wanted| 1.25 * wanted);
        let limit = match self.belief {
            Belief::Doubtful(held) => held,
            _ => (at.limit * change.exp()).min(used.max(4.0)),
        };
        let reason = if change > 0.0 { LimitReason::RoomToGrow } else { cause(reading) };
        Some(Verdict { limit: limit.max(2.0), reason, lesson: Lesson::None })
    }

    /// How many may be in flight when protected work is admitted, if that is not the limit. Giving it up
    /// would only make room for another gate's best-effort work.
    pub(super) fn protected_slots(&self) -> u32 {
        let applies = self.belief != Belief::Alone && self.trial_began.is_none();
        if applies { self.most_protected as u32 } else { 0 }
    }
}

/// How many joint probes must agree with the baseline before the search takes over again. It needs fewer
/// requests for the same precision, which matters the more that latency scatters.
fn watches(at: &Situation) -> u32 {
    if at.spread < CHEAP_SPREAD { 16 } else { 1 }
}

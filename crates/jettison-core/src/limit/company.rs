//! Sharing a bottleneck with other gates.
//!
//! One of four gates that cuts its limit sees latency barely move, exactly as if the service had slowed.
//! Were each to take that for a new baseline, all would climb for ever, and alone none can tell. So a
//! baseline that has risen during overload is put on trial: on a beat that all gates share, each cuts to
//! where its old baseline puts the knee. If latency falls, the rise was the others' queue. From then until
//! the overload ends, the gate changes its baseline only in such joint probes.

use super::baseline::Reading;
use super::verdict::{CALM, Lesson, LimitReason, Situation, TARGET, Verdict, cause};
use crate::Time;

/// A rise in the baseline beyond this is put on trial.
const NOTABLE_RISE: f32 = 0.45;
/// Seconds. For all but slow services the beat is this, rounded up, so gates cannot disagree about it.
const SHORTEST_BEAT: f64 = 2.0;
/// Once the baseline is sound, one beat in this many has a joint probe.
const QUIET_BEATS: u64 = 4;
/// With latency no more scattered than this, a trial needs only a few requests.
const CHEAP_SPREAD: f32 = 0.7;
/// With more, rises come by chance, and trials would hold the limit down for hundreds of requests each.
const MOST_SPREAD: f32 = 1.0;
/// A second rise within this many service times of the first is no coincidence.
const SOON: f64 = 60.0;
/// Each gate aims to keep this many slots' worth more in the service's queue, which evens out their shares.
const FAIR_SLOTS: f32 = 1.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Belief {
    #[default]
    Alone,
    /// The baseline was about to rise again with the last rise still untried.
    Suspected,
    Shared,
}

#[derive(Debug, Default)]
pub(super) struct Company {
    belief: Belief,
    /// The baseline's level when it was last known not to include a queue.
    sound_level: f32,
    /// Its level after the last rise that stood trial. Trials go on, more rarely, while the overload lasts.
    tried_level: f32,
    /// How far the last round's latency was above that.
    excess: f32,
    /// The most that protected work may raise the limit to.
    most_protected: f32,
    /// Joint probes in a row that did not bring latency down.
    failed_trials: u32,
    /// When the baseline last was sound, and when the gate last was bound or stretched.
    sound_at: Time,
    strained_at: Time,
    /// When a probe last took a slower service for the new normal, and whether that was not the first time.
    /// Once is what a real slowdown looks like, and is worth only cheap trials.
    rose_at: Option<Time>,
    rose_again: bool,
    beat: Option<Time>,
    probing: bool,
}

impl Company {
    /// Whether the limit is set here and not by the search.
    pub(super) fn is_in_charge(&self) -> bool {
        self.belief != Belief::Alone || self.probing
    }

    pub(super) fn beat(&self) -> Option<Time> {
        self.beat
    }

    /// Holds back a verdict of the search that would pile one untried rise on another.
    pub(super) fn check(
        &mut self,
        now: Time,
        verdict: Verdict,
        reading: &Reading,
        at: &Situation,
    ) -> Verdict {
        if !matches!(verdict.lesson, Lesson::Replace(_))
            || reading.stretch < NOTABLE_RISE
            || reading.spread() > MOST_SPREAD
        {
            return verdict;
        }
        let last = self.rose_at.replace(now);
        self.rose_again |= last.is_some();
        let soon = last.is_some_and(|last| now.seconds_since(last) < SOON * f64::from(at.latency));
        if !soon || at.level - self.tried_level < NOTABLE_RISE {
            return verdict;
        }
        (self.belief, self.most_protected) = (Belief::Suspected, 2.0 * at.limit + 4.0);
        Verdict { limit: at.limit, reason: LimitReason::Shared, lesson: Lesson::None }
    }

    /// Notes how a round ended, with the baseline now at `level`.
    pub(super) fn note(&mut self, now: Time, reading: &Reading, at: &Situation, level: f32) {
        self.excess = at.level + reading.stretch.min(2.0) - self.sound_level.min(level);
        // By the latency with no queue, which gates agree on however far each has drifted.
        let beat = SHORTEST_BEAT.max(24.0 * f64::from(at.latency * (-self.excess.max(0.0)).exp()));
        let calm = at.wanted.is_none() && !at.overloaded && reading.stretch.abs() < TARGET;
        if !calm {
            self.strained_at = now;
        } else if now.seconds_since(self.strained_at) > beat {
            *self = Self {
                sound_level: level,
                tried_level: level,
                strained_at: self.strained_at,
                ..Self::default()
            };
        }
        self.sound_level = self.sound_level.min(level);
        self.tried_level = self.tried_level.min(level).max(self.sound_level);
        let sound = level - self.sound_level < NOTABLE_RISE;
        if sound {
            self.sound_at = now;
        }
        let beat = ((beat * 1e9) as u64).next_power_of_two();
        let beat = match self.belief {
            Belief::Alone if level - self.tried_level < NOTABLE_RISE => beat * QUIET_BEATS * QUIET_BEATS,
            Belief::Shared if sound && self.excess < 3.0 * TARGET => beat * QUIET_BEATS,
            _ => beat,
        };
        let next = Time::from_nanos((now.as_nanos() / beat + 1).saturating_mul(beat));
        let untried = self.rose_at.is_some() && level - self.tried_level >= NOTABLE_RISE;
        let cheap_and_untried = untried && reading.spread() < CHEAP_SPREAD;
        let needed =
            self.belief != Belief::Alone || !sound && !calm && (self.rose_again || cheap_and_untried);
        self.beat = needed.then(|| self.beat.map_or(next, |planned| planned.min(next)));
    }

    /// If a joint probe is due, begins it and gives the factor by which to cut.
    pub(super) fn begin_if_due(&mut self, now: Time, overloaded: bool) -> Option<f32> {
        self.beat.take_if(|beat| now >= *beat)?;
        // A climb after a real slowdown may be about to end the wait, and must not be interrupted.
        let lasting = overloaded || now.seconds_since(self.sound_at) > SHORTEST_BEAT;
        self.probing = self.belief != Belief::Alone || lasting;
        self.probing.then(|| {
            (self.excess + 0.15).exp().clamp(1.8, if self.belief == Belief::Alone { 4.0 } else { 12.0 })
        })
    }

    pub(super) fn judge_probe(&mut self, reading: &Reading, at: &Situation, resume: f32) -> Option<Verdict> {
        // Alone, the question is only whether latency fell a long way, which a rough reading answers.
        let alone = self.belief == Belief::Alone;
        if !(at.is_exact(reading)
            || reading.error < if alone && reading.stretch > -TARGET { 0.2 } else { 0.1 })
        {
            return None;
        }
        self.probing = false;
        let verdict = |limit, reason, lesson| Some(Verdict { limit, reason, lesson });
        let excess = at.level + reading.stretch - self.sound_level;
        let sound = match self.belief {
            Belief::Alone => f32::MIN,
            Belief::Suspected => TARGET,
            Belief::Shared => NOTABLE_RISE,
        };
        if reading.stretch < -TARGET - if alone { 2.0 * reading.error } else { 0.0 } || excess < sound {
            if reading.stretch.abs() < TARGET {
                self.sound_level += 0.3 * excess;
            }
            (self.belief, self.failed_trials) = (Belief::Shared, 0);
            let limit = resume.min(1.6 * at.limit);
            self.most_protected = 2.0 * limit + 8.0;
            let lesson = if reading.stretch < -CALM { Lesson::Replace(*reading) } else { Lesson::Confirm };
            return verdict(limit, LimitReason::Shared, lesson);
        }
        // Another gate may have missed a beat, the more likely so where there are known to be others.
        self.failed_trials += 1;
        if self.failed_trials < [2, 3, 5][self.belief as usize] {
            return verdict(resume, LimitReason::RoomToGrow, Lesson::None);
        }
        (self.belief, self.failed_trials) = (Belief::Alone, 0);
        if alone {
            self.tried_level = at.level;
            return verdict(resume, LimitReason::RoomToGrow, Lesson::None);
        }
        self.tried_level = at.level + reading.latency_shift();
        verdict(resume, LimitReason::NewBaseline, Lesson::Replace(*reading))
    }

    /// Judges an ordinary round while others are thought to share the service.
    pub(super) fn judge(&self, reading: &Reading, at: &Situation) -> Option<Verdict> {
        if !(at.is_exact(reading) || reading.error < 0.1) {
            return None;
        }
        let change = (0.5 * (TARGET + FAIR_SLOTS / at.limit - reading.stretch)).clamp(-0.4, 0.25);
        let used = at.wanted.map_or(2.0 * reading.in_flight, |wanted| 1.25 * wanted);
        // Giving up protected work would only make room for another gate's best-effort work.
        let protected = (1.25 * at.protected + 1.0).min(self.most_protected);
        let limit = (at.limit * change.exp()).min(used.max(4.0)).max(protected);
        let reason = if change > 0.0 { LimitReason::RoomToGrow } else { cause(reading) };
        Some(Verdict { limit, reason, lesson: Lesson::None })
    }
}

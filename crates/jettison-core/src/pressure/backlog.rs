//! Scheduling delay, as a probe task that sleeps and wakes late reports it.
//!
//! A saturated scheduler works in turns, and each turn serves what arrived during the last, so at three
//! times capacity each is three times as long. The delay that counts is the last probe's, or how overdue
//! the next one is if that is more. The second stops a turn from growing; the first falls to nothing as soon
//! as the backlog is gone. Work is therefore refused only while other work waits, and no estimate of
//! capacity is needed.

use super::{FIRST_DELAY, FIRST_TRIGGER, Strain, trigger, utilisation_of_delay};
use crate::{Level, PerLevel, Time};

/// Seconds that delay must stay above a best-effort level's trigger before any of it is refused.
const PATIENCE: f64 = 2.0;
/// The same for a protected level, counted from when the level below it is refused.
const PROTECTED_PATIENCE: f64 = 1.0;
/// Seconds that delay must stay below a level's trigger for its overload to be over.
const MEMORY: f64 = 2.0;
/// Seconds of further growth after which best-effort levels are refused without more patience.
const RUNAWAY: f64 = 0.25;
/// Patience starts again when delay falls below this share of what it first was.
const SHRUNK: f64 = 0.75;

/// One scheduler's delay, and whether it is a hiccup or overload.
#[derive(Clone, Debug, Default)]
pub struct Backlog {
    /// Seconds by which the last probe was late.
    delay: f64,
    next_probe: Time,
    spells: PerLevel<Spell>,
}

/// A stretch of time in which delay is above one level's trigger.
#[derive(Clone, Copy, Debug, Default)]
enum Spell {
    #[default]
    None,
    Suspected {
        first: f64,
        since: Time,
    },
    Confirmed {
        until: Time,
    },
}

impl Backlog {
    /// Takes note that a probe ran at `now`, `delay` seconds late, and returns when the next is due. If
    /// that is `now`, it should run in the scheduler's next turn.
    pub fn on_probe(&mut self, now: Time, delay: f64) -> Time {
        let mut lower_are_refused = true;
        for level in Level::ALL.into_iter().rev() {
            let (spell, above) = (self.spells[level], utilisation_of_delay(delay) > trigger(level));
            self.spells[level] = match spell {
                _ if above && self.is_overload(now, level, delay) => {
                    Spell::Confirmed { until: now.plus_seconds(MEMORY) }
                }
                Spell::Suspected { first, .. } if above && delay >= SHRUNK * first => spell,
                Spell::Confirmed { until } if now < until => spell,
                _ if above && (lower_are_refused || !level.is_protected()) => {
                    Spell::Suspected { first: delay, since: now }
                }
                _ => Spell::None,
            };
            lower_are_refused = matches!(self.spells[level], Spell::Confirmed { .. });
        }
        self.delay = delay;
        let pause = match delay {
            // A timer would miss the turn that is about to begin, and two would be measured as one.
            _ if delay >= FIRST_DELAY / 4.0 => 0.0,
            _ if self.is_calm() => 0.02,
            _ => 0.005,
        };
        self.next_probe = now.plus_seconds(pause);
        self.next_probe
    }

    /// Whether `level` may be refused, when the present turn has lasted `turn` seconds.
    fn is_overload(&self, now: Time, level: Level, turn: f64) -> bool {
        match self.spells[level] {
            Spell::None => false,
            Spell::Suspected { first, since } => {
                let is_runaway = !level.is_protected() && turn >= first + RUNAWAY;
                let patience = if level.is_protected() { PROTECTED_PATIENCE } else { PATIENCE };
                // A stall leaves a backlog too, but its turns get shorter.
                is_runaway || (now.seconds_since(since) >= patience && turn >= self.delay.max(SHRUNK * first))
            }
            Spell::Confirmed { .. } => true,
        }
    }

    /// Whether [`strain`](Self::strain) need not be asked before the next probe.
    pub fn is_calm(&self) -> bool {
        self.delay < FIRST_DELAY / 2.0 && matches!(self.spells[Level::Sheddable], Spell::None)
    }

    /// The strain that a request arriving at `now` meets.
    pub fn strain(&self, now: Time) -> Strain {
        let turn = now.seconds_since(self.next_probe);
        let utilisation = utilisation_of_delay(self.delay.max(turn));
        let spared = |&level: &Level| !self.is_overload(now, level, turn);
        let lasting = match Level::ALL.into_iter().rev().find(spared).map(trigger) {
            Some(most) if most <= FIRST_TRIGGER => 0.0,
            Some(most) => utilisation.min(most),
            None => utilisation,
        };
        Strain { utilisation, lasting }
    }
}

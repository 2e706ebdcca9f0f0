//! Scheduling delay, as a probe task that sleeps and wakes late reports it.
//!
//! A saturated scheduler works in turns, and each turn serves what arrived during the last, so at three
//! times capacity each is three times as long. The delay that counts is the last probe's, or how overdue
//! the next one is if that is more. The second stops a turn from growing; the first falls to nothing as soon
//! as the backlog is gone. Work is therefore refused only while other work waits, and no estimate of
//! capacity is needed.

use super::{BAND, FIRST_DELAY, FIRST_TRIGGER, Strain, trigger, utilisation_of_delay};
use crate::{Level, PerLevel, Time};

/// Seconds that delay must stay above a best-effort level's trigger before any of it is refused.
const PATIENCE: f64 = 1.0;
/// The same for protected levels. It is longer, so that refusing the others has time to work.
const PROTECTED_PATIENCE: f64 = 1.5;
/// Seconds that delay must stay below a level's trigger for its overload to be over.
const MEMORY: f64 = 2.0;
/// Delay that has grown by two bands since it passed a trigger is not a stall's backlog, which shrinks.
const RUNAWAY: f64 = 2.0 * BAND;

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
        patience_ends: Time,
    },
    Confirmed {
        until: Time,
    },
}

impl Spell {
    fn is_overload(self, now: Time, level: Level, utilisation: f64) -> bool {
        match self {
            Self::None => false,
            Self::Suspected { first, patience_ends } => {
                now >= patience_ends || (!level.is_protected() && utilisation >= first + RUNAWAY)
            }
            Self::Confirmed { .. } => true,
        }
    }
}

impl Backlog {
    /// Takes note that a probe ran at `now`, `delay` seconds late, and returns when the next is due.
    pub fn on_probe(&mut self, now: Time, delay: f64) -> Time {
        let utilisation = utilisation_of_delay(delay);
        for level in Level::ALL {
            let (spell, above) = (self.spells[level], utilisation > trigger(level));
            self.spells[level] = match spell {
                _ if above && spell.is_overload(now, level, utilisation) => {
                    Spell::Confirmed { until: now.plus_seconds(MEMORY) }
                }
                Spell::None if above => {
                    let usual = if level.is_protected() { PROTECTED_PATIENCE } else { PATIENCE };
                    // The backlog of a long stall takes longer to clear.
                    let patience_ends = now.plus_seconds(usual.max(2.0 * delay));
                    Spell::Suspected { first: utilisation, patience_ends }
                }
                Spell::Suspected { .. } if above => spell,
                Spell::Confirmed { until } if now < until => spell,
                _ => Spell::None,
            };
        }
        self.delay = delay;
        // A probe that is often due notices at once that the backlog is gone.
        self.next_probe = now.plus_seconds(if self.is_calm() { 0.02 } else { 0.005 });
        self.next_probe
    }

    /// Whether [`strain`](Self::strain) need not be asked before the next probe.
    pub fn is_calm(&self) -> bool {
        self.delay < FIRST_DELAY / 2.0 && matches!(self.spells[Level::Sheddable], Spell::None)
    }

    /// The strain that a request arriving at `now` meets.
    pub fn strain(&self, now: Time) -> Strain {
        let utilisation = utilisation_of_delay(self.delay.max(now.seconds_since(self.next_probe)));
        let spared = |&level: &Level| !self.spells[level].is_overload(now, level, utilisation);
        let lasting = match Level::ALL.into_iter().rev().find(spared).map(trigger) {
            Some(most) if most <= FIRST_TRIGGER => 0.0,
            Some(most) => utilisation.min(most),
            None => utilisation,
        };
        Strain { utilisation, lasting }
    }
}

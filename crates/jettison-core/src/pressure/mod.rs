//! Resource pressure: overload that a limit on concurrency cannot see.
//!
//! Every source is put on one scale, utilisation. Each level owns a band of it, and across its band a
//! growing share of the level is refused. [`Backlog`] reads scheduling delay; [`Gauges`] reads the rest.

mod backlog;
mod gauges;
#[cfg(test)]
mod tests;

pub use backlog::Backlog;
pub use gauges::{CpuUse, Gauges, Readings};

use crate::Level;

/// The utilisation at which the lowest level starts to be refused.
pub(crate) const FIRST_TRIGGER: f64 = 0.80;
/// The width of each level's band. A level is degraded from one band below its own.
const BAND: f64 = 0.05;
/// Seconds of scheduling delay at the first trigger. Each band doubles it.
const FIRST_DELAY: f64 = 0.1;

/// The utilisation at which `level` starts to be refused.
fn trigger(level: Level) -> f64 {
    FIRST_TRIGGER + BAND * f64::from(level as u8)
}

fn utilisation_of_delay(seconds: f64) -> f64 {
    (FIRST_TRIGGER + BAND * (seconds / FIRST_DELAY).log2()).max(0.0)
}

/// How hard pressed a service is at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Strain {
    utilisation: f64,
    /// The part of it that has lasted long enough to refuse work for.
    lasting: f64,
}

impl Strain {
    /// The worse of the two.
    #[must_use]
    pub fn max(self, other: Self) -> Self {
        Self {
            utilisation: self.utilisation.max(other.utilisation),
            lasting: self.lasting.max(other.lasting),
        }
    }

    /// From 0 to 1. Levels are refused from 0.80, 0.85, 0.90 and 0.95, the lowest first.
    pub fn utilisation(self) -> f64 {
        self.utilisation.min(1.0)
    }

    /// Whether work of this level should get the cheap answer.
    pub fn degrades(self, level: Level) -> bool {
        self.utilisation >= trigger(level) - BAND
    }

    /// The share of this level that is refused. Above 1, even tasks under way are.
    pub(crate) fn excess(self, level: Level) -> f64 {
        (self.lasting - trigger(level)) / BAND
    }

    /// Whether work is queueing at all, so that a request served now delays another.
    pub(crate) fn is_busy(self) -> bool {
        self.lasting > FIRST_TRIGGER - 3.0 * BAND
    }
}

//! The sources that are sampled on a steady beat: CPU, memory and the user's own signal.

use std::time::Duration;

use super::{BAND, FIRST_TRIGGER, Strain, trigger};
use crate::Level;

/// A reading counts once this many samples in a row have reached it.
const CONFIRMATIONS: usize = 5;
/// The share of the memory limit at the first trigger, and how much more each band takes.
const FIRST_MEMORY: f64 = 0.90;
const MEMORY_BAND: f64 = 0.04;
/// The CPU is full from this share of its limit.
const CPU_FULL: f64 = 0.9;
/// A full CPU reads the same at any overload, so its signal climbs by this much a sample until enough is
/// refused. From rest, that is a second to the first trigger.
const CPU_STEP: f64 = BAND / 10.0;

/// One sample. A source that is off or unreadable is `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Readings {
    /// CPU use since the last sample.
    pub cpu: Option<CpuUse>,
    /// Memory that cannot be reclaimed, as a share of the limit.
    pub memory: Option<f64>,
    /// The user's own utilisation, from 0 to 1.
    pub own: Option<f64>,
}

/// How the CPU was used between two samples.
#[derive(Clone, Copy, Debug)]
pub struct CpuUse {
    /// The share of the limit that was used.
    pub share: f64,
    /// Whether work had to wait for it: the container was throttled, or a scheduler was behind.
    pub held_up: bool,
}

/// Turns samples into strain.
#[derive(Clone, Debug, Default)]
pub struct Gauges {
    recent: [f64; CONFIRMATIONS],
    /// How far the CPU's signal has climbed.
    climbed: f64,
}

impl Gauges {
    /// How often [`on_sample`](Self::on_sample) expects to be called.
    pub const PERIOD: Duration = Duration::from_millis(100);

    /// Takes a sample. The result holds until the next, and is `None` if no level is affected.
    pub fn on_sample(&mut self, readings: Readings) -> Option<Strain> {
        let memory = readings.memory.map(|used| FIRST_TRIGGER + BAND * (used - FIRST_MEMORY) / MEMORY_BAND);
        self.recent.rotate_left(1);
        // `max` passes over a reading that is not a number.
        self.recent[CONFIRMATIONS - 1] = memory.into_iter().chain(readings.own).fold(0.0, f64::max);
        let confirmed = self.recent.into_iter().fold(f64::INFINITY, f64::min);

        let cpu = self.follow_cpu(readings.cpu);
        let utilisation = self.recent[CONFIRMATIONS - 1].max(cpu);
        let strain = Strain { utilisation, lasting: confirmed.max(cpu) };
        strain.degrades(Level::Sheddable).then_some(strain)
    }

    /// Background work can fill the CPU too, so this never reaches a protected level. Delay does.
    fn follow_cpu(&mut self, cpu: Option<CpuUse>) -> f64 {
        let step = match cpu {
            Some(cpu) if cpu.share >= CPU_FULL && cpu.held_up => CPU_STEP,
            Some(cpu) if cpu.share >= CPU_FULL / 2.0 => -CPU_STEP,
            _ => -4.0 * CPU_STEP,
        };
        let rest = FIRST_TRIGGER - BAND;
        self.climbed = (self.climbed + step).clamp(0.0, 3.0 * BAND);
        if self.climbed > 0.0 { (rest + self.climbed).min(trigger(Level::Critical)) } else { 0.0 }
    }
}

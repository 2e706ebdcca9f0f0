//! Long exchanges. They pass the gate like any request, then trade their slot for a seat under a bound of
//! their own, so that they neither starve short calls nor spoil latency samples.

use std::time::Duration;

use serde::Serialize;

use crate::{Level, PerLevel, Reason, Refusal, Work};

/// Tenants share this many counters, so a new tenant on every stream costs no memory.
const TENANT_BUCKETS: usize = 1024;

/// Counts open streams, and refuses lower levels and greedy tenants short of the bound.
#[derive(Debug)]
pub struct Seats {
    counts: SeatsSnapshot,
    by_tenant: Box<[u32]>,
    rng: fastrand::Rng,
}

/// The streams that are open, and those that were turned away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SeatsSnapshot {
    /// No stream is admitted while this many are open.
    pub bound: u32,
    /// Streams open now.
    pub open: u32,
    /// Streams refused for want of a seat.
    pub refused: PerLevel<u64>,
}

impl Seats {
    /// Seats for `bound` streams.
    pub fn new(bound: u32, seed: u64) -> Self {
        let counts = SeatsSnapshot { bound, ..SeatsSnapshot::default() };
        Self { counts, by_tenant: vec![0; TENANT_BUCKETS].into(), rng: fastrand::Rng::with_seed(seed) }
    }

    /// Changes the bound. Open streams stay open.
    pub fn set_bound(&mut self, bound: u32) {
        self.counts.bound = bound;
    }

    /// Takes a seat for a stream that has not started, if its level and tenant may have one.
    pub fn request(&mut self, work: &Work) -> Result<(), Refusal> {
        let (percent, pause_ms) = match work.level {
            Level::CriticalPlus => (100, 1_000),
            Level::Critical => (95, 2_000),
            Level::SheddablePlus => (80, 8_000),
            Level::Sheddable => (60, 16_000),
        };
        let share = (u64::from(self.counts.bound) * percent).div_ceil(100);
        // The last tenth of a level's share is kept for tenants that hold less than a tenth.
        let is_greedy = u64::from(self.by_tenant[bucket(work.tenant)]) > share / 10;
        if u64::from(self.counts.open) >= if is_greedy { share - share / 10 } else { share } {
            self.counts.refused[work.level] += 1;
            let pause = Duration::from_millis(self.rng.u64(pause_ms..2 * pause_ms));
            return Err(Refusal::new(Reason::Overload, work.level).retry_after(pause));
        }
        self.take(work.tenant);
        Ok(())
    }

    /// Takes a seat even beyond the bound, for work that turned out long when it was too late to refuse.
    pub fn take(&mut self, tenant: u64) {
        self.counts.open += 1;
        self.by_tenant[bucket(tenant)] += 1;
    }

    /// Gives back one of the tenant's seats.
    pub fn release(&mut self, tenant: u64) {
        self.counts.open -= 1;
        self.by_tenant[bucket(tenant)] -= 1;
    }

    /// The counts so far.
    pub fn snapshot(&self) -> SeatsSnapshot {
        self.counts
    }
}

fn bucket(tenant: u64) -> usize {
    (tenant % TENANT_BUCKETS as u64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(seats: &mut Seats, level: Level, tenant_of: impl Fn(u64) -> u64) -> u32 {
        for n in 0..2_000 {
            let _ = seats.request(&Work { level, tenant: tenant_of(n), ..Work::default() });
        }
        seats.snapshot().open
    }

    #[test]
    fn lower_levels_stop_short_of_the_bound() {
        let mut seats = Seats::new(1_000, 1);
        let reached: Vec<_> =
            Level::ALL.into_iter().rev().map(|level| fill(&mut seats, level, |n| n)).collect();
        assert_eq!(reached, [600, 800, 950, 1_000]);
    }

    #[test]
    fn one_tenant_cannot_take_every_seat() {
        let mut seats = Seats::new(1_000, 1);
        assert_eq!(fill(&mut seats, Level::CriticalPlus, |_| 7), 900);
        assert_eq!(fill(&mut seats, Level::CriticalPlus, |n| n), 1_000);
    }
}

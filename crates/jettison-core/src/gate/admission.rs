//! Whether there is a slot, and what is noted when one is given.

use super::cohorts::Lot;
use super::tenancy::Dues;
use super::{Gate, Permit};
use crate::limit::Tag;
use crate::{Level, Time, Work};

/// Nanoseconds between the requests that are measured, on average. Above 20,000 a second, more samples
/// would only cost time.
pub(super) const SAMPLE_GAP: u64 = 50_000;
/// This many can be measured at once, as when a raised limit fills.
const SAMPLE_BURST: u64 = 512;
/// A light tenant can save up this many service times of the whole capacity.
pub(super) const TENANT_CREDIT: f64 = 4.0;

impl<W> Gate<W> {
    #[inline]
    pub(super) fn has_room(&self, level: Level) -> bool {
        self.in_flight + self.bulkheads.reserved + self.levels[level].headroom < self.limit.slots()
            || level.is_protected() && self.in_flight + self.bulkheads.reserved < self.limit.protected_slots()
            || self.has_kept_room(level)
    }

    /// Headroom holds even while slow lower-level work, admitted before a cut, is still over the limit.
    fn has_kept_room(&self, level: Level) -> bool {
        let kept = self.levels[Level::Sheddable].headroom - self.levels[level].headroom;
        let quick = self.levels.iter().filter(|(_, other)| other.headroom <= self.levels[level].headroom);
        let allowed = self.in_flight + self.bulkheads.reserved < self.limit.most_slots();
        // In a probe the levels above may use the whole lowered limit, so they never wait for slow work to drain.
        let probing = self.limit.before_probe().is_some_and(|before| self.in_flight < before);
        let room = if probing { self.limit.slots() - self.levels[level].headroom } else { kept };
        kept > 0 && allowed && quick.map(|(_, other)| other.in_flight).sum::<u32>() < room
    }

    #[inline]
    pub(super) fn admit(&mut self, work: &Work, arrived: Time, contended: bool) -> Permit {
        self.in_flight += 1;
        let counts = &mut self.levels[work.level];
        counts.in_flight += 1;
        counts.admitted += 1;
        let tag = (self.now >= self.next_sample).then(|| self.measure(work, arrived));
        let charged = contended.then(|| self.charge(work));
        Permit {
            started: self.now,
            tenant: work.tenant,
            charged,
            tag,
            level: work.level,
            dues: Dues::default(),
        }
    }

    fn measure(&mut self, work: &Work, arrived: Time) -> Tag {
        let saved_up = self.now.as_nanos().saturating_sub(SAMPLE_BURST * SAMPLE_GAP);
        self.next_sample = Time::from_nanos(self.next_sample.as_nanos().max(saved_up) + SAMPLE_GAP);
        self.recorder.measured(work, self.levels[work.level].admitted);
        let traffic = &mut self.traffic[work.level];
        let deadline = work.deadline.filter(|_| work.trusted_deadline);
        traffic.note_timeout(deadline.map(|deadline| deadline.seconds_since(arrived)));
        traffic.note_admitted(self.now, self.levels[work.level].in_flight - 1);
        let free = self.limit.slots().saturating_sub(self.in_flight + self.bulkheads.reserved);
        self.limit.follow(self.now, work, self.in_flight, self.held_by_limit().min(free))
    }

    /// Tenants and tasks are tracked only while they compete, which keeps an ordinary day cheap.
    pub(super) fn charge(&mut self, work: &Work) -> u64 {
        if let Some(cohort) = work.cohort {
            self.under_way.insert(Lot::of(cohort, self.now));
        }
        let cost = (self.cost_of(work) * 1e9) as u64;
        let credit = TENANT_CREDIT * f64::from(self.limit.slots()) * self.service_time(work.level);
        self.queue.charge(work, cost, (credit * 1e9) as u64);
        cost
    }

    /// Seconds that `work` is expected to hold its slot.
    pub(super) fn cost_of(&self, work: &Work) -> f64 {
        let learned = || self.limit.latency_of(work).unwrap_or_else(|| self.service_time(work.level));
        work.cost.map_or_else(learned, |cost| cost.as_secs_f64().min(1e6))
    }

    /// Mean seconds that a request of this level holds its slot. A guess until one has been served.
    pub(super) fn service_time(&self, level: Level) -> f64 {
        self.traffic[level].latency.get().or(self.limit.latency()).unwrap_or(0.001).max(1e-6)
    }
}

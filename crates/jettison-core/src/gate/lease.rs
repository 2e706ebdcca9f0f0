//! Spare slots lent to threads, so that a gate with nothing to decide is not what they all wait for.
//!
//! The limit needs only so many samples a second. Between two of them, while there is room for everything,
//! the gate would only count, and a thread can do that by itself. The gate always keeps one free slot, and
//! recalls every lease when that is taken. So nothing waits or is refused while a slot lies idle in a
//! lease, and the limit is never exceeded.

use super::Gate;
use super::admission::SAMPLE_GAP;
use crate::{Level, PerLevel, Time, Work};

/// Seconds for which the gate's counts may lag behind a thread that no longer comes to it.
const LONGEST_LOAN: f64 = 0.02;
/// Seconds without leases after slots ran short, since each recall visits every thread.
const PAUSE: f64 = 0.001;

/// One thread's part of a gate's spare slots. It starts closed, and [`Gate::lend`] opens it.
#[derive(Debug, Default)]
pub struct Lease(Option<Open>);

#[derive(Debug)]
struct Open {
    lent: u32,
    free: u32,
    /// The next request from then on is wanted as a sample.
    until: Time,
    admitted: PerLevel<u64>,
    finished: PerLevel<u64>,
}

/// The gate's side of its leases.
#[derive(Debug, Default)]
pub(super) struct Lending {
    open: u32,
    /// How many were open at the last recall, and so how many will probably ask.
    expected: u32,
    lent: u32,
    recall_at: Time,
    paused_until: Time,
}

impl Lease {
    /// Gives `work` a slot, or leaves the decision to [`Gate::arrive`].
    #[inline]
    pub fn admit(&mut self, now: Time, work: &Work) -> bool {
        let Some(open) = &mut self.0 else { return false };
        let fits = open.free > 0 && now < open.until && work.deadline.is_none_or(|deadline| deadline > now);
        open.free -= u32::from(fits);
        open.admitted[work.level] += u64::from(fits);
        fits
    }

    /// Takes back a slot that this lease gave. If it is closed, [`Gate::finish_leased`] must do so.
    #[inline]
    #[must_use]
    pub fn finish(&mut self, level: Level) -> bool {
        let Some(open) = &mut self.0 else { return false };
        open.free += 1;
        open.finished[level] += 1;
        true
    }
}

impl<W> Gate<W> {
    /// Opens a closed lease, if the next requests need no decision and no measuring.
    ///
    /// While any is open, check [`must_recall`](Self::must_recall) after every call that takes `&mut self`,
    /// and [`recall`](Self::recall) all before a [`snapshot`](Self::snapshot).
    #[inline]
    pub fn lend(&mut self, lease: &mut Lease) {
        if self.now >= self.next_sample || self.now < self.lending.paused_until || lease.0.is_some() {
            return;
        }
        let Some(spare) = self.spare_slots() else { return };
        let lending = &mut self.lending;
        if lending.open == 0 {
            lending.recall_at = self.now.plus_seconds(LONGEST_LOAN);
        }
        lending.open += 1;
        let threads = lending.open.max(lending.expected);
        let lent = spare.div_ceil(2 * threads);
        lending.lent += lent;
        let until = Time::from_nanos(self.now.as_nanos().saturating_add(SAMPLE_GAP * u64::from(threads)));
        let (admitted, finished) = Default::default();
        lease.0 = Some(Open { lent, free: lent, until, admitted, finished });
    }

    /// Whether every lease must be recalled before the next call.
    #[inline]
    pub fn must_recall(&mut self) -> bool {
        if self.lending.open == 0 {
            return false;
        }
        let is_short = self.spare_slots().is_none();
        if is_short {
            self.lending.paused_until = self.now.plus_seconds(PAUSE);
        }
        let must = is_short || self.now >= self.lending.recall_at;
        if must {
            self.lending.expected = self.lending.open;
        }
        must
    }

    /// Closes a lease, and counts what was done with it.
    #[inline]
    pub fn recall(&mut self, lease: &mut Lease) {
        let Some(open) = lease.0.take() else { return };
        self.lending.open -= 1;
        self.lending.lent -= open.lent;
        self.in_flight = self.in_flight + open.lent - open.free;
        for level in Level::ALL {
            let counts = &mut self.levels[level];
            counts.admitted += open.admitted[level];
            counts.in_flight =
                (u64::from(counts.in_flight) + open.admitted[level] - open.finished[level]) as u32;
        }
    }

    /// Takes back a slot that was given by a lease which has been recalled since.
    pub fn finish_leased(&mut self, now: Time, level: Level) {
        let (started, dues) = (now, Default::default());
        let permit = super::Permit { started, tenant: 0, charged: None, tag: None, level, dues };
        self.finish(now, permit, crate::Outcome::Unmeasured);
    }

    /// Free slots beyond the one that is kept. `None` if there is anything to decide.
    #[inline]
    fn spare_slots(&self) -> Option<u32> {
        let keeps_room = self.has_tenancy || self.levels[Level::Sheddable].headroom > 0;
        let spare = self.limit.slots().checked_sub(self.in_flight + self.lending.lent + 1);
        spare.filter(|_| !keeps_room && !self.overloaded && self.queue.len() == 0)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::policy::LimitPolicy;
    use crate::{Arrival, Outcome, Permit, Policy};

    enum Slot {
        Leased(usize, Level),
        Own(Permit),
    }

    /// A gate with no queue, used by several threads in turn.
    struct Threads {
        gate: Gate<()>,
        leases: Vec<Lease>,
    }

    impl Threads {
        fn policy(limit: u32) -> Policy {
            Policy { limit: LimitPolicy { queue: 0, ..LimitPolicy::fixed(limit) }, ..Policy::default() }
        }

        fn new(threads: usize, limit: u32) -> Self {
            let leases = (0..threads).map(|_| Lease::default()).collect();
            Self { gate: Gate::new(&Self::policy(limit), 1), leases }
        }

        fn recall_all(&mut self) {
            self.leases.iter_mut().for_each(|lease| self.gate.recall(lease));
        }

        fn after_change(&mut self) {
            if self.gate.must_recall() {
                self.recall_all();
            }
        }

        fn admit(&mut self, thread: usize, now: Time, work: &Work) -> Option<Slot> {
            let lease = &mut self.leases[thread];
            if lease.admit(now, work) {
                return Some(Slot::Leased(thread, work.level));
            }
            self.gate.recall(lease);
            let arrival = self.gate.arrive(now, work, || ());
            self.gate.lend(lease);
            self.after_change();
            if let Arrival::Admitted(permit) = arrival { Some(Slot::Own(permit)) } else { None }
        }

        fn finish(&mut self, now: Time, slot: Slot) {
            match slot {
                Slot::Leased(thread, level) if self.leases[thread].finish(level) => return,
                Slot::Leased(_, level) => self.gate.finish_leased(now, level),
                Slot::Own(permit) => self.gate.finish(now, permit, Outcome::Served),
            }
            self.after_change();
        }
    }

    #[test]
    fn work_is_admitted_exactly_when_a_slot_is_free_and_every_count_adds_up() {
        let mut leased = 0;
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (count, mut limit) = (random.usize(1..9), random.u32(1..60));
            let mut threads = Threads::new(count, limit);
            let (mut now, mut running, mut admitted) = (Time::from_nanos(1 << 50), Vec::new(), 0);
            for step in 0..40_000 {
                now = now + Duration::from_nanos(random.u64(..4_000));
                if step % 5_000 == 4_999 {
                    limit = random.u32(1..60);
                    threads.gate.reconfigure(now, &Threads::policy(limit));
                    threads.after_change();
                }
                // The number in flight drifts through the limit now and then.
                let wanted = (step / 300 % 10) as u32 * limit / 8;
                if random.u32(..=2 * wanted + 1) >= running.len() as u32 {
                    let slot = threads.admit(random.usize(..count), now, &Work::default());
                    assert_eq!(slot.is_some(), running.len() < limit as usize, "seed {seed}, step {step}");
                    leased += u32::from(matches!(slot, Some(Slot::Leased(..))));
                    admitted += u64::from(slot.is_some());
                    running.extend(slot);
                } else {
                    threads.finish(now, running.swap_remove(random.usize(..running.len())));
                }
            }
            threads.recall_all();
            let snapshot = threads.gate.snapshot(now);
            let level = snapshot.levels[Level::Critical];
            assert_eq!([snapshot.in_flight, level.in_flight], [running.len() as u32; 2]);
            assert_eq!(level.admitted, admitted);
        }
        assert!(leased > 10_000, "{leased}");
    }

    #[test]
    fn sixty_four_busy_threads_come_to_the_gate_for_its_samples_and_seldom_otherwise() {
        let mut threads = Threads::new(64, 200);
        let mut running: Vec<Option<Slot>> = (0..64).map(|_| None).collect();
        let mut visits = 0;
        // Ten million requests a second, for a fifth of one.
        for step in 0..2_000_000 {
            let (now, thread) = (Time::from_nanos((1 << 50) + 100 * step), step as usize % 64);
            running[thread].take().into_iter().for_each(|slot| threads.finish(now, slot));
            running[thread] = threads.admit(thread, now, &Work::default());
            visits += u32::from(!matches!(running[thread], Some(Slot::Leased(..))));
        }
        // 4,000 samples are due, and each lease is renewed about as often.
        assert!((4_000..10_000).contains(&visits), "{visits}");
    }

    #[test]
    fn expired_work_is_left_to_the_gate() {
        let (mut threads, now) = (Threads::new(1, 10), Time::ZERO);
        assert!(threads.admit(0, now, &Work::default()).is_some());
        assert!(threads.admit(0, now, &Work { deadline: Some(now), ..Work::default() }).is_none());
        assert!(matches!(threads.admit(0, now, &Work::default()), Some(Slot::Leased(..))));
    }
}

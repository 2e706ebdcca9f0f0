//! Rates, the time until full, and the difference between a burst and sustained overload.
//!
//! Reading a clock costs as much as passing an item. So the buffer keeps running totals, and notes them at
//! the start of every tenth of a second. While items come fast, it looks at the clock only now and then.

use std::time::Duration;

use super::Load;
use crate::Time;

const SLOT_NANOS: u64 = 100_000_000;
/// Slots that rates are taken over.
const WINDOW: u64 = 20;
/// Slots that count as "lately", and that a backlog must last before overflowing makes it sustained.
const LATELY: u64 = 10;
const MOST_STEPS_PER_LOOK: u32 = 64;
/// Looks closer together than this are spaced out.
const FAST: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub(super) arrived: u64,
    pub(super) taken: u64,
    pub(super) used: u64,
}

#[derive(Debug)]
pub(super) struct Flow {
    pub(super) totals: Totals,
    /// The totals at the start of each recent slot.
    history: Box<[Totals; WINDOW as usize + 1]>,
    start: Time,
    looked: Time,
    slot: u64,
    steps_per_look: u32,
    steps_left: u32,
    /// Whether it was empty, and whether an item found no room, in this slot.
    emptied: bool,
    overflowed: bool,
    /// The last item found no room, and none has left since.
    jammed: bool,
    /// The first of the unbroken run of slots in which it overflowed or never was empty.
    strained_since: u64,
    last_overflow: Option<u64>,
    /// Slots that a backlog may last and still be a burst.
    patience: u64,
}

pub(super) struct Reading {
    pub(super) arrival_rate: f64,
    pub(super) service_rate: f64,
    pub(super) time_until_full: Option<Duration>,
    pub(super) load: Load,
}

impl Flow {
    pub(super) fn new(now: Time, burst: Duration) -> Self {
        Self {
            totals: Totals::default(),
            history: Box::default(),
            start: now,
            looked: now,
            slot: 0,
            steps_per_look: 1,
            steps_left: 1,
            emptied: true,
            overflowed: false,
            jammed: false,
            strained_since: 0,
            last_overflow: None,
            patience: ((3.0 * burst.as_secs_f64() * 1e9 / SLOT_NANOS as f64) as u64).max(LATELY),
        }
    }

    /// Call before every change to the totals.
    #[inline]
    pub(super) fn step(&mut self, now: impl FnOnce() -> Time) {
        self.steps_left -= 1;
        if self.steps_left == 0 {
            let now = now();
            let steps = if now - self.looked < FAST { 2 * self.steps_per_look } else { 1 };
            self.look(now, steps.min(MOST_STEPS_PER_LOOK));
        }
    }

    #[inline]
    pub(super) fn release(&mut self, size: u32) {
        self.totals.used -= u64::from(size);
        self.emptied |= self.totals.used == 0;
        self.jammed = false;
    }

    #[inline]
    pub(super) fn overflow(&mut self) {
        self.overflowed = true;
    }

    /// Senders that wait make no further calls, so the buffer counts as overflowing until an item leaves.
    pub(super) fn jam(&mut self) {
        (self.overflowed, self.jammed) = (true, true);
    }

    #[inline(never)]
    fn look(&mut self, now: Time, steps: u32) {
        (self.steps_per_look, self.steps_left) = (steps, steps);
        self.looked = self.looked.max(now);
        let slot = (self.looked.as_nanos() - self.start.as_nanos()) / SLOT_NANOS;
        if slot == self.slot {
            return;
        }
        self.end_slot(self.slot + 1);
        if slot > self.slot {
            // Nothing happened in the others, so they are all alike.
            self.end_slot(slot);
        }
    }

    fn end_slot(&mut self, next: u64) {
        for slot in (self.slot + 1).max(next.saturating_sub(WINDOW))..=next {
            self.history[(slot % (WINDOW + 1)) as usize] = self.totals;
        }
        if self.overflowed {
            self.last_overflow = Some(next - 1);
        } else if self.emptied {
            self.strained_since = next;
        }
        (self.slot, self.emptied, self.overflowed) = (next, self.totals.used == 0, self.jammed);
    }

    pub(super) fn read(&mut self, now: Time, capacity: u64) -> Reading {
        self.look(now, 1);
        let drained = self.emptied && !self.overflowed;
        let strained_for = if drained { 0 } else { self.slot - self.strained_since };
        let slots = if strained_for > 0 { strained_for.min(WINDOW) } else { self.slot.min(WINDOW) };
        let seconds =
            self.looked.seconds_since(self.start) - ((self.slot - slots) * SLOT_NANOS) as f64 * 1e-9;
        let per_second = |change: u64| change as f64 / seconds.max(0.001);
        let (then, used) = (self.slots_ago(slots), self.totals.used);

        let overflowed_within =
            |slots| self.overflowed || self.last_overflow.is_some_and(|slot| self.slot - slot <= slots);
        let overflowing = overflowed_within(LATELY);
        let shrinking = used < self.slots_ago(slots.min(LATELY)).used;
        let load = if strained_for >= self.patience && !shrinking || strained_for >= LATELY && overflowing {
            Load::Sustained
        } else if strained_for > 0 || self.overflowed {
            Load::Burst
        } else {
            Load::Calm
        };
        let time_until_full = if used >= capacity || overflowed_within(1) && used > capacity / 2 {
            Some(Duration::ZERO)
        } else if load == Load::Calm || shrinking {
            None
        } else {
            // No growth gives an infinite time, which is no duration.
            let growth = per_second(used.saturating_sub(then.used));
            Duration::try_from_secs_f64((capacity - used) as f64 / growth).ok()
        };
        Reading {
            arrival_rate: per_second(self.totals.arrived - then.arrived),
            service_rate: per_second(self.totals.taken - then.taken),
            time_until_full,
            load,
        }
    }

    fn slots_ago(&self, slots: u64) -> Totals {
        self.history[((self.slot - slots) % (WINDOW + 1)) as usize]
    }
}

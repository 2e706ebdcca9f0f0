//! A bounded buffer for work that is not a request: what it takes, what it gives up, and what it reports.
//!
//! Most calls need no time, and reading a clock costs as much as the call. So the time is passed in as a
//! function, which is called only when it matters.

mod flow;
mod intake;
mod label;
mod ring;
mod settings;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;

use self::flow::Flow;
pub use self::intake::Rejection;
pub use self::label::{Label, Labelled, LevelWord};
pub use self::settings::{Bound, InvalidBound, Settings, WhenFull};
pub use self::snapshot::{BufferSnapshot, Counts, DropReason, Drops, Load};
use self::store::Store;
use crate::{Level, PerLevel, Time};

/// Receives each item that a call drops, once it has been counted. It must take the item out.
pub type Dropped<'a, T> = &'a mut dyn FnMut(&mut Option<Labelled<T>>, DropReason);

/// Items on their way from producers to consumers. Not thread-safe: put it behind one short lock.
#[derive(Debug)]
pub struct Buffer<T> {
    store: Store<T>,
    capacity: u64,
    in_bytes: bool,
    when_full: WhenFull,
    keep_latest: bool,
    credits: Option<u64>,
    closed: bool,
    flow: Flow,
    levels: PerLevel<Counts>,
}

impl<T> Buffer<T> {
    /// An empty buffer. It allocates as it fills.
    pub fn new(now: Time, settings: &Settings, seed: u64) -> Result<Self, InvalidBound> {
        Ok(Self {
            capacity: settings.bound.capacity()?,
            in_bytes: matches!(settings.bound, Bound::Bytes(_)),
            store: Store::new(settings, seed),
            when_full: settings.when_full,
            keep_latest: settings.keep_latest,
            credits: settings.credits,
            closed: false,
            flow: Flow::new(now, settings.bound.burst()),
            levels: PerLevel::default(),
        })
    }

    /// Delivers the next item, if there is one, into `next`, which must be empty. Returning it would cost
    /// several copies.
    #[inline(always)]
    pub fn pop(&mut self, clock: impl Fn() -> Time, next: &mut Option<Labelled<T>>, dropped: Dropped<'_, T>) {
        if let Some(counts) = self.take(clock, next, dropped) {
            counts.delivered += 1;
        }
    }

    /// Like [`pop`](Self::pop), but lends the item to a consumer, who must [`finish`](Self::finish) or
    /// [`abandon`](Self::abandon) it.
    pub fn claim(
        &mut self,
        clock: impl Fn() -> Time,
        next: &mut Option<Labelled<T>>,
        dropped: Dropped<'_, T>,
    ) {
        if let Some(counts) = self.take(clock, next, dropped) {
            counts.claimed += 1;
        }
    }

    /// Counts a claimed item as delivered, and grants its credit again.
    pub fn finish(&mut self, level: Level) {
        self.levels[level].claimed -= 1;
        self.levels[level].delivered += 1;
        self.grant(1);
    }

    /// Drops a claimed item, and grants its credit again.
    pub fn abandon(&mut self, item: Labelled<T>, dropped: Dropped<'_, T>) {
        let level = item.label.level.get();
        self.levels[level].claimed -= 1;
        self.count_lost(level, DropReason::Abandoned);
        dropped(&mut Some(item), DropReason::Abandoned);
    }

    /// Lets producers send this many more items. It has no effect on a buffer without credits.
    #[inline]
    pub fn grant(&mut self, more: u64) {
        self.credits = self.credits.map(|credits| credits.saturating_add(more));
    }

    /// Takes no more items. Those that wait can still be delivered.
    pub fn close(&mut self) {
        self.closed = true;
    }

    /// Closes the buffer and drops what waits, because no consumer is left.
    pub fn shut_down(&mut self, dropped: Dropped<'_, T>) {
        self.close();
        while let item @ Some(_) = &mut self.store.pop() {
            self.discard(item, DropReason::Closed, dropped);
        }
    }

    /// The bound: in bytes for a bound in bytes, and otherwise in items.
    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// Whether it takes no more items.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Whether nothing waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.flow.totals.used == 0
    }

    /// Its fill, rates and counts.
    pub fn snapshot(&mut self, now: Time) -> BufferSnapshot {
        let reading = self.flow.read(now, self.capacity);
        BufferSnapshot {
            capacity: self.capacity,
            used: self.flow.totals.used,
            in_bytes: self.in_bytes,
            when_full: self.when_full,
            credits: self.credits,
            arrival_rate: reading.arrival_rate,
            service_rate: reading.service_rate,
            time_until_full: reading.time_until_full,
            load: reading.load,
            levels: self.levels,
        }
    }

    /// Gives the counts of the level that the item was taken from.
    #[inline(always)]
    fn take(
        &mut self,
        clock: impl Fn() -> Time,
        next: &mut Option<Labelled<T>>,
        dropped: Dropped<'_, T>,
    ) -> Option<&mut Counts> {
        debug_assert!(next.is_none());
        if self.is_empty() {
            return None;
        }
        self.flow.step(&clock);
        let is_overtaken = self.store.pop_into(next);
        if is_overtaken || next.as_ref()?.label.deadline != Time::NEVER {
            self.skip_worthless(clock, is_overtaken, next, dropped);
        }
        let label = &next.as_ref()?.label;
        self.count_out(label);
        self.flow.totals.taken += 1;
        Some(&mut self.levels[label.level.get()])
    }

    #[inline(never)]
    fn skip_worthless(
        &mut self,
        clock: impl Fn() -> Time,
        mut is_overtaken: bool,
        next: &mut Option<Labelled<T>>,
        dropped: Dropped<'_, T>,
    ) {
        let now = LazyCell::new(clock);
        while next.as_ref().is_some_and(|item| is_overtaken || item.label.has_expired(|| *now)) {
            self.discard(
                next,
                if is_overtaken { DropReason::Superseded } else { DropReason::Expired },
                dropped,
            );
            is_overtaken = self.store.pop_into(next);
        }
    }

    #[inline]
    fn fits(&self, size: u32) -> bool {
        self.flow.totals.used + u64::from(size) <= self.capacity
    }

    #[inline]
    fn count_sent(&mut self, level: Level) -> &mut Counts {
        self.flow.totals.arrived += 1;
        self.levels[level].sent += 1;
        &mut self.levels[level]
    }

    #[inline]
    fn count_in(&mut self, label: &Label) {
        self.count_sent(label.level.get()).waiting += 1;
        self.flow.totals.used += u64::from(label.size);
    }

    #[inline(always)]
    fn count_out(&mut self, label: &Label) {
        self.levels[label.level.get()].waiting -= 1;
        self.flow.release(label.size);
    }

    #[inline(always)]
    fn discard(&mut self, item: &mut Option<Labelled<T>>, reason: DropReason, dropped: Dropped<'_, T>) {
        let label = &item.as_ref().expect("an item is given up").label;
        self.count_out(label);
        self.count_lost(label.level.get(), reason);
        dropped(item, reason);
    }

    /// No consumer will finish it, so its credit comes back by itself.
    #[inline]
    fn count_lost(&mut self, level: Level, reason: DropReason) {
        self.levels[level].dropped[reason] += 1;
        self.grant(1);
    }
}

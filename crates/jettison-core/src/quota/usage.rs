//! The meters of any number of tenants, in little enough memory to stay in the processor's cache.

use super::meter::{Meter, Plan};
use super::table::{Entry, Table};
use crate::{Level, PerLevel, Time};

#[derive(Debug)]
pub(super) struct Usage {
    whole: Buckets,
    levels: Buckets,
}

impl Usage {
    pub(super) fn new(seed: u64) -> Self {
        Self { whole: Buckets(Table::new(seed)), levels: Buckets(Table::new(seed)) }
    }

    pub(super) fn update<T>(&mut self, now: Time, tenant: u64, change: impl FnOnce(&mut Meter) -> T) -> T {
        self.whole.update(now, tenant, |whole| {
            self.levels.update(now, tenant, |levels| {
                let mut meter = Meter { whole: *whole, levels: *levels };
                let result = change(&mut meter);
                Meter { whole: *whole, levels: *levels } = meter;
                result
            })
        })
    }

    /// Like [`update`](Self::update), for a change that needs only the buckets that `level` is charged to.
    #[inline(always)]
    pub(super) fn update_at<T>(
        &mut self,
        now: Time,
        tenant: u64,
        (plan, level): (&Plan, Level),
        change: impl FnOnce(&mut Meter) -> T,
    ) -> T {
        if plan.levels[level].is_some() {
            return self.update(now, tenant, change);
        }
        self.whole.update(
            now,
            tenant,
            #[inline(always)]
            |whole| {
                let mut meter = Meter { whole: *whole, ..Meter::default() };
                let result = change(&mut meter);
                *whole = meter.whole;
                result
            },
        )
    }

    /// The tenants that have usage.
    pub(super) fn tenants(&mut self, now: Time) -> Vec<u64> {
        let entries = self.whole.0.entries(now).chain(self.levels.0.entries(now));
        let mut tenants: Vec<_> = entries.map(|(tenant, _)| tenant).collect();
        tenants.sort_unstable();
        tenants.dedup();
        tenants
    }

    pub(super) fn bytes(&self) -> usize {
        self.whole.0.bytes() + self.levels.0.bytes()
    }
}

/// For each tenant, when each level's bucket is full again.
///
/// While a tenant's usage is all at one level, the buckets that hold it are full again at the same moment.
/// That moment and a bit for each bucket are then all that is kept.
/// A tenant that has usage and no bit set has its buckets written out.
#[derive(Debug)]
struct Buckets(Table<u8, Uneven>);

/// Aligned, so that each lies in one cache line.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
struct Uneven(PerLevel<Time>);

impl Buckets {
    #[inline(always)]
    fn update<T>(&mut self, now: Time, tenant: u64, change: impl FnOnce(&mut PerLevel<Time>) -> T) -> T {
        let (entry, mut uneven) = self.0.entry_with_extra(now, tenant);
        let is_uneven = |entry: &Entry<'_, u8>| (*entry.value == 0) & (*entry.until > now);
        let mut buckets = if is_uneven(&entry) { uneven.get().0 } else { spread(*entry.value, *entry.until) };
        let result = change(&mut buckets);
        let last = buckets.iter().fold(Time::ZERO, |last, (_, &full_at)| last.max(full_at));
        // Once they are uneven they stay so, for as long as there is any usage.
        if !is_uneven(&entry) {
            *entry.value = gather(&buckets, now, last);
        }
        // Or a time that steps back would find it uneven, with another tenant's buckets.
        *entry.until = if last > now { last } else { Time::ZERO };
        if is_uneven(&entry) {
            *uneven.get() = Uneven(buckets);
        }
        result
    }
}

/// Buckets of which those `in_use` are full again at one moment, and the others are full.
#[inline(always)]
fn spread(in_use: u8, full_at: Time) -> PerLevel<Time> {
    PerLevel::from_fn(|level| Time::from_nanos(full_at.as_nanos() * u64::from(in_use >> level as u8 & 1)))
}

/// A bit for each bucket in use, or none unless all of those are full again at `last`.
#[inline(always)]
fn gather(buckets: &PerLevel<Time>, now: Time, last: Time) -> u8 {
    let (mut in_use, mut is_even) = (0, true);
    for (level, &full_at) in buckets.iter() {
        in_use |= u8::from(full_at > now) << level as u8;
        is_even &= (full_at <= now) | (full_at == last);
    }
    if is_even { in_use } else { 0 }
}

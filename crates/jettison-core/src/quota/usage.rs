//! The meters of any number of tenants, in little enough memory to stay in the processor's cache.

use super::meter::{Meter, Plan};
use super::table::Table;
use crate::{Level, PerLevel, Time};

#[derive(Debug)]
pub(super) struct Usage {
    whole: Buckets,
    levels: Buckets,
}

impl Usage {
    pub(super) fn new(seed: u64) -> Self {
        Self { whole: Buckets::new(seed), levels: Buckets::new(seed) }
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
        let entries = self.whole.even.entries(now).chain(self.levels.even.entries(now));
        let mut tenants: Vec<_> = entries.map(|(tenant, _)| tenant).collect();
        tenants.sort_unstable();
        tenants.dedup();
        tenants
    }

    pub(super) fn bytes(&self) -> usize {
        self.whole.bytes() + self.levels.bytes()
    }
}

/// For each tenant, when each level's bucket is full again.
///
/// While a tenant's usage is all at one level, the buckets that hold it are full again at the same moment.
/// That moment and a bit for each bucket are then all that is kept.
#[derive(Debug)]
struct Buckets {
    /// Every tenant. One that has usage and no bit set has its buckets in `uneven`.
    even: Table<u8>,
    uneven: Table<PerLevel<Time>>,
}

impl Buckets {
    fn new(seed: u64) -> Self {
        Self { even: Table::new(seed), uneven: Table::new(seed) }
    }

    #[inline(always)]
    fn update<T>(&mut self, now: Time, tenant: u64, change: impl FnOnce(&mut PerLevel<Time>) -> T) -> T {
        let entry = self.even.entry(now, tenant);
        let (mut buckets, mut uneven) = (spread(*entry.value, *entry.until), None);
        if (*entry.value == 0) & (*entry.until > now) {
            buckets = *uneven.insert(self.uneven.entry(now, tenant)).value;
        }
        let result = change(&mut buckets);
        *entry.until = buckets.iter().fold(Time::ZERO, |last, (_, &full_at)| last.max(full_at));
        // Once they are uneven they stay so, for as long as there is any usage.
        let uneven = match uneven {
            Some(uneven) => uneven,
            None => {
                *entry.value = gather(&buckets, now, *entry.until);
                if (*entry.value != 0) | (*entry.until <= now) {
                    return result;
                }
                self.uneven.entry(now, tenant)
            }
        };
        (*uneven.value, *uneven.until) = (buckets, *entry.until);
        result
    }

    fn bytes(&self) -> usize {
        self.even.bytes() + self.uneven.bytes()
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

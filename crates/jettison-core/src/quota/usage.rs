//! The meters of any number of tenants, in little enough memory to stay in the processor's cache.
//!
//! While a tenant's usage is all at one level and under one quota, the buckets that hold it are full again
//! at the same moment. That moment and a bit for each bucket are then its whole meter.

use super::meter::{Buckets, Meter};
use super::table::Table;
use crate::Time;

#[derive(Debug)]
pub(super) struct Usage {
    /// Every tenant. One that names no bucket has its meter in `uneven`.
    even: Table<Buckets>,
    uneven: Table<Meter>,
}

impl Usage {
    pub(super) fn new(seed: u64) -> Self {
        Self { even: Table::new(seed), uneven: Table::new(seed) }
    }

    #[inline(always)]
    pub(super) fn update<T>(&mut self, now: Time, tenant: u64, change: impl FnOnce(&mut Meter) -> T) -> T {
        let entry = self.even.entry(now, tenant);
        let mut meter = Meter::even(*entry.value, *entry.until);
        if (*entry.value == Buckets::NONE) & (*entry.until > now) {
            meter = self.uneven.get(now, tenant).copied().unwrap_or(meter);
        }
        let result = change(&mut meter);
        (*entry.value, *entry.until) = meter.as_even(now);
        if *entry.value == Buckets::NONE && *entry.until > now {
            keep(&mut self.uneven, now, tenant, meter);
        }
        result
    }

    /// The tenants that have usage.
    pub(super) fn tenants(&mut self, now: Time) -> Vec<u64> {
        self.even.entries(now).map(|(tenant, _)| tenant).collect()
    }

    pub(super) fn bytes(&self) -> usize {
        self.even.bytes() + self.uneven.bytes()
    }
}

#[inline(never)]
fn keep(table: &mut Table<Meter>, now: Time, tenant: u64, meter: Meter) {
    let entry = table.entry(now, tenant);
    (*entry.value, *entry.until) = (meter, meter.full_at());
}

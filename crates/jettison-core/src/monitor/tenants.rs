//! The tenants whose counts are kept for good, and so can be Prometheus counters.
//!
//! A tenant never loses its place, so the number of series is bounded over the life of the process and not
//! only in each scrape.

use std::collections::BTreeMap;

use super::leaders::Usage;
use super::record::Record;
use super::tally::Tick;
use crate::Policy;
use crate::policy::tenant_keys;

/// Places for tenants that the policy names, and for others that turn out to be heavy.
const NAMED: usize = 100;
const HEAVY: usize = 20;
/// A heavy tenant sends at least this many requests within a tick, and a twentieth of all.
const HEAVY_REQUESTS: u64 = 10;

#[derive(Debug, Default)]
pub(super) struct Followed {
    pub(super) totals: BTreeMap<u64, Usage>,
    heavy: usize,
}

impl Followed {
    /// `tick` already includes `record`.
    pub(super) fn add(&mut self, policy: &Policy, record: &Record, tick: &Tick) {
        let mut named = None;
        for leader in record.tenants.iter() {
            let mut is_named = || {
                let keys =
                    || policy.tenants.named.keys().flat_map(|name| tenant_keys(name)).collect::<Vec<_>>();
                named.get_or_insert_with(keys).contains(&leader.key)
            };
            if self.totals.contains_key(&leader.key) || (self.totals.len() - self.heavy < NAMED && is_named())
            {
                self.totals.entry(leader.key).or_default().merge(&leader.usage);
            }
        }
        let all: u64 =
            tick.levels.iter().map(|(_, tally)| tally.admitted + tally.shed + tally.turned_away).sum();
        for leader in &tick.tenants {
            let is_heavy = leader.usage.total() >= HEAVY_REQUESTS.max(all / 20);
            if is_heavy && self.heavy < HEAVY && !self.totals.contains_key(&leader.key) {
                self.totals.insert(leader.key, leader.usage);
                self.heavy += 1;
            }
        }
    }
}

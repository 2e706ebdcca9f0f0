//! The waiting work of one level, shared between tenants by the worker time that each has used.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use foldhash::fast::FixedState;

use super::Place;

/// Accounts of tenants with nothing waiting. When there are more, the lightest half is forgotten.
const MOST_IDLE_ACCOUNTS: usize = 16_384;

#[derive(Debug, Default)]
struct Account {
    /// Worker time used, on a scale where the heaviest tenant served stands at `Shares::front`.
    used: u64,
    waiting: BTreeMap<Place, usize>,
}

#[derive(Debug)]
pub(super) struct Shares {
    accounts: HashMap<u64, Account, FixedState>,
    /// Tenants with work waiting, as (used, number waiting, tenant): served from the start, shed from the end.
    order: BTreeSet<(u64, usize, u64)>,
    front: u64,
    /// How far behind the front a tenant can fall. Idling for an hour earns no more than this.
    pub(super) credit: u64,
    pub(super) len: usize,
}

impl Shares {
    pub(super) fn new(seed: u64) -> Self {
        let accounts = HashMap::with_hasher(FixedState::with_seed(seed));
        Self { accounts, order: BTreeSet::new(), front: 0, credit: 0, len: 0 }
    }

    /// How much less worker time `tenant` has used than the heaviest one.
    pub(super) fn behind(&self, tenant: u64) -> u64 {
        let used = self.accounts.get(&tenant).map_or(0, |account| account.used);
        self.front.saturating_sub(used).min(self.credit)
    }

    pub(super) fn insert(&mut self, tenant: u64, place: Place, entry: usize) {
        self.len += 1;
        self.update(tenant, |account| _ = account.waiting.insert(place, entry));
    }

    pub(super) fn remove(&mut self, tenant: u64, place: &Place) {
        self.len -= 1;
        self.update(tenant, |account| _ = account.waiting.remove(place));
    }

    /// Charges for work that starts now.
    pub(super) fn start(&mut self, tenant: u64, cost: u64) {
        let mut used = 0;
        self.update(tenant, |account| {
            used = account.used;
            account.used = used.saturating_add(cost);
        });
        self.front = self.front.max(used);
    }

    pub(super) fn correct(&mut self, tenant: u64, by: i64) {
        self.update(tenant, |account| account.used = account.used.saturating_add_signed(by));
    }

    pub(super) fn best(&self) -> Option<usize> {
        self.order.first().and_then(|(.., tenant)| self.accounts[tenant].waiting.values().next().copied())
    }

    pub(super) fn worst(&self) -> Option<usize> {
        self.order.last().and_then(|(.., tenant)| self.accounts[tenant].waiting.values().next_back().copied())
    }

    fn update(&mut self, tenant: u64, change: impl FnOnce(&mut Account)) {
        if self.accounts.len() >= self.order.len() + MOST_IDLE_ACCOUNTS {
            self.forget_light_tenants();
        }
        let account = self.accounts.entry(tenant).or_default();
        if account.waiting.is_empty() {
            account.used = account.used.max(self.front.saturating_sub(self.credit));
        } else {
            self.order.remove(&(account.used, account.waiting.len(), tenant));
        }
        change(account);
        if !account.waiting.is_empty() {
            self.order.insert((account.used, account.waiting.len(), tenant));
        }
    }

    fn forget_light_tenants(&mut self) {
        let idle = self.accounts.iter().filter(|(_, account)| account.waiting.is_empty());
        let mut idle: Vec<_> = idle.map(|(&tenant, account)| (account.used, tenant)).collect();
        let half = idle.len() / 2;
        for (_, tenant) in idle.select_nth_unstable(half).0 {
            self.accounts.remove(tenant);
        }
    }

    #[cfg(test)]
    pub(super) fn accounts(&self) -> usize {
        self.accounts.len()
    }
}

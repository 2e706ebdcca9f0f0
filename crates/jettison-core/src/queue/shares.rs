//! The waiting work of one level, shared between tenants by the worker time that each has used.

use std::collections::HashMap;

use foldhash::fast::FixedState;
use slab::Slab;

use super::line::{Line, Order, Spot};
use super::ranking::Ranking;
use super::{Ranked, Standing, Stored};

/// Accounts of tenants with nothing waiting. When there are more, the lightest half is forgotten.
const MOST_IDLE_ACCOUNTS: usize = 16_384;

/// Where a value waits within its level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) account: u32,
    pub(super) standing: Standing,
    pub(super) spot: Spot,
}

/// Equals: one tenant's work of one standing.
#[derive(Debug)]
pub(super) struct Lane<V> {
    standing: Standing,
    pub(super) line: Line<V>,
    /// The sum of the weights in `line`.
    pub(super) weight: f64,
    /// How far sampling has come through `line`.
    pub(super) sweep: Spot,
}

#[derive(Debug)]
struct Account<V> {
    tenant: u64,
    /// Worker time used, on a scale where the heaviest tenant served stands at `Shares::front`.
    used: u64,
    /// Worker time that its waiting work lays claim to.
    claimed: u64,
    waiting: u64,
    /// By standing. Empty ones are kept for their memory.
    lanes: Vec<Lane<V>>,
}

#[derive(Debug)]
pub(super) struct Shares<T, W> {
    accounts: Slab<Account<Stored<T, W>>>,
    by_tenant: HashMap<u64, u32, FixedState>,
    /// The tenants with work waiting, in the order in which they are served.
    lightest: Ranking,
    /// The same tenants, in the order in which they are shed.
    heaviest: Ranking,
    front: u64,
    /// How far behind the front a tenant can fall. Idling for an hour earns no more than this.
    pub(super) credit: u64,
    pub(super) len: usize,
    /// The most that ever waited, and the places that the lanes have allocated.
    peak: usize,
    reserved: usize,
}

impl<T, W: Ranked> Shares<T, W> {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            accounts: Slab::new(),
            by_tenant: HashMap::with_hasher(FixedState::with_seed(seed)),
            lightest: Ranking::default(),
            heaviest: Ranking::default(),
            front: 0,
            credit: 0,
            len: 0,
            peak: 0,
            reserved: 0,
        }
    }

    /// How much less worker time `tenant` has used than the heaviest one.
    pub(super) fn behind(&self, tenant: u64) -> u64 {
        let used = self.by_tenant.get(&tenant).map_or(0, |&account| self.accounts[account as usize].used);
        self.front.saturating_sub(used).min(self.credit)
    }

    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        tenant: u64,
        standing: Standing,
        order: Order,
        value: Stored<T, W>,
    ) -> Place {
        let number = self.open(tenant);
        let account = &mut self.accounts[number as usize];
        account.waiting += 1;
        account.claimed = account.claimed.wrapping_add(value.entry.work.claim());
        let index = account.lanes.iter().position(|lane| lane.standing == standing);
        let index = index.unwrap_or_else(|| account.add_lane(standing));
        let lane = &mut account.lanes[index];
        let capacity = lane.line.capacity();
        lane.weight = value.entry.work.weight() + if lane.line.is_empty() { 0.0 } else { lane.weight };
        let hint = lane.line.insert(order, value);
        self.len += 1;
        self.peak = self.peak.max(self.len);
        if lane.line.capacity() > capacity {
            self.reserved += lane.line.capacity() - capacity;
            self.bound_memory();
        }
        self.rank(number);
        Place { account: number, standing, spot: Spot { order, hint } }
    }

    /// Takes a value out. If its work starts now, its claim becomes a charge.
    #[inline(always)]
    pub(super) fn remove(&mut self, place: Place, starts: bool) -> Option<Stored<T, W>> {
        let account = self.accounts.get_mut(place.account as usize)?;
        let lane = account.lanes.iter_mut().find(|lane| lane.standing == place.standing)?;
        let value = lane.line.remove(place.spot)?;
        lane.weight -= value.entry.work.weight();
        account.waiting -= 1;
        account.claimed = account.claimed.wrapping_sub(value.entry.work.claim());
        if starts {
            self.front = self.front.max(account.used);
            account.used = account.used.saturating_add(value.entry.work.claim());
        }
        self.len -= 1;
        self.rank(place.account);
        Some(value)
    }

    /// Puts `value` in the place of the one that is there.
    pub(super) fn replace(&mut self, place: Place, value: Stored<T, W>) -> Stored<T, W> {
        let (claim, weight) = (value.entry.work.claim(), value.entry.work.weight());
        let lane = self.lane_mut(place).expect("the place is taken");
        let old = std::mem::replace(lane.line.get_mut(place.spot).expect("the place is taken"), value);
        lane.weight += weight - old.entry.work.weight();
        if claim != old.entry.work.claim() {
            let account = &mut self.accounts[place.account as usize];
            account.claimed = account.claimed.wrapping_add(claim).wrapping_sub(old.entry.work.claim());
            self.rank(place.account);
        }
        old
    }

    #[inline]
    pub(super) fn get(&self, place: Place) -> Option<&Stored<T, W>> {
        let lanes = &self.accounts.get(place.account as usize)?.lanes;
        lanes.iter().find(|lane| lane.standing == place.standing)?.line.get(place.spot)
    }

    #[inline]
    pub(super) fn lane_mut(&mut self, place: Place) -> Option<&mut Lane<Stored<T, W>>> {
        let lanes = &mut self.accounts.get_mut(place.account as usize)?.lanes;
        lanes.iter_mut().find(|lane| lane.standing == place.standing)
    }

    /// Charges for work that starts now.
    pub(super) fn start(&mut self, tenant: u64, cost: u64) {
        let number = self.open(tenant);
        let account = &mut self.accounts[number as usize];
        self.front = self.front.max(account.used);
        account.used = account.used.saturating_add(cost);
        self.rank(number);
    }

    pub(super) fn correct(&mut self, tenant: u64, by: i64) {
        let number = self.open(tenant);
        let account = &mut self.accounts[number as usize];
        account.used = account.used.saturating_add_signed(by);
        self.rank(number);
    }

    #[inline]
    pub(super) fn best(&self) -> Option<Place> {
        self.ends(self.lightest.first()?, Line::first).next()
    }

    /// The lightest tenant's work that is due first, whatever its standing.
    #[inline(always)]
    pub(super) fn earliest(&self) -> Option<Place> {
        self.ends(self.lightest.first()?, Line::first).min_by_key(|place| place.spot.order)
    }

    #[inline(always)]
    pub(super) fn worst(&self) -> Option<Place> {
        self.ends(self.heaviest.first()?, Line::last).next_back()
    }

    /// One end of each of an account's lanes.
    #[inline(always)]
    fn ends(
        &self,
        account: u32,
        end: impl Fn(&Line<Stored<T, W>>) -> Option<Spot>,
    ) -> impl DoubleEndedIterator<Item = Place> {
        let lanes = self.accounts[account as usize].lanes.iter();
        lanes.filter_map(move |lane| Some(Place { account, standing: lane.standing, spot: end(&lane.line)? }))
    }

    /// The number of the tenant's account, which is brought up to date.
    #[inline(always)]
    fn open(&mut self, tenant: u64) -> u32 {
        if self.accounts.len() >= self.lightest.len() + MOST_IDLE_ACCOUNTS {
            self.forget_light_tenants();
        }
        let number = self.by_tenant.get(&tenant).copied().unwrap_or_else(|| self.add_account(tenant));
        let account = &mut self.accounts[number as usize];
        if account.waiting == 0 {
            account.used = account.used.max(self.front.saturating_sub(self.credit));
        }
        number
    }

    #[cold]
    fn add_account(&mut self, tenant: u64) -> u32 {
        let number =
            self.accounts.insert(Account { tenant, used: 0, claimed: 0, waiting: 0, lanes: Vec::new() });
        self.by_tenant.insert(tenant, number as u32);
        number as u32
    }

    #[inline]
    fn rank(&mut self, number: u32) {
        let Account { tenant, used, claimed, waiting, .. } = self.accounts[number as usize];
        if waiting == 0 {
            self.lightest.remove(number);
            self.heaviest.remove(number);
        } else {
            self.lightest.set(number, (used, waiting, tenant));
            self.heaviest.set(number, (!used.saturating_add(claimed), !waiting, !tenant));
        }
    }

    /// Without this, tenants that flood in turn would each keep the memory of a full queue.
    #[cold]
    fn bound_memory(&mut self) {
        if self.reserved <= 8 * self.peak + 4096 {
            return;
        }
        self.reserved = 0;
        for (_, account) in &mut self.accounts {
            account.lanes.retain(|lane| !lane.line.is_empty());
            for lane in &mut account.lanes {
                lane.line.shrink();
                self.reserved += lane.line.capacity();
            }
        }
    }

    #[cold]
    fn forget_light_tenants(&mut self) {
        let idle = self.accounts.iter().filter(|(_, account)| account.waiting == 0);
        let mut idle: Vec<_> = idle.map(|(number, account)| (account.used, account.tenant, number)).collect();
        let half = idle.len() / 2;
        for &mut (_, tenant, number) in idle.select_nth_unstable(half).0 {
            self.by_tenant.remove(&tenant);
            self.accounts.remove(number);
        }
    }

    /// How many accounts there are, and how many places their lanes have allocated.
    #[cfg(test)]
    pub(super) fn footprint(&self) -> (usize, usize) {
        let lanes = self.accounts.iter().flat_map(|(_, account)| &account.lanes);
        (self.accounts.len(), lanes.map(|lane| lane.line.capacity()).sum())
    }
}

impl<V> Account<V> {
    #[cold]
    fn add_lane(&mut self, standing: Standing) -> usize {
        let index = self.lanes.partition_point(|lane| lane.standing < standing);
        self.lanes.reserve_exact(1);
        self.lanes
            .insert(index, Lane { standing, line: Line::default(), weight: 0.0, sweep: Spot::default() });
        index
    }
}

//! The waiting work of one level, shared between tenants by the worker time that each has used.

use std::collections::{HashMap, VecDeque};

use foldhash::fast::FixedState;
use slab::Slab;
use smallvec::SmallVec;

use super::lane::Lane;
use super::nodes::{BATCH, Nodes};
use super::ranking::{Ranking, Score};
use super::{Ranked, Standing};

/// Accounts of tenants with nothing waiting. When there are more, the lightest half is forgotten.
const MOST_IDLE_ACCOUNTS: usize = 16_384;
/// With this many tenants taking turns, what a lane fetches ahead has left the cache before its turn.
const CROWD: usize = 128;

#[derive(Debug)]
struct Account {
    tenant: u64,
    /// Worker time used, on a scale where the heaviest tenant served stands at `Shares::front`.
    used: u64,
    /// Worker time that its waiting work lays claim to.
    claimed: u64,
    waiting: u32,
    /// By standing. Empty ones are kept for their memory. Most tenants have one.
    lanes: SmallVec<[Lane; 1]>,
}

#[derive(Debug)]
pub(super) struct Shares {
    accounts: Slab<Account>,
    by_tenant: HashMap<u64, u32, FixedState>,
    /// The tenants with work waiting, in the order in which they are served.
    lightest: Ranking,
    /// The same tenants, in the order in which they are shed. It is kept only while the level sheds.
    heaviest: Ranking,
    /// Changes until `heaviest` is given up, unless it is asked for again.
    heaviest_kept_for: usize,
    /// In a crowd, the accounts that were served lately, in order.
    last_round: VecDeque<u32>,
    front: u64,
    /// How far behind the front a tenant can fall. Idling for an hour earns no more than this.
    pub(super) credit: u64,
    pub(super) len: usize,
}

impl Shares {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            accounts: Slab::new(),
            by_tenant: HashMap::with_hasher(FixedState::with_seed(seed)),
            lightest: Ranking::default(),
            heaviest: Ranking::default(),
            heaviest_kept_for: 0,
            last_round: VecDeque::new(),
            front: 0,
            credit: 0,
            len: 0,
        }
    }

    /// How much less worker time `tenant` has used than the heaviest one.
    pub(super) fn behind(&self, tenant: u64) -> u64 {
        let used = self.by_tenant.get(&tenant).map_or(0, |&account| self.accounts[account as usize].used);
        self.front.saturating_sub(used).min(self.credit)
    }

    #[inline(always)]
    pub(super) fn insert<E: Ranked>(
        &mut self,
        nodes: &mut Nodes<E>,
        node: u32,
        tenant: u64,
        standing: Standing,
    ) {
        let number = self.open(tenant);
        let (account, entry) = (&mut self.accounts[number as usize], nodes[node].waiting());
        account.waiting += 1;
        account.claimed = account.claimed.wrapping_add(entry.claim());
        let lane = account.lane(standing);
        lane.weight = entry.weight() + if lane.len() == 0 { 0.0 } else { lane.weight };
        lane.insert(nodes, node);
        nodes[node].account = number;
        self.len += 1;
        if account.waiting == 1 {
            self.lightest.set(number, (account.used, 0));
        }
        self.reweigh(number);
    }

    /// Takes a node out of line. If its work starts now, its claim becomes a charge.
    #[inline(always)]
    pub(super) fn remove<E: Ranked>(
        &mut self,
        nodes: &mut Nodes<E>,
        node: u32,
        standing: Standing,
        starts: bool,
    ) {
        let (number, entry) = (nodes[node].account, nodes[node].waiting());
        let is_crowd = self.lightest.len() >= CROWD;
        if is_crowd && self.lightest.first() == Some(number) {
            self.note_turn(nodes, number);
        }
        let account = &mut self.accounts[number as usize];
        account.waiting -= 1;
        account.claimed = account.claimed.wrapping_sub(entry.claim());
        if starts {
            self.front = self.front.max(account.used);
            account.used = account.used.saturating_add(entry.claim());
        }
        let lane = account.lane(standing);
        lane.weight -= entry.weight();
        lane.remove(nodes, node, !is_crowd);
        self.len -= 1;
        if account.waiting == 0 {
            self.lightest.remove(number);
        } else if starts {
            self.lightest.set(number, (account.used, 0));
        }
        self.reweigh(number);
    }

    /// Now and then fetches the work of those whose turns are near: they were served a round ago.
    #[inline(never)]
    fn note_turn<E: Ranked>(&mut self, nodes: &Nodes<E>, number: u32) {
        self.last_round.push_back(number);
        if self.last_round.len() >= self.lightest.len() + BATCH {
            self.last_round.drain(..self.last_round.len() - self.lightest.len());
            let near = self.last_round.iter().take(BATCH);
            nodes
                .fetch(near.filter_map(|&number| self.accounts.get(number as usize)?.lanes.first()?.front()));
        }
    }

    /// Notes that `new` has taken the place of `old`.
    pub(super) fn replace<E: Ranked>(&mut self, number: u32, standing: Standing, old: &E, new: &E) {
        let account = &mut self.accounts[number as usize];
        account.lane(standing).weight += new.weight() - old.weight();
        if new.claim() != old.claim() {
            account.claimed = account.claimed.wrapping_add(new.claim()).wrapping_sub(old.claim());
            self.reweigh(number);
        }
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
    pub(super) fn best<E: Ranked>(&self, nodes: &Nodes<E>) -> Option<u32> {
        self.accounts[self.lightest.first()? as usize].lanes.iter().find_map(|lane| lane.first(nodes))
    }

    /// The lightest tenant's work that is due first, whatever its standing.
    #[inline(always)]
    pub(super) fn earliest<E: Ranked>(&self, nodes: &Nodes<E>) -> Option<u32> {
        match &self.accounts[self.lightest.first()? as usize].lanes[..] {
            [only] => only.first(nodes),
            lanes => {
                lanes.iter().filter_map(|lane| lane.first(nodes)).min_by_key(|&node| nodes[node].order())
            }
        }
    }

    #[inline]
    pub(super) fn worst<E: Ranked>(&mut self, nodes: &Nodes<E>) -> Option<u32> {
        self.worst_lane()?.last(nodes)
    }

    /// The lane that ends in the [`worst`](Self::worst).
    #[inline(always)]
    pub(super) fn worst_lane(&mut self) -> Option<&mut Lane> {
        // Long enough to pay for making it again.
        if std::mem::replace(&mut self.heaviest_kept_for, 64 + 4 * self.lightest.len()) == 0 {
            self.weigh_all();
        }
        self.accounts[self.heaviest.first()? as usize].lanes.iter_mut().rfind(|lane| lane.len() > 0)
    }

    /// The number of the tenant's account, which is brought up to date.
    #[inline(always)]
    fn open(&mut self, tenant: u64) -> u32 {
        let number = self.by_tenant.get(&tenant).copied().unwrap_or_else(|| self.add_account(tenant));
        let account = &mut self.accounts[number as usize];
        let least = if account.waiting == 0 { self.front.saturating_sub(self.credit) } else { 0 };
        account.used = account.used.max(least);
        number
    }

    #[cold]
    fn add_account(&mut self, tenant: u64) -> u32 {
        if self.accounts.len() >= self.lightest.len() + MOST_IDLE_ACCOUNTS {
            self.forget_light_tenants();
        }
        let number =
            self.accounts.insert(Account { tenant, used: 0, claimed: 0, waiting: 0, lanes: SmallVec::new() });
        self.by_tenant.insert(tenant, number as u32);
        number as u32
    }

    fn rank(&mut self, number: u32) {
        let account = &self.accounts[number as usize];
        if account.waiting > 0 {
            self.lightest.set(number, (account.used, 0));
            self.reweigh(number);
        }
    }

    #[inline(always)]
    fn reweigh(&mut self, number: u32) {
        if self.heaviest_kept_for == 0 {
            return;
        }
        self.heaviest_kept_for -= 1;
        match &self.accounts[number as usize] {
            Account { waiting: 0, .. } => self.heaviest.remove(number),
            account => self.heaviest.set(number, account.heaviness()),
        }
    }

    #[cold]
    fn weigh_all(&mut self) {
        self.heaviest.clear();
        for number in self.lightest.members() {
            self.heaviest.set(number, self.accounts[number as usize].heaviness());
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
        (self.accounts.len(), lanes.map(Lane::capacity).sum())
    }
}

impl Account {
    #[inline(always)]
    fn heaviness(&self) -> Score {
        (!self.used.saturating_add(self.claimed), !self.waiting)
    }

    #[inline(always)]
    fn lane(&mut self, standing: Standing) -> &mut Lane {
        let index = self.lanes.iter().position(|lane| lane.standing == standing);
        let index = index.unwrap_or_else(|| self.add_lane(standing));
        &mut self.lanes[index]
    }

    #[cold]
    fn add_lane(&mut self, standing: Standing) -> usize {
        let index = self.lanes.partition_point(|lane| lane.standing < standing);
        self.lanes.reserve_exact(1);
        self.lanes.insert(index, Lane::new(standing));
        index
    }
}

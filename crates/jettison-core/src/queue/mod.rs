//! Waiting work, in the one order that says what is served first and what is shed first.
//!
//! Shed first is work that has expired or been superseded; then the lowest level; within it the tenant
//! that has used most; within that the lowest [`Standing`]; and then whatever could wait longest. Serving
//! takes the same order from the other end. The owner sets the bound, by shedding.

mod shares;

use std::collections::{BTreeSet, HashMap};

use foldhash::fast::FixedState;
use shares::Shares;
use slab::Slab;

use crate::{Level, PerLevel, Time, Work};

/// What sets work apart within one level and tenant. The greatest is shed first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Standing {
    pub(crate) retry: bool,
    pub(crate) new_task: bool,
    /// Costs within a factor of about four are equal, so that noise does not reorder them.
    pub(crate) cost_band: i8,
}

/// Standing, then the time by which it is due, then order of arrival.
type Place = (Standing, Time, u64);

/// Names one waiting request. It means nothing once that request has left the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    entry: usize,
    serial: u64,
}

#[derive(Debug)]
pub(crate) struct Entry<T> {
    pub(crate) work: Work,
    pub(crate) standing: Standing,
    /// Orders it among equals.
    pub(crate) due: Time,
    pub(crate) expires: Time,
    pub(crate) item: T,
}

#[derive(Debug)]
pub(crate) struct Queue<T> {
    entries: Slab<(Entry<T>, u64)>,
    levels: PerLevel<Shares>,
    expiries: BTreeSet<(Time, usize)>,
    /// The waiting entry for each (tenant, route, key).
    keyed: HashMap<(u64, u64, u64), usize, FixedState>,
    serial: u64,
}

fn key(work: &Work) -> Option<(u64, u64, u64)> {
    work.supersedes.map(|key| (work.tenant, work.route, key))
}

impl<T> Queue<T> {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            entries: Slab::new(),
            levels: PerLevel::from_fn(|_| Shares::new(seed)),
            expiries: BTreeSet::new(),
            keyed: HashMap::with_hasher(FixedState::with_seed(seed)),
            serial: 0,
        }
    }

    /// A queue whose tickets match nothing in a queue with another number.
    pub(crate) fn numbered(seed: u64, number: u16) -> Self {
        Self { serial: u64::from(number) << 48, ..Self::new(seed) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub(crate) fn len_of(&self, level: Level) -> usize {
        self.levels[level].len
    }

    pub(crate) fn push(&mut self, entry: Entry<T>) -> Ticket {
        self.serial += 1;
        let ticket = Ticket { entry: self.entries.vacant_key(), serial: self.serial };
        let work = &entry.work;
        self.levels[work.level].insert(work.tenant, (entry.standing, entry.due, ticket.serial), ticket.entry);
        if entry.expires != Time::NEVER {
            self.expiries.insert((entry.expires, ticket.entry));
        }
        self.keyed.extend(key(work).map(|key| (key, ticket.entry)));
        self.entries.insert((entry, ticket.serial));
        ticket
    }

    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<Entry<T>> {
        self.get(ticket)?;
        let (entry, serial) = self.entries.remove(ticket.entry);
        self.levels[entry.work.level].remove(entry.work.tenant, &(entry.standing, entry.due, serial));
        self.expiries.remove(&(entry.expires, ticket.entry));
        if let Some(key) = key(&entry.work) {
            self.keyed.remove(&key);
        }
        Some(entry)
    }

    pub(crate) fn get(&self, ticket: Ticket) -> Option<&Entry<T>> {
        self.entries.get(ticket.entry).filter(|(_, serial)| *serial == ticket.serial).map(|(entry, _)| entry)
    }

    fn ticket(&self, entry: usize) -> Ticket {
        Ticket { entry, serial: self.entries[entry].1 }
    }

    /// The waiting work that `work` replaces. Remove it before pushing `work`.
    pub(crate) fn superseded_by(&self, work: &Work) -> Option<Ticket> {
        self.keyed.get(&key(work)?).map(|&entry| self.ticket(entry))
    }

    pub(crate) fn next_expiry(&self) -> Option<(Time, Ticket)> {
        self.expiries.first().map(|&(at, entry)| (at, self.ticket(entry)))
    }

    pub(crate) fn postpone(&mut self, ticket: Ticket, expires: Time) {
        let (entry, _) = &mut self.entries[ticket.entry];
        self.expiries.remove(&(entry.expires, ticket.entry));
        entry.expires = expires;
        self.expiries.insert((expires, ticket.entry));
    }

    pub(crate) fn highest_level(&self) -> Option<Level> {
        Level::ALL.into_iter().find(|&level| self.len_of(level) > 0)
    }

    pub(crate) fn lowest_level(&self) -> Option<Level> {
        Level::ALL.into_iter().rfind(|&level| self.len_of(level) > 0)
    }

    pub(crate) fn best_of(&self, level: Level) -> Option<Ticket> {
        self.levels[level].best().map(|entry| self.ticket(entry))
    }

    pub(crate) fn worst_of(&self, level: Level) -> Option<Ticket> {
        self.levels[level].worst().map(|entry| self.ticket(entry))
    }

    /// Whether a newcomer is clearly worth more than the work that `ticket` names.
    pub(crate) fn outranks(&self, work: &Work, standing: Standing, ticket: Ticket) -> bool {
        let Some(other) = self.get(ticket) else { return false };
        if work.level != other.work.level {
            return work.level > other.work.level;
        }
        let shares = &self.levels[work.level];
        let (ours, theirs) = (shares.behind(work.tenant), shares.behind(other.work.tenant));
        // Tenants that take turns pass each other all the time. That is no reason to evict.
        if ours.abs_diff(theirs) > shares.credit / 4 { ours > theirs } else { standing < other.standing }
    }

    /// Whether the tenant has been using clearly less than its fair share of the level.
    pub(crate) fn is_light(&self, work: &Work) -> bool {
        let shares = &self.levels[work.level];
        shares.behind(work.tenant) > shares.credit / 2
    }

    /// Charges the tenant for work that starts now. A light tenant can save up `credit`, in the same unit.
    pub(crate) fn charge(&mut self, work: &Work, cost: u64, credit: u64) {
        self.levels[work.level].credit = credit;
        self.levels[work.level].start(work.tenant, cost);
    }

    /// Corrects a charge once the real cost is known.
    pub(crate) fn correct(&mut self, level: Level, tenant: u64, by: i64) {
        self.levels[level].correct(tenant, by);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_tenant_on_every_request_neither_grows_the_table_nor_clears_a_heavy_account() {
        let mut queue = Queue::<()>::new(1);
        let heavy = Work::default();
        (0..100).for_each(|_| queue.charge(&heavy, 1_000, 10_000));
        (1..200_000).for_each(|tenant| queue.charge(&Work { tenant, ..heavy }, 10, 10_000));
        assert!(queue.levels[heavy.level].accounts() <= 16_384);
        assert!(!queue.is_light(&heavy));
        assert!(queue.is_light(&Work { tenant: u64::MAX, ..heavy }));
    }
}

//! Waiting work, in the one order that says what is served first and what is shed first.
//!
//! Shed first is work that has expired or been superseded; then the lowest level; within it the tenant
//! that has used most; within that the lowest [`Standing`]; and then whatever could wait longest, or a
//! sample. Serving takes the same order from the other end. The owner sets the bound, by shedding.

mod entry;
mod expiries;
mod lane;
mod nodes;
mod ranking;
mod sample;
mod shares;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, hash_map};

pub(crate) use entry::Entry;
use expiries::Expiries;
use foldhash::fast::FixedState;
use nodes::Nodes;
pub(crate) use sample::Weighted;
use shares::Shares;

use crate::{Level, PerLevel, Time};

/// What sets work apart within one level and tenant. The greatest is shed first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Standing {
    pub(crate) retry: bool,
    pub(crate) new_task: bool,
    /// Costs within a factor of about four are equal, so that noise does not reorder them.
    pub(crate) cost_band: i8,
}

/// What the queue needs to know about the work that waits in it.
pub(crate) trait Ranked {
    /// Whether all are [`due`](Self::due) at once, which leaves equals in their order of arrival.
    const ARRIVES_IN_ORDER: bool = false;

    fn level(&self) -> Level;

    fn tenant(&self) -> u64;

    fn standing(&self) -> Standing;

    /// Orders it among equals.
    fn due(&self) -> Time {
        Time::ZERO
    }

    fn expires(&self) -> Time;

    /// Newer work with the same key supersedes it.
    fn key(&self) -> Option<Key>;

    /// Worker time that counts against its tenant already while it waits, in choosing whom to shed.
    fn claim(&self) -> u64 {
        0
    }

    /// How many pieces of work it stands for.
    fn weight(&self) -> f64 {
        1.0
    }
}

/// Tenant, route and the user's key.
pub(crate) type Key = (u64, u64, u64);

/// Names one waiting request. It means nothing once that request has left the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    serial: u64,
    node: u32,
}

/// The waiting work that has one key.
#[derive(Clone, Copy, Debug)]
struct Versions {
    newest: Ticket,
    /// Those with a lower serial number have been overtaken by a newer one.
    current_from: u64,
}

impl Versions {
    fn only(ticket: Ticket) -> Self {
        Self { newest: ticket, current_from: ticket.serial }
    }
}

#[derive(Debug)]
pub(crate) struct Queue<E> {
    nodes: Nodes<E>,
    levels: PerLevel<Shares>,
    /// A bit for each level at which something waits.
    occupied: u32,
    expiries: Expiries,
    keyed: HashMap<Key, Versions, FixedState>,
    serial: u64,
    ignores_rank: bool,
}

impl<E: Ranked> Queue<E> {
    pub(crate) fn new(seed: u64) -> Self {
        Self::numbered(seed, 0)
    }

    /// Tickets of queues with different numbers never match.
    pub(crate) fn numbered(seed: u64, number: u16) -> Self {
        Self {
            nodes: Nodes::new(),
            levels: PerLevel::from_fn(|_| Shares::new(seed)),
            occupied: 0,
            expiries: Expiries::new(),
            keyed: HashMap::with_hasher(FixedState::with_seed(seed)),
            serial: u64::from(number) << 48,
            ignores_rank: false,
        }
    }

    /// A queue that treats all work as one tenant's, at one level and of one standing.
    pub(crate) fn of_equals(seed: u64) -> Self {
        Self { ignores_rank: true, ..Self::new(seed) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.nodes.taken()
    }

    #[inline]
    pub(crate) fn len_of(&self, level: Level) -> usize {
        self.levels[level].len
    }

    #[inline]
    pub(crate) fn push(&mut self, entry: E) -> Ticket {
        self.push_from(&mut Some(entry))
    }

    /// Takes the entry out of `offered`, which must hold one. Unlike a move, this copies it only once.
    #[inline(always)]
    pub(crate) fn push_from(&mut self, offered: &mut Option<E>) -> Ticket {
        let entry = offered.as_ref().expect("an entry is offered");
        let ((level, tenant, standing), key) = (self.home(entry), entry.key());
        self.serial += 1;
        let ticket = Ticket { serial: self.serial, node: self.nodes.allocate() };
        self.expiries.watch(ticket.node, entry.expires());
        let node = &mut self.nodes[ticket.node];
        node.serial = ticket.serial;
        std::mem::swap(&mut node.entry, offered);
        self.levels[level].insert(&mut self.nodes, ticket.node, tenant, standing);
        self.occupied |= 1 << level as u32;
        if let Some(key) = key {
            self.keyed.entry(key).or_insert(Versions::only(ticket)).newest = ticket;
        }
        ticket
    }

    #[inline]
    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<E> {
        self.get(ticket)?;
        self.release(ticket, false).take()
    }

    /// Moves work that is known to be waiting into `removed`, which must be empty.
    #[inline(always)]
    pub(crate) fn remove_into(&mut self, ticket: Ticket, removed: &mut Option<E>) {
        std::mem::swap(self.release(ticket, false), removed);
    }

    /// The same for work that starts now, whose tenant is charged with its claim.
    #[inline(always)]
    pub(crate) fn serve_into(&mut self, ticket: Ticket, served: &mut Option<E>) {
        std::mem::swap(self.release(ticket, true), served);
    }

    /// Puts `entry` in the stead of the waiting work that it supersedes, which is returned. Among equals it
    /// inherits the place, or a key that changes often would never reach the front.
    pub(crate) fn replace(&mut self, ticket: Ticket, entry: E) -> Option<E> {
        let place = |entry: &E| (self.home(entry), entry.due());
        if self.get(ticket).map(place) != Some(place(&entry)) {
            let old = self.remove(ticket);
            self.push(entry);
            return old;
        }
        let ((level, _, standing), node) = (self.home(&entry), &mut self.nodes[ticket.node]);
        self.levels[level].replace(node.account, standing, node.waiting(), &entry);
        self.keyed.extend(entry.key().map(|key| (key, Versions::only(ticket))));
        self.expiries.watch(ticket.node, entry.expires());
        node.entry.replace(entry)
    }

    #[inline]
    pub(crate) fn get(&self, ticket: Ticket) -> Option<&E> {
        self.nodes.all.get(ticket.node as usize).filter(|node| node.serial == ticket.serial)?.entry.as_ref()
    }

    /// The newest waiting work that has this key.
    #[inline]
    pub(crate) fn newest_with(&self, key: Key) -> Option<Ticket> {
        self.keyed.get(&key).map(|versions| versions.newest)
    }

    /// Whether newer work with the same key has left before this.
    pub(crate) fn is_overtaken(&self, ticket: Ticket) -> bool {
        let is_behind =
            |key| self.keyed.get(&key).is_none_or(|versions| ticket.serial < versions.current_from);
        self.get(ticket).and_then(E::key).is_some_and(is_behind)
    }

    /// A time before which nothing expires. It may be that of work that has left, and so already past.
    #[inline]
    pub(crate) fn next_expiry(&self) -> Option<Time> {
        Some(self.expiries.soonest).filter(|&soonest| soonest != Time::NEVER && self.occupied != 0)
    }

    /// The work that expired first, if any has.
    #[inline]
    pub(crate) fn expired(&mut self, now: Time) -> Option<Ticket> {
        self.next_expiry().filter(|&soonest| soonest <= now)?;
        self.expiries.find(&self.nodes, now).map(|node| self.ticket(node))
    }

    #[inline]
    pub(crate) fn highest_level(&self) -> Option<Level> {
        self.occupied.checked_ilog2().map(|rank| Level::ALL[3 - rank as usize % 4])
    }

    #[inline]
    pub(crate) fn lowest_level(&self) -> Option<Level> {
        (self.occupied != 0).then(|| Level::ALL[3 - self.occupied.trailing_zeros() as usize % 4])
    }

    #[inline]
    pub(crate) fn best_of(&self, level: Level) -> Option<Ticket> {
        self.levels[level].best(&self.nodes).map(|node| self.ticket(node))
    }

    /// Like [`best_of`](Self::best_of), but a tenant's work keeps its order whatever its standing.
    #[inline(always)]
    pub(crate) fn earliest_of(&self, level: Level) -> Option<Ticket> {
        self.levels[level].earliest(&self.nodes).map(|node| self.ticket(node))
    }

    #[inline]
    pub(crate) fn worst_of(&mut self, level: Level) -> Option<Ticket> {
        self.levels[level].worst(&self.nodes).map(|node| self.ticket(node))
    }

    #[inline(always)]
    fn ticket(&self, node: u32) -> Ticket {
        Ticket { serial: self.nodes[node].serial, node }
    }

    #[inline(always)]
    fn home(&self, entry: &E) -> (Level, u64, Standing) {
        match self.ignores_rank {
            true => (Level::CriticalPlus, 0, Standing::default()),
            false => (entry.level(), entry.tenant(), entry.standing()),
        }
    }

    /// Frees the node of waiting work. The caller must take the entry out.
    #[inline(always)]
    fn release(&mut self, ticket: Ticket, starts: bool) -> &mut Option<E> {
        let entry = self.nodes[ticket.node].waiting();
        let (level, _, standing) = self.home(entry);
        if let Some(key) = entry.key() {
            self.forget(key, ticket);
        }
        self.levels[level].remove(&mut self.nodes, ticket.node, standing, starts);
        self.occupied &= !(u32::from(self.levels[level].len == 0) << level as u32);
        self.nodes.release(ticket.node);
        &mut self.nodes[ticket.node].entry
    }

    #[inline(never)]
    fn forget(&mut self, key: Key, ticket: Ticket) {
        let hash_map::Entry::Occupied(mut versions) = self.keyed.entry(key) else { return };
        let Versions { newest, current_from } = versions.get_mut();
        *current_from = ticket.serial.max(*current_from);
        if *newest == ticket {
            versions.remove();
        }
    }
}

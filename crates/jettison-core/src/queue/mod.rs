//! Waiting work, in the one order that says what is served first and what is shed first.
//!
//! Shed first is work that has expired or been superseded; then the lowest level; within it the tenant
//! that has used most; within that the lowest [`Standing`]; and then whatever could wait longest, or a
//! sample. Serving takes the same order from the other end. The owner sets the bound, by shedding.

mod line;
mod ranking;
mod sample;
mod shares;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, hash_map};

use foldhash::fast::FixedState;
use line::{Line, Spot};
pub(crate) use sample::Weighted;
use shares::{Place, Shares};

use crate::{Level, PerLevel, Time, Work};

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
    fn level(&self) -> Level;

    fn tenant(&self) -> u64;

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
#[derive(Clone, Copy, Debug, Eq)]
pub struct Ticket {
    level: Level,
    place: Place,
}

#[derive(Debug)]
pub(crate) struct Entry<T, W = Work> {
    pub(crate) work: W,
    pub(crate) standing: Standing,
    /// Orders it among equals.
    pub(crate) due: Time,
    pub(crate) expires: Time,
    pub(crate) item: T,
}

#[derive(Debug)]
struct Stored<T, W> {
    entry: Entry<T, W>,
    /// Where it is in `Queue::expiries`, if it expires.
    expiry_hint: u32,
}

#[derive(Debug)]
pub(crate) struct Queue<T, W = Work> {
    levels: PerLevel<Shares<T, W>>,
    len: usize,
    expiries: Line<Ticket>,
    /// The newest waiting entry for each key.
    keyed: HashMap<Key, Ticket, FixedState>,
    serial: u64,
    ignores_rank: bool,
}

impl<T, W: Ranked> Queue<T, W> {
    pub(crate) fn new(seed: u64) -> Self {
        Self::numbered(seed, 0)
    }

    /// Tickets of queues with different numbers never match.
    pub(crate) fn numbered(seed: u64, number: u16) -> Self {
        Self {
            levels: PerLevel::from_fn(|_| Shares::new(seed)),
            len: 0,
            expiries: Line::default(),
            keyed: HashMap::with_hasher(FixedState::with_seed(seed)),
            serial: u64::from(number) << 48,
            ignores_rank: false,
        }
    }

    /// A queue that treats all work as one tenant's, at one level.
    pub(crate) fn of_equals(seed: u64) -> Self {
        Self { ignores_rank: true, ..Self::new(seed) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn len_of(&self, level: Level) -> usize {
        self.levels[level].len
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, entry: Entry<T, W>) -> Ticket {
        self.serial += 1;
        self.len += 1;
        let (level, tenant) = self.home(&entry.work);
        let (standing, order, expires, key) =
            (entry.standing, (entry.due, self.serial), entry.expires, entry.work.key());
        let place = self.levels[level].insert(tenant, standing, order, Stored { entry, expiry_hint: 0 });
        let ticket = Ticket { level, place };
        self.watch_expiry(ticket, expires);
        if let Some(key) = key {
            self.keyed.insert(key, ticket);
        }
        ticket
    }

    #[inline]
    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<Entry<T, W>> {
        self.take(ticket, false)
    }

    /// Removes work that starts now, and charges its tenant with its claim.
    #[inline(always)]
    pub(crate) fn serve(&mut self, ticket: Ticket) -> Option<Entry<T, W>> {
        self.take(ticket, true)
    }

    /// Puts `entry` in the stead of the waiting work that it supersedes, which is returned. Among equals it
    /// inherits the place, or a key that changes often would never reach the front.
    pub(crate) fn replace(&mut self, ticket: Ticket, mut entry: Entry<T, W>) -> Option<Entry<T, W>> {
        if (self.home(&entry.work).0, entry.standing) != (ticket.level, ticket.place.standing) {
            let old = self.remove(ticket);
            self.push(entry);
            return old;
        }
        let expires = entry.expires;
        entry.due = ticket.place.spot.order.0;
        self.keyed.extend(entry.work.key().map(|key| (key, ticket)));
        let old = self.levels[ticket.level].replace(ticket.place, Stored { entry, expiry_hint: 0 });
        self.forget_expiry(ticket, old.entry.expires, old.expiry_hint);
        self.watch_expiry(ticket, expires);
        Some(old.entry)
    }

    #[inline]
    pub(crate) fn get(&self, ticket: Ticket) -> Option<&Entry<T, W>> {
        self.levels[ticket.level].get(ticket.place).map(|stored| &stored.entry)
    }

    /// The newest waiting work that has the same key as `work`.
    #[inline]
    pub(crate) fn superseded_by(&self, work: &W) -> Option<Ticket> {
        self.keyed.get(&work.key()?).copied()
    }

    #[inline]
    pub(crate) fn next_expiry(&self) -> Option<(Time, Ticket)> {
        let first = self.expiries.first()?;
        Some((first.order.0, *self.expiries.get(first)?))
    }

    pub(crate) fn postpone(&mut self, ticket: Ticket, expires: Time) {
        let Some(stored) = self.stored_mut(ticket) else { return };
        let (before, hint) = (std::mem::replace(&mut stored.entry.expires, expires), stored.expiry_hint);
        self.forget_expiry(ticket, before, hint);
        self.watch_expiry(ticket, expires);
    }

    #[inline]
    pub(crate) fn highest_level(&self) -> Option<Level> {
        Level::ALL.into_iter().find(|&level| self.len_of(level) > 0)
    }

    #[inline]
    pub(crate) fn lowest_level(&self) -> Option<Level> {
        Level::ALL.into_iter().rfind(|&level| self.len_of(level) > 0)
    }

    #[inline]
    pub(crate) fn best_of(&self, level: Level) -> Option<Ticket> {
        self.levels[level].best().map(|place| Ticket { level, place })
    }

    /// Like [`best_of`](Self::best_of), but a tenant's work keeps its order whatever its standing.
    #[inline(always)]
    pub(crate) fn earliest_of(&self, level: Level) -> Option<Ticket> {
        self.levels[level].earliest().map(|place| Ticket { level, place })
    }

    #[inline(always)]
    pub(crate) fn worst_of(&self, level: Level) -> Option<Ticket> {
        self.levels[level].worst().map(|place| Ticket { level, place })
    }

    #[inline]
    fn home(&self, work: &W) -> (Level, u64) {
        if self.ignores_rank { (Level::CriticalPlus, 0) } else { (work.level(), work.tenant()) }
    }

    #[inline(always)]
    fn take(&mut self, ticket: Ticket, starts: bool) -> Option<Entry<T, W>> {
        let Stored { entry, expiry_hint } = self.levels[ticket.level].remove(ticket.place, starts)?;
        self.len -= 1;
        self.forget_expiry(ticket, entry.expires, expiry_hint);
        if let Some(key) = entry.work.key()
            && let hash_map::Entry::Occupied(newest) = self.keyed.entry(key)
            && *newest.get() == ticket
        {
            newest.remove();
        }
        Some(entry)
    }

    #[inline]
    fn stored_mut(&mut self, ticket: Ticket) -> Option<&mut Stored<T, W>> {
        self.levels[ticket.level].lane_mut(ticket.place)?.line.get_mut(ticket.place.spot)
    }

    #[inline(always)]
    fn watch_expiry(&mut self, ticket: Ticket, expires: Time) {
        if expires != Time::NEVER {
            let hint = self.expiries.insert((expires, ticket.serial()), ticket);
            self.stored_mut(ticket).expect("it is waiting").expiry_hint = hint;
        }
    }

    #[inline(always)]
    fn forget_expiry(&mut self, ticket: Ticket, expires: Time, hint: u32) {
        if expires != Time::NEVER {
            self.expiries.remove(Spot { order: (expires, ticket.serial()), hint });
        }
    }
}

impl<T> Queue<T> {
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

impl Ticket {
    #[inline]
    fn serial(self) -> u64 {
        self.place.spot.order.1
    }
}

impl PartialEq for Ticket {
    /// The rest of a ticket only says where to look.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.serial() == other.serial()
    }
}

impl Ranked for Work {
    fn level(&self) -> Level {
        self.level
    }

    fn tenant(&self) -> u64 {
        self.tenant
    }

    fn key(&self) -> Option<Key> {
        self.supersedes.map(|key| (self.tenant, self.route, key))
    }
}

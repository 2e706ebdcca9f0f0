//! A request in a gate's queue, and the tenants' accounts as the gate keeps them.

use super::{Key, Queue, Ranked, Standing, Ticket};
use crate::{Level, Time, Work};

#[derive(Debug)]
pub(crate) struct Entry<T> {
    pub(crate) work: Work,
    pub(crate) standing: Standing,
    /// Orders it among equals.
    pub(crate) due: Time,
    pub(crate) expires: Time,
    pub(crate) item: T,
}

fn key_of(work: &Work) -> Option<Key> {
    work.supersedes.map(|key| (work.tenant, work.route, key))
}

impl<T> Ranked for Entry<T> {
    fn level(&self) -> Level {
        self.work.level
    }

    fn tenant(&self) -> u64 {
        self.work.tenant
    }

    fn standing(&self) -> Standing {
        self.standing
    }

    fn due(&self) -> Time {
        self.due
    }

    fn expires(&self) -> Time {
        self.expires
    }

    fn key(&self) -> Option<Key> {
        key_of(&self.work)
    }
}

impl<T> Queue<Entry<T>> {
    /// The newest waiting work that has the same key as `work`.
    #[inline]
    pub(crate) fn superseded_by(&self, work: &Work) -> Option<Ticket> {
        self.newest_with(key_of(work)?)
    }

    pub(crate) fn postpone(&mut self, ticket: Ticket, expires: Time) {
        if self.get(ticket).is_some()
            && let Some(entry) = &mut self.nodes[ticket.node].entry
        {
            entry.expires = expires;
            self.expiries.watch(ticket.node, expires);
        }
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

//! Where items wait: a plain ring if the policy needs no more, and otherwise the queue that the gate uses.

use fastrand::Rng;

use super::ring::Ring;
use super::{DropReason, Label, Labelled, Settings, WhenFull};
use crate::Time;
use crate::queue::{Queue, Ranked, Ticket};

#[derive(Debug)]
pub(super) enum Store<T> {
    Ring(Ring<T>),
    Ordered(Box<Ordered<T>>),
}

#[derive(Debug)]
pub(super) struct Ordered<T> {
    queue: Queue<Labelled<T>>,
    by_value: bool,
    /// Items that have a successor, the most recently superseded last. Some may have left since.
    stale: Vec<Ticket>,
    random: Rng,
}

impl<T> Store<T> {
    pub(super) fn new(settings: &Settings, seed: u64) -> Self {
        let by_value = settings.when_full == WhenFull::Shed;
        if !(by_value || settings.when_full == WhenFull::Sample || settings.keep_latest) {
            return Self::Ring(Ring::new());
        }
        let queue = if by_value { Queue::new(seed) } else { Queue::of_equals(seed) };
        Self::Ordered(Box::new(Ordered { queue, by_value, stale: Vec::new(), random: Rng::with_seed(seed) }))
    }

    #[inline(always)]
    pub(super) fn push(&mut self, offered: &mut Option<Labelled<T>>) {
        match self {
            Self::Ring(ring) => ring.push(offered),
            Self::Ordered(ordered) => ordered.push(offered),
        }
    }

    /// Moves the next item to deliver into `next`, which must be empty, and says whether a newer one with the
    /// same key has gone before it.
    #[inline(always)]
    pub(super) fn pop_into(&mut self, next: &mut Option<Labelled<T>>) -> bool {
        match self {
            Self::Ring(ring) => ring.pop_into(next),
            Self::Ordered(ordered) => return ordered.pop_into(next),
        }
        false
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Labelled<T>> {
        let mut next = None;
        self.pop_into(&mut next);
        next
    }

    /// Whether [`pop_expired`](Self::pop_expired) could find anything.
    #[inline(always)]
    pub(super) fn may_expire(&self) -> bool {
        match self {
            Self::Ring(ring) => ring.front().is_some_and(|label| label.deadline != Time::NEVER),
            Self::Ordered(ordered) => ordered.queue.next_expiry().is_some(),
        }
    }

    /// An expired item. A ring looks at its oldest only.
    #[inline]
    pub(super) fn pop_expired(&mut self, now: impl FnOnce() -> Time) -> Option<Labelled<T>> {
        match self {
            Self::Ring(ring) => ring.front()?.has_expired(now).then(|| self.pop())?,
            Self::Ordered(ordered) => {
                let ticket = ordered.queue.expired(now())?;
                ordered.queue.remove(ticket)
            }
        }
    }

    /// The newest waiting item with the same key, and its size.
    #[inline]
    pub(super) fn predecessor(&self, item: &Labelled<T>) -> Option<(Ticket, u32)> {
        let Self::Ordered(ordered) = self else { return None };
        let ticket = ordered.queue.newest_with(item.key()?)?;
        Some((ticket, ordered.queue.get(ticket)?.label.size))
    }

    /// Puts `item` in the stead of its predecessor, which is returned.
    pub(super) fn replace(&mut self, predecessor: Ticket, item: Labelled<T>) -> Option<Labelled<T>> {
        let Self::Ordered(ordered) = self else { return None };
        ordered.queue.replace(predecessor, item)
    }

    /// Whether everything that waits is worth more than an item with this label, by level alone.
    #[inline]
    pub(super) fn outranks(&self, label: &Label) -> bool {
        let Self::Ordered(ordered) = self else { return false };
        ordered.by_value
            && ordered.stale.is_empty()
            && ordered.queue.lowest_level().is_some_and(|lowest| lowest > label.level.get())
    }

    /// Moves the least valuable item that has not expired into `victim`, which must be empty.
    #[inline]
    pub(super) fn shed_into(&mut self, victim: &mut Option<Labelled<T>>) -> Option<DropReason> {
        let Self::Ordered(ordered) = self else { return None };
        ordered.shed_into(victim)
    }
}

impl<T> Ordered<T> {
    #[inline(never)]
    fn push(&mut self, offered: &mut Option<Labelled<T>>) {
        if let Some(key) = offered.as_ref().and_then(Ranked::key)
            && let Some(predecessor) = self.queue.newest_with(key).filter(|_| self.by_value)
        {
            if self.stale.len() > 2 * self.queue.len() + 16 {
                self.stale.retain(|&ticket| self.queue.get(ticket).is_some());
            }
            self.stale.push(predecessor);
        }
        self.queue.push_from(offered);
    }

    #[inline(never)]
    fn pop_into(&mut self, next: &mut Option<Labelled<T>>) -> bool {
        let Some(ticket) = self.queue.highest_level().and_then(|level| self.queue.earliest_of(level)) else {
            return false;
        };
        let is_overtaken = !self.stale.is_empty() && self.queue.is_overtaken(ticket);
        self.queue.serve_into(ticket, next);
        is_overtaken
    }

    #[inline(never)]
    fn shed_into(&mut self, victim: &mut Option<Labelled<T>>) -> Option<DropReason> {
        while let Some(ticket) = self.stale.pop() {
            *victim = self.remove_stale(ticket);
            if victim.is_some() {
                return Some(DropReason::Superseded);
            }
        }
        let lowest = self.queue.lowest_level()?;
        let (ticket, reason) = match self.queue.sample_out(lowest, &mut self.random) {
            Some(ticket) => (ticket, DropReason::Sampled),
            None => (self.queue.worst_of(lowest)?, DropReason::Overload),
        };
        self.queue.remove_into(ticket, victim);
        Some(reason)
    }

    /// Its successor moves up to its place.
    #[inline(never)]
    fn remove_stale(&mut self, ticket: Ticket) -> Option<Labelled<T>> {
        let successor = self.queue.newest_with(self.queue.get(ticket)?.key()?);
        match successor.and_then(|successor| self.queue.remove(successor)) {
            Some(successor) => self.queue.replace(ticket, successor),
            None => self.queue.remove(ticket),
        }
    }
}

//! Where items wait: a plain ring if the policy needs no more, and otherwise the queue that the gate uses.

use fastrand::Rng;

use super::ring::Ring;
use super::{DropReason, Label, Labelled, Settings, WhenFull};
use crate::Time;
use crate::queue::{Entry, Queue, Ranked, Standing, Ticket};

#[derive(Debug)]
pub(super) enum Store<T> {
    Ring(Ring<T>),
    Ordered(Box<Ordered<T>>),
}

#[derive(Debug)]
pub(super) struct Ordered<T> {
    queue: Queue<(), Labelled<T>>,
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

    /// Each kind takes the item out by itself, which spares the ring a copy.
    #[inline(always)]
    pub(super) fn push(&mut self, offered: &mut Option<Labelled<T>>) {
        match self {
            Self::Ring(ring) => {
                if let Some(item) = offered.take() {
                    ring.push(item);
                }
            }
            Self::Ordered(ordered) => ordered.push(offered),
        }
    }

    /// The next item, if it is in a ring and cannot have become worthless.
    #[inline(always)]
    pub(super) fn pop_plain(&mut self) -> Option<Labelled<T>> {
        let Self::Ring(ring) = self else { return None };
        if ring.front()?.deadline == Time::NEVER { ring.pop() } else { None }
    }

    /// The next item to deliver.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Labelled<T>> {
        match self {
            Self::Ring(ring) => ring.pop(),
            Self::Ordered(ordered) => ordered.pop(),
        }
    }

    /// Whether a newer item with the same key has gone before the next one.
    #[inline]
    pub(super) fn next_is_overtaken(&self) -> bool {
        matches!(self, Self::Ordered(ordered) if !ordered.stale.is_empty() && ordered.next_is_overtaken())
    }

    /// An expired item. A ring looks at its oldest only.
    #[inline]
    pub(super) fn pop_expired(&mut self, now: impl FnOnce() -> Time) -> Option<Labelled<T>> {
        match self {
            Self::Ring(ring) => ring.front()?.has_expired(now).then(|| ring.pop())?,
            Self::Ordered(ordered) => {
                let (_, ticket) = ordered.queue.next_expiry().filter(|&(at, _)| at <= now())?;
                ordered.queue.remove(ticket).map(|entry| entry.work)
            }
        }
    }

    /// The newest waiting item with the same key, and its size.
    #[inline]
    pub(super) fn predecessor(&self, item: &Labelled<T>) -> Option<(Ticket, u32)> {
        let Self::Ordered(ordered) = self else { return None };
        let ticket = ordered.queue.superseded_by(item)?;
        Some((ticket, ordered.queue.get(ticket)?.work.label.size))
    }

    /// Puts `item` in the stead of its predecessor, which is returned.
    pub(super) fn replace(&mut self, predecessor: Ticket, item: Labelled<T>) -> Option<Labelled<T>> {
        let Self::Ordered(ordered) = self else { return None };
        let entry = ordered.entry(item);
        ordered.queue.replace(predecessor, entry).map(|entry| entry.work)
    }

    /// Whether everything that waits is worth more than an item with this label, by level alone.
    #[inline]
    pub(super) fn outranks(&self, label: &Label) -> bool {
        let Self::Ordered(ordered) = self else { return false };
        ordered.by_value
            && ordered.stale.is_empty()
            && ordered.queue.lowest_level().is_some_and(|lowest| lowest > label.level.get())
    }

    /// Takes out the least valuable item that has not expired.
    #[inline]
    pub(super) fn shed(&mut self) -> Option<(Labelled<T>, DropReason)> {
        let Self::Ordered(ordered) = self else { return None };
        ordered.shed()
    }
}

impl<T> Ordered<T> {
    /// Equals are all due at once, which leaves them in their order of arrival.
    #[inline]
    fn entry(&self, work: Labelled<T>) -> Entry<(), Labelled<T>> {
        let cost_band = if self.by_value { (work.claim().ilog2() / 2) as i8 } else { 0 };
        let standing = Standing { cost_band, ..Standing::default() };
        Entry { standing, due: Time::ZERO, expires: work.label.deadline, work, item: () }
    }

    #[inline(never)]
    fn push(&mut self, offered: &mut Option<Labelled<T>>) {
        let Some(item) = offered.take() else { return };
        if self.by_value
            && let Some(predecessor) = self.queue.superseded_by(&item)
        {
            if self.stale.len() > 2 * self.queue.len() + 16 {
                self.stale.retain(|&ticket| self.queue.get(ticket).is_some());
            }
            self.stale.push(predecessor);
        }
        self.queue.push(self.entry(item));
    }

    #[inline(always)]
    fn next(&self) -> Option<Ticket> {
        self.queue.earliest_of(self.queue.highest_level()?)
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Labelled<T>> {
        self.queue.serve(self.next()?).map(|entry| entry.work)
    }

    #[inline(never)]
    fn next_is_overtaken(&self) -> bool {
        let next = self.next().and_then(|next| self.queue.get(next));
        next.is_some_and(|next| {
            next.work.label.key.is_some() && self.queue.superseded_by(&next.work).is_none()
        })
    }

    fn shed(&mut self) -> Option<(Labelled<T>, DropReason)> {
        while let Some(ticket) = self.stale.pop() {
            if let Some(item) = self.remove_stale(ticket) {
                return Some((item, DropReason::Superseded));
            }
        }
        let worst = self.queue.worst_of(self.queue.lowest_level()?)?;
        match self.queue.sample_out(worst, &mut self.random) {
            Some(entry) => Some((entry.work, DropReason::Sampled)),
            None => Some((self.queue.remove(worst)?.work, DropReason::Overload)),
        }
    }

    /// Its successor moves up to its place.
    #[inline(never)]
    fn remove_stale(&mut self, ticket: Ticket) -> Option<Labelled<T>> {
        let successor = self.queue.superseded_by(&self.queue.get(ticket)?.work);
        let old = match successor.and_then(|successor| self.queue.remove(successor)) {
            Some(successor) => self.queue.replace(ticket, successor),
            None => self.queue.remove(ticket),
        };
        old.map(|entry| entry.work)
    }
}

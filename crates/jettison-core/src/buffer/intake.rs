//! What becomes of an item that is sent.

use std::cell::LazyCell;

use super::{Buffer, DropReason, Dropped, Labelled, WhenFull};
use crate::queue::Ticket;
use crate::{Level, Time};

const OFFERED: &str = "an item was offered";

/// Why a buffer did not take an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// There is no room for it now.
    #[error("the buffer is full")]
    Full,
    /// The consumers have not granted a credit for it.
    #[error("the consumers have granted no more credits")]
    NoCredit,
    /// It would not fit even into an empty buffer.
    #[error("the item is larger than the buffer's bound in bytes, or than 4 GiB")]
    TooLarge,
    /// The buffer was closed, or has no consumer left.
    #[error("the buffer is closed")]
    Closed,
}

impl<T> Buffer<T> {
    /// Takes the item out of `offered`, though the policy may then drop it or another.
    ///
    /// A rejected item stays there, and is not counted yet. Offer it again if it
    /// [`should_wait`](Self::should_wait), or end its send with [`hand_back`](Self::hand_back) or
    /// [`cancel`](Self::cancel).
    #[inline(always)]
    pub fn push(
        &mut self,
        clock: impl Fn() -> Time,
        offered: &mut Option<Labelled<T>>,
        dropped: Dropped<'_, T>,
    ) -> Result<(), Rejection> {
        let Some(Labelled { label, .. }) = offered else { return Ok(()) };
        self.flow.step(&clock);
        if self.closed {
            return Err(Rejection::Closed);
        }
        if self.is_too_large(label.size) {
            return Err(Rejection::TooLarge);
        }
        if self.credits == Some(0) || !self.fits(label.size) || self.keep_latest {
            return self.push_with_care(clock, offered, dropped);
        }
        self.count_in(label);
        self.keep(offered);
        Ok(())
    }

    #[inline(never)]
    fn push_with_care(
        &mut self,
        clock: impl Fn() -> Time,
        offered: &mut Option<Labelled<T>>,
        dropped: Dropped<'_, T>,
    ) -> Result<(), Rejection> {
        let Labelled { label, .. } = offered.as_ref().expect(OFFERED);
        let now = LazyCell::new(clock);
        if self.store.may_expire() {
            self.expire_for(label.size, || *now, dropped);
        }
        let supersedes = label.key.is_some() && (self.keep_latest || self.when_full == WhenFull::Shed);
        let predecessor =
            offered.as_ref().filter(|_| supersedes).and_then(|item| self.store.predecessor(item));
        // An item that replaces another takes over its credit and its room.
        if self.credits == Some(0) && predecessor.is_none() {
            return Err(Rejection::NoCredit);
        }
        let mut refused = label.has_expired(|| *now).then_some(DropReason::Expired);
        let growth = label.size.saturating_sub(predecessor.map_or(0, |(_, size)| size));
        if refused.is_none() && !self.fits(growth) {
            self.flow.overflow();
            match self.when_full {
                WhenFull::Block | WhenFull::Fail => {
                    self.flow.jam();
                    return Err(Rejection::Full);
                }
                WhenFull::DropNewest => refused = Some(DropReason::Overload),
                _ if predecessor.is_none() && self.store.outranks(label) => {
                    refused = Some(DropReason::Overload)
                }
                _ => {}
            }
        }
        if let Some(reason) = refused {
            self.count_sent(label.level.get()).dropped[reason] += 1;
            dropped(offered, reason);
            return Ok(());
        }
        self.count_in(label);
        match predecessor {
            Some((ticket, _)) => self.supersede(ticket, offered, dropped),
            None => self.keep(offered),
        }
        self.shed_excess(dropped);
        Ok(())
    }

    /// Drops expired items until there is a credit and room for `size`.
    #[inline(never)]
    fn expire_for(&mut self, size: u32, now: impl Fn() -> Time, dropped: Dropped<'_, T>) {
        while (self.credits == Some(0) || !self.fits(size))
            && let expired @ Some(_) = &mut self.store.pop_expired(&now)
        {
            self.discard(expired, DropReason::Expired, dropped);
        }
    }

    #[inline(never)]
    fn supersede(&mut self, ticket: Ticket, offered: &mut Option<Labelled<T>>, dropped: Dropped<'_, T>) {
        let item = offered.take().expect(OFFERED);
        let old = self.store.replace(ticket, item).expect("the predecessor is waiting");
        self.count_out(&old.label);
        self.levels[old.label.level.get()].dropped[DropReason::Superseded] += 1;
        dropped(&mut Some(old), DropReason::Superseded);
    }

    #[inline(always)]
    fn keep(&mut self, offered: &mut Option<Labelled<T>>) {
        self.credits = self.credits.map(|credits| credits - 1);
        self.store.push(offered);
    }

    #[inline(always)]
    fn shed_excess(&mut self, dropped: Dropped<'_, T>) {
        let mut victim = None;
        while !self.fits(0) {
            let reason = match self.when_full {
                WhenFull::DropOldest => {
                    self.store.pop_into(&mut victim);
                    DropReason::Overload
                }
                _ => self.store.shed_into(&mut victim).expect("something takes up the room"),
            };
            self.discard(&mut victim, reason, dropped);
        }
    }

    /// Why this item must stand back while another sender has first call on the room and the credits. `None`
    /// if it would use neither.
    pub fn reason_to_yield(&self, item: &Labelled<T>) -> Option<Rejection> {
        let replaces = self.keep_latest && self.store.predecessor(item).is_some();
        let lacks_room = self.when_full == WhenFull::Block && self.credits != Some(0);
        (!self.closed && !self.is_too_large(item.label.size) && !replaces).then_some(if lacks_room {
            Rejection::Full
        } else {
            Rejection::NoCredit
        })
    }

    #[inline]
    fn is_too_large(&self, size: u32) -> bool {
        !(1..u32::MAX).contains(&size) || u64::from(size) > self.capacity
    }

    /// Whether a sender that is willing to wait should do so after this rejection.
    pub fn should_wait(&self, rejection: Rejection) -> bool {
        rejection == Rejection::NoCredit || rejection == Rejection::Full && self.when_full == WhenFull::Block
    }

    /// How many items of this size could be sent now with no sender left waiting. Zero once it is closed.
    #[inline]
    pub fn room_for(&self, size: u32) -> u64 {
        let free = match self.when_full {
            _ if self.closed => 0,
            WhenFull::Block => self.capacity - self.flow.totals.used,
            _ => self.capacity,
        };
        let room = if size > 1 { free / u64::from(size) } else { free };
        room.min(self.credits.unwrap_or(u64::MAX))
    }

    /// Notes that a producer is holding back because there is no room.
    pub fn hold_back(&mut self, clock: impl Fn() -> Time) {
        if !self.fits(1) {
            self.flow.step(clock);
            self.flow.jam();
        }
    }

    /// Counts a rejected item that goes back to its sender.
    pub fn hand_back(&mut self, level: Level) {
        self.count_sent(level).returned += 1;
    }

    /// Drops an item whose sender gave up before the buffer had taken it.
    pub fn cancel(&mut self, item: Labelled<T>, dropped: Dropped<'_, T>) {
        self.count_sent(item.label.level.get()).dropped[DropReason::Cancelled] += 1;
        dropped(&mut Some(item), DropReason::Cancelled);
    }
}

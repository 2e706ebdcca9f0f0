//! One send, from its first try until it is taken, handed back or cancelled.

use std::pin::Pin;
use std::task::{self, Poll};

use jettison_core::buffer::Dropped;

use super::item::Named;
use super::shared::{Offered, Shared, State};
use super::waiters::Wait;
use super::{Item, Rejection, SendError};
use crate::clock;

impl<T> State<T> {
    #[inline(always)]
    pub(super) fn offer(
        &mut self,
        item: &mut Offered<T>,
        wait: &Wait,
        dropped: Dropped<'_, Named<T>>,
    ) -> Result<(), Rejection> {
        if self.blocked.is_anothers_turn(wait)
            && let Some(reason) = item.as_ref().and_then(|item| self.core.reason_to_yield(item))
        {
            return Err(reason);
        }
        self.core.push(clock::now, item, dropped)
    }

    /// Counts a rejected item as going back to its sender.
    #[inline]
    pub(super) fn hand_back(&mut self, item: &Offered<T>) {
        if let Some(item) = item {
            self.core.hand_back(item.label.level.get());
        }
    }
}

/// Joins a rejection with the item that it left behind.
#[inline(always)]
pub(super) fn outcome<T>(sent: Result<(), Rejection>, item: &mut Offered<T>) -> Result<(), SendError<T>> {
    sent.map_err(|reason| SendError { item: Item(item.take().expect("a rejected item stays")), reason })
}

/// A send, or a wait for room, that is under way.
pub(super) struct Sending<T> {
    pub(super) item: Offered<T>,
    pub(super) wait: Wait,
}

impl<T> Sending<T> {
    #[inline(always)]
    pub(super) fn poll_send(
        &mut self,
        shared: &Shared<T>,
        cx: &mut task::Context<'_>,
    ) -> Poll<Result<(), SendError<T>>> {
        if !self.wait.has_begun() {
            shared.measure(&mut self.item);
        }
        let sent = shared.poll(
            cx,
            #[inline(always)]
            |state, dropped, waker| {
                let sent = state.offer(&mut self.item, &self.wait, dropped);
                if let (Err(reason), Some(item)) = (sent, &self.item) {
                    if state.core.should_wait(reason) {
                        state.blocked.insist(&self.wait);
                        state.blocked.park(&mut self.wait, item.label.size, waker);
                        return Poll::Pending;
                    }
                    state.hand_back(&self.item);
                }
                state.blocked.leave(&mut self.wait);
                Poll::Ready(sent)
            },
        );
        sent.map(|sent| outcome(sent, &mut self.item))
    }

    pub(super) fn poll_room(
        &mut self,
        shared: &Shared<T>,
        cx: &mut task::Context<'_>,
    ) -> Poll<Option<usize>> {
        shared.poll(cx, |state, _, waker| {
            let room = if state.blocked.is_anothers_turn(&self.wait) { 0 } else { state.core.room_for(1) };
            if room == 0 && !state.core.is_closed() {
                state.core.hold_back(clock::now);
                state.blocked.park(&mut self.wait, 1, waker);
                return Poll::Pending;
            }
            state.blocked.leave(&mut self.wait);
            Poll::Ready((room > 0).then(|| usize::try_from(room).unwrap_or(usize::MAX)))
        })
    }

    #[inline]
    pub(super) fn cancel(&mut self, shared: &Shared<T>) {
        if self.item.is_some() || self.wait.has_begun() {
            self.withdraw(shared);
        }
    }

    #[cold]
    fn withdraw(&mut self, shared: &Shared<T>) {
        shared.update(|state, dropped| {
            state.blocked.leave(&mut self.wait);
            if let Some(item) = self.item.take() {
                state.core.cancel(item, dropped);
            }
        });
    }
}

/// The future of a send. Dropping it cancels the send, polled or not.
pub(super) struct Guard<'a, T> {
    pub(super) shared: &'a Shared<T>,
    pub(super) sending: Sending<T>,
}

/// The item is never pinned.
impl<T> Unpin for Guard<'_, T> {}

impl<T> Future for Guard<'_, T> {
    type Output = Result<(), SendError<T>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let Self { shared, sending } = self.get_mut();
        sending.poll_send(shared, cx)
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.sending.cancel(self.shared);
    }
}

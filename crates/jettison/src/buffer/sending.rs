//! One send, from its first try until it is taken, handed back or cancelled.

use std::task::{self, Poll};

use jettison_core::buffer::Dropped;

use super::item::Named;
use super::shared::{Shared, State};
use super::waiters::Wait;
use super::{Item, SendError};
use crate::clock;

impl<T> State<T> {
    #[inline]
    pub(super) fn offer(
        &mut self,
        item: Item<T>,
        wait: &Wait,
        dropped: Dropped<'_, Named<T>>,
    ) -> Result<(), SendError<T>> {
        if self.blocked.is_anothers_turn(wait)
            && let Some(reason) = self.core.reason_to_yield(&item.0)
        {
            return Err(SendError { item, reason });
        }
        self.core
            .push(clock::now, item.0, dropped)
            .map_err(|(item, reason)| SendError { item: Item(item), reason })
    }
}

/// A send, or a wait for room, that is under way.
pub(super) struct Sending<T> {
    pub(super) item: Option<Item<T>>,
    pub(super) wait: Wait,
}

impl<T> Sending<T> {
    #[inline]
    pub(super) fn poll_send(
        &mut self,
        shared: &Shared<T>,
        cx: &mut task::Context<'_>,
    ) -> Poll<Result<(), SendError<T>>> {
        shared.poll(cx, |state, dropped, waker| {
            let Some(item) = self.item.take() else { return Poll::Ready(Ok(())) };
            match state.offer(item, &self.wait, dropped) {
                Err(SendError { item, reason }) if state.core.should_wait(reason) => {
                    state.blocked.insist(&self.wait);
                    state.blocked.park(&mut self.wait, item.0.label.size, waker);
                    self.item = Some(item);
                    Poll::Pending
                }
                sent => {
                    state.blocked.leave(&mut self.wait);
                    Poll::Ready(sent.inspect_err(|error| state.core.hand_back(error.item.level())))
                }
            }
        })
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
                state.core.cancel(item.0, dropped);
            }
        });
    }
}

/// Cancels a future's send when the future is dropped, polled or not.
pub(super) struct Guard<'a, T> {
    pub(super) shared: &'a Shared<T>,
    pub(super) sending: Sending<T>,
}

impl<T> Guard<'_, T> {
    #[inline]
    pub(super) fn poll_send(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), SendError<T>>> {
        self.sending.poll_send(self.shared, cx)
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.sending.cancel(self.shared);
    }
}

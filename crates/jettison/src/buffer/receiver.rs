use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::{fmt, iter};

use futures_core::Stream;
use jettison_core::buffer::{Buffer, Dropped};

use super::item::Named;
use super::shared::Shared;
use super::waiters::Wait;
use super::{BufferSnapshot, Claim, Item};
use crate::clock;

/// A consumer's end of a buffer, and a [`Stream`] of its items. Each item goes to one consumer.
///
/// No item is lost by cancelling a receive. When the last receiver is dropped, the buffer closes and what it
/// holds is reported as [`Closed`](super::DropReason::Closed).
pub struct Receiver<T> {
    shared: Arc<Shared<T>>,
    stream: Wait,
}

impl<T> Receiver<T> {
    pub(super) fn new(shared: Arc<Shared<T>>) -> Self {
        shared.update(|state, _| state.receivers += 1);
        Self { shared, stream: Wait::POLLED }
    }

    /// Waits for the next item. `None` means that the buffer is closed and empty.
    #[inline]
    pub fn recv(&self) -> impl Future<Output = Option<Item<T>>> {
        Guard { shared: &self.shared, wait: Wait::FUTURE }
    }

    /// The next item, if there is one now.
    #[inline]
    pub fn try_recv(&self) -> Option<Item<T>> {
        self.shared.update(|state, dropped| pop(&mut state.core, dropped))
    }

    /// Waits for an item, then appends up to `most` to `batch` and says how many. Zero means that the buffer
    /// is closed and empty, or that `most` is zero.
    pub async fn recv_many(&self, batch: &mut Vec<Item<T>>, most: usize) -> usize {
        if most == 0 {
            return 0;
        }
        let before = batch.len();
        let taken = self.wait_for(|core, dropped| {
            batch.extend(iter::from_fn(|| pop(core, dropped)).take(most));
            (batch.len() > before).then_some(batch.len() - before)
        });
        taken.await.unwrap_or(0)
    }

    /// Like [`recv`](Self::recv), but the buffer answers for the item until the [`Claim`] is finished. If the
    /// consumer panics or is cancelled first, the item is reported and its credit is not lost.
    pub async fn claim(&self) -> Option<Claim<T>> {
        let item = self.wait_for(|core, dropped| core.claim(clock::now, dropped)).await?;
        Some(Claim::new(self.shared.clone(), Item(item)))
    }

    /// Lets producers send this many more items, if the buffer was built with [`credits`](super::Builder::credits).
    pub fn grant(&self, credits: u64) {
        self.shared.update(|state, _| state.core.grant(credits));
    }

    /// Closes the buffer for every sender. What it holds can still be received.
    pub fn close(&self) {
        self.shared.close();
    }

    /// The buffer's fill, rates and counts.
    pub fn snapshot(&self) -> BufferSnapshot {
        self.shared.snapshot()
    }

    #[inline]
    fn wait_for<R>(
        &self,
        mut take: impl FnMut(&mut Buffer<Named<T>>, Dropped<'_, Named<T>>) -> Option<R>,
    ) -> impl Future<Output = Option<R>> {
        let mut guard = Guard { shared: &self.shared, wait: Wait::FUTURE };
        poll_fn(move |cx| {
            let guard = &mut guard;
            poll_take(guard.shared, &mut guard.wait, cx, &mut take)
        })
    }
}

#[inline(always)]
fn pop<T>(core: &mut Buffer<Named<T>>, dropped: Dropped<'_, Named<T>>) -> Option<Item<T>> {
    core.pop(clock::now, dropped).map(Item)
}

#[inline(always)]
fn poll_take<T, R>(
    shared: &Shared<T>,
    wait: &mut Wait,
    cx: &mut task::Context<'_>,
    take: impl FnOnce(&mut Buffer<Named<T>>, Dropped<'_, Named<T>>) -> Option<R>,
) -> Poll<Option<R>> {
    shared.poll(
        cx,
        #[inline(always)]
        |state, dropped, waker| {
            let taken = take(&mut state.core, dropped);
            if taken.is_none() && !state.core.is_closed() {
                state.idle.park(wait, 1, waker);
                return Poll::Pending;
            }
            state.idle.leave(wait);
            Poll::Ready(taken)
        },
    )
}

/// The future of a receive. Dropping it ends the wait.
struct Guard<'a, T> {
    shared: &'a Shared<T>,
    wait: Wait,
}

impl<T> Future for Guard<'_, T> {
    type Output = Option<Item<T>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let Self { shared, wait } = self.get_mut();
        poll_take(
            shared,
            wait,
            cx,
            #[inline(always)]
            |core, dropped| pop(core, dropped),
        )
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.wait.has_begun() {
            self.shared.update(|state, _| state.idle.leave(&mut self.wait));
        }
    }
}

impl<T> Stream for Receiver<T> {
    type Item = Item<T>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Item<T>>> {
        let Self { shared, stream } = self.get_mut();
        poll_take(shared, stream, cx, pop)
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self::new(self.shared.clone())
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.shared.update(|state, dropped| {
            state.idle.leave(&mut self.stream);
            state.receivers -= 1;
            if state.receivers == 0 {
                state.core.shut_down(dropped);
            }
        });
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}

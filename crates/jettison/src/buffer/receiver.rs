use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};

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
        let mut next = None;
        self.shared.update(|state, dropped| state.core.pop(clock::now, &mut next, dropped));
        next.map(Item)
    }

    /// Waits for an item, then appends up to `most` to `batch` and says how many. Zero means that the buffer
    /// is closed and empty, or that `most` is zero.
    pub async fn recv_many(&self, batch: &mut Vec<Item<T>>, most: usize) -> usize {
        if most == 0 {
            return 0;
        }
        let before = batch.len();
        let take = |core: &mut Buffer<_>, dropped: Dropped<'_, _>| {
            let pop = || {
                let mut next = None;
                core.pop(clock::now, &mut next, dropped);
                next.map(Item)
            };
            batch.extend(std::iter::from_fn(pop).take(most));
            batch.len() > before
        };
        self.wait_for(take).await;
        batch.len() - before
    }

    /// Like [`recv`](Self::recv), but the buffer answers for the item until the [`Claim`] is finished. If the
    /// consumer panics or is cancelled first, the item is reported and its credit is not lost.
    pub async fn claim(&self) -> Option<Claim<T>> {
        let mut next = None;
        let take = |core: &mut Buffer<_>, dropped: Dropped<'_, _>| {
            core.claim(clock::now, &mut next, dropped);
            next.is_some()
        };
        self.wait_for(take).await;
        Some(Claim::new(self.shared.clone(), Item(next?)))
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
    fn wait_for(
        &self,
        mut take: impl FnMut(&mut Buffer<Named<T>>, Dropped<'_, Named<T>>) -> bool,
    ) -> impl Future<Output = ()> {
        let mut guard = Guard { shared: &self.shared, wait: Wait::FUTURE };
        poll_fn(move |cx| {
            let guard = &mut guard;
            poll_take(guard.shared, &mut guard.wait, cx, &mut take)
        })
    }
}

#[inline(always)]
fn poll_pop<T>(shared: &Shared<T>, wait: &mut Wait, cx: &mut task::Context<'_>) -> Poll<Option<Item<T>>> {
    let mut next = None;
    ready!(poll_take(
        shared,
        wait,
        cx,
        #[inline(always)]
        |core, dropped| {
            core.pop(clock::now, &mut next, dropped);
            next.is_some()
        },
    ));
    Poll::Ready(next.map(Item))
}

/// Ready once `take` says that it took something, or the buffer is closed.
#[inline(always)]
fn poll_take<T>(
    shared: &Shared<T>,
    wait: &mut Wait,
    cx: &mut task::Context<'_>,
    take: impl FnOnce(&mut Buffer<Named<T>>, Dropped<'_, Named<T>>) -> bool,
) -> Poll<()> {
    shared.poll(
        cx,
        #[inline(always)]
        |state, dropped, waker| {
            if !take(&mut state.core, dropped) && !state.core.is_closed() {
                state.idle.park(wait, 1, waker);
                return Poll::Pending;
            }
            state.idle.leave(wait);
            Poll::Ready(())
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
        poll_pop(shared, wait, cx)
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.wait.has_begun() {
            stop_waiting(self.shared, &mut self.wait);
        }
    }
}

#[cold]
fn stop_waiting<T>(shared: &Shared<T>, wait: &mut Wait) {
    shared.update(|state, _| state.idle.leave(wait));
}

impl<T> Stream for Receiver<T> {
    type Item = Item<T>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Item<T>>> {
        let Self { shared, stream } = self.get_mut();
        poll_pop(shared, stream, cx)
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

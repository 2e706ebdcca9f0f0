use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};
use std::{error, fmt, mem};

use futures_sink::Sink;
use sync_wrapper::SyncWrapper;

use super::sending::{Guard, Sending, outcome};
use super::shared::Shared;
use super::waiters::Wait;
use super::{BufferSnapshot, Item, Rejection};

/// A producer's end of a buffer. When the last one is dropped, the buffer closes.
///
/// As a [`Sink`] it is ready only while there is room and credit, so it does not read ahead of the
/// consumers. Closing the sink is like dropping this sender: other senders go on.
pub struct Sender<T> {
    shared: Arc<Shared<T>>,
    /// The sink's own send. It holds an item only if another sender took the room after `poll_ready`.
    /// It is boxed so that a value can contain a sender of its own type, and made on first use.
    sink: SyncWrapper<Option<Box<Sending<T>>>>,
    has_left: bool,
}

/// An item that the buffer did not take, handed back.
pub struct SendError<T> {
    /// The item, to send again or to keep.
    pub item: Item<T>,
    /// Why it came back.
    pub reason: Rejection,
}

impl<T> Sender<T> {
    pub(super) fn new(shared: Arc<Shared<T>>) -> Self {
        shared.update(|state, _| state.senders += 1);
        Self { shared, sink: SyncWrapper::new(None), has_left: false }
    }

    /// Sends a value or an [`Item`]. It waits for room under [`Block`](super::WhenFull::Block), and for a
    /// credit under any policy. `Ok` means that the buffer answers for the item, which it may yet drop.
    ///
    /// If the future is dropped first, the item is reported as [`Cancelled`](super::DropReason::Cancelled).
    /// To keep it instead, wait for [`ready`](Self::ready) and then use [`try_send`](Self::try_send).
    #[inline(always)]
    pub fn send(&self, item: impl Into<Item<T>>) -> impl Future<Output = Result<(), SendError<T>>> {
        let item = Some(item.into().0);
        Guard { shared: &self.shared, sending: Sending { item, wait: Wait::FUTURE } }
    }

    /// Sends without waiting. Where [`send`](Self::send) would wait, the item comes back.
    #[inline]
    pub fn try_send(&self, item: impl Into<Item<T>>) -> Result<(), SendError<T>> {
        let item = &mut Some(item.into().0);
        self.shared.measure(item);
        let sent = self.shared.update(|state, dropped| {
            state.offer(item, &Wait::FUTURE, dropped).inspect_err(|_| state.hand_back(item))
        });
        outcome(sent, item)
    }

    /// Waits until a send would not have to, and says how many items would not (bytes, for a bound in bytes).
    /// A source reads no more than that. Nothing is reserved, so other senders may use the room first.
    ///
    /// `None` means that the buffer is closed.
    pub async fn ready(&self) -> Option<usize> {
        let mut guard = Guard { shared: &self.shared, sending: Sending { item: None, wait: Wait::FUTURE } };
        poll_fn(|cx| guard.sending.poll_room(&self.shared, cx)).await
    }

    /// Closes the buffer for every sender. What it holds can still be received.
    pub fn close(&self) {
        self.shared.close();
    }

    /// The buffer's fill, rates and counts.
    pub fn snapshot(&self) -> BufferSnapshot {
        self.shared.snapshot()
    }

    /// Takes snapshots for as long as the buffer exists, without keeping it open.
    pub(crate) fn observer(&self) -> impl Fn() -> Option<BufferSnapshot> + use<T> {
        let shared = Arc::downgrade(&self.shared);
        move || Some(shared.upgrade()?.snapshot())
    }

    fn sink(&mut self) -> (&Shared<T>, &mut Sending<T>) {
        let unused = || Box::new(Sending { item: None, wait: Wait::POLLED });
        (&self.shared, self.sink.get_mut().get_or_insert_with(unused))
    }

    fn leave(&mut self) {
        if let Some(sink) = self.sink.get_mut() {
            sink.cancel(&self.shared);
        }
        if !mem::replace(&mut self.has_left, true) {
            self.shared.update(|state, _| {
                state.senders -= 1;
                if state.senders == 0 {
                    state.core.close();
                }
            });
        }
    }
}

impl<T> Sink<Item<T>> for Sender<T> {
    type Error = SendError<T>;

    /// A closed buffer counts as ready, so that `start_send` can hand the item back.
    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Result<(), SendError<T>>> {
        ready!(self.as_mut().poll_flush(cx))?;
        let (shared, sink) = self.get_mut().sink();
        sink.poll_room(shared, cx).map(|_| Ok(()))
    }

    fn start_send(self: Pin<&mut Self>, item: Item<T>) -> Result<(), SendError<T>> {
        let has_left = self.has_left;
        let (shared, sink) = self.get_mut().sink();
        let item = &mut Some(item.0);
        shared.measure(item);
        let sent = shared.update(|state, dropped| {
            let sent = match (has_left, &sink.item) {
                (true, _) => Err(Rejection::Closed),
                (false, Some(_)) => Err(Rejection::Full),
                (false, None) => state.offer(item, &sink.wait, dropped),
            };
            if sink.item.is_none() && sent.is_err_and(|reason| state.core.should_wait(reason)) {
                sink.item = item.take();
                return Ok(());
            }
            sent.inspect_err(|_| state.hand_back(item))
        });
        outcome(sent, item)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Result<(), SendError<T>>> {
        let (shared, sink) = self.get_mut().sink();
        if sink.item.is_some() { sink.poll_send(shared, cx) } else { Poll::Ready(Ok(())) }
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Result<(), SendError<T>>> {
        let flushed = ready!(self.as_mut().poll_flush(cx));
        self.leave();
        Poll::Ready(flushed)
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self::new(self.shared.clone())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.leave();
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}

/// Leaves the item out, as errors end up in logs.
impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendError").field("reason", &self.reason).finish_non_exhaustive()
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason.fmt(f)
    }
}

impl<T> error::Error for SendError<T> {}

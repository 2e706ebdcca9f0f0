//! A request's body, kept in memory if it is small and at hand, so that it can be sent again.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};
use jettison_core::Time;
use tower::BoxError;

use crate::clock;

/// Reading ahead stops at this size. A body that is longer is streamed, and never sent twice.
const MOST_KEPT: usize = 64 * 1024;

/// A request's body, as the service behind a [`ClientLayer`](super::ClientLayer) receives it.
pub struct CallBody<B> {
    kept: Bytes,
    rest: Option<Box<Rest<B>>>,
}

struct Rest<B> {
    /// Trailers or an error that were met while reading ahead.
    met: Option<Result<Frame<Bytes>, BoxError>>,
    body: B,
    upload: Arc<Upload>,
}

/// How a streamed body is getting on.
#[derive(Default)]
pub(super) struct Upload {
    /// When the transport last got a piece of it, or `NEVER` while the transport waits for the next.
    moved: AtomicU64,
    failed: AtomicBool,
}

impl Upload {
    /// Since when the next step has been the destination's. That is now if it is the caller's.
    pub(super) fn idle_since(&self) -> Time {
        Time::from_nanos(self.moved.load(Relaxed)).min(clock::now())
    }

    /// Whether the body broke off, which is no fault of the destination's.
    pub(super) fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }
}

impl<B> CallBody<B> {
    /// A second body with the same content, unless this one is streamed.
    pub(super) fn try_clone(&self) -> Option<Self> {
        self.rest.is_none().then(|| Self { kept: self.kept.clone(), rest: None })
    }

    /// The progress of a body that is streamed.
    pub(super) fn upload(&self) -> Option<Arc<Upload>> {
        self.rest.as_ref().map(|rest| rest.upload.clone())
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> CallBody<B> {
    /// Waits only for a body that is declared to be small, since a stream may be waiting for the answer.
    pub(super) async fn read_ahead(mut body: B) -> Self {
        let is_small = body.size_hint().upper().is_some_and(|most| most <= MOST_KEPT as u64);
        let (mut kept, mut met) = (Bytes::new(), None);
        while !body.is_end_stream() {
            let next = poll_fn(|cx| match Pin::new(&mut body).poll_frame(cx) {
                Poll::Pending if is_small => Poll::Pending,
                polled => Poll::Ready(polled.map_err(Into::into)),
            });
            match next.await {
                Poll::Ready(None) => break,
                Poll::Ready(Some(Ok(frame))) => match frame.into_data() {
                    Ok(data) if kept.is_empty() => kept = data,
                    Ok(data) => {
                        let mut joined = BytesMut::from(kept);
                        joined.extend_from_slice(&data);
                        kept = joined.freeze();
                    }
                    Err(trailers) => met = Some(Ok(trailers)),
                },
                Poll::Ready(error) => met = error,
                Poll::Pending => return Self::streamed(kept, None, body),
            }
            if met.is_some() || kept.len() > MOST_KEPT && !body.is_end_stream() {
                return Self::streamed(kept, met, body);
            }
        }
        Self { kept, rest: None }
    }

    pub(super) fn streamed(kept: Bytes, met: Option<Result<Frame<Bytes>, BoxError>>, body: B) -> Self {
        Self { kept, rest: Some(Box::new(Rest { met, body, upload: Arc::default() })) }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Body for CallBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if !self.kept.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.kept)))));
        }
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let next = match rest.met.take() {
            None => Pin::new(&mut rest.body).poll_frame(cx).map_err(Into::into),
            met => Poll::Ready(met),
        };
        let has_failed = matches!(next, Poll::Ready(Some(Err(_))));
        let moved = if next.is_pending() || has_failed { Time::NEVER } else { clock::now() };
        rest.upload.moved.store(moved.as_nanos(), Relaxed);
        rest.upload.failed.fetch_or(has_failed, Relaxed);
        next
    }

    fn is_end_stream(&self) -> bool {
        self.kept.is_empty()
            && self.rest.as_ref().is_none_or(|rest| rest.met.is_none() && rest.body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let kept = self.kept.len() as u64;
        match self
            .rest
            .as_ref()
            .map_or(Some(0), |rest| rest.body.size_hint().exact().filter(|_| rest.met.is_none()))
        {
            Some(rest) => SizeHint::with_exact(rest.saturating_add(kept)),
            None => SizeHint::new(),
        }
    }
}

impl<B> Default for CallBody<B> {
    fn default() -> Self {
        Self { kept: Bytes::new(), rest: None }
    }
}

impl<B> From<Bytes> for CallBody<B> {
    fn from(kept: Bytes) -> Self {
        Self { kept, rest: None }
    }
}

impl<B> fmt::Debug for CallBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallBody").finish_non_exhaustive()
    }
}

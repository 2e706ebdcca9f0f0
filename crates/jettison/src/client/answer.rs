//! An answer's body, which counts as in flight until it ends.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::link::Streaming;

/// A body up to this size arrives with its head, or close behind.
const SMALL_BODY: u64 = 16 * 1024;

pin_project_lite::pin_project! {
    /// The destination's response body, or the text that a call gets when it is held back.
    pub struct AnswerBody<R> {
        #[pin]
        inner: Option<R>,
        streaming: Option<Streaming>,
        own: Option<Bytes>,
    }
}

/// Whether a body may keep its connection or stream busy for a while.
#[inline]
pub(super) fn may_last(most_bytes: Option<u64>) -> bool {
    most_bytes.is_none_or(|most| most > SMALL_BODY)
}

impl<R> AnswerBody<R> {
    #[inline]
    pub(super) fn relayed(inner: R, streaming: Option<Streaming>) -> Self {
        Self { inner: Some(inner), streaming, own: None }
    }

    pub(super) fn own(text: Option<Bytes>) -> Self {
        Self { inner: None, streaming: None, own: text }
    }
}

impl<R: Body<Data = Bytes>> Body for AnswerBody<R> {
    type Data = Bytes;
    type Error = R::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, R::Error>>> {
        let this = self.project();
        let Some(mut inner) = this.inner.as_pin_mut() else {
            return Poll::Ready(this.own.take().map(|text| Ok(Frame::data(text))));
        };
        let next = ready!(inner.as_mut().poll_frame(cx));
        this.streaming
            .take_if(|_| !matches!(&next, Some(Ok(frame)) if frame.is_data()) || inner.is_end_stream());
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().map_or(self.own.is_none(), Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let own = || SizeHint::with_exact(self.own.as_ref().map_or(0, |text| text.len() as u64));
        self.inner.as_ref().map_or_else(own, Body::size_hint)
    }
}

impl<R> Default for AnswerBody<R> {
    fn default() -> Self {
        Self::own(None)
    }
}

impl<R> fmt::Debug for AnswerBody<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnswerBody").finish_non_exhaustive()
    }
}

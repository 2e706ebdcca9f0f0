//! The bodies that pass through the layer. They change nothing, and report who is waiting on whom.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use jettison_core::Outcome;
use pin_project_lite::pin_project;

use super::exchange::{Exchange, Followed, Link};
use super::verdict::grpc_outcome;
use crate::clock;
use crate::context::within;

pin_project! {
    /// A request's body, as the service behind a [`ServerLayer`](super::ServerLayer) receives it.
    pub struct RequestBody<B> {
        #[pin]
        inner: B,
        upload: Option<Upload>,
    }
}

/// Dropped when the service has read all of the body that it will.
struct Upload {
    link: Link,
    is_waiting: bool,
    has_waited: bool,
}

impl<B> RequestBody<B> {
    #[inline]
    pub(super) fn new(inner: B, link: Option<Link>) -> Self {
        Self { inner, upload: link.map(|link| Upload { link, is_waiting: false, has_waited: false }) }
    }
}

impl<B: Body> Body for RequestBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let mut this = self.project();
        let poll = this.inner.as_mut().poll_frame(cx);
        if let Some(upload) = this.upload {
            match &poll {
                Poll::Pending => upload.set_waiting(true),
                Poll::Ready(Some(Ok(frame))) if frame.is_data() && !this.inner.is_end_stream() => {
                    upload.set_waiting(false);
                }
                Poll::Ready(_) => *this.upload = None,
            }
        }
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

impl Upload {
    fn set_waiting(&mut self, is_waiting: bool) {
        if self.is_waiting != is_waiting {
            (self.is_waiting, self.has_waited) = (is_waiting, true);
            self.link.report(if is_waiting { Exchange::on_upload_wait } else { Exchange::on_upload_data });
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if self.has_waited {
            self.link.report(Exchange::on_upload_end);
        }
    }
}

impl<B: Default> Default for RequestBody<B> {
    fn default() -> Self {
        Self::new(B::default(), None)
    }
}

impl<B> fmt::Debug for RequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").finish_non_exhaustive()
    }
}

pin_project! {
    /// The inner service's response body, or the text of a refusal.
    pub struct ResponseBody<R> {
        #[pin]
        source: Source<R>,
    }
}

pin_project! {
    #[project = SourceProjection]
    enum Source<R> {
        Relayed { #[pin] inner: R, followed: Option<Followed>, context: Option<Box<Option<crate::Context>>> },
        Own { text: Option<Bytes> },
    }
}

impl<R> ResponseBody<R> {
    #[inline]
    pub(super) fn relayed(inner: R, followed: Option<Followed>) -> Self {
        Self { source: Source::Relayed { inner, followed, context: None } }
    }

    #[inline]
    pub(super) fn is_followed(&self) -> bool {
        matches!(self.source, Source::Relayed { followed: Some(_), .. })
    }

    /// Whether the request keeps its slot until this body ends, as a gRPC call or a stream that is the work does.
    pub fn holds_slot(&self) -> bool {
        matches!(&self.source, Source::Relayed { followed: Some(exchange), .. } if exchange.holds_slot())
    }

    /// A body that is still being made may call other services, so it keeps the request's context.
    pub(super) fn inherit(&mut self, inherited: crate::Context) {
        if let Source::Relayed { context, .. } = &mut self.source {
            *context = Some(Box::new(Some(inherited)));
        }
    }

    pub(crate) fn own(text: Option<Bytes>) -> Self {
        Self { source: Source::Own { text } }
    }
}

impl<R: Body<Data = Bytes>> Body for ResponseBody<R> {
    type Data = Bytes;
    type Error = R::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, R::Error>>> {
        let (mut inner, followed, context) = match self.project().source.project() {
            SourceProjection::Relayed { inner, followed, context } => (inner, followed, context),
            SourceProjection::Own { text } => {
                return Poll::Ready(text.take().map(|text| Ok(Frame::data(text))));
            }
        };
        let Some(exchange) = followed else { return inner.poll_frame(cx) };

        // Read before the poll, as a body may do its work inside it.
        let asked = clock::now();
        let poll = within(context.as_deref_mut().unwrap_or(&mut None), || inner.as_mut().poll_frame(cx));
        let (chunk, end) = match &poll {
            Poll::Pending => (None, None),
            Poll::Ready(None) => (None, Some(Outcome::Served)),
            Poll::Ready(Some(Err(_))) => (None, Some(Outcome::Unmeasured)),
            Poll::Ready(Some(Ok(frame))) => match frame.trailers_ref() {
                Some(trailers) => (None, grpc_outcome(trailers).or(Some(Outcome::Served))),
                None => (frame.data_ref(), inner.is_end_stream().then_some(Outcome::Served)),
            },
        };
        let now = if poll.is_ready() { clock::now() } else { asked };
        exchange.update(|exchange| {
            exchange.on_read(asked);
            chunk.into_iter().for_each(|chunk| exchange.on_chunk(now, chunk));
            end.into_iter().for_each(|outcome| exchange.on_end(now, outcome));
        });
        followed.take_if(|_| end.is_some());
        poll
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Relayed { inner, .. } => inner.is_end_stream(),
            Source::Own { text } => text.is_none(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Relayed { inner, .. } => inner.size_hint(),
            Source::Own { text } => SizeHint::with_exact(text.as_ref().map_or(0, |text| text.len() as u64)),
        }
    }
}

impl<R> Default for ResponseBody<R> {
    fn default() -> Self {
        Self::own(None)
    }
}

impl<R> fmt::Debug for ResponseBody<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

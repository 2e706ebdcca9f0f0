//! A request's body on its way in from the caller.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::EXPECT;
use http::{Request, Version};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use jettison::wire::Protocol;
use tokio::time::{Sleep, sleep, timeout};

use super::connection::Busy;
use super::failure::BoxError;

/// An unwanted HTTP/1 body up to this size is read and dropped, which costs less than a new connection.
const WORTH_DISCARDING: u64 = 64 * 1024;
const DISCARD_TIME: Duration = Duration::from_secs(2);

/// Empty once the body has ended, and for a request that has none.
pub struct Upload(Option<Box<Unfinished>>);

struct Unfinished {
    body: Incoming,
    busy: Busy,
    http1: bool,
    /// The caller sends nothing until the body is first polled.
    awaits_continue: bool,
    /// A gRPC stream may rightly be silent for any length of time.
    may_pause: bool,
    stall: Option<Pin<Box<Sleep>>>,
}

impl Upload {
    pub fn wrap(mut request: Request<Incoming>, busy: &Busy) -> Request<Self> {
        if request.body().is_end_stream() {
            return request.map(|_| Self(None));
        }
        // This hop meets the expectation, when the gate has let the request through.
        let awaits_continue = request.headers_mut().remove(EXPECT).is_some();
        let may_pause = Protocol::of(request.headers()) == Protocol::Grpc;
        let http1 = request.version() < Version::HTTP_2;
        request.map(|body| {
            Self(Some(Box::new(Unfinished {
                body,
                busy: busy.clone(),
                http1,
                awaits_continue,
                may_pause,
                stall: None,
            })))
        })
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(upload) = &mut self.0 else { return Poll::Ready(None) };
        upload.awaits_continue = false;
        match Pin::new(&mut upload.body).poll_frame(cx) {
            Poll::Pending if upload.may_pause => Poll::Pending,
            Poll::Pending => {
                let patience = upload.busy.worker.settings().connections.idle_timeout;
                let stall = upload.stall.get_or_insert_with(|| Box::pin(sleep(patience)));
                stall.as_mut().poll(cx).map(|()| Some(Err("the caller stopped sending".into())))
            }
            Poll::Ready(Some(Err(error))) => Poll::Ready(Some(Err(error.into()))),
            Poll::Ready(Some(Ok(frame))) => {
                upload.stall = None;
                if frame.is_trailers() || upload.body.is_end_stream() {
                    self.0 = None;
                }
                Poll::Ready(Some(Ok(frame)))
            }
            Poll::Ready(None) => {
                self.0 = None;
                Poll::Ready(None)
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or_else(|| SizeHint::with_exact(0), |upload| upload.body.size_hint())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some(upload) = self.0.take().filter(|upload| upload.http1) else { return };
        let is_small = upload.body.size_hint().exact().is_some_and(|left| left <= WORTH_DISCARDING);
        if is_small && !upload.awaits_continue && upload.stall.is_none() {
            upload.busy.worker.clone().spawn(discard(upload));
        } else {
            upload.busy.abandon_input();
        }
    }
}

async fn discard(mut upload: Box<Unfinished>) {
    let reading = async { while let Some(Ok(_)) = upload.body.frame().await {} };
    if timeout(DISCARD_TIME, reading).await.is_err() {
        upload.busy.abandon_input();
    }
}

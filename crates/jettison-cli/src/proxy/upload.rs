//! A request's body on its way in from the caller.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::EXPECT;
use http::{Request, Version};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Either};
use hyper::body::Incoming;
use jettison::wire::Protocol;
use tokio::time::timeout;

use super::alarm::{Alarm, Tick};
use super::connection::Busy;
use super::failure::BoxError;
use super::http2::Received;

/// An unwanted HTTP/1 body up to this size is read and dropped, which costs less than a new connection.
const WORTH_DISCARDING: u64 = 64 * 1024;
const DISCARD_TIME: Duration = Duration::from_secs(2);

/// A request's body as HTTP/1 or HTTP/2 delivers it.
pub type Arriving = Either<Incoming, Received>;

/// When the upstream last took some of a body. `None` while it waits for the caller to send more.
pub type Progress = Rc<Cell<Option<Tick>>>;

/// Empty once the body has ended, and for a request that has none.
pub struct Upload(Option<Box<Unfinished>>);

struct Unfinished {
    body: Arriving,
    busy: Busy,
    http1: bool,
    /// The caller sends nothing until the body is first polled.
    awaits_continue: bool,
    /// A gRPC stream may rightly be silent for any length of time.
    may_pause: bool,
    stall: Alarm,
    progress: Progress,
}

impl Upload {
    pub fn wrap(mut request: Request<Arriving>, busy: &Busy) -> Request<Self> {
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
                stall: Alarm::default(),
                progress: Rc::new(Cell::new(Some(Tick::now()))),
            })))
        })
    }

    pub fn progress(&self) -> Option<Progress> {
        self.0.as_ref().map(|upload| upload.progress.clone())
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
        let poll = Pin::new(&mut upload.body).poll_frame(cx);
        upload.progress.set(poll.is_ready().then(Tick::now));
        match poll {
            Poll::Pending if upload.may_pause => Poll::Pending,
            Poll::Pending => {
                let patience = upload.busy.worker.settings().connections.idle_timeout;
                upload.stall.poll_after(cx, patience).map(|()| Some(Err("the caller stopped sending".into())))
            }
            Poll::Ready(Some(Err(error))) => Poll::Ready(Some(Err(error))),
            Poll::Ready(Some(Ok(frame))) => {
                upload.stall.reset();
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
        let Some(upload) = self.0.take() else { return };
        upload.progress.set(Some(Tick::now()));
        if !upload.http1 {
            return;
        }
        let is_small = upload.body.size_hint().exact().is_some_and(|left| left <= WORTH_DISCARDING);
        if is_small && !upload.awaits_continue && !upload.stall.is_set() {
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

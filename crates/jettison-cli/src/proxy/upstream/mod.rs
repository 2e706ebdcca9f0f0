//! One thread's connections to the upstream, and sending a request over the right one.

mod dial;
mod http1;
mod http2;
mod life;
mod redial;
mod spare;
mod tape;

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::UPGRADE;
use http::{Request, Response, Version};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use jettison::policy::UpstreamProtocol;
use jettison::wire::Protocol;

use self::dial::Dialer;
pub use self::dial::Target;
pub use self::http1::MAX_IDLE;
pub use self::http2::RESPONSE_WINDOW;
pub use self::tape::REPLAY_BYTES;
use super::failure::Failure;
use super::ration::Ration;
use super::roster::Roster;
use super::upload::Upload;

/// A request's body once it has passed the gate, or the client layer on its way to a dependency.
pub type Admitted =
    http_body_util::Either<jettison::RequestBody<Upload>, jettison::client::CallBody<Incoming>>;

pub type Sending = Pin<Box<dyn Future<Output = Result<Response<Download>, Failure>>>>;

pub struct Upstream {
    dialer: Dialer,
    http1: Rc<http1::Pool>,
    http2: http2::Pool,
    /// A TLS upstream was offered both protocols, and chose HTTP/1.1.
    declined_http2: Cell<bool>,
}

impl Upstream {
    pub fn new(target: Arc<Target>, callers: Arc<Roster>) -> Self {
        Self {
            dialer: Dialer::new(target, callers),
            http1: Rc::default(),
            http2: http2::Pool::default(),
            declined_http2: Cell::new(false),
        }
    }

    pub fn target(&self) -> &Target {
        &self.dialer.target
    }

    pub fn prefers_http2<B>(&self, request: &Request<B>) -> bool {
        let target = self.target();
        let wanted = match target.protocol {
            UpstreamProtocol::Http1 => false,
            UpstreamProtocol::Http2 => true,
            UpstreamProtocol::Auto => (target.is_tls() && !self.declined_http2.get()) || is_grpc(request),
        };
        wanted && !request.headers().contains_key(UPGRADE)
    }

    /// The request is sent twice only if the first attempt cannot have had an effect.
    pub fn send(self: Rc<Self>, request: Request<Admitted>) -> Sending {
        if self.prefers_http2(&request) {
            Box::pin(self.send_http2(request))
        } else {
            Box::pin(http1::send(self, request))
        }
    }

    async fn send_http2(self: Rc<Self>, request: Request<Admitted>) -> Result<Response<Download>, Failure> {
        let connection = self.http2.connection(&self.dialer).await?;
        self.declined_http2.set(connection.is_none());
        match connection {
            Some(connection) => self.http2.send(&self.dialer, connection, request).await,
            None => http1::send(self, request).await,
        }
    }

    /// Closes connections that have gone unused for long.
    pub fn tidy(&self) {
        self.http1.tidy();
        self.http2.tidy();
    }
}

fn is_grpc<B>(request: &Request<B>) -> bool {
    request.version() == Version::HTTP_2 && Protocol::of(request.headers()) == Protocol::Grpc
}

/// A response's body, which keeps its connection in use until it ends.
pub struct Download {
    body: Incoming,
    lease: Option<Lease>,
    ration: Ration,
}

enum Lease {
    Http1(http1::Lease),
    Http2 { _stream: http2::Connection },
}

impl Download {
    fn new(body: Incoming, lease: Lease) -> Self {
        let mut download = Self { body, lease: Some(lease), ration: Ration::default() };
        if download.body.is_end_stream() {
            download.release();
        }
        download
    }

    fn release(&mut self) {
        if let Some(Lease::Http1(lease)) = self.lease.take() {
            lease.give_back();
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(Ok(frame)) = &frame {
            self.ration.hold(frame.data_ref().map_or(0, Bytes::len));
        }
        match &frame {
            Some(Err(_)) => self.lease = None,
            Some(Ok(frame)) if frame.is_data() && !self.body.is_end_stream() => {}
            _ => self.release(),
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

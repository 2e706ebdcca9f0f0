//! The service inside the gate: it sends an admitted request to the upstream.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{Either, Full};
use jettison::wire::Protocol;

use super::connection::Door;
use super::headers::{self, Provenance};
use super::upstream::{Admitted, Download};
use super::worker::Worker;

/// The upstream's body, or the proxy's account of why there is none.
pub type Forwarded = Either<Download, Full<Bytes>>;

#[derive(Clone)]
pub struct Forward(Rc<Caller>);

struct Caller {
    worker: Rc<Worker>,
    address: IpAddr,
    door: Door,
    provenance: Provenance,
}

impl Forward {
    pub fn new(worker: Rc<Worker>, address: IpAddr, door: Door, tls: bool) -> Self {
        Self(Rc::new(Caller { worker, address, door, provenance: Provenance::new(address, tls) }))
    }
}

impl tower::Service<Request<Admitted>> for Forward {
    type Response = Response<Forwarded>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Admitted>) -> Self::Future {
        let Caller { worker, address, door, provenance } = &*self.0;
        provenance.write(&mut request, *door == Door::Internal || worker.settings().may_relay(*address));
        let protocol = Protocol::of(request.headers());
        let upstream = worker.upstream().clone();
        Box::pin(async move {
            let received = upstream.send(request).await.and_then(|mut response| {
                headers::receive_response(&mut response)?;
                Ok(response.map(Either::Left))
            });
            Ok(received.unwrap_or_else(|failure| failure.into_response(protocol).map(Either::Right)))
        })
    }
}

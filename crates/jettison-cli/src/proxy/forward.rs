//! The service inside the gate: it sends an admitted request to the upstream.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{Either, Full};
use jettison::RequestBody;
use jettison::wire::Protocol;

use super::connection::Door;
use super::headers::{self, Provenance};
use super::upload::Upload;
use super::upstream::{Download, Sending};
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

impl tower::Service<Request<RequestBody<Upload>>> for Forward {
    type Response = Response<Forwarded>;
    type Error = Infallible;
    type Future = Forwarding;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<RequestBody<Upload>>) -> Self::Future {
        let Caller { worker, address, door, provenance } = &*self.0;
        provenance.write(&mut request, *door == Door::Internal || worker.settings().may_relay(*address));
        Forwarding {
            protocol: Protocol::of(request.headers()),
            sending: worker.upstream().clone().send(request.map(Either::Left)),
        }
    }
}

pub struct Forwarding {
    protocol: Protocol,
    sending: Sending,
}

impl Future for Forwarding {
    type Output = Result<Response<Forwarded>, Infallible>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let failure = match ready!(self.sending.as_mut().poll(cx)) {
            Ok(mut response) => match headers::receive_response(&mut response) {
                Ok(()) => return Poll::Ready(Ok(response.map(Either::Left))),
                Err(failure) => failure,
            },
            Err(failure) => failure,
        };
        Poll::Ready(Ok(failure.into_response(self.protocol).map(Either::Right)))
    }
}

use std::sync::Arc;
use std::task::{self, Poll, Waker};

use http::{HeaderValue, Method, Request, Response};
use http_body::Body;
use jettison_core::StreamHint;
use tower::Service;

use super::future::{ResponseFuture, Turn, Waiting};
use super::labels::Arrival;
use super::peer::{Caller, Peer};
use super::start::{Entry, Kind, Plan, refuse};
use super::{RequestBody, ResponseBody, ServerLayer};
use crate::wire::{Claims, Protocol};
use crate::{Id, clock};

/// Requests that ask for a stream are a route class of their own.
const ASKED_FOR_STREAM: u64 = 0x9e37_79b9_7f4a_7c15;

/// A service behind a [`ServerLayer`].
///
/// It is always ready, because whether a request may pass depends on the request. The inner service's
/// readiness is awaited once the request has a slot.
#[derive(Clone, Debug)]
pub struct Server<S> {
    inner: S,
    layer: ServerLayer,
    connection: Option<Arc<Connection>>,
}

/// What is worked out once for all of a connection's requests.
#[derive(Debug)]
pub(super) struct Connection {
    peer: Peer,
    pub(super) tenant: (Id, HeaderValue),
}

impl<S> Server<S> {
    pub(super) fn new(inner: S, layer: ServerLayer) -> Self {
        Self { inner, layer, connection: None }
    }

    /// Makes this the service for one connection, from `peer`.
    #[must_use]
    pub fn for_peer(mut self, peer: Peer) -> Self {
        let id = Id::from(peer.address());
        let name = id.to_header_value();
        self.connection = Some(Arc::new(Connection { peer, tenant: (id, name) }));
        self
    }

    /// Takes the inner service that was polled, since readiness belongs to it and not to a clone.
    fn take_inner(&mut self) -> S
    where
        S: Clone,
    {
        let clone = self.inner.clone();
        std::mem::replace(&mut self.inner, clone)
    }
}

impl<S, B, R> Service<Request<B>> for Server<S>
where
    S: Service<Request<RequestBody<B>>, Response = Response<R>> + Clone,
    B: Body,
    R: Body,
{
    type Response = Response<ResponseBody<R>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, B>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let now = clock::now();
        let (shared, mode) = (self.layer.shared.local(), &self.layer.mode);
        let settings = shared.settings.load();
        let claims = Claims::read(request.headers());
        let found = settings.routes.find(request.method(), request.uri(), request.headers());
        let peer =
            self.connection.as_ref().map(|known| known.peer).or_else(|| Peer::of(request.extensions()));
        let caller = Caller::identify(peer, mode.internal, &settings.policy, request.headers());
        let arrival =
            Arrival { now, request: &request, claims: &claims, caller, found: &found, settings: &settings };
        let mut labels = arrival.label(shared);

        let (protocol, is_connect) = (claims.protocol, request.method() == Method::CONNECT);
        let hint = match protocol {
            _ if claims.wants_stream || is_connect => StreamHint::Asked,
            Protocol::Grpc => StreamHint::Possible,
            Protocol::Http => StreamHint::None,
        };
        if hint == StreamHint::Asked {
            labels.work.route ^= ASKED_FOR_STREAM;
        }
        if shared.watch.names.wants(&labels.work) {
            let (route, tenant) =
                (|| found.route.name_for(request.method(), request.uri()), labels.context.tenant.as_ref());
            shared.watch.names.learn(&labels.work, tenant, &route);
        }
        let shape = shared.shapes.get(labels.work.route);
        let kind = Kind { protocol, hint, shape, is_connect, is_work: found.route.stream_is_work };
        let mut plan = Plan { shared: shared.clone(), mode: *mode, labels, kind, seat: None };

        let fallback = found.route.fallback.as_ref();
        let turn = if found.health
            && let Some(pass) = plan.health_pass(now)
        {
            Turn::Come(Entry::Health(pass))
        } else if shared.is_shadow(&settings) {
            Turn::Come(Entry::Slot(plan.enter_in_shadow()))
        } else {
            match plan.enter(now) {
                Ok(Ok(slot)) => Turn::Come(Entry::Slot(slot)),
                Ok(Err(refusal)) => {
                    return ResponseFuture::refused(refuse(shared, &refusal, protocol, fallback));
                }
                Err(admit) => Turn::Awaited(admit, fallback.cloned()),
            }
        };
        drop(settings);

        let turn = match turn {
            // If the service is not ready, the future polls it again with a real waker.
            Turn::Come(entry) => match self.inner.poll_ready(&mut task::Context::from_waker(Waker::noop())) {
                Poll::Ready(Ok(())) => {
                    return plan.start(now, entry, request, &mut self.inner, self.connection.as_deref());
                }
                Poll::Ready(Err(error)) => return ResponseFuture::failed(error),
                Poll::Pending => Turn::Come(entry),
            },
            awaited => awaited,
        };
        let connection = self.connection.clone();
        ResponseFuture::waiting(Waiting { inner: self.take_inner(), request, plan, turn, connection })
    }
}

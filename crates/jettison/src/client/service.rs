//! The layer for tower services: hyper's client, a tonic channel, or anything else that takes a request.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use jettison_core::client::Reply;
use jettison_core::{Reason, Refusal};
use tower::{BoxError, Layer, Service};

use super::calling::Calling;
use super::{CallBody, ClientLayer, destinations, verdict};
use crate::ResponseBody;

impl ClientLayer {
    /// Makes one call to the destination called `name`, for a transport that is not a `Send` tower service.
    /// `transport` sends each attempt, and `blame` says what its errors mean.
    pub async fn send<B, R, E, F>(
        &self,
        name: &str,
        request: Request<B>,
        mut transport: impl FnMut(Request<CallBody<B>>) -> F,
        blame: impl Fn(&E) -> Reply,
    ) -> Result<Response<ResponseBody<R>>, E>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
        F: Future<Output = Result<Response<R>, E>>,
    {
        let (mut head, body) = request.into_parts();
        let mut calling = Calling::new(&self.0, name, &head.method, &mut head.headers, &head.extensions);
        let body = if body.is_end_stream() {
            CallBody::default()
        } else if let Ok(body) = calling.in_time(pin!(CallBody::read_ahead(body))).await {
            body
        } else {
            let refusal = Refusal::new(Reason::Deadline, calling.level());
            return Ok(calling.held_back(refusal).map(ResponseBody::own));
        };
        let body_failed = body.failure_flag();
        if body_failed.is_some() {
            calling.set_streamed();
        }

        let mut request = Request::from_parts(head, body);
        loop {
            if let Err(refusal) = calling.begin(request.headers_mut()) {
                return Ok(calling.held_back(refusal).map(ResponseBody::own));
            }
            let (head, body) = request.into_parts();
            let spare = calling.may_repeat().then(|| body.try_clone()).flatten();
            let spare = spare.map(|body| Request::from_parts(head.clone(), body));
            let result = calling.in_time(pin!(transport(Request::from_parts(head, body)))).await;
            let reply = match &result {
                Ok(Ok(response)) => verdict::of_head(response.status(), response.headers()),
                _ if body_failed.as_ref().is_some_and(|failed| failed.load(Relaxed)) => Reply::Abandoned,
                Ok(Err(error)) => blame(error),
                Err(lapse) => *lapse,
            };
            let Some((pause, spare)) = calling.end(reply).zip(spare) else {
                let Ok(result) = result else { return Ok(calling.unanswered().map(ResponseBody::own)) };
                return result.map(|mut response| {
                    calling.conclude(response.headers_mut());
                    response.map(ResponseBody::plain)
                });
            };
            drop(result);
            request = spare;
            calling.pause(pause).await;
        }
    }

    /// Wraps a tonic channel, for a generated client: `OrdersClient::new(layer.grpc(channel))`.
    #[cfg(feature = "tonic")]
    pub fn grpc<S>(&self, channel: S) -> GrpcChannel<S> {
        self.layer(tower::util::MapRequest::new(channel, |request| request.map(tonic::body::Body::new)))
    }
}

/// A tonic channel behind a [`ClientLayer`].
#[cfg(feature = "tonic")]
pub type GrpcChannel<S> = Client<
    tower::util::MapRequest<S, fn(Request<CallBody<tonic::body::Body>>) -> Request<tonic::body::Body>>,
>;

impl<S> Layer<S> for ClientLayer {
    type Service = Client<S>;

    fn layer(&self, inner: S) -> Client<S> {
        Client { inner, shared: Arc::new((self.clone(), self.0.destinations.new_name())) }
    }
}

/// A service behind a [`ClientLayer`].
///
/// It is always ready, because whether a call may go depends on the call. The inner service's readiness is
/// awaited for each attempt. The context is read when the call is first polled.
#[derive(Clone, Debug)]
pub struct Client<S> {
    inner: S,
    /// The layer, and the destination of requests that name no host.
    shared: Arc<(ClientLayer, String)>,
}

impl<S, B, R> Service<Request<B>> for Client<S>
where
    S: Service<Request<CallBody<B>>, Response = Response<R>, Future: Send> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    B: Body<Data = Bytes> + Unpin + Send + 'static,
    B::Error: Into<BoxError>,
    R: Send + 'static,
{
    type Response = Response<ResponseBody<R>>;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let Self { inner, shared } = self.clone();
        Box::pin(async move {
            let (layer, unnamed) = &*shared;
            let authority = request.uri().authority().cloned();
            let name =
                authority.as_ref().map_or(&**unnamed, |authority| destinations::name_of(authority.as_str()));
            let transport = move |request| attempt(inner.clone(), request);
            layer.send(name, request, transport, |error: &BoxError| verdict::of_error(&**error)).await
        })
    }
}

async fn attempt<S: Service<T, Error: Into<BoxError>>, T>(
    mut service: S,
    request: T,
) -> Result<S::Response, BoxError> {
    poll_fn(|cx| service.poll_ready(cx).map_err(Into::into)).await?;
    service.call(request).await.map_err(Into::into)
}

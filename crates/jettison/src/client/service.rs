//! The layer for tower services: hyper's client, a tonic channel, or anything else that takes a request.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use jettison_core::client::Reply;
use jettison_core::{Reason, Refusal};
use tower::{BoxError, Layer, Service};

use super::calling::Calling;
use super::link::Link;
use super::spare::Spare;
use super::{AnswerBody, CallBody, ClientLayer, answer, verdict};

impl ClientLayer {
    /// Makes one call to the destination called `name`, for a transport that is not `Send` or `Clone`.
    /// `transport` sends each attempt, and `blame` says what its errors mean.
    pub fn send<S, B, R>(
        &self,
        name: &str,
        request: Request<B>,
        transport: S,
        blame: fn(&S::Error) -> Reply,
    ) -> impl Future<Output = Result<Response<AnswerBody<R>>, S::Error>> + use<S, B, R>
    where
        S: Service<Request<CallBody<B>>, Response = Response<R>>,
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
        R: Body,
    {
        send(self.link(name), request, transport, |error| error, blame)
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
        Client { inner, layer: self.clone(), unnamed: self.0.table.new_name().into() }
    }
}

/// A service behind a [`ClientLayer`].
///
/// It is always ready, because whether a call may go depends on the call. The inner service's readiness is
/// awaited for each attempt. The context is read when the call is first polled.
#[derive(Clone, Debug)]
pub struct Client<S> {
    inner: S,
    layer: ClientLayer,
    /// The destination of requests that name no host.
    unnamed: Arc<str>,
}

impl<S, B, R> Service<Request<B>> for Client<S>
where
    S: Service<Request<CallBody<B>>, Response = Response<R>, Future: Send> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    B: Body<Data = Bytes> + Unpin + Send + 'static,
    B::Error: Into<BoxError>,
    R: Body + Send + 'static,
{
    type Response = Response<AnswerBody<R>>;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let link =
            self.layer.link(request.uri().authority().map_or(&self.unnamed, |authority| authority.as_str()));
        Box::pin(send(link, request, self.inner.clone(), Into::into, |error: &BoxError| {
            verdict::of_error(&**error)
        }))
    }
}

async fn send<S, B, R, E>(
    link: Arc<Link>,
    request: Request<B>,
    mut transport: S,
    convert: impl Fn(S::Error) -> E,
    blame: impl Fn(&E) -> Reply,
) -> Result<Response<AnswerBody<R>>, E>
where
    S: Service<Request<CallBody<B>>, Response = Response<R>>,
    B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    R: Body,
{
    let mut calling = Calling::new(link, request.method(), request.headers(), request.extensions());
    let mut request = if request.body().is_end_stream() {
        request.map(|_| CallBody::default())
    } else {
        let (head, body) = request.into_parts();
        let Ok(body) = calling.in_time(pin!(CallBody::read_ahead(body))).await else {
            let refusal = Refusal::new(Reason::Deadline, calling.level());
            return Ok(calling.held_back(refusal).map(AnswerBody::own));
        };
        body.upload().into_iter().for_each(|upload| calling.follow(upload));
        Request::from_parts(head, body)
    };

    loop {
        let spare = Spare::of(&request, calling.may_repeat());
        if let Err(refusal) = calling.begin(request.headers_mut(), || spare.route()) {
            return Ok(calling.held_back(refusal).map(AnswerBody::own));
        }
        let result = 'attempt: {
            match calling.in_time(pin!(poll_fn(|cx| transport.poll_ready(cx).map_err(&convert)))).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => break 'attempt Ok(Err(error)),
                Err(lapse) => break 'attempt Err(lapse),
            }
            calling.in_time(pin!(transport.call(request))).await.map(|result| result.map_err(&convert))
        };
        let reply = match &result {
            Ok(Ok(response)) => verdict::of_head(response.status(), response.headers()),
            Ok(Err(error)) => blame(error),
            Err(lapse) => *lapse,
        };
        let pause = calling.end(reply, || spare.route());
        let Some((pause, again)) = pause.and_then(|pause| Some((pause, spare.into_request()?))) else {
            let Ok(result) = result else { return Ok(calling.unanswered().map(AnswerBody::own)) };
            return result.map(|mut response| {
                calling.conclude(response.headers_mut());
                response.map(|body| {
                    let may_last = !body.is_end_stream() && answer::may_last(body.size_hint().upper());
                    AnswerBody::relayed(body, may_last.then(|| calling.stream()))
                })
            });
        };
        drop(result);
        request = again;
        calling.pause(pause).await;
    }
}

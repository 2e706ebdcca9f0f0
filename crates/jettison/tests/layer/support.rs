//! A service that does nothing until the test answers for it.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use http_body_util::channel::{Channel, Sender};
use jettison::{Context, Peer, RequestBody, ResponseBody, ServerLayer, Snapshot};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tower::util::BoxCloneService;
use tower::{Layer, ServiceExt};

pub type Answer = Response<ResponseBody<Body>>;
pub type Headers<'a> = &'a [(&'a str, &'a str)];

pub const GRPC: (&str, &str) = ("content-type", "application/grpc");
pub const EMPTY_MESSAGE: Bytes = Bytes::from_static(&[0; 5]);

pub struct Harness {
    pub layer: ServerLayer,
    service: BoxCloneService<Request<RequestBody<Body>>, Response<Body>, Infallible>,
    calls: mpsc::Receiver<Call>,
}

/// A request that reached the service.
pub struct Call {
    pub request: Request<RequestBody<Body>>,
    pub context: Option<Context>,
    reply: oneshot::Sender<Response<Body>>,
}

impl Harness {
    pub fn new(policy: &str) -> Self {
        Self::with_layer(layer(policy))
    }

    pub fn with_layer(layer: ServerLayer) -> Self {
        let (sender, calls) = mpsc::channel(10_000);
        let service = tower::service_fn(move |request| {
            let (sender, (reply, response)) = (sender.clone(), oneshot::channel());
            async move {
                let _ = sender.send(Call { request, context: Context::current(), reply }).await;
                Ok(response.await.expect("the service panics when its call is dropped"))
            }
        });
        Self { layer, service: BoxCloneService::new(service), calls }
    }

    pub async fn send(&self, request: Request<Body>) -> JoinHandle<Answer> {
        let answer = self.layer.layer(self.service.clone()).oneshot(request);
        let task = tokio::spawn(async { answer.await.unwrap() });
        settle().await;
        task
    }

    pub async fn get(&self, path: &str, headers: Headers<'_>) -> JoinHandle<Answer> {
        self.send(request(path, headers)).await
    }

    /// Sends a request that must reach the service at once.
    pub async fn start(&mut self, request: Request<Body>) -> (Call, JoinHandle<Answer>) {
        let answer = self.send(request).await;
        (self.next_call().await.expect("the request reaches the service"), answer)
    }

    /// Sends a request and answers it.
    pub async fn exchange(&mut self, request: Request<Body>, response: Response<Body>) -> Answer {
        let (call, answer) = self.start(request).await;
        call.reply(response).await;
        answer.await.unwrap()
    }

    /// Takes a slot for as long as the call is kept, on a route that is known to be no stream.
    pub async fn occupy(&mut self) -> Call {
        self.exchange(request("/busy", &[]), response(200, &[])).await;
        self.start(request("/busy", &[])).await.0
    }

    pub async fn next_call(&mut self) -> Option<Call> {
        settle().await;
        self.calls.try_recv().ok()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.layer.snapshot()
    }

    /// Slots held and streams open.
    pub fn held(&self) -> (u32, u32) {
        (self.snapshot().gate.in_flight, self.snapshot().streams.open)
    }
}

impl Call {
    pub async fn reply(self, response: Response<Body>) {
        let _ = self.reply.send(response);
        settle().await;
    }

    pub async fn ok(self) {
        self.reply(response(200, &[])).await;
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(self.request.headers(), name)
    }
}

pub fn layer(policy: &str) -> ServerLayer {
    ServerLayer::from_policy(&jettison::policy_file::parse(policy).unwrap())
}

pub fn request(path: &str, headers: Headers<'_>) -> Request<Body> {
    let builder =
        headers.iter().fold(Request::get(path), |builder, (name, value)| builder.header(*name, *value));
    builder.body(Body::empty()).unwrap()
}

pub fn request_from(address: &str, path: &str, headers: Headers<'_>) -> Request<Body> {
    let mut request = request(path, headers);
    request.extensions_mut().insert(Peer::new(address.parse().unwrap()));
    request
}

pub fn response(status: u16, headers: Headers<'_>) -> Response<Body> {
    let builder = Response::builder().status(status);
    headers
        .iter()
        .fold(builder, |builder, (name, value)| builder.header(*name, *value))
        .body(Body::empty())
        .unwrap()
}

/// A body that the test writes as it goes.
pub fn open_body() -> (Sender<Bytes>, Body) {
    let (sender, body) = Channel::new(64);
    (sender, Body::new(body))
}

pub fn streamed(headers: Headers<'_>) -> (Sender<Bytes>, Response<Body>) {
    let (sender, body) = open_body();
    (sender, response(200, headers).map(|_| body))
}

pub fn grpc_status(code: &'static str) -> HeaderMap {
    response(200, &[("grpc-status", code)]).into_parts().0.headers
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    assert!(headers.get_all(name).iter().count() <= 1, "{name} is repeated");
    headers.get(name).map(|value| value.to_str().unwrap())
}

pub async fn text<B: http_body::Body<Error: std::fmt::Debug>>(response: Response<B>) -> String {
    String::from_utf8(response.into_body().collect().await.unwrap().to_bytes().to_vec()).unwrap()
}

/// Reads the body as fast as it comes.
pub fn read_eagerly(answer: Answer) -> JoinHandle<String> {
    tokio::spawn(text(answer))
}

/// Lets other tasks run, without moving the clock.
pub async fn settle() {
    for _ in 0..8 {
        tokio::task::yield_now().await;
    }
}

pub async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
    settle().await;
}

//! What it costs to admit and finish one request, beside `tower-acc`, and what the server layer adds.
//!
//! With two threads, the figure is the time that each call takes while the other thread makes its own.

mod timing;

use std::convert::Infallible;
use std::future::{poll_fn, ready};
use std::hint::black_box;

use http::{HeaderName, HeaderValue, Request, Response};
use http_body_util::Empty;
use jettison::{Gate, Outcome, Peer, ServerLayer, Work};
use tower::{Layer, Service, service_fn};

type NoBody = Empty<bytes::Bytes>;
type Headers = [(HeaderName, HeaderValue)];

const THREADS: [usize; 2] = [1, 2];

const LABELS: [(&str, &str); 3] =
    [("host", "shop.example"), ("criticality", "critical"), ("jettison-tenant", "acme")];
const DEADLINE_AND_TRACE: [(&str, &str); 2] = [
    ("request-timeout-ms", "2500"),
    ("traceparent", "00-7d1c52e09ab34f6682c0d5e14b9a3f27-5e8b10c47f2a9d36-01"),
];
const BROWSER: [(&str, &str); 8] = [
    ("user-agent", "Mozilla/5.0 (X11; Linux x86_64)"),
    ("accept", "application/json"),
    ("accept-encoding", "gzip, br"),
    ("accept-language", "en-GB,en;q=0.8"),
    ("cookie", "session=4f1d0c7be2; theme=dark"),
    ("referer", "https://shop.example/basket"),
    ("sec-fetch-mode", "cors"),
    ("x-request-id", "b2f6c1e07a"),
];

fn time_service<S: Service<R>, R>(
    threads: usize,
    service: impl Fn() -> S + Sync,
    request: impl Fn() -> R + Sync,
) -> f64 {
    timing::nanos(threads, || {
        let (mut service, request) = (service(), &request);
        async move || {
            assert!(poll_fn(|cx| service.poll_ready(cx)).await.is_ok());
            assert!(black_box(service.call(black_box(request())).await).is_ok());
        }
    })
}

fn request(headers: &Headers) -> Request<NoBody> {
    let mut request = Request::new(NoBody::new());
    *request.uri_mut() = http::Uri::from_static("/orders/12345");
    request.headers_mut().extend(headers.iter().cloned());
    request
}

fn answer<R>(request: R) -> std::future::Ready<Result<Response<NoBody>, Infallible>> {
    drop(black_box(request));
    ready(Ok(Response::new(NoBody::new())))
}

/// The layer's time, less that of making the same request and response with no layer.
fn added_by(layer: &ServerLayer, headers: &[&[(&'static str, &'static str)]]) -> [f64; 2] {
    let header = |(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
    let headers: Vec<_> = headers.concat().into_iter().map(header).collect();
    let layered = || layer.layer(service_fn(answer)).for_peer(Peer::internal([10, 0, 0, 1].into()));
    THREADS.map(|threads| {
        time_service(threads, layered, || request(&headers))
            - time_service(threads, || service_fn(answer), || request(&headers))
    })
}

fn main() {
    let peer = tower_acc::ConcurrencyLimitLayer::new(tower_acc::Vegas::default())
        .layer(service_fn(|()| ready(Ok::<_, Infallible>(()))));
    let (gate, layer) = (Gate::new(), ServerLayer::new());
    let admit = || async || gate.admit(black_box(Work::default())).await.unwrap().finish(Outcome::Served);
    timing::print("Nanoseconds a request", ["One thread", "Two threads"], || {
        vec![
            ("`tower-acc`", THREADS.map(|threads| time_service(threads, || peer.clone(), || ()))),
            ("`Gate`: admit and finish", THREADS.map(|threads| timing::nanos(threads, admit))),
            ("Added by `ServerLayer`: level and tenant", added_by(&layer, &[&LABELS])),
            ("The same, with a deadline and a trace", added_by(&layer, &[&LABELS, &DEADLINE_AND_TRACE])),
            ("The same, among 13 headers", added_by(&layer, &[&LABELS, &DEADLINE_AND_TRACE, &BROWSER])),
        ]
    });
}

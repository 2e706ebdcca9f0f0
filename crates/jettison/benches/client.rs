//! What the client layer adds to a call, and what a breaker check costs next to `recloser`'s.

use std::convert::Infallible;
use std::hint::black_box;
use std::pin::pin;
use std::task::{self, Waker};
use std::time::Duration;

use bytes::Bytes;
use criterion::Criterion;
use http::{Request, Response, Uri};
use http_body_util::Empty;
use jettison::policy::CallPolicy;
use jettison::{ClientLayer, Context, Level};
use jettison_core::client::{Call, Destination, Reply};
use parking_lot::Mutex;
use tower::{Layer, Service, service_fn};

fn answer<B>(request: Request<B>) -> std::future::Ready<Result<Response<Empty<Bytes>>, Infallible>> {
    black_box(request);
    std::future::ready(Ok(Response::default()))
}

fn finish(work: impl Future) {
    assert!(black_box(pin!(work).poll(&mut task::Context::from_waker(Waker::noop()))).is_ready());
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let uri = Uri::from_static("http://orders.internal:8080/orders");
    let request = || Request::get(&uri).header("accept", "*/*").body(Empty::<Bytes>::new()).unwrap();
    let mut client = ClientLayer::new().own("*.internal").layer(service_fn(answer));
    criterion.bench_function("bare", |b| b.iter(|| finish(answer(request()))));
    criterion.bench_function("layer, no context", |b| b.iter(|| finish(client.call(request()))));
    let level = Context::new(Level::Critical);
    let name = http::HeaderValue::from_static("acme");
    let deadline = Some(jettison::now() + Duration::from_secs(3600));
    let full = level.clone().with_deadline(deadline).with_tenant(name.clone()).with_cohort(name);
    for (title, context) in [("layer, level", level), ("layer, every label", full)] {
        criterion.bench_function(title, |b| {
            finish(context.clone().scope(async { b.iter(|| finish(client.call(request()))) }));
        });
    }

    let destination = Mutex::new(Destination::new(CallPolicy::default(), 1));
    let now = jettison::now();
    criterion.bench_function("breaker, throttle and budget", |b| {
        b.iter(|| {
            let mut call = black_box(Call::default());
            let attempt = destination.lock().begin(black_box(now), &call).unwrap();
            destination.lock().end(black_box(now), attempt, &mut call, black_box(Reply::Answered))
        });
    });
    let recloser = recloser::Recloser::default();
    criterion.bench_function("recloser", |b| b.iter(|| recloser.call(|| black_box(Ok::<(), ()>(())))));
}

//! What it costs to admit and finish one request, beside `tower-acc`, on one thread and on two.
//!
//! With two threads, the figure is the time that each call takes while the other thread makes its own.

use std::convert::Infallible;
use std::future::{poll_fn, ready};
use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use criterion::Criterion;
use http::{HeaderName, HeaderValue, Request, Response};
use http_body_util::Empty;
use jettison::{Gate, Outcome, Peer, ServerLayer, Work};
use tower::{Layer, Service, service_fn};

type NoBody = Empty<bytes::Bytes>;

/// Times `calls` calls on each of `threads` threads, each with its own runtime and its own `caller`.
fn time<C: AsyncFnMut()>(threads: usize, calls: u64, caller: &(impl Fn() -> C + Sync)) -> Duration {
    let barrier = Barrier::new(threads);
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let mut call = caller();
        barrier.wait();
        let start = Instant::now();
        runtime.block_on(async {
            for _ in 0..calls {
                call().await;
            }
        });
        start.elapsed()
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).max().unwrap()
    })
}

fn measure<C: AsyncFnMut()>(criterion: &mut Criterion, name: &str, caller: impl Fn() -> C + Sync) {
    for threads in [1, 2] {
        criterion.bench_function(&format!("{name}/{threads}"), |bencher| {
            bencher.iter_custom(|calls| time(threads, calls, &caller));
        });
    }
}

fn measure_service<S, R>(
    criterion: &mut Criterion,
    name: &str,
    service: impl Fn() -> S + Sync,
    request: fn() -> R,
) where
    S: Service<R>,
{
    measure(criterion, name, || {
        let mut service = service();
        async move || {
            assert!(poll_fn(|cx| service.poll_ready(cx)).await.is_ok());
            assert!(black_box(service.call(black_box(request())).await).is_ok());
        }
    });
}

fn labelled() -> Request<NoBody> {
    let mut request = Request::new(NoBody::new());
    *request.uri_mut() = http::Uri::from_static("/orders/12345");
    for (name, value) in const {
        [
            (http::header::HOST, "shop.example"),
            (jettison::wire::CRITICALITY, "critical"),
            (jettison::wire::TENANT, "acme"),
        ]
    } {
        request.headers_mut().insert::<HeaderName>(name, HeaderValue::from_static(value));
    }
    request
}

fn answer<R>(request: R) -> std::future::Ready<Result<Response<NoBody>, Infallible>> {
    drop(black_box(request));
    ready(Ok(Response::new(NoBody::new())))
}

fn benchmarks(criterion: &mut Criterion) {
    let peer = tower_acc::ConcurrencyLimitLayer::new(tower_acc::Vegas::default())
        .layer(service_fn(|()| ready(Ok::<_, Infallible>(()))));
    measure_service(criterion, "tower-acc", || peer.clone(), || ());

    let gate = Gate::new();
    measure(criterion, "gate", || {
        async || gate.admit(black_box(Work::default())).await.unwrap().finish(Outcome::Served)
    });

    // The layer's cost is its figure less this one, which builds the same request and response.
    measure_service(criterion, "no-layer", || service_fn(answer), labelled);
    let caller = Peer::internal([10, 0, 0, 1].into());
    for (name, layer) in
        [("layer", ServerLayer::new()), ("layer-forwarding", ServerLayer::new().forwarding())]
    {
        measure_service(criterion, name, || layer.layer(service_fn(answer)).for_peer(caller), labelled);
    }
}

fn main() {
    let brief = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    benchmarks(&mut brief.configure_from_args());
}

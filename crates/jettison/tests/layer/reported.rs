//! Faults that users of other tools have reported, each of which spans several parts of the layer.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use http::Request;
use http_body_util::BodyExt;
use jettison::{Level, ServerLayer};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tower::ServiceExt;

use crate::support::*;

/// Four workers at 100 ms, which is 40 requests a second, and events that last two minutes.
fn app(layer: &ServerLayer) -> Router {
    let pool = Arc::new(Semaphore::new(4));
    let work = get(move || async move {
        let _worker = pool.acquire().await;
        pause(100).await;
    });
    let events = get(|| async {
        let (mut sender, head) = streamed(&[("content-type", "text/event-stream")]);
        tokio::spawn(async move {
            for _ in 0..12 {
                let _ = sender.send_data("data: tick\n\n".into()).await;
                pause(10_000).await;
            }
        });
        head
    });
    Router::new().route("/", work).route("/events", events).layer(layer.clone())
}

/// Sends a request every `gap_ms` for `seconds`, reads each answer to its end, and counts those refused.
async fn refused(app: &Router, gap_ms: u64, seconds: u64, request: impl Fn() -> Request<Body>) -> usize {
    let mut calls = JoinSet::new();
    for _ in 0..seconds * 1000 / gap_ms {
        let answer = app.clone().oneshot(request());
        calls.spawn(async {
            let answer = answer.await.unwrap();
            let is_refused = answer.status() != 200;
            answer.into_body().collect().await.unwrap();
            is_refused
        });
        tokio::time::sleep(Duration::from_millis(gap_ms)).await;
    }
    calls.join_all().await.into_iter().filter(|&is_refused| is_refused).count()
}

#[tokio::test(start_paused = true)]
async fn long_streams_neither_spoil_samples_nor_take_the_slots_of_short_calls() {
    let layer = layer("limit.max = 6");
    let app = app(&layer);
    let losses = tokio::join!(
        refused(&app, 40, 150, || request("/", &[("request-timeout-ms", "150")])),
        refused(&app, 500, 20, || request("/events", &[])),
    );
    let gate = layer.snapshot().gate;
    assert_eq!(losses, (0, 0));
    assert!((0.095..0.105).contains(&gate.latency_seconds.unwrap()) && gate.limit >= 4, "{gate:?}");
}

#[tokio::test(start_paused = true)]
async fn with_no_quotas_a_noisy_tenant_bears_all_the_loss() {
    let app = app(&layer(""));
    let from = |address, gap_ms| refused(&app, gap_ms, 30, move || request_from(address, "/", &[]));
    let (noisy, a, b, c) = tokio::join!(
        from("192.0.2.1", 5),
        from("192.0.2.2", 200),
        from("192.0.2.3", 330),
        from("192.0.2.4", 900)
    );
    assert_eq!([a, b, c], [0; 3]);
    assert!((4700..5300).contains(&noisy), "{noisy} of 6000");
}

#[cfg(feature = "metrics")]
#[tokio::test(start_paused = true)]
async fn a_new_address_on_every_request_adds_no_series_and_moves_no_limit() {
    let layer = layer("limit.fixed = 4\nproxies = []\ntenants.quota = '2/day'");
    let (app, admin) = (app(&layer), jettison::Admin::new(&layer));
    let series =
        async || text(admin.clone().oneshot(request("/metrics", &[])).await.unwrap()).await.lines().count();
    let regular = || request_from("192.0.2.1", "/", &[]);
    assert_eq!(refused(&app, 1000, 1, regular).await, 0);
    let before = series().await;

    let next = std::cell::Cell::new(std::net::Ipv4Addr::new(10, 0, 0, 0).to_bits());
    let stranger =
        || request_from(&std::net::Ipv4Addr::from(next.replace(next.get() + 1)).to_string(), "/", &[]);
    let served = 5000 - refused(&app, 1, 5, stranger).await;
    assert!((195..=405).contains(&served), "40 a second, for 5 s and a wait of up to 5 s: {served}");
    assert_eq!(series().await, before);
    assert_eq!(refused(&app, 1000, 3, regular).await, 2);
}

#[tokio::test(start_paused = true)]
async fn the_clock_of_a_long_upload_starts_at_its_head() {
    let mut harness = Harness::with_layer(layer("routes = [{ path = '/timed', timeout = '5s' }]").internal());
    for (path, headers) in [("/", &[("request-timeout-ms", "5000")][..]), ("/timed", &[])] {
        let (upload, body) = open_body();
        let (mut call, _answer) = harness.start(request(path, headers).map(|_| body)).await;
        let (read, ()) = tokio::join!(call.request.body_mut().collect(), async {
            pause(3000).await;
            drop(upload);
        });
        read.unwrap();
        let left = call.context.as_ref().unwrap().time_left().unwrap();
        assert!((1990..=2000).contains(&left.as_millis()), "{path}: {left:?}");
        call.ok().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_reload_keeps_the_learned_limit_and_what_tenants_have_used() {
    let policy = |level| {
        format!("tenants.named.acme.quota = '2/day'\nroutes = [{{ path = '/a', criticality = '{level}' }}]")
    };
    let layer = layer(&policy(Level::Critical)).internal();
    let (app, first_limit) = (app(&layer), layer.snapshot().gate.limit);
    let acme = || request("/", &[("jettison-tenant", "acme")]);
    assert_eq!(refused(&app, 1000, 1, acme).await, 0);
    refused(&app, 10, 20, || request("/", &[])).await;
    let learned = layer.snapshot().gate;
    assert_ne!(learned.limit, first_limit);

    layer.reload(&jettison::policy_file::parse(&policy(Level::Sheddable)).unwrap());
    let kept = layer.snapshot().gate;
    assert_eq!((kept.limit, kept.latency_seconds), (learned.limit, learned.latency_seconds));
    assert_eq!(refused(&app, 1000, 3, acme).await, 2);
}

#[cfg(feature = "redis")]
#[tokio::test(start_paused = true)]
async fn no_request_waits_for_a_store_that_is_down() {
    use tower::{Layer, Service};

    let store = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let layer = layer(&format!(
        "proxies = []\ntenants.quota = '1000/s'\nfleet.store = 'redis://{}'",
        store.local_addr().unwrap()
    ));
    let mut service = layer.layer(tower::service_fn(|_| std::future::ready(Ok::<_, ()>(response(200, &[])))));
    // Each is answered in its first poll, so none can have awaited the store.
    let mut all_are_answered_at_once = || {
        (0..100).all(|_| {
            let answer = futures_util::FutureExt::now_or_never(service.call(request("/", &[])));
            answer.is_some_and(|answer| answer.unwrap().status() == 200)
        })
    };
    let unanswered = store.accept().unwrap();
    assert!(all_are_answered_at_once(), "while the store is silent");
    drop((unanswered, store));
    assert!(all_are_answered_at_once(), "once it is gone");
}

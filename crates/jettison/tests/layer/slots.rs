use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use jettison::Level;
use tower::{Layer, Service, ServiceBuilder, ServiceExt};

use crate::support::*;

const ONE: &str = "limit.fixed = 1";

#[tokio::test(start_paused = true)]
async fn one_limit_covers_every_route_of_a_router() {
    let (running, most) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicU32::new(0)));
    let peak = most.clone();
    let handler = get(move || async move {
        peak.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        pause(10).await;
        running.fetch_sub(1, SeqCst);
    });
    let app = Router::new().route("/a", handler.clone()).route("/b", handler).layer(layer("limit.fixed = 5"));

    let calls = (0..50).map(|n| app.clone().oneshot(request(["/a", "/b"][n % 2], &[])));
    let answers = calls.collect::<tokio::task::JoinSet<_>>().join_all().await;
    assert!(answers.into_iter().all(|answer| answer.unwrap().status() == 200));
    assert_eq!(most.load(SeqCst), 5);
}

#[tokio::test(start_paused = true)]
async fn a_slot_comes_back_after_a_panic_and_after_cancellation() {
    let mut harness = Harness::new(ONE);
    let (call, answer) = harness.start(request("/", &[])).await;
    drop(call);
    assert!(answer.await.unwrap_err().is_panic());
    assert_eq!(harness.held(), (0, 0));

    // The service keeps the request's body, which must not keep the slot.
    let (_upload, body) = open_body();
    let (_call, answer) = harness.start(request("/", &[]).map(|_| body)).await;
    let waiting = harness.get("/", &[]).await;
    waiting.abort();
    answer.abort();
    settle().await;
    assert_eq!((harness.held(), harness.snapshot().gate.waiting), ((0, 0), 0));
    assert_eq!(harness.snapshot().gate.levels[Level::Critical].cancelled, 1);
}

#[tokio::test(start_paused = true)]
async fn a_slot_comes_back_after_an_error_a_timeout_or_a_future_that_is_never_polled() {
    let layer = layer(ONE);
    let mut failing = layer.layer(tower::service_fn(|_| async {
        pause(100).await;
        Err::<http::Response<String>, _>("broken")
    }));
    let unpolled = failing.call(request("/", &[]));
    assert!(unpolled.is_started());
    assert!(!failing.call(request("/", &[])).is_started());
    drop(unpolled);
    tokio::time::timeout(Duration::from_millis(5), failing.call(request("/", &[]))).await.unwrap_err();
    assert_eq!(failing.call(request("/", &[])).await.unwrap_err(), "broken");
    assert_eq!((layer.snapshot().gate.in_flight, layer.snapshot().gate.waiting), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn the_inner_services_readiness_is_awaited_and_not_hoarded() {
    let mut service =
        ServiceBuilder::new().layer(layer("limit.fixed = 3")).concurrency_limit(1).service_fn(|_| async {
            pause(10).await;
            Ok::<_, Infallible>(response(200, &[]))
        });
    let calls: tokio::task::JoinSet<_> = (0..10).map(|_| service.call(request("/", &[]))).collect();
    let answers = tokio::time::timeout(Duration::from_secs(1), calls.join_all()).await.unwrap();
    assert!(answers.into_iter().all(|answer| answer.unwrap().status() == 200));
}

#[tokio::test(start_paused = true)]
async fn a_reload_keeps_requests_and_counts_and_applies_the_new_bound() {
    let mut harness = Harness::new(ONE);
    let _busy = harness.occupy().await;
    let waiting = harness.get("/", &[]).await;
    assert!(harness.next_call().await.is_none());

    harness.layer.reload(&jettison::policy_file::parse("limit.fixed = 2").unwrap());
    harness.next_call().await.unwrap().ok().await;
    assert_eq!(waiting.await.unwrap().status(), 200);
    assert_eq!(harness.snapshot().gate.levels[Level::Critical].admitted, 3);
}

#[tokio::test(start_paused = true)]
async fn health_checks_pass_a_full_gate_but_a_flood_of_them_does_not() {
    let mut harness = Harness::new(ONE);
    let _busy = harness.occupy().await;
    let mut flood = Vec::new();
    for _ in 0..50 {
        harness.send(request_from("203.0.113.9", "/healthz", &[])).await;
        flood.extend(harness.next_call().await);
    }
    assert_eq!(flood.len(), 4);

    let kubelet = request_from("10.0.0.1", "/healthz", &[]);
    assert_eq!(harness.exchange(kubelet, response(200, &[])).await.status(), 200);
    let mut grpc = request_from("10.0.0.1", "/grpc.health.v1.Health/Check", &[GRPC]);
    *grpc.method_mut() = http::Method::POST;
    assert_eq!(harness.exchange(grpc, response(200, &[])).await.status(), 200);
}

//! What the limit learns from each kind of answer.

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::BodyExt;
use jettison::{Outcome, ServerLayer};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tower::{Layer, ServiceExt};

use crate::support::*;

async fn is_sample(asked: Headers<'_>, answer: http::Response<axum::body::Body>) -> bool {
    let mut harness = Harness::new("");
    let (call, _answer) = harness.start(request("/", asked)).await;
    pause(20).await;
    call.reply(answer).await;
    harness.snapshot().gate.latency_seconds.is_some()
}

/// Whether the limit ever falls below twelve under forty callers, when after a calm start the service gives this answer
/// to whatever is beyond its four workers. Every answer takes 20 ms, so latency says nothing.
async fn lowers_limit(asked: Headers<'static>, status: u16, headers: Headers<'static>) -> bool {
    let (layer, start, workers) = (ServerLayer::new(), Instant::now(), Arc::new(Semaphore::new(4)));
    let service = layer.layer(tower::service_fn(move |_| {
        let worker = workers.clone().try_acquire_owned();
        async move {
            pause(20).await;
            let is_served = worker.is_ok() || start.elapsed().as_secs() < 3;
            drop(worker);
            Ok::<_, Infallible>(if is_served { response(200, &[]) } else { response(status, headers) })
        }
    }));
    let mut lowest = u32::MAX;
    for _ in 0..200 {
        let calls: JoinSet<_> = (0..40).map(|_| service.clone().oneshot(request("/", asked))).collect();
        calls.join_all().await;
        lowest = lowest.min(layer.snapshot().gate.limit);
    }
    lowest < 12
}

#[tokio::test(start_paused = true)]
async fn only_real_answers_are_latency_samples() {
    assert!(is_sample(&[], response(200, &[])).await);
    for status in [101, 400, 404, 429, 500, 502] {
        assert!(!is_sample(&[], response(status, &[])).await, "{status}");
    }
    assert!(!is_sample(&[GRPC], response(200, &[("grpc-status", "3")])).await);
    assert!(!is_sample(&[], streamed(&[("content-type", "text/event-stream")]).1).await);

    let mut cached = response(200, &[]);
    cached.extensions_mut().insert(Outcome::Unmeasured);
    assert!(!is_sample(&[], cached).await);
}

#[tokio::test(start_paused = true)]
async fn only_the_services_own_overload_lowers_the_limit() {
    const GENEROUS: Headers<'_> = &[("request-timeout-ms", "5000")];
    const SHORT: Headers<'_> = &[("request-timeout-ms", "22")];
    assert!(lowers_limit(&[], 503, &[]).await);
    assert!(lowers_limit(GENEROUS, 504, &[]).await);
    assert!(lowers_limit(&[GRPC], 200, &[("grpc-status", "14")]).await);

    assert!(!lowers_limit(&[], 429, &[]).await);
    assert!(!lowers_limit(SHORT, 504, &[]).await);
    assert!(!lowers_limit(&[GRPC, ("grpc-timeout", "22m")], 200, &[("grpc-status", "4")]).await);
    assert!(!lowers_limit(&[], 503, &[("jettison-refused", "overload")]).await);
}

#[tokio::test(start_paused = true)]
async fn a_unary_call_is_measured_to_its_status_even_if_its_head_comes_early() {
    let mut harness = Harness::new("");
    for millis in [30, 30, 2_000] {
        let (mut sender, head) = streamed(&[GRPC]);
        let reader = read_eagerly(harness.exchange(request("/pkg.S/Get", &[GRPC]), head).await);
        pause(millis).await;
        assert_eq!(harness.held(), (1, 0));
        sender.send_data(EMPTY_MESSAGE).await.unwrap();
        sender.send_trailers(grpc_status("0")).await.unwrap();
        drop(sender);
        reader.await.unwrap();
        assert_eq!(harness.held(), (0, 0));
        assert!(harness.snapshot().gate.latency_seconds.unwrap() >= 0.029);
    }
}

#[tokio::test(start_paused = true)]
async fn time_spent_waiting_for_an_upload_is_no_sample() {
    for (client_ms, service_ms, is_sample) in [(30, 5, false), (0, 5, true), (3, 100, true)] {
        let mut harness = Harness::new("");
        let (sender, body) = open_body();
        let (mut call, _answer) = harness.start(request("/", &[]).map(|_| body)).await;
        tokio::join!(call.request.body_mut().frame(), async {
            pause(client_ms).await;
            drop(sender);
        });
        pause(service_ms).await;
        call.ok().await;
        assert_eq!(harness.snapshot().gate.latency_seconds.is_some(), is_sample, "{client_ms} ms");
    }
}

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame};
use jettison::wire::{Protocol, refusal_response};
use jettison::{Level, Reason, Refusal};

use crate::support::*;

const NO_QUEUE: &str = "limit = { fixed = 1, queue = 0 }";

#[test]
fn each_reason_has_its_http_and_grpc_form() {
    let statuses = [(503, "14"), (429, "8"), (504, "4"), (409, "10"), (503, "14"), (503, "14")];
    for (reason, (status, code)) in Reason::ALL.into_iter().zip(statuses) {
        let refusal = Refusal::new(reason, Level::Sheddable);
        let http = refusal_response(&refusal, Protocol::Http);
        let problem: serde_json::Value = serde_json::from_slice(http.body().as_ref().unwrap()).unwrap();
        assert_eq!((http.status().as_u16(), &problem["status"]), (status, &status.into()));
        assert_eq!(header(http.headers(), "content-type"), Some("application/problem+json"));
        assert_eq!(header(http.headers(), "jettison-refused"), problem["reason"].as_str());
        assert_eq!(header(http.headers(), "jettison-retry"), Some("no"));

        let grpc = refusal_response(&refusal, Protocol::Grpc);
        assert_eq!((grpc.status().as_u16(), grpc.body()), (200, &None));
        assert_eq!(header(grpc.headers(), "grpc-status"), Some(code));
        assert_eq!(header(grpc.headers(), "grpc-retry-pushback-ms"), Some("-1"));
    }
}

#[test]
fn a_pause_is_rounded_up_to_seconds_for_http() {
    let refusal = Refusal::new(Reason::Overload, Level::Critical).retry_after(Duration::from_millis(1_200));
    let (http, grpc) =
        (refusal_response(&refusal, Protocol::Http), refusal_response(&refusal, Protocol::Grpc));
    assert_eq!(
        (header(http.headers(), "retry-after"), header(http.headers(), "jettison-retry")),
        (Some("2"), None)
    );
    assert_eq!(header(grpc.headers(), "grpc-retry-pushback-ms"), Some("1200"));
}

struct Untouchable;

impl Body for Untouchable {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        panic!("a refused request's body was asked for")
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_requests_body_is_never_polled() {
    for policy in [NO_QUEUE, "limit.fixed = 1"] {
        let mut harness = Harness::new(policy);
        let _busy = harness.occupy().await;
        let upload = request("/", &[]).map(|_| axum::body::Body::new(Untouchable));
        assert_eq!(harness.send(upload).await.await.unwrap().status(), 503);
    }
}

#[tokio::test(start_paused = true)]
async fn a_top_level_request_evicts_a_low_one_from_a_full_queue() {
    let mut harness = Harness::new("limit = { fixed = 1, queue = 1 }");
    let busy = harness.occupy().await;
    let low = harness.get("/", &[("criticality", "sheddable"), GRPC]).await;
    harness.get("/top", &[]).await;
    assert!(low.is_finished());
    let low = low.await.unwrap();
    assert_eq!(header(low.headers(), "grpc-status"), Some("14"));
    assert!(low.body().is_end_stream(), "a trailers-only answer is one frame");
    busy.ok().await;
    assert_eq!(harness.next_call().await.unwrap().request.uri(), "/top");
}

#[tokio::test(start_paused = true)]
async fn a_deeper_hops_refusal_is_not_passed_off_as_this_hops() {
    let deeper = response(503, &[("jettison-refused", "overload"), ("retry-after", "3")]);
    let answer = Harness::new("").exchange(request("/", &[]), deeper).await;
    assert_eq!(header(answer.headers(), "jettison-refused"), None);
    assert_eq!(header(answer.headers(), "retry-after"), Some("3"));
}

#[tokio::test(start_paused = true)]
async fn a_fallback_replaces_a_refusal_at_the_door_and_after_a_wait() {
    let route = r#"routes = [{ path = "/s", fallback = { status = 200, content_type = "application/json", body = "[]" } }]"#;
    for limit in [NO_QUEUE, "limit.fixed = 1"] {
        let mut harness = Harness::new(&format!("{limit}\n{route}"));
        let _busy = harness.occupy().await;
        let answer = harness.get("/s", &[]).await.await.unwrap();
        assert_eq!(answer.status(), 200);
        assert_eq!(header(answer.headers(), "jettison-fallback"), Some("overload"));
        assert_eq!(header(answer.headers(), "cache-control"), Some("no-store"));
        assert_eq!(text(answer).await, "[]");
        assert_eq!(harness.snapshot().requests[Level::Critical].fallbacks, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_newer_request_supersedes_only_its_own_tenants_with_the_same_key() {
    let mut harness =
        Harness::new("limit.fixed = 1\nroutes = [{ path = '/s', supersede_by = 'header:x-session' }]");
    let _busy = harness.occupy().await;
    let mut answers = Vec::new();
    for (host, key) in [(1, "a"), (2, "a"), (1, "b"), (1, ""), (1, ""), (1, "a")] {
        answers
            .push(harness.send(request_from(&format!("192.0.2.{host}"), "/s", &[("x-session", key)])).await);
    }
    let finished: Vec<bool> = answers.iter().map(|answer| answer.is_finished()).collect();
    assert_eq!(finished, [true, false, false, false, false, false]);
    assert_eq!(answers.remove(0).await.unwrap().status(), 409);
}

#[tokio::test(start_paused = true)]
async fn an_address_can_be_the_key_and_a_retry_supersedes_nothing() {
    let policy =
        "limit.fixed = 1\ntrust = ['192.0.2.0/24']\nroutes = [{ path = '/s', supersede_by = 'address' }]";
    let mut harness = Harness::new(policy);
    let _busy = harness.occupy().await;
    let mut answers = Vec::new();
    for (host, attempt) in [(1, "0"), (2, "0"), (1, "0"), (2, "1")] {
        let headers = [("jettison-tenant", "acme"), ("jettison-attempt", attempt)];
        answers.push(harness.send(request_from(&format!("192.0.2.{host}"), "/s", &headers)).await);
    }
    let finished: Vec<bool> = answers.iter().map(|answer| answer.is_finished()).collect();
    assert_eq!(finished, [true, false, false, false]);
}

#[tokio::test(start_paused = true)]
async fn among_equals_the_higher_cost_hint_is_refused_first() {
    let mut harness =
        Harness::new("limit = { fixed = 1, queue = 1 }\nroutes = [{ path = '/report', cost = '2s' }]");
    let busy = harness.occupy().await;
    // Cost counts once overload is sustained, as it is when the queue has overflowed.
    let first = harness.get("/report", &[]).await;
    harness.get("/report", &[]).await;
    first.abort();
    settle().await;
    let report = harness.get("/report", &[]).await;
    assert!(!report.is_finished());
    let mut cheap = request("/report?cheap", &[]);
    cheap.extensions_mut().insert(jettison::Cost(Duration::from_millis(1)));
    harness.send(cheap).await;
    assert!(report.is_finished());
    busy.ok().await;
    assert_eq!(harness.next_call().await.unwrap().request.uri(), "/report?cheap");
}

#[tokio::test(start_paused = true)]
async fn the_cheap_answer_is_asked_for_before_anything_is_refused() {
    let mut harness = Harness::new("limit.fixed = 1");
    let busy = harness.occupy().await;
    assert_eq!(busy.header("jettison-degrade"), None);
    for _ in 0..200 {
        harness.get("/", &[]).await;
    }
    pause(20).await;
    busy.ok().await;
    let call = harness.next_call().await.unwrap();
    assert_eq!(call.header("jettison-degrade"), Some("1"));
    assert!(call.context.unwrap().should_degrade());
    assert_eq!(harness.snapshot().gate.levels[Level::Critical].refused.total(), 0);
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_refuses_nothing_and_counts_what_it_would_have() {
    let mut harness = Harness::new("shadow = true\nlimit = { fixed = 1, queue = 0, streams = 1 }");
    let mut calls = Vec::new();
    for _ in 0..3 {
        calls.push(harness.start(request("/", &[("upgrade", "websocket")])).await);
    }
    calls.push(harness.start(request("/", &[("request-timeout-ms", "0")])).await);
    assert_eq!(harness.snapshot().requests[Level::Critical].would_refuse, 3);
}

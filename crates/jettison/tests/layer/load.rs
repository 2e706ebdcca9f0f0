//! The layer with no settings in front of a pool of ten workers, under open-loop traffic.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::get;
use jettison::ServerLayer;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tower::ServiceExt;

use crate::support::*;

/// Ten workers, at 20 ms a request.
const CAPACITY: u32 = 500;
const SECONDS: u32 = 10;

fn app() -> Router {
    fastrand::seed(1);
    let pool = Arc::new(Semaphore::new(10));
    let handler = get(move |_: Bytes| async move {
        let _worker = pool.acquire().await;
        pause(fastrand::u64(15..=25)).await;
    });
    Router::new().route("/", handler).layer(ServerLayer::new().internal())
}

/// Offers `rate` requests a second, each with a second to live, and returns how many came and were served.
async fn offer(app: &Router, rate: u32, level: &'static str, body: fn() -> Body) -> (f64, f64) {
    let mut calls = JoinSet::new();
    for _ in 0..SECONDS * 1_000 {
        for _ in (0..4).filter(|_| fastrand::u32(..4_000) < rate) {
            let request = request("/", &[("criticality", level), ("request-timeout-ms", "1000")]);
            let answer = app.clone().oneshot(request.map(|_| body()));
            calls.spawn(tokio::time::timeout(std::time::Duration::from_secs(1), answer));
        }
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    let offered = calls.len();
    let served =
        calls.join_all().await.into_iter().flatten().flatten().filter(|answer| answer.status() == 200);
    (offered as f64, served.count() as f64)
}

fn slow_upload() -> Body {
    let (sender, body) = open_body();
    tokio::spawn(async move {
        pause(400).await;
        drop(sender);
    });
    body
}

#[tokio::test(start_paused = true)]
async fn three_times_capacity_costs_protected_requests_nothing() {
    let app = app();
    let ((offered, served), (_, others_served)) = tokio::join!(
        offer(&app, CAPACITY / 2, "critical", Body::empty),
        offer(&app, CAPACITY * 5 / 2, "sheddable", Body::empty),
    );
    assert!(served >= 0.995 * offered, "{served} of {offered}");
    assert!(served + others_served >= 0.85 * f64::from(CAPACITY * SECONDS), "{served} + {others_served}");
}

#[tokio::test(start_paused = true)]
async fn slow_uploads_on_the_same_route_get_nothing_refused_under_capacity() {
    let app = app();
    let (quick, slow) = tokio::join!(
        offer(&app, CAPACITY * 2 / 5, "sheddable", Body::empty),
        offer(&app, CAPACITY / 5, "critical", slow_upload),
    );
    assert_eq!((quick.1, slow.1), (quick.0, slow.0));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_refused_under_capacity_when_every_upload_is_slow() {
    let (offered, served) = offer(&app(), CAPACITY * 3 / 5, "critical", slow_upload).await;
    assert_eq!(served, offered);
}

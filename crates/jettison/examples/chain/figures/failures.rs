//! A dependency that hangs, and one that fails for many callers at once.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use http::StatusCode;
use jettison::{ClientLayer, Refusal};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tower::BoxError;

use super::load;
use crate::shop::{self, Shop};

const CALLERS: usize = 100;

pub async fn hang(shop: &Shop) -> Result<(), BoxError> {
    let offer = |seconds| async move {
        tokio::try_join!(load::offer("/checkout", 40, seconds), load::offer("/recommend", 100, seconds))
    };
    let sent =
        || shop.calls.snapshot()["127.0.0.1:4005"].levels.iter().map(|(_, counts)| counts.sent).sum::<u64>();
    let (before, _) = offer(10).await?;
    let sent_before = sent();
    shop.partner_hangs.store(true, Relaxed);
    let (during, recommendations) = offer(20).await?;
    println!(
        "| Another dependency of the front hangs | {} checkouts served at the same level: {} (before: {}); \
         {} of {} calls to it are sent |",
        load::served(&during),
        load::latency(&during),
        load::latency(&before),
        sent() - sent_before,
        recommendations.len(),
    );
    Ok(())
}

pub async fn breakers() -> Result<(), BoxError> {
    shop::serve(4006, Router::new().fallback(StatusCode::SERVICE_UNAVAILABLE)).await?;
    let mut callers = JoinSet::new();
    for _ in 0..CALLERS {
        callers.spawn(open_and_try(ClientLayer::new().reqwest(reqwest::Client::builder().no_proxy())?));
    }
    let moments = callers.join_all().await.into_iter().collect::<Result<Vec<_>, _>>()?;
    let (mut opened, mut tried): (Vec<_>, Vec<_>) = moments.into_iter().unzip();
    opened.sort();
    tried.sort();
    let crowd = |first: &Instant| {
        tried.iter().filter(|at| (*first..*first + Duration::from_millis(100)).contains(at)).count()
    };
    println!(
        "| {CALLERS} breakers open within {} ms | Their first trials come from {:.2} to {:.2} s later, at most {} in any 100 ms |",
        (opened[CALLERS - 1] - opened[0]).as_millis(),
        (tried[0] - opened[0]).as_secs_f64(),
        (tried[CALLERS - 1] - opened[0]).as_secs_f64(),
        tried.iter().map(crowd).max().unwrap_or_default(),
    );
    Ok(())
}

/// When its breaker first held a call back, and when it next let one go.
async fn open_and_try(
    http: reqwest_middleware::ClientWithMiddleware,
) -> Result<(Instant, Instant), BoxError> {
    let is_held = async || {
        let response = http.post("http://127.0.0.1:4006/").send().await?;
        Ok::<_, BoxError>(response.extensions().get::<Refusal>().is_some())
    };
    while !is_held().await? {}
    let opened = Instant::now();
    while is_held().await? {
        sleep(Duration::from_millis(10)).await;
    }
    Ok((opened, Instant::now()))
}

//! Requests to the front that arrive at random, however slowly it answers.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tower::BoxError;

const PATIENCE: Duration = Duration::from_secs(3);

pub struct Reply {
    /// Seconds from the start of the load.
    pub sent: f64,
    pub millis: f64,
    pub is_served: bool,
}

pub async fn offer(path: &str, per_second: u32, seconds: u32) -> Result<Vec<Reply>, BoxError> {
    let http = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build()?;
    let (start, mut random, mut calls) = (Instant::now(), fastrand::Rng::new(), JoinSet::new());
    let mut sent = 0.0;
    while sent < seconds.into() {
        let due = start + Duration::from_secs_f64(sent);
        sleep_until(due).await;
        let call = http.get(format!("http://127.0.0.1:4001{path}")).send();
        calls.spawn(async move {
            let answer = async { call.await?.error_for_status()?.bytes().await };
            let is_served = answer.await.is_ok();
            Reply { sent, millis: due.elapsed().as_secs_f64() * 1e3, is_served }
        });
        sent -= (1.0 - random.f64()).ln() / f64::from(per_second);
    }
    Ok(calls.join_all().await)
}

pub fn served(replies: &[Reply]) -> String {
    format!("{} of {}", replies.iter().filter(|reply| reply.is_served).count(), replies.len())
}

pub fn latency(replies: &[Reply]) -> String {
    let mut millis: Vec<_> = replies.iter().map(|reply| reply.millis).collect();
    millis.sort_by(f64::total_cmp);
    format!("p50 {:.0} ms, p99 {:.0} ms", millis[millis.len() / 2], millis[millis.len() * 99 / 100])
}

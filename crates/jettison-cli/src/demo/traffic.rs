//! Open-loop traffic: requests start on schedule whatever the server does, and are timed from then.

use std::net::SocketAddr;
use std::time::Duration;

use http::{Request, Uri};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use jettison::Level;
use jettison_sim::{Ending, Steps, Tally};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

pub const TIMEOUT: Duration = Duration::from_secs(1);

/// Sends Poisson traffic at each level's rate, and tells `watch` how it is going.
pub async fn send(
    target: SocketAddr,
    rates: &[(Level, f64)],
    length: Duration,
    mut watch: impl FnMut(Duration, &Tally),
) -> anyhow::Result<Tally> {
    let uri: Uri = format!("http://{target}/").parse()?;
    let client = Client::builder(TokioExecutor::new()).build_http();
    let (mut calls, mut tally, began) = (JoinSet::new(), Tally::default(), Instant::now());
    for (offset, level) in schedule(rates, length) {
        sleep_until(began + offset).await;
        calls.spawn(call(client.clone(), uri.clone(), level, began + offset));
        while let Some(ended) = calls.try_join_next() {
            let (level, ending, seconds) = ended?;
            tally.record(level, ending, seconds);
        }
        watch(offset, &tally);
    }
    for (level, ending, seconds) in calls.join_all().await {
        tally.record(level, ending, seconds);
    }
    Ok(tally)
}

/// The same every time, so that both trials meet the same traffic.
fn schedule(rates: &[(Level, f64)], length: Duration) -> Vec<(Duration, Level)> {
    let (mut random, mut arrivals) = (fastrand::Rng::with_seed(1), Vec::new());
    for &(level, rate) in rates {
        let rate = Steps::constant(rate);
        let seconds = std::iter::successors(Some(0.0), |&last| Some(rate.next_arrival(last, &mut random)));
        let seconds = seconds.skip(1).take_while(|&second| second < length.as_secs_f64());
        arrivals.extend(seconds.map(|second| (Duration::from_secs_f64(second), level)));
    }
    arrivals.sort();
    arrivals
}

async fn call(
    client: Client<HttpConnector, String>,
    uri: Uri,
    level: Level,
    due: Instant,
) -> (Level, Ending, f64) {
    let exchange = async {
        let left = (due + TIMEOUT).saturating_duration_since(Instant::now());
        let request = Request::get(uri)
            .header("criticality", level.name())
            .header("request-timeout-ms", left.as_millis().to_string())
            .body(String::new())?;
        let (head, body) = client.request(request).await?.into_parts();
        body.collect().await?;
        anyhow::Ok(head)
    };
    let ending = match timeout_at(due + TIMEOUT, exchange).await {
        Ok(Ok(head)) if head.status.is_success() => Ending::Served,
        Ok(Ok(head)) if head.headers.contains_key("jettison-refused") => Ending::Refused,
        Ok(_) => Ending::Failed,
        Err(_) => Ending::TimedOut,
    };
    (level, ending, due.elapsed().as_secs_f64())
}

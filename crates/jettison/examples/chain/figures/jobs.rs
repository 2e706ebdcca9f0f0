//! Batch jobs that call the last hop while reports crowd it.

use std::sync::Arc;
use std::time::Duration;

use jettison::{ClientLayer, Job, Level};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tower::BoxError;

use super::load;
use crate::shop::CAPACITY;

const AT_ONCE: u32 = 8;

pub async fn crowded_out(ceiling: Level) -> Result<(), BoxError> {
    run(1000, 20, ceiling, 20).await
}

pub async fn with_slack() -> Result<(), BoxError> {
    run(1000, 120, Level::Critical, 10).await
}

async fn run(calls: u32, seconds: u64, ceiling: Level, crowded_seconds: u32) -> Result<(), BoxError> {
    let http = ClientLayer::new().reqwest(reqwest::Client::builder().no_proxy())?;
    let (job, start) =
        (Arc::new(Job::new(calls.into(), Duration::from_secs(seconds), ceiling)), Instant::now());
    let worker = |_| {
        let (http, job) = (http.clone(), job.clone());
        async move {
            let (mut done, mut highest) = (0, job.level());
            for _ in 0..calls / AT_ONCE {
                let Ok(answer) = job.call(|| http.get("http://127.0.0.1:4003/").send()).await else { break };
                done += u32::from(answer.is_ok_and(|response| response.status().is_success()));
                highest = highest.max(job.level());
            }
            (done, highest, start.elapsed())
        }
    };
    let workers: JoinSet<_> = (0..AT_ONCE).map(worker).collect();
    load::offer("/report", 3 * CAPACITY, crowded_seconds).await?;
    let total =
        |a: (u32, Level, Duration), b: (u32, Level, Duration)| (a.0 + b.0, a.1.max(b.1), a.2.max(b.2));
    let (done, highest, took) = workers.join_all().await.into_iter().reduce(total).ok_or("no workers")?;
    println!(
        "| A job of {calls} calls in {seconds} s, up to `{ceiling}`, beside {crowded_seconds} s of overload | \
         {done} done in {:.1} s, at `{highest}` at most |",
        took.as_secs_f64()
    );
    Ok(())
}

//! A consumer of a Redis stream that pauses its reads and loses nothing, with the gate guarding its handler.
//!
//! `cargo run -p jettison --example redis_stream -- redis://127.0.0.1:6379`
//!
//! It fills a new stream with a random name, consumes it, and deletes it.

mod consumer;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use consumer::{Failure, GROUP};
use redis::AsyncCommands;
use redis::streams::StreamPendingReply;
use tokio::sync::Semaphore;
use tokio::time::sleep;

const ENTRIES: usize = 3_000;

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let url = std::env::args()
        .nth(1)
        .ok_or("give the address of a Redis server, such as redis://127.0.0.1:6379")?;
    let client = redis::Client::open(url)?;
    let mut redis = consumer::connect(&client).await?;
    let stream = format!("jettison-example-{:016x}", fastrand::u64(..));
    let () = redis.xgroup_create_mkstream(&stream, GROUP, "0").await?;
    for order in 0..ENTRIES {
        let _: String = redis.xadd(&stream, "*", &[("order", order)]).await?;
    }

    // Stands for a database that does eight things at once, in 10 ms each.
    let (database, handled) = (Arc::new(Semaphore::new(8)), Arc::new(AtomicUsize::new(0)));
    let count = handled.clone();
    let handle = move |_entry| {
        let (database, count) = (database.clone(), count.clone());
        async move {
            let _connection = database.acquire().await;
            sleep(Duration::from_millis(10)).await;
            count.fetch_add(1, Relaxed);
        }
    };

    let mut consuming = std::pin::pin!(consumer::consume(&client, &stream, handle));
    let ended = loop {
        let ended = tokio::time::timeout(Duration::from_millis(500), &mut consuming).await;
        let pending: StreamPendingReply = redis.xpending(&stream, GROUP).await?;
        println!(
            "handled {:>4} of {ENTRIES}; read and not yet acknowledged: {}",
            handled.load(Relaxed),
            pending.count()
        );
        if let Ok(ended) = ended {
            break ended;
        }
    };
    let () = redis.del(&stream).await?;
    ended
}

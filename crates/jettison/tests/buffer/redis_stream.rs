//! The example's consumer, against a real `redis-server`.
#![cfg(unix)]

#[path = "../../examples/redis_stream/consumer.rs"]
mod consumer;

use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use consumer::{CREDITS, GROUP, connect, consume};
use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;
use redis::streams::{StreamId, StreamPendingReply};
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::time::sleep;

const STREAM: &str = "orders";
const ENTRIES: usize = 1_000;

async fn unacknowledged(redis: &mut MultiplexedConnection) -> usize {
    redis.xpending::<_, _, StreamPendingReply>(STREAM, GROUP).await.unwrap().count()
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), waiting).await.unwrap();
}

#[tokio::test]
async fn reads_pause_while_the_handler_is_stuck_and_a_crash_loses_nothing() {
    let socket = std::env::temp_dir().join(format!("jettison-{:016x}.sock", fastrand::u64(..)));
    let mut command = Command::new("redis-server");
    command.args(["--port", "0", "--save", "", "--unixsocket"]).arg(&socket).stdout(Stdio::null());
    let _server = command.kill_on_drop(true).spawn().expect("redis-server is installed");
    let client = redis::Client::open(format!("unix://{}", socket.display())).unwrap();
    eventually(async || connect(&client).await.is_ok()).await;
    let mut redis = connect(&client).await.unwrap();
    let () = redis.xgroup_create_mkstream(STREAM, GROUP, "0").await.unwrap();
    for order in 0..ENTRIES {
        let _: String = redis.xadd(STREAM, "*", &[("order", order)]).await.unwrap();
    }

    let (allowed, handled) = (Arc::new(Semaphore::new(300)), Arc::new(Mutex::new(BTreeSet::new())));
    let shared = (allowed.clone(), handled.clone());
    let handle = move |entry: StreamId| {
        let (allowed, handled) = shared.clone();
        async move {
            allowed.acquire().await.unwrap().forget();
            handled.lock().unwrap().insert(entry.get::<usize>("order").unwrap());
        }
    };

    let stuck = async {
        eventually(async || allowed.available_permits() == 0 && unacknowledged(&mut redis).await >= CREDITS)
            .await;
        for _ in 0..20 {
            assert!(unacknowledged(&mut redis).await <= CREDITS);
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        ended = consume(&client, STREAM, handle.clone()) => panic!("it ended early: {ended:?}"),
        () = stuck => {}
    }
    assert!(handled.lock().unwrap().len() <= 300);

    allowed.add_permits(2 * ENTRIES);
    consume(&client, STREAM, handle).await.unwrap();
    assert!(handled.lock().unwrap().iter().copied().eq(0..ENTRIES));
    assert_eq!(unacknowledged(&mut redis).await, 0);
    std::fs::remove_file(socket).unwrap();
}

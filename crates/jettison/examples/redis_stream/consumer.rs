//! Reads a Redis stream no faster than its entries are handled.
//!
//! The backlog stays in Redis. An entry is acknowledged only once it has been handled, so after a crash it
//! is read again: handlers must tolerate a repeat.

use std::time::Duration;

use jettison::buffer::{self, Bound, Item, Receiver, Sender, WhenFull};
use jettison::{Gate, Level, Outcome};
use redis::aio::MultiplexedConnection;
use redis::streams::{StreamId, StreamReadOptions, StreamReadReply};
use redis::{AsyncCommands, AsyncConnectionConfig, Client};
use tokio::task::JoinSet;

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub const GROUP: &str = "workers";
/// Entries that may be read and not yet acknowledged.
pub const CREDITS: usize = 64;
/// The most that could run at once. The gate finds how many should.
const WORKERS: usize = 32;

/// Handles every entry, and returns once there has been no new one for a second.
pub async fn consume<F: Future<Output = ()> + Send + 'static>(
    client: &Client,
    stream: &str,
    handle: impl Fn(StreamId) -> F + Clone + Send + 'static,
) -> Result<(), Failure> {
    let (sender, receiver) =
        buffer::builder(Bound::Items(CREDITS), WhenFull::Block).credits(CREDITS as u64).build()?;
    // A blocking read holds up its connection, so acknowledgements get their own.
    let (reads, acknowledgements) = (connect(client).await?, connect(client).await?);
    let (gate, mut tasks) = (Gate::new(), JoinSet::new());
    tasks.spawn(read(reads, stream.to_owned(), sender));
    for _ in 0..WORKERS {
        tasks.spawn(work(
            acknowledgements.clone(),
            stream.to_owned(),
            receiver.clone(),
            gate.clone(),
            handle.clone(),
        ));
    }
    while let Some(ended) = tasks.join_next().await {
        ended??;
    }
    Ok(())
}

pub async fn connect(client: &Client) -> Result<MultiplexedConnection, Failure> {
    let patience = Some(Duration::from_secs(30));
    let config = AsyncConnectionConfig::new().set_connection_timeout(patience).set_response_timeout(patience);
    Ok(client.get_multiplexed_async_connection_with_config(&config).await?)
}

async fn read(
    mut redis: MultiplexedConnection,
    stream: String,
    sender: Sender<StreamId>,
) -> Result<(), Failure> {
    // An id asks for what an earlier run left unacknowledged, and ">" for new entries.
    let mut after = "0".to_owned();
    // This is the pause: with no credit left, nothing is asked of Redis.
    while let Some(room) = sender.ready().await {
        let options = StreamReadOptions::default().group(GROUP, "only").count(room).block(1_000);
        let reply: Option<StreamReadReply> = redis.xread_options(&[&stream], &[&after], &options).await?;
        let entries: Vec<StreamId> =
            reply.into_iter().flat_map(|reply| reply.keys).flat_map(|key| key.ids).collect();
        if after != ">" {
            after = entries.last().map_or(">", |entry| &entry.id).to_owned();
        } else if entries.is_empty() {
            break;
        }
        for entry in entries {
            sender.send(Item::new(entry).with_level(Level::SheddablePlus)).await?;
        }
    }
    Ok(())
}

async fn work<F: Future<Output = ()>>(
    mut redis: MultiplexedConnection,
    stream: String,
    receiver: Receiver<StreamId>,
    gate: Gate,
    handle: impl Fn(StreamId) -> F,
) -> Result<(), Failure> {
    while let Some(claim) = receiver.claim().await {
        // A refusal only puts the entry off. Its credit stays in use, which slows the reads in turn.
        let slot = loop {
            match gate.admit(claim.work()).await {
                Ok(slot) => break slot,
                Err(refusal) => {
                    tokio::time::sleep(refusal.retry_after.unwrap_or(Duration::from_secs(1))).await
                }
            }
        };
        let entry: &StreamId = &claim;
        claim.context().scope(handle(entry.clone())).await;
        slot.finish(Outcome::Served);
        let _: u64 = redis.xack(&stream, GROUP, &[&entry.id]).await?;
        claim.finish();
    }
    Ok(())
}

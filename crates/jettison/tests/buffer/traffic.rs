//! Many items, with real tasks.

use std::time::Duration;

use futures_util::{FutureExt, SinkExt, StreamExt};
use jettison::Level;
use jettison::buffer::{self, Bound, Item, Load, Receiver, Sender, WhenFull};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval};

use crate::support::{items, watched};

/// Sends 2,000 items a second.
async fn burst(sender: &Sender<u32>, millis: u64) {
    let mut ticks = interval(Duration::from_millis(1));
    ticks.tick().await;
    for _ in 0..millis {
        (0..2).for_each(|value| sender.try_send(value).unwrap());
        ticks.tick().await;
    }
}

#[tokio::test(start_paused = true)]
async fn five_seconds_of_buffer_hold_a_burst_of_four_and_foresee_the_fifth() {
    let bound = Bound::Seconds { burst: Duration::from_secs(5), arrival_rate: 2_000.0, service_rate: 800.0 };
    let (sender, receiver, losses) = watched(buffer::builder(bound, WhenFull::DropNewest));
    tokio::spawn(async move {
        let mut ticks = interval(Duration::from_millis(5));
        while receiver.recv_many(&mut Vec::new(), 4).await > 0 {
            ticks.tick().await;
        }
    });
    let mut forecasts = Vec::new();
    for _ in 0..4 {
        burst(&sender, 1_000).await;
        let snapshot = sender.snapshot();
        assert_eq!((snapshot.load, snapshot.dropped()), (Load::Burst, 0));
        forecasts.push((Instant::now(), snapshot.time_until_full.unwrap()));
    }
    while losses.all().is_empty() {
        burst(&sender, 1).await;
    }
    for (made, forecast) in forecasts {
        let error = forecast.div_duration_f64(made.elapsed()) - 1.0;
        println!("forecast {forecast:.2?}, full after {:.2?}", made.elapsed());
        assert!(error.abs() < 0.1);
    }
    burst(&sender, 1_000).await;
    assert_eq!(sender.snapshot().load, Load::Sustained);
}

/// Sends its values in every way there is, and returns those that came back.
async fn produce(mut sender: Sender<u32>, values: std::ops::Range<u32>) -> Vec<u32> {
    let mut returned = Vec::new();
    for value in values {
        let item =
            Item::new(value).with_level(Level::ALL[value as usize % 4]).with_tenant(u64::from(value % 3));
        let item = if value % 7 == 0 { item.with_key(value % 2) } else { item };
        let sent = match value % 5 {
            0 => sender.try_send(item),
            1 => Sender::send(&sender, item).now_or_never().unwrap_or(Ok(())),
            2 => SinkExt::send(&mut sender, item).await,
            _ => Sender::send(&sender, item).await,
        };
        returned.extend(sent.err().map(|error| *error.item));
    }
    returned
}

/// Receives in every way there is, and returns what it got.
async fn consume(mut receiver: Receiver<u32>) -> Vec<u32> {
    let mut got = Vec::new();
    loop {
        let before = got.len();
        got.extend(receiver.recv().now_or_never().flatten());
        got.extend(receiver.next().await);
        receiver.recv_many(&mut got, 3).await;
        got.extend(receiver.recv().await);
        receiver.grant((got.len() - before) as u64);
        let Some(claim) = receiver.claim().await else { break };
        if claim.is_multiple_of(2) {
            got.push(claim.finish());
        }
    }
    got.into_iter().map(Item::into_value).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn with_many_producers_and_consumers_every_item_ends_in_one_place() {
    use WhenFull::*;
    const EACH: u32 = 2_000;
    for when_full in [Block, DropNewest, DropOldest, Fail, Shed, Sample] {
        let plain = || items(4, when_full);
        // A consumer holds the credits of up to six items before it grants them again.
        for builder in [plain(), plain().keep_latest(), plain().credits(19)] {
            let (sender, receiver, losses) = watched(builder);
            let mut tasks = JoinSet::new();
            (0..5)
                .for_each(|index| _ = tasks.spawn(produce(sender.clone(), index * EACH..(index + 1) * EACH)));
            (0..3).for_each(|_| _ = tasks.spawn(consume(receiver.clone())));
            drop(sender);
            let mut ended = tasks.join_all().await.concat();
            assert_eq!(receiver.snapshot().dropped(), losses.all().len() as u64);
            ended.extend(losses.all().into_iter().map(|(value, _)| value));
            ended.sort_unstable();
            assert!(ended.into_iter().eq(0..5 * EACH), "{when_full:?}");
        }
    }
}

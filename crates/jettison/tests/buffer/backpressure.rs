use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use futures_util::{FutureExt, SinkExt, StreamExt, stream};
use jettison::buffer::{self, Bound, DropReason, Item, Rejection, WhenFull};

use crate::support::{counts, items, settle, watched};

#[tokio::test(start_paused = true)]
async fn a_producer_never_has_more_in_flight_than_was_granted() {
    for when_full in [WhenFull::Block, WhenFull::DropOldest, WhenFull::Fail, WhenFull::Shed] {
        let (sender, receiver) = items(100, when_full).credits(2).build().unwrap();
        let producer = sender.clone();
        tokio::spawn(async move { while producer.send(0).await.is_ok() {} });
        let sent = async || settle().map(|()| counts(&sender).sent).await;
        assert_eq!(sent().await, 2);
        receiver.recv().await.unwrap();
        assert_eq!(sent().await, 2, "receiving grants nothing");
        receiver.grant(3);
        assert_eq!(sent().await, 5);
        let claim = receiver.claim().await.unwrap();
        assert_eq!(sent().await, 5);
        claim.finish();
        assert_eq!(sent().await, 6);
        assert_eq!(sender.try_send(0).unwrap_err().reason, Rejection::NoCredit);
    }
}

#[tokio::test]
async fn ready_says_how_much_a_source_may_read() {
    let (sender, receiver) = items(5, WhenFull::Block).credits(3).build().unwrap();
    assert_eq!(sender.ready().await, Some(3));
    (0..3).for_each(|value| sender.try_send(value).unwrap());
    assert_eq!(sender.ready().now_or_never(), None);
    receiver.grant(100);
    assert_eq!(sender.ready().await, Some(2));
    receiver.close();
    assert_eq!(sender.ready().await, None);
}

#[tokio::test(start_paused = true)]
async fn backpressure_carries_through_a_chain_to_the_source() {
    let [(first, from_first), (second, from_second), (third, last)] =
        [(); 3].map(|()| items(4, WhenFull::Block).build().unwrap());
    let read = Arc::new(AtomicU32::new(0));
    let counter = read.clone();
    let source = stream::repeat_with(move || Ok(Item::new(counter.fetch_add(1, Relaxed)))).take(100);
    tokio::spawn(source.forward(first));
    tokio::spawn(from_first.map(|item| Ok(item.map(|value| 2 * value))).forward(second));
    tokio::spawn(from_second.map(Ok).forward(third));

    settle().await;
    assert_eq!(read.load(Relaxed), 3 * (4 + 1), "each `forward` holds one item");
    let mut batch = Vec::new();
    assert_eq!(last.recv_many(&mut batch, 3).await, 3);
    settle().await;
    assert_eq!(read.load(Relaxed), 18);
    batch.extend(last.collect::<Vec<_>>().await);
    assert!(batch.into_iter().map(Item::into_value).eq((0..200).step_by(2)));
}

#[tokio::test(start_paused = true)]
async fn credits_carry_through_a_chain_to_the_source() {
    let (source, middle) = items(100, WhenFull::Block).credits(2).build().unwrap();
    let (onwards, last) = items(100, WhenFull::Block).credits(0).build().unwrap();
    let producer = source.clone();
    tokio::spawn(async move { while producer.send(0).await.is_ok() {} });
    tokio::spawn(async move {
        while onwards.ready().await.is_some() {
            onwards.send(middle.claim().await.unwrap().finish()).await.unwrap();
        }
    });
    for (granted, sent) in [(0, 2), (5, 7), (1, 8)] {
        last.grant(granted);
        settle().await;
        assert_eq!(counts(&source).sent, sent);
    }
}

#[tokio::test]
async fn small_items_cannot_starve_a_large_one_or_a_busy_sender_a_blocked_one() {
    let (sender, receiver) =
        buffer::builder(Bound::Bytes(4), WhenFull::Block).size_by(|&size| size).build().unwrap();
    (0..4).for_each(|_| sender.try_send(1_usize).unwrap());
    let mut large = pin!(sender.send(3));
    let mut rounds = 0;
    while large.as_mut().now_or_never().is_none() {
        receiver.try_recv().unwrap();
        _ = sender.try_send(1);
        rounds += 1;
        assert!(rounds < 10);
    }
}

#[tokio::test]
async fn a_producer_that_never_has_to_wait_lets_its_consumer_run() {
    let (sender, receiver, losses) = watched(items(1_000, WhenFull::DropNewest));
    let consumer = tokio::spawn(receiver.count());
    let producer = async move {
        for value in 0..10_000 {
            sender.send(value).await.unwrap();
        }
    };
    tokio::spawn(producer);
    assert_eq!((consumer.await.unwrap(), losses.all()), (10_000, vec![]));
}

#[tokio::test]
async fn a_sink_whose_room_was_taken_holds_its_item_and_reports_it_if_dropped() {
    let (mut sink, receiver, losses) = watched(items(1, WhenFull::Block));
    for value in [1, 2] {
        std::future::poll_fn(|cx| sink.poll_ready_unpin(cx)).await.unwrap();
        sink.try_send(0).unwrap();
        sink.start_send_unpin(Item::new(value)).unwrap();
        assert!(sink.flush().now_or_never().is_none());
        if value == 1 {
            receiver.try_recv().unwrap();
            sink.flush().await.unwrap();
            assert_eq!(*receiver.try_recv().unwrap(), 1);
        }
    }
    drop(sink);
    assert_eq!(losses.all(), [(2, DropReason::Cancelled)]);
}

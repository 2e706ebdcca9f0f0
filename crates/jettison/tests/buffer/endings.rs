//! Nothing vanishes on cancellation, close or panic.

use std::time::Duration;

use DropReason::{Abandoned, Cancelled, Closed};
use futures_util::{FutureExt, SinkExt, StreamExt};
use jettison::buffer::{DropReason, Item, Rejection, WhenFull};
use tokio::time::timeout;

use crate::support::{counts, items, settle, watched};

#[tokio::test(start_paused = true)]
async fn a_send_that_is_given_up_is_reported_whether_or_not_it_was_polled() {
    let (sender, _receiver, losses) = watched(items(1, WhenFull::Block));
    drop(sender.send(1));
    sender.send(2).await.unwrap();
    assert!(timeout(Duration::from_secs(1), sender.send(3)).await.is_err());
    assert_eq!(losses.all(), [(1, Cancelled), (3, Cancelled)]);
    assert_eq!((counts(&sender).sent, counts(&sender).waiting), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn close_hands_blocked_items_back_and_lets_the_rest_drain() {
    let (sender, mut receiver, losses) = watched(items(1, WhenFull::Block));
    sender.send(1).await.unwrap();
    let blocked = tokio::spawn(async move { sender.send(2).await });
    settle().await;
    receiver.close();
    let error = blocked.await.unwrap().unwrap_err();
    assert_eq!((*error.item, error.reason), (2, Rejection::Closed));
    assert_eq!(receiver.next().await.as_deref(), Some(&1));
    assert!(receiver.next().await.is_none());
    assert_eq!(receiver.recv_many(&mut Vec::new(), 5).await, 0);
    assert_eq!(losses.all(), []);
}

#[tokio::test]
async fn closing_one_sink_leaves_the_buffer_open_for_the_others() {
    let (mut first, receiver) = items(4, WhenFull::Block).build().unwrap();
    let mut second = first.clone();
    SinkExt::close(&mut first).await.unwrap();
    assert_eq!(first.feed(Item::new(1)).await.unwrap_err().reason, Rejection::Closed);
    drop(first);
    assert!(receiver.recv().now_or_never().is_none());
    second.feed(Item::new(2)).await.unwrap();
    SinkExt::close(&mut second).await.unwrap();
    assert_eq!(receiver.map(Item::into_value).collect::<Vec<_>>().await, [2]);
}

#[tokio::test]
async fn a_consumers_panic_reports_the_item_in_hand_and_with_the_last_consumer_the_rest() {
    let (sender, receiver, losses) = watched(items(4, WhenFull::Block).credits(4));
    (1..=4).for_each(|value| sender.try_send(value).unwrap());
    for receiver in [receiver.clone(), receiver] {
        let consumer = tokio::spawn(async move {
            let _claim = receiver.claim().await.unwrap();
            panic!("the handler fails");
        });
        assert!(consumer.await.unwrap_err().is_panic());
    }
    assert_eq!(losses.all(), [(1, Abandoned), (2, Abandoned), (3, Closed), (4, Closed)]);
    assert_eq!(sender.snapshot().credits, Some(4));
    assert_eq!(sender.send(5).await.unwrap_err().reason, Rejection::Closed);
}

#[tokio::test]
async fn a_panic_in_on_drop_loses_no_other_report() {
    let (reports, mut reported) = tokio::sync::mpsc::channel(4);
    let report = move |item: Item<u32>, _| {
        assert_ne!(*item, 1);
        reports.try_send(*item).unwrap();
    };
    let (sender, receiver) = items(4, WhenFull::Block).on_drop(report).build().unwrap();
    (1..=2).for_each(|value| sender.try_send(value).unwrap());
    drop(receiver);
    assert_eq!((reported.try_recv(), counts(&sender).dropped[Closed]), (Ok(2), 2));
}

#[test]
fn a_value_may_use_the_buffer_while_it_is_being_dropped() {
    struct Reply(jettison::buffer::Sender<Reply>);

    let (sender, receiver) =
        jettison::buffer::builder(jettison::buffer::Bound::Items(1), WhenFull::DropOldest).build().unwrap();
    (0..3).for_each(|_| sender.try_send(Reply(sender.clone())).unwrap());
    drop(sender);
    assert_eq!(receiver.try_recv().unwrap().into_value().0.snapshot().dropped(), 2);
    assert!(receiver.recv().now_or_never().unwrap().is_none());
}

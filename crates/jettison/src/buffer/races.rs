//! The interleavings of the buffer's wake-ups and closes. A lost wake-up leaves a thread blocked, which
//! loom reports as a deadlock. Run with `RUSTFLAGS="--cfg jettison_loom" cargo test -p jettison --lib races`.

use std::pin::{Pin, pin};
use std::task::{Context, Waker};

use futures_core::Stream;
use jettison_core::Level;
use loom::future::block_on;
use loom::thread;

use super::{Bound, Counts, DropReason, Item, Receiver, Sender, WhenFull, builder};

/// With no bound on preemptions, these take minutes.
fn model(race: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(race);
}

fn blocking(bound: usize) -> (Sender<u8>, Receiver<u8>) {
    builder(Bound::Items(bound), WhenFull::Block).build().unwrap()
}

fn receive(receiver: &Receiver<u8>) -> Option<u8> {
    block_on(receiver.recv()).map(Item::into_value)
}

fn is_pending(future: Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

fn counts(sender: &Sender<u8>) -> Counts {
    sender.snapshot().levels[Level::default()]
}

#[test]
fn a_blocked_sender_and_an_idle_receiver_wake_each_other_to_the_end() {
    model(|| {
        let (sender, receiver) = blocking(1);
        thread::spawn(move || (1..=3).for_each(|value| block_on(sender.send(value)).unwrap()));
        assert_eq!([(); 4].map(|()| receive(&receiver)), [Some(1), Some(2), Some(3), None]);
    });
}

#[test]
fn two_senders_that_compete_for_one_place_both_get_through() {
    model(|| {
        let (sender, receiver) = blocking(1);
        sender.try_send(1).unwrap();
        for (sender, value) in [(sender.clone(), 2), (sender, 4)] {
            thread::spawn(move || block_on(sender.send(value)).unwrap());
        }
        assert_eq!(std::iter::from_fn(|| receive(&receiver)).sum::<u8>(), 7);
    });
}

#[test]
fn a_receiver_that_is_cancelled_passes_its_wake_up_on() {
    model(|| {
        let (sender, receiver) = blocking(1);
        let (other, keeps_it_open) = (receiver.clone(), sender.clone());
        let mut leaving = Box::pin(receiver.recv());
        assert!(is_pending(leaving.as_mut()));
        let staying = thread::spawn(move || (receive(&other), other));
        let sending = thread::spawn(move || (sender.try_send(1).unwrap(), sender));
        drop(leaving);
        let ((received, _other), _sender) = (staying.join().unwrap(), sending.join().unwrap());
        assert_eq!((received, counts(&keeps_it_open).delivered), (Some(1), 1));
    });
}

#[test]
fn a_sender_that_is_cancelled_passes_its_wake_up_on() {
    model(|| {
        let (sender, receiver) = blocking(1);
        sender.try_send(1).unwrap();
        let other = sender.clone();
        let mut leaving = Box::pin(sender.send(2));
        assert!(is_pending(leaving.as_mut()));
        let staying = thread::spawn(move || (block_on(other.send(3)).unwrap(), other));
        let receiving = thread::spawn(move || (receiver.try_recv().unwrap(), receiver));
        drop(leaving);
        let _ends = (staying.join().unwrap(), receiving.join().unwrap());
        let counts = counts(&sender);
        assert_eq!((counts.delivered, counts.waiting, counts.dropped[DropReason::Cancelled]), (1, 1, 1));
    });
}

#[test]
fn a_stream_that_is_no_longer_polled_does_not_swallow_a_wake_up() {
    model(|| {
        let (sender, receiver) = blocking(1);
        let mut forgotten = pin!(receiver.clone());
        assert!(forgotten.as_mut().poll_next(&mut Context::from_waker(Waker::noop())).is_pending());
        let sending = thread::spawn(move || (sender.try_send(1).unwrap(), sender));
        assert_eq!(receive(&receiver), Some(1));
        sending.join().unwrap();
    });
}

#[test]
fn a_send_that_races_close_is_delivered_or_handed_back() {
    model(|| {
        let (sender, receiver) = blocking(1);
        let closer = sender.clone();
        let sending = thread::spawn(move || (block_on(sender.send(1)).is_ok(), sender));
        let closing = thread::spawn(move || (closer.close(), closer));
        let received = std::iter::from_fn(|| receive(&receiver)).count();
        let ((sent, _sender), _closer) = (sending.join().unwrap(), closing.join().unwrap());
        assert_eq!(received, usize::from(sent));
    });
}

#[test]
fn the_last_receiver_to_leave_frees_blocked_senders_and_reports_what_waits() {
    model(|| {
        let (sender, receiver) = blocking(1);
        let other = receiver.clone();
        thread::spawn(move || drop(receiver));
        thread::spawn(move || drop(other));
        let taken = u64::from(block_on(sender.send(1)).is_ok());
        assert!(block_on(sender.send(2)).is_err());
        let counts = counts(&sender);
        assert_eq!((counts.dropped[DropReason::Closed], counts.returned), (taken, 2 - taken));
    });
}

#[test]
fn a_claim_that_is_abandoned_wakes_the_sender_that_needs_its_credit() {
    model(|| {
        let (sender, receiver) = builder(Bound::Items(8), WhenFull::Shed).credits(1).build().unwrap();
        thread::spawn(move || (1..=2).for_each(|value| block_on(sender.send(value)).unwrap()));
        drop(block_on(receiver.claim()).unwrap());
        assert_eq!([(); 2].map(|()| receive(&receiver)), [Some(2), None]);
    });
}

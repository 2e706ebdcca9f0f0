//! Every interleaving of the gate's races. Run with
//! `RUSTFLAGS="--cfg jettison_loom" cargo test -p jettison --lib races`.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use jettison_core::policy::LimitPolicy;
use jettison_core::{Level, Outcome, Policy, Work};
use loom::future::block_on;
use loom::thread;

use super::{Admit, Gate, Slot};

/// Loom's own stacks are too small for an unoptimised gate.
fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 16).spawn(body).unwrap()
}

fn model(race: fn()) {
    loom::model(move || spawn(race).join().unwrap());
}

fn gate(limit: u32, queue: u32) -> Gate {
    Gate::from_policy(&Policy {
        limit: LimitPolicy { queue, ..LimitPolicy::fixed(limit) },
        ..Policy::default()
    })
}

/// Loom's threads are one to the system, so each is given its own lane by hand.
fn for_another_thread(gate: &Gate) -> Gate {
    Gate { lanes: Default::default(), ..gate.clone() }
}

fn ask(gate: &Gate) -> Admit {
    gate.admit(Work::default())
}

fn slot_if_granted(admit: &mut Admit) -> Option<Slot> {
    match Pin::new(admit).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(decision) => decision.ok(),
        Poll::Pending => None,
    }
}

fn assert_idle(gate: &Gate) {
    let snapshot = gate.snapshot();
    assert_eq!((snapshot.in_flight, snapshot.waiting), (0, 0));
    assert!(gate.shared.read(|state| state.waiters.is_empty() && state.permits.is_empty()));
}

#[test]
fn of_three_that_race_for_the_last_slot_one_gets_in() {
    model(|| {
        let gate = gate(10, 0);
        let nine: Vec<Slot> = (0..9).map(|_| slot_if_granted(&mut ask(&gate)).unwrap()).collect();
        let race = |gate: Gate| spawn(move || slot_if_granted(&mut ask(&gate)));
        let racers: Vec<_> = (0..3).map(|_| race(gate.clone())).collect();
        let winners: Vec<Slot> = racers.into_iter().filter_map(|racer| racer.join().unwrap()).collect();
        assert_eq!(winners.len(), 1);
        drop((nine, winners));
        assert_idle(&gate);
    });
}

/// A lost slot or a lost wake-up leaves the last waiter blocked, which loom reports as a deadlock.
#[test]
fn a_cancellation_that_races_its_admission_passes_the_slot_on() {
    model(|| {
        let gate = gate(1, 10);
        let held = slot_if_granted(&mut ask(&gate)).unwrap();
        let leaving = gate.admit(Work { level: Level::CriticalPlus, ..Work::default() });
        let staying = ask(&gate);
        let finisher = spawn(move || held.finish(Outcome::Served));
        let canceller = spawn(move || drop(leaving));
        drop(block_on(staying).unwrap());
        finisher.join().unwrap();
        canceller.join().unwrap();
        assert_idle(&gate);
    });
}

#[test]
fn a_cancellation_that_races_its_eviction_is_counted_once() {
    model(|| {
        let gate = gate(1, 1);
        let held = slot_if_granted(&mut ask(&gate)).unwrap();
        let low = gate.admit(Work { level: Level::Sheddable, ..Work::default() });
        let canceller = spawn(move || drop(low));
        let high = ask(&gate);
        drop(held);
        drop(block_on(high).unwrap());
        canceller.join().unwrap();
        let low = gate.snapshot().levels[Level::Sheddable];
        assert_eq!(low.cancelled + low.refused.total(), 1);
        assert_idle(&gate);
    });
}

#[test]
fn a_slot_that_is_lent_to_one_thread_reaches_a_waiter_on_another() {
    model(|| {
        let gate = gate(3, 10);
        let other = for_another_thread(&gate);
        let first = slot_if_granted(&mut ask(&gate)).unwrap();
        let leased = slot_if_granted(&mut ask(&gate)).unwrap();
        let lender = gate.clone();
        let finisher = spawn(move || {
            leased.finish(Outcome::Served);
            drop(ask(&lender));
        });
        let (second, third) = (ask(&other), ask(&other));
        let slots = (first, block_on(second).unwrap(), block_on(third).unwrap());
        finisher.join().unwrap();
        assert_eq!(gate.snapshot().in_flight, 3);
        drop(slots);
        assert_idle(&gate);
    });
}

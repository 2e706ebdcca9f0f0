use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use jettison::policy::PressurePolicy;
use jettison::{Gate, Level, Outcome, Policy, Pressure, Work};

async fn is_refused(gate: &Gate, level: Level) -> bool {
    gate.admit(Work { level, ..Work::default() }).await.map(|slot| slot.finish(Outcome::Served)).is_err()
}

/// Whether sheddable work is refused within this many turns, each of which blocks the runtime.
async fn refuses_when_blocked(gate: &Gate, turns: u32) -> bool {
    for _ in 0..turns {
        if is_refused(gate, Level::Sheddable).await {
            return true;
        }
        std::thread::sleep(Duration::from_millis(250));
        tokio::task::yield_now().await;
    }
    false
}

#[tokio::test]
async fn a_scheduler_that_stays_behind_refuses_until_it_catches_up() {
    let gate = Gate::new();
    assert!(refuses_when_blocked(&gate, 100).await);
    assert!(gate.should_degrade(Level::Sheddable));
    assert_eq!(gate.snapshot().levels[Level::Sheddable].refused_for_pressure, 1);

    let policy = Policy { pressure: PressurePolicy { scheduling_delay: false }, ..Policy::default() };
    assert!(!is_refused(&Gate::from_policy(&policy), Level::Sheddable).await);
    until_refused_is(false, &gate).await;
}

#[tokio::test(start_paused = true)]
async fn paused_time_feels_no_pressure() {
    let gate = Gate::new();
    let _watching = Pressure::new().signal(|| 1.0).watch(&gate).unwrap();
    assert!(!refuses_when_blocked(&gate, 4).await);
    for _ in 0..10 {
        tokio::time::advance(Duration::from_secs(5)).await;
        assert!(!is_refused(&gate, Level::Sheddable).await);
    }
}

async fn until_refused_is(expected: bool, gate: &Gate) {
    let change = async {
        while is_refused(gate, Level::Sheddable).await != expected {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), change).await.unwrap();
}

#[tokio::test]
async fn an_own_signal_refuses_low_levels_while_it_is_high_and_watched() {
    let (gate, high) = (Gate::new(), Arc::new(AtomicBool::new(true)));
    let is_high = high.clone();
    let signal = move || if is_high.load(Relaxed) { 0.87 } else { 0.1 };
    let watching = Pressure::new().signal(signal).watch(&gate).unwrap();
    until_refused_is(true, &gate).await;
    assert!(!is_refused(&gate, Level::Critical).await);
    assert!(gate.should_degrade(Level::Critical));

    high.store(false, Relaxed);
    until_refused_is(false, &gate).await;
    high.store(true, Relaxed);
    until_refused_is(true, &gate).await;
    drop(watching);
    until_refused_is(false, &gate).await;
}

#[tokio::test]
async fn work_that_waits_under_pressure_gets_the_cheap_answer_too() {
    let gate = Gate::from_policy(&jettison::policy_file::parse("limit.fixed = 1").unwrap());
    let _watching = Pressure::new().signal(|| 0.87).watch(&gate).unwrap();
    until_refused_is(true, &gate).await;
    let (first, second) = (gate.admit(Work::default()), gate.admit(Work::default()));
    assert!(first.await.unwrap().should_degrade());
    assert!(second.await.unwrap().should_degrade());
}

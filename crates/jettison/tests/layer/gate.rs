use std::time::Duration;

use jettison::policy::LimitPolicy;
use jettison::{Gate, Level, Outcome, Policy, Reason, Work};
use proptest::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::time::Instant;

use crate::support::pause;

fn gate(limit: u32) -> Gate {
    Gate::from_policy(&Policy { limit: LimitPolicy::fixed(limit), ..Policy::default() })
}

fn due_in(millis: u64) -> Work {
    Work { deadline: Some(jettison::now() + Duration::from_millis(millis)), ..Work::default() }
}

fn runtime(paused: bool) -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(paused).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_later_waiter_with_an_earlier_deadline_moves_the_timer() {
    let (gate, start) = (gate(1), Instant::now());
    let _held = gate.admit(Work::default()).await.unwrap();
    let patient = tokio::spawn(gate.admit(due_in(4_000)));
    pause(1).await;
    gate.admit(due_in(100)).await.unwrap_err();
    assert!(start.elapsed() <= Duration::from_millis(102), "{:?}", start.elapsed());
    assert!(!patient.is_finished());
}

#[tokio::test(start_paused = true)]
async fn work_past_its_deadline_never_starts() {
    assert_eq!(gate(1).admit(due_in(0)).await.unwrap_err().reason, Reason::Deadline);
}

#[test]
fn a_wait_still_ends_when_the_timers_runtime_has_shut_down() {
    let (gate, doomed, survivor) = (gate(1), runtime(false), runtime(false));
    let (_held, mut admit) =
        doomed.block_on(async { (gate.admit(Work::default()).await, gate.admit(due_in(300))) });
    survivor.block_on(async move {
        tokio::select! {
            biased;
            _ = &mut admit => {}
            () = async { doomed.shutdown_background(); pause(30_000).await } => panic!("the wait never ended"),
        }
    });
}

#[test]
fn a_slot_released_on_one_runtime_wakes_a_waiter_on_another() {
    let gate = gate(1);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                runtime(false).block_on(async {
                    for _ in 0..200 {
                        let slot = gate.admit(due_in(600_000)).await.unwrap();
                        assert_eq!(gate.snapshot().in_flight, 1);
                        slot.finish(Outcome::Unmeasured);
                    }
                });
            });
        }
    });
    assert_eq!(gate.snapshot().levels[Level::Critical].admitted, 800);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_job_has_one_outcome_and_no_slot_leaks(
        limit in 1..4_u32,
        jobs in prop::collection::vec((0..4_usize, 0..20_u64, 0..30_u64, 0..60_u64), 1..60),
    ) {
        let (gate, count) = (gate(limit), jobs.len() as u64);
        runtime(true).block_on(async {
            let mut tasks = tokio::task::JoinSet::new();
            for (level, arrives, takes, gives_up) in jobs {
                let gate = gate.clone();
                tasks.spawn(async move {
                    pause(arrives).await;
                    let admit = gate.admit(Work { level: Level::ALL[level], ..due_in(40) });
                    let _ = tokio::time::timeout(Duration::from_millis(gives_up), async {
                        let Ok(slot) = admit.await else { return };
                        assert!(gate.snapshot().in_flight <= limit);
                        pause(takes).await;
                        slot.finish(Outcome::Served);
                    })
                    .await;
                });
            }
            tasks.join_all().await;
        });
        let end = gate.snapshot();
        prop_assert_eq!((end.in_flight, end.waiting), (0, 0));
        let outcomes = end.levels.iter().map(|(_, level)| level.admitted + level.cancelled + level.refused.total());
        prop_assert_eq!(outcomes.sum::<u64>(), count);
    }
}

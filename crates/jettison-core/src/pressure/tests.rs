use super::*;
use crate::{Arrival, Gate, Outcome, PerLevel, Policy, Time, Work};

const COST: f64 = 0.005;
const REFUSAL_COST: f64 = 0.000_05;
const SECONDS: f64 = 30.0;

/// One thread that works in turns: it collects what has arrived, the probe included, and runs it in order.
#[derive(Default)]
struct Run {
    offered: PerLevel<f64>,
    served: PerLevel<f64>,
    longest_wait: f64,
    first_degraded: Option<f64>,
    first_refused: Option<f64>,
}

impl Run {
    /// `load` is each level's demand as a share of capacity. The thread stalls once, after five seconds.
    fn of(load: &[(Level, f64)], mut stall: f64, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut arrivals = Vec::new();
        for &(level, share) in load {
            let mut at = 0.0;
            while at < SECONDS {
                at -= (1.0 - random.f64()).ln() * COST / share;
                arrivals.push((at, level));
            }
        }
        arrivals.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut arrivals = arrivals.into_iter().peekable();

        let time = |seconds| Time::ZERO.plus_seconds(seconds);
        let (mut gate, mut backlog) = (Gate::<()>::new(&Policy::default(), seed), Backlog::default());
        let (mut run, mut now, mut probe) = (Self::default(), 0.0_f64, 0.0_f64);
        while let Some(&(next, _)) = arrivals.peek() {
            now = now.max(next.min(probe));
            if now > 5.0 {
                now += std::mem::take(&mut stall);
            }
            let turn = now;
            while let Some((at, level)) = arrivals.next_if(|&(at, _)| at <= turn) {
                let strain = if backlog.is_calm() { Strain::default() } else { backlog.strain(time(now)) };
                let work = Work { level, cohort: Some(random.u64(..)), ..Work::default() };
                run.offered[level] += 1.0;
                run.longest_wait = run.longest_wait.max(now - at);
                if strain.degrades(level) {
                    run.first_degraded.get_or_insert(now);
                }
                if let Arrival::Admitted(permit) = gate.arrive_under(strain, time(now), &work, || ()) {
                    now += COST;
                    gate.finish(time(now), permit, Outcome::Served);
                    run.served[level] += 1.0;
                } else {
                    now += REFUSAL_COST;
                    run.first_refused.get_or_insert(now);
                }
            }
            if probe <= turn {
                probe = backlog.on_probe(time(now), now - probe).seconds_since(Time::ZERO);
            }
        }
        run
    }

    fn share(&self, level: Level) -> f64 {
        self.served[level] / self.offered[level]
    }

    fn goodput(&self) -> f64 {
        self.served.iter().map(|(_, served)| served).sum::<f64>() * COST / SECONDS
    }
}

#[test]
fn overload_sheds_just_the_excess_and_no_protected_work() {
    for seed in 0..10 {
        for level in [Level::Sheddable, Level::SheddablePlus] {
            for extra in [0.7, 2.5, 9.5] {
                let run = Run::of(&[(Level::Critical, 0.5), (level, extra)], 0.0, seed);
                let case = format!("seed {seed}, {level} at {extra}");
                assert_eq!(run.share(Level::Critical), 1.0, "{case}");
                assert!(run.goodput() > 0.88, "{case}: {}", run.goodput());
                // The longest wait is at the onset, before a probe has come back late.
                assert!(run.longest_wait < 1.5 + extra / 5.0, "{case}: {}", run.longest_wait);
                assert!(run.first_degraded.unwrap() < run.first_refused.unwrap(), "{case}");
            }
        }
    }
}

#[test]
fn lower_levels_give_way_to_one_that_is_itself_too_much() {
    for seed in 0..10 {
        let load = [(Level::CriticalPlus, 0.3), (Level::Critical, 1.5), (Level::Sheddable, 1.2)];
        let run = Run::of(&load, 0.0, seed);
        assert_eq!(run.share(Level::CriticalPlus), 1.0, "seed {seed}");
        assert!(run.share(Level::Critical) > 0.42, "seed {seed}: {}", run.share(Level::Critical));
        assert!(run.share(Level::Sheddable) < 0.04, "seed {seed}: {}", run.share(Level::Sheddable));
    }
}

#[test]
fn a_busy_scheduler_and_a_lone_stall_refuse_nothing() {
    for seed in 0..10 {
        for (load, stall) in [(0.9, 0.0), (0.75, 0.1), (0.6, 0.3), (0.5, 3.0)] {
            let run = Run::of(&[(Level::Critical, load / 2.0), (Level::Sheddable, load / 2.0)], stall, seed);
            assert_eq!(run.first_refused, None, "seed {seed}, load {load}, stall {stall}");
        }
    }
}

#[test]
fn a_closed_loop_with_short_turns_refuses_nothing() {
    let (mut backlog, mut now) = (Backlog::default(), Time::ZERO);
    for turn in 0..3000 {
        let delay = if turn % 50 < 3 { 0.15 } else { 0.04 };
        now = now.plus_seconds(delay);
        assert!(backlog.strain(now).excess(Level::Sheddable) < 0.0, "turn {turn}");
        now = backlog.on_probe(now, delay);
    }
}

#[test]
fn instances_refuse_the_same_cohorts_and_spare_those_under_way() {
    let refused = |gate: &mut Gate<()>, lasting| -> Vec<bool> {
        let strain = Strain { utilisation: lasting, lasting };
        let work = |cohort| Work { level: Level::Sheddable, cohort: Some(cohort), ..Work::default() };
        (0..200).map(|cohort| gate.judge_strain(strain, Time::ZERO, &work(cohort)).is_some()).collect()
    };
    let [mut one, mut other] = [1, 2].map(|seed| Gate::new(&Policy::default(), seed));
    let half = refused(&mut one, 0.825);
    assert!((80..120).contains(&half.iter().filter(|&&refused| refused).count()));
    assert_eq!(refused(&mut other, 0.825), half);
    assert_eq!(refused(&mut one, 0.845), half);
}

fn after(samples: usize, readings: Readings) -> Strain {
    let mut gauges = Gauges::default();
    (0..samples).map(|_| gauges.on_sample(readings)).last().flatten().unwrap_or_default()
}

#[test]
fn a_full_cpu_counts_only_when_work_is_held_up_and_never_against_protected_work() {
    let cpu = |share, held_up| Readings { cpu: Some(CpuUse { share, held_up }), ..Readings::default() };
    assert_eq!(after(100, cpu(1.0, false)), Strain::default());
    assert_eq!(after(100, cpu(0.5, true)), Strain::default());
    assert!(after(5, cpu(1.0, true)).excess(Level::Sheddable) < 0.0);
    assert!(after(100, cpu(1.0, true)).excess(Level::Sheddable) > 1.0);
    assert!(after(100, cpu(1.0, true)).excess(Level::Critical) <= 0.0);
}

#[test]
fn memory_and_own_signals_must_last_and_reach_lower_levels_first() {
    let memory = |used| Readings { memory: Some(used), ..Readings::default() };
    assert_eq!(after(9, memory(0.85)), Strain::default());
    assert!(after(9, memory(0.95)).excess(Level::Sheddable) > 1.0);
    assert!(after(9, memory(0.95)).excess(Level::Critical) < 0.0);

    let own = |value| Readings { own: Some(value), ..Readings::default() };
    assert!(after(4, own(1.0)).degrades(Level::Critical));
    assert!(after(4, own(1.0)).excess(Level::Sheddable) < 0.0);
    assert!(after(5, own(1.0)).excess(Level::Critical) > 1.0);
    assert_eq!(after(9, own(f64::NAN)), Strain::default());
}

use std::collections::{BTreeMap, VecDeque};

use proptest::prelude::*;

use crate::Level::{Critical, CriticalPlus, Sheddable};
use crate::policy::{Bulkhead, LimitPolicy, NamedTenant};
use crate::{Arrival, Gate, Level, Outcome, Permit, Policy, Reason, Time, Work, stable_hash};

const SERVICE_MS: u64 = 100;

fn at(ms: u64) -> Time {
    Time::from_nanos(1_000_000 * (1_000_000 + ms))
}

fn policy(limit: LimitPolicy, tenants: &[(&str, u32, Option<u32>)]) -> Policy {
    let mut policy = Policy { limit, ..Policy::default() };
    for &(name, floor, ceiling) in tenants {
        policy.tenants.named.insert(name.into(), NamedTenant { floor, ceiling, ..NamedTenant::default() });
    }
    policy
}

fn work(tenant: &str, level: Level) -> Work {
    Work { tenant: stable_hash(tenant.as_bytes()), level, ..Work::default() }
}

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    served: u32,
    refused: u32,
    longest_wait_ms: u64,
}

/// Evenly spaced streams in front of a service whose requests each take 100 ms of a worker.
struct Bench {
    gate: Gate<(usize, u64)>,
    ms: u64,
    workers: usize,
    backlog: VecDeque<Permit>,
    running: BTreeMap<(u64, u64), Permit>,
    random: fastrand::Rng,
    spread_ms: u64,
}

impl Bench {
    fn new(policy: &Policy) -> Self {
        let (gate, random) = (Gate::new(policy, 1), fastrand::Rng::with_seed(1));
        Self {
            gate,
            ms: 0,
            workers: usize::MAX,
            backlog: VecDeque::new(),
            running: BTreeMap::new(),
            random,
            spread_ms: 0,
        }
    }

    /// Each stream offers as much as would keep its number of requests in flight.
    fn run<const N: usize>(&mut self, seconds: u64, streams: [(Work, u64); N]) -> [Counts; N] {
        let mut counts = [Counts::default(); N];
        for _ in 0..1000 * seconds {
            self.ms += 1;
            let (ms, now) = (self.ms, at(self.ms));
            while let Some(done) = self.running.first_entry().filter(|first| first.key().0 <= ms) {
                self.gate.finish(now, done.remove(), Outcome::Served);
            }
            if self.gate.next_wake().is_some_and(|wake| wake <= now) {
                self.gate.on_timer(now);
            }
            let mut decided = Vec::new();
            for (stream, (work, in_flight)) in streams.iter().enumerate() {
                for _ in (ms - 1) * in_flight / SERVICE_MS..ms * in_flight / SERVICE_MS {
                    match self.gate.arrive(now, work, || (stream, ms)) {
                        Arrival::Admitted(permit) => decided.push(((stream, ms), Ok(permit))),
                        Arrival::Refused(refusal) => decided.push(((stream, ms), Err(refusal))),
                        Arrival::Waiting(_) => {}
                    }
                }
            }
            decided.extend(std::iter::from_fn(|| self.gate.pop_decision()));
            for ((stream, arrived), decision) in decided {
                let counts = &mut counts[stream];
                counts.refused += u32::from(decision.is_err());
                let Ok(permit) = decision else { continue };
                (counts.served, counts.longest_wait_ms) =
                    (counts.served + 1, counts.longest_wait_ms.max(ms - arrived));
                self.backlog.push_back(permit);
            }
            while self.running.len() < self.workers
                && let Some(permit) = self.backlog.pop_front()
            {
                let takes = self.random.u64(SERVICE_MS - self.spread_ms..=SERVICE_MS + self.spread_ms);
                self.running.insert((ms + takes, self.random.u64(..)), permit);
            }
        }
        counts
    }

    /// The same, once a change of traffic has settled.
    fn settled<const N: usize>(&mut self, streams: [(Work, u64); N]) -> [Counts; N] {
        self.run(20, streams);
        self.run(10, streams)
    }
}

/// The mean number in flight over the ten seconds that `settled` counts.
fn in_flight(counts: Counts) -> u32 {
    (counts.served + 50) / 100
}

fn three_tenants() -> Bench {
    Bench::new(&policy(LimitPolicy::fixed(150), &[("a", 25, None), ("b", 25, None), ("c", 25, None)]))
}

#[test]
fn tenants_that_peak_in_turn_are_all_served_from_half_of_their_peaks() {
    let mut bench = three_tenants();
    for peak in ["a", "b", "c", "a"] {
        let streams = ["a", "b", "c"].map(|name| (work(name, Critical), if name == peak { 100 } else { 25 }));
        for (counts, (_, offered)) in bench.run(10, streams).into_iter().zip(streams) {
            println!("{counts:?}");
            assert_eq!(counts.refused, 0);
            assert!(
                u64::from(in_flight(counts)) == offered && counts.longest_wait_ms <= SERVICE_MS,
                "{counts:?}"
            );
        }
    }
}

#[test]
fn a_floor_holds_against_floods_of_any_level() {
    for quiet in ["a", "b", "c"] {
        let stream =
            |name| if name == quiet { (work(name, Sheddable), 25) } else { (work(name, CriticalPlus), 500) };
        let streams = ["a", "b", "c", "unnamed"].map(stream);
        let counts = three_tenants().run(30, streams);
        let ours = counts[usize::from(quiet.as_bytes()[0] - b'a')];
        assert_eq!((ours.served, ours.refused, ours.longest_wait_ms), (7500, 0, 0));
        assert!(counts.iter().map(|counts| counts.served).sum::<u32>() > 44_500);
    }
}

#[test]
fn an_idle_floor_is_ready_at_once_and_floods_share_the_pool_with_short_waits() {
    let mut bench = three_tenants();
    let [a, b, unnamed] = bench.settled(["a", "b", "unnamed"].map(|name| (work(name, Critical), 300)));
    assert_eq!([a, b, unnamed].map(in_flight), [50, 50, 25]);
    assert!(
        [a, b, unnamed].iter().all(|counts| counts.longest_wait_ms <= 3 * SERVICE_MS),
        "{a:?} {unnamed:?}"
    );
    for _ in 0..25 {
        assert!(matches!(
            bench.gate.arrive(at(bench.ms), &work("c", Sheddable), || (0, 0)),
            Arrival::Admitted(_)
        ));
    }
}

#[test]
fn levels_rank_as_usual_within_a_floor_and_in_the_pool() {
    let streams =
        [(work("a", Critical), 20), (work("a", Sheddable), 200), (work("unnamed", CriticalPlus), 300)];
    let [critical, sheddable, pool] = three_tenants().settled(streams);
    assert_eq!((critical.refused, [critical, sheddable, pool].map(in_flight)), (0, [20, 5, 75]));

    let streams = [(work("a", Sheddable), 300), (work("b", Critical), 60), (work("unnamed", Critical), 30)];
    let [flood, b, unnamed] = three_tenants().settled(streams);
    assert_eq!((b.refused, unnamed.refused, in_flight(flood)), (0, 0, 35));
}

#[test]
fn a_group_of_routes_at_its_ceiling_hurts_nobody_else_and_is_shared_fairly() {
    let mut policy = policy(LimitPolicy::fixed(50), &[]);
    policy.bulkheads.insert("reports".into(), Bulkhead { floor: 0, ceiling: Some(10) });
    let report = |tenant| Work { bulkhead: Some(Bulkhead::key("reports")), ..work(tenant, CriticalPlus) };
    let [noisy, quiet, other] =
        Bench::new(&policy).settled([(report("a"), 200), (report("b"), 3), (work("a", Sheddable), 39)]);
    assert_eq!((in_flight(noisy), in_flight(quiet), other.refused, other.longest_wait_ms), (7, 3, 0, 0));
}

#[test]
fn floors_shrink_with_the_learned_limit_and_idle_ones_waste_no_worker() {
    let mut bench = Bench::new(&policy(LimitPolicy::default(), &[("a", 40, None), ("b", 20, None)]));
    bench.spread_ms = 30;
    let floors = |bench: &Bench| {
        let snapshot = bench.gate.snapshot(at(bench.ms));
        (snapshot.bulkheads[0].floor, snapshot.bulkheads[1].floor, snapshot.limit)
    };
    bench.workers = 100;
    let [unnamed, ..] =
        bench.settled([(work("unnamed", Critical), 300), (work("a", Critical), 0), (work("b", Critical), 0)]);
    println!("{unnamed:?} {:?}", floors(&bench));
    assert!(in_flight(unnamed) >= 90 && floors(&bench).0 == 40, "{unnamed:?} {:?}", floors(&bench));

    bench.workers = 20;
    let counts = bench.settled([
        (work("unnamed", Critical), 300),
        (work("a", Sheddable), 50),
        (work("b", Sheddable), 50),
    ]);
    let (a, b, limit) = floors(&bench);
    println!("{counts:?} {:?}", floors(&bench));
    assert!(limit < 60 && (a, b) == (limit * 3 / 4 * 2 / 3, limit * 3 / 4 / 3), "{a} {b} {limit}");
    assert!(counts.iter().all(|&counts| in_flight(counts) >= 3), "{counts:?}");
}

#[test]
fn a_waiter_in_a_bulkhead_can_be_superseded_and_runs_out_of_time() {
    let mut gate = Gate::new(&policy(LimitPolicy::fixed(9), &[("a", 0, Some(1))]), 1);
    let ours = Work { supersedes: Some(1), deadline: Some(at(500)), ..work("a", Critical) };
    (0..3).for_each(|waiter| _ = gate.arrive(at(0), &ours, || waiter));
    gate.on_timer(gate.next_wake().filter(|&wake| wake < at(500)).unwrap());
    let ends: Vec<_> =
        std::iter::from_fn(|| gate.pop_decision()).map(|(who, end)| (who, end.unwrap_err().reason)).collect();
    assert_eq!(ends, [(1, Reason::Superseded), (2, Reason::Deadline)]);
}

#[test]
fn waiters_in_a_bulkhead_call_for_the_cheap_answer_from_those_they_wait_for() {
    for (ceiling, in_pool) in [(None, true), (Some(2), false)] {
        let mut gate = Gate::new(&policy(LimitPolicy::fixed(4), &[("a", 1, ceiling)]), 1);
        let ours = work("a", Critical);
        let Arrival::Admitted(permit) = gate.arrive(at(0), &ours, || ()) else { panic!() };
        assert!(!gate.should_degrade_admitted(&permit));
        (0..1000).for_each(|_| _ = gate.arrive(at(0), &ours, || ()));
        assert!(gate.should_degrade_admitted(&permit));
        assert_eq!([Critical, CriticalPlus].map(|level| gate.should_degrade(level)), [in_pool, false]);
    }
}

proptest! {
    #[test]
    fn every_request_ends_once_and_bounds_hold_through_cancellations_and_reloads(seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let limit = LimitPolicy { queue: random.u32(0..20), ..LimitPolicy::fixed(8) };
        let policies = [policy(limit, &[("a", 2, Some(3)), ("b", 3, None)]), policy(limit, &[("c", 9, None), ("a", 0, Some(3))])];
        let mut gate = Gate::new(&policies[0], seed);
        let (mut running, mut waiting, mut ms) = (Vec::new(), BTreeMap::new(), 0);
        for request in 0..500 {
            ms += random.u64(..30);
            match random.u8(..20) {
                0 => gate.reconfigure(at(ms), &policies[random.usize(..2)]),
                1 => if let Some((request, (_, ticket))) = waiting.pop_last() {
                    prop_assert_eq!(gate.cancel(at(ms), ticket), Some(request));
                },
                2..8 if !running.is_empty() => {
                    let (_, permit) = running.swap_remove(random.usize(..running.len()));
                    gate.finish(at(ms), permit, Outcome::Served);
                }
                _ => {
                    let tenant = ["a", "b", "c", "d"][random.usize(..4)];
                    match gate.arrive(at(ms), &work(tenant, Level::ALL[random.usize(..4)]), || request) {
                        Arrival::Admitted(permit) => running.push((tenant, permit)),
                        Arrival::Waiting(ticket) => _ = waiting.insert(request, (tenant, ticket)),
                        Arrival::Refused(_) => {}
                    }
                }
            }
            while let Some((request, decision)) = gate.pop_decision() {
                let (tenant, _) = waiting.remove(&request).unwrap();
                running.extend(decision.ok().map(|permit| (tenant, permit)));
            }
            let snapshot = gate.snapshot(at(ms));
            prop_assert_eq!((snapshot.in_flight as usize, snapshot.waiting as usize), (running.len(), waiting.len()));
            prop_assert!(running.len() <= 8 && running.iter().filter(|(tenant, _)| *tenant == "a").count() <= 3);
            prop_assert_eq!(gate.next_wake().is_some(), !waiting.is_empty());
            for level in Level::ALL {
                let withheld = |own: &super::Compartment<_>| {
                    let below = own.by_level.iter().filter(|&(other, _)| other < level);
                    own.idle_floor() + own.floor.min(below.map(|(_, count)| count).sum())
                };
                prop_assert_eq!(gate.bulkheads.withheld_from(level), gate.bulkheads.compartments.iter().map(withheld).sum::<u32>());
            }
            let is_owed = |own: &crate::BulkheadSnapshot| own.waiting > 0 && own.in_flight < own.floor;
            prop_assert!(running.len() == 8 || !snapshot.bulkheads.iter().any(is_owed));
        }
    }
}

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::cohorts::Lot;
use super::*;
use crate::policy::LimitPolicy;

const MS: Duration = Duration::from_millis(1);

/// A gate with a clock, and a record of what became of each request.
struct Bench {
    gate: Gate<usize>,
    now: Time,
    works: Vec<Work>,
    waiting: BTreeMap<usize, Ticket>,
    running: BTreeMap<usize, Permit>,
    refused: BTreeMap<usize, Refusal>,
    admitted: Vec<usize>,
}

impl Bench {
    fn new(limit: LimitPolicy) -> Self {
        Self {
            gate: Gate::new(&Policy { limit, ..Policy::default() }, 1),
            now: Time::from_nanos(1 << 50),
            works: Vec::new(),
            waiting: BTreeMap::new(),
            running: BTreeMap::new(),
            refused: BTreeMap::new(),
            admitted: Vec::new(),
        }
    }

    fn fixed(slots: u32, queue: u32) -> Self {
        Self::new(LimitPolicy { queue, ..LimitPolicy::fixed(slots) })
    }

    fn arrive(&mut self, work: Work) -> usize {
        let id = self.works.len();
        self.works.push(work);
        let arrival = self.gate.arrive(self.now, &work, || id);
        self.drain();
        match arrival {
            Arrival::Admitted(permit) => self.decide(id, Ok(permit)),
            Arrival::Waiting(ticket) => _ = self.waiting.insert(id, ticket),
            Arrival::Refused(refusal) => self.decide(id, Err(refusal)),
        }
        id
    }

    fn decide(&mut self, id: usize, decision: Result<Permit, Refusal>) {
        match decision {
            Ok(permit) => {
                self.admitted.push(id);
                self.running.insert(id, permit);
            }
            Err(refusal) => {
                let lower_waits = self.waiting.keys().any(|&other| self.works[other].level < refusal.level);
                assert!(
                    refusal.reason != Reason::Overload || !lower_waits,
                    "refused while a lower level waits"
                );
                self.refused.insert(id, refusal);
            }
        }
    }

    fn drain(&mut self) {
        while let Some((id, decision)) = self.gate.pop_decision() {
            self.waiting.remove(&id).expect("only waiting work is decided, and only once");
            self.decide(id, decision);
        }
    }

    fn finish(&mut self, id: usize, outcome: Outcome) {
        self.gate.finish(self.now, self.running.remove(&id).unwrap(), outcome);
        self.drain();
    }

    fn finish_oldest(&mut self) {
        self.finish(*self.running.keys().next().unwrap(), Outcome::Served);
    }

    fn pass(&mut self, span: Duration) {
        let end = self.now + span;
        while let Some(wake) = self.gate.next_wake().filter(|&wake| wake <= end) {
            self.now = self.now.max(wake);
            self.gate.on_timer(self.now);
            self.drain();
        }
        self.now = end;
    }
}

fn at(level: Level) -> Work {
    Work { level, ..Work::default() }
}

#[derive(Clone, Debug)]
enum Step {
    Arrive { work: Work, timeout_ms: Option<u32>, copies: usize },
    Finish(usize, Outcome),
    Cancel(usize),
    Pass(u32),
    ClockBack,
}

fn step() -> impl Strategy<Value = Step> {
    let key = || prop::option::weighted(0.3, 0..4_u64);
    let work = (0..4_usize, 0..3_u64, key(), key(), 0..3_u64, 0..2_u8, any::<bool>()).prop_map(
        |(level, tenant, cohort, supersedes, route, attempt, trusted_deadline)| Work {
            tenant,
            cohort,
            supersedes,
            route: route << 8,
            attempt,
            trusted_deadline,
            ..at(Level::ALL[level])
        },
    );
    let outcomes =
        [Outcome::Served, Outcome::Served, Outcome::Unmeasured, Outcome::Overloaded, Outcome::Abandoned];
    prop_oneof![
        4 => (work, prop::option::of(0..3000_u32), 1..6_usize)
            .prop_map(|(work, timeout_ms, copies)| Step::Arrive { work, timeout_ms, copies }),
        6 => (any::<usize>(), prop::sample::select(outcomes.to_vec())).prop_map(|(pick, end)| Step::Finish(pick, end)),
        1 => any::<usize>().prop_map(Step::Cancel),
        2 => prop_oneof![0..20_u32, 0..1500_u32].prop_map(Step::Pass),
        1 => Just(Step::ClockBack),
    ]
}

fn pick<T>(among: &BTreeMap<usize, T>, index: usize) -> Option<usize> {
    among.keys().nth(index % among.len().max(1)).copied()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// `Bench` itself checks the order of refusals, and that nothing is decided twice.
    #[test]
    fn every_request_gets_one_outcome_within_every_bound(
        (min, extra, queue) in (1..6_u32, prop_oneof![Just(0), 0..40_u32], 0..40_u32),
        steps in prop::collection::vec(step(), 1..600),
    ) {
        let mut bench = Bench::new(LimitPolicy { min, max: min + extra, queue, ..LimitPolicy::default() });
        let mut cancelled = 0;
        for step in steps {
            match step {
                Step::Arrive { work, timeout_ms, copies } => for _ in 0..copies {
                    bench.arrive(Work { deadline: timeout_ms.map(|ms| bench.now + ms * MS), ..work });
                },
                Step::Finish(index, outcome) => if let Some(id) = pick(&bench.running, index) {
                    bench.finish(id, outcome);
                },
                Step::Cancel(index) => if let Some(id) = pick(&bench.waiting, index) {
                    let ticket = bench.waiting.remove(&id).unwrap();
                    prop_assert_eq!(bench.gate.cancel(bench.now, ticket), Some(id));
                    prop_assert_eq!(bench.gate.cancel(bench.now, ticket), None);
                    cancelled += 1;
                },
                Step::Pass(ms) => bench.pass(ms * MS),
                Step::ClockBack => {
                    bench.gate.on_timer(bench.now.plus_seconds(-0.01));
                    bench.drain();
                }
            }
            let snapshot = bench.gate.snapshot(bench.now);
            prop_assert_eq!((snapshot.in_flight, snapshot.waiting), (bench.running.len() as u32, bench.waiting.len() as u32));
            prop_assert!((min..=min + extra).contains(&snapshot.limit));
            prop_assert!(snapshot.in_flight <= min + extra && snapshot.waiting <= queue);
            prop_assert!(snapshot.waiting == 0 || snapshot.in_flight > 0, "work waits at an idle service");
            prop_assert!(bench.waiting.keys().all(|&id| bench.works[id].deadline.is_none_or(|due| due >= bench.now)));
        }
        bench.pass(Duration::from_secs(3600));
        prop_assert!(bench.waiting.is_empty());
        while !bench.running.is_empty() {
            bench.finish_oldest();
        }
        prop_assert_eq!(bench.admitted.len() + bench.refused.len() + cancelled, bench.works.len());
        let snapshot = bench.gate.snapshot(bench.now);
        let counted = snapshot.levels.iter().map(|(_, level)| level.admitted + level.refused.total() + level.cancelled);
        prop_assert_eq!((counted.sum::<u64>(), snapshot.in_flight), (bench.works.len() as u64, 0));
    }
}

#[test]
fn a_top_level_newcomer_evicts_from_a_full_queue() {
    let mut bench = Bench::fixed(1, 3);
    let low: Vec<_> = (0..4).map(|_| bench.arrive(at(Level::Sheddable))).collect();
    let top = bench.arrive(at(Level::CriticalPlus));
    assert_eq!(bench.refused.keys().collect::<Vec<_>>(), [&low[3]]);
    bench.finish_oldest();
    assert!(bench.running.contains_key(&top));
}

#[test]
fn a_short_deadline_orders_equals_but_never_outranks_a_level() {
    let mut bench = Bench::fixed(1, 10);
    let now = bench.now;
    let due =
        |level, ms, trusted_deadline| Work { deadline: Some(now + MS * ms), trusted_deadline, ..at(level) };
    bench.arrive(at(Level::Critical));
    let low = bench.arrive(due(Level::SheddablePlus, 100, true));
    let untrusted = bench.arrive(due(Level::Critical, 100, false));
    let late = bench.arrive(due(Level::Critical, 900, true));
    let soon = bench.arrive(due(Level::Critical, 300, true));
    (0..4).for_each(|_| bench.finish_oldest());
    assert_eq!(bench.admitted[1..], [soon, late, untrusted, low]);
}

#[test]
fn waits_end_at_the_bound_of_their_level_and_before_their_deadline() {
    let mut bench = Bench::fixed(1, 10);
    bench.arrive(at(Level::Critical));
    let hurried = bench.arrive(Work { deadline: Some(bench.now + 200 * MS), ..at(Level::CriticalPlus) });
    let [low, high] = [Level::Sheddable, Level::Critical].map(|level| bench.arrive(at(level)));
    for (ms, id, reason) in
        [(197, hurried, Reason::Deadline), (805, low, Reason::Overload), (4000, high, Reason::Overload)]
    {
        bench.pass((ms - 10) * MS);
        assert!(bench.waiting.contains_key(&id));
        bench.pass(10 * MS);
        assert_eq!(bench.refused[&id].reason, reason);
    }
    assert!(bench.refused[&low].retry_after > bench.refused[&high].retry_after);
}

#[test]
fn a_refused_retry_is_told_not_to_retry_and_goes_before_first_attempts() {
    let mut bench = Bench::fixed(1, 1);
    bench.arrive(at(Level::Critical));
    let retry = bench.arrive(Work { attempt: 1, ..at(Level::Critical) });
    let first = bench.arrive(at(Level::Critical));
    assert_eq!(bench.refused[&retry].retry_after, None);
    assert!(bench.waiting.contains_key(&first));
}

#[test]
fn a_newer_request_supersedes_only_within_its_tenant_and_route() {
    let mut bench = Bench::fixed(1, 10);
    let keyed = Work { supersedes: Some(7), ..at(Level::Critical) };
    let [_running, old] = [keyed; 2].map(|work| bench.arrive(work));
    bench.arrive(Work { tenant: 1, ..keyed });
    bench.arrive(Work { route: 256, ..keyed });
    assert!(bench.refused.is_empty());
    bench.arrive(keyed);
    assert_eq!(
        bench.refused.iter().map(|(&id, refusal)| (id, refusal.reason)).collect::<Vec<_>>(),
        [(old, Reason::Superseded)]
    );
}

#[test]
fn tenants_are_charged_what_they_really_used() {
    let mut bench = Bench::fixed(1, 1000);
    let deadline = Some(bench.now + Duration::from_secs(100));
    for tenant in [0, 1].repeat(300) {
        bench.arrive(Work { tenant, deadline, cost: Some(MS), ..at(Level::Critical) });
    }
    let mut used = [0_u32; 2];
    for _ in 0..200 {
        let tenant = bench.works[*bench.running.keys().next().unwrap()].tenant as usize;
        let ms = [10, 1][tenant];
        used[tenant] += ms;
        bench.pass(ms * MS);
        bench.finish_oldest();
    }
    assert!(used[0].abs_diff(used[1]) <= 25, "{used:?}");
}

/// Offers `per_step` requests for each one served, and gives the ids of the later half.
fn overload(bench: &mut Bench, per_step: u64, work: impl Fn(u64) -> Work) -> std::ops::Range<usize> {
    for step in 0..4000 {
        (0..per_step).for_each(|copy| _ = bench.arrive(work(step * per_step + copy)));
        bench.pass(MS);
        bench.finish_oldest();
    }
    bench.works.len() / 2..bench.works.len()
}

#[test]
fn two_instances_choose_the_same_cohorts() {
    let chosen = |stride: u64| {
        let mut bench = Bench::fixed(40, 10_000);
        let cohort = |number: u64| Work { cohort: Some(number * stride % 16_000), ..at(Level::Sheddable) };
        let later = overload(&mut bench, 4, cohort);
        later.map(|id| (bench.works[id].cohort, !bench.refused.contains_key(&id))).collect::<BTreeMap<_, _>>()
    };
    let (one, other) = (chosen(1), chosen(7919));
    let in_both = one.iter().filter(|&(_, &admitted)| admitted).filter_map(|(cohort, _)| other.get(cohort));
    let (agreed, all) =
        in_both.fold((0, 0), |(agreed, all), &admitted| (agreed + u32::from(admitted), all + 1));
    // By chance it would be a quarter.
    assert!(agreed * 100 >= all * 75, "{agreed} of {all}");
}

#[test]
fn lots_are_drawn_again_within_minutes() {
    let lucky = |seconds: f64| -> Vec<_> {
        (0..1000)
            .filter(|&cohort| Lot::of(cohort, Time::ZERO.plus_seconds(seconds)).fraction() < 0.25)
            .collect()
    };
    let kept = |seconds| lucky(seconds).iter().filter(|cohort| lucky(1000.0).contains(cohort)).count();
    assert!(kept(1001.0) > 220 && kept(1100.0) < 90, "{} {}", kept(1001.0), kept(1100.0));
}

#[test]
fn expensive_work_goes_before_cheap_in_sustained_overload() {
    let mut bench = Bench::fixed(20, 10_000);
    let work = |number: u64| Work { cost: Some(MS * [200, 10][number as usize % 2]), ..at(Level::Sheddable) };
    let later = overload(&mut bench, 4, work);
    let admitted = |cheap| bench.admitted.iter().filter(|&id| later.contains(id) && id % 2 == cheap).count();
    assert!(admitted(1) > 10 * admitted(0), "{} {}", admitted(1), admitted(0));
}

#[test]
fn degrading_begins_before_refusals_and_ends_with_the_overload() {
    let mut bench = Bench::fixed(4, 1000);
    (0..60).for_each(|_| _ = bench.arrive(at(Level::SheddablePlus)));
    assert!(bench.refused.is_empty());
    assert_eq!(Level::ALL.map(|level| bench.gate.should_degrade(level)), [false, false, true, true]);
    (0..60).for_each(|_| bench.finish_oldest());
    assert!(!bench.gate.should_degrade(Level::Sheddable));
}

#[test]
fn one_hurried_caller_does_not_start_sustained_overload() {
    let mut bench = Bench::fixed(1, 100);
    (0..20).for_each(|_| _ = bench.arrive(at(Level::Critical)));
    bench.arrive(Work { deadline: Some(bench.now + 20 * MS), ..at(Level::Critical) });
    bench.pass(30 * MS);
    assert_eq!(bench.refused.len(), 1);
    assert!(!bench.gate.snapshot(bench.now).levels[Level::Critical].sustained);
}

#[test]
fn long_polls_that_fill_every_slot_do_not_starve_quick_calls() {
    for level in [Level::Critical, Level::Sheddable] {
        let mut bench = Bench::new(LimitPolicy::default());
        let deadline = Some(bench.now + Duration::from_secs(60));
        (0..40).for_each(|_| _ = bench.arrive(Work { route: 256, deadline, ..at(level) }));
        for tick in 0..1000 {
            if tick % 5 == 0 {
                bench.arrive(at(Level::Critical));
            }
            bench.pass(10 * MS);
            let quick: Vec<_> = bench.running.keys().copied().filter(|&id| id >= 40).collect();
            quick.into_iter().for_each(|id| bench.finish(id, Outcome::Served));
        }
        assert_eq!((bench.refused.len(), bench.waiting.len(), bench.running.len()), (0, 0, 40));
    }
}

#[test]
fn shadow_mode_blames_the_level_that_would_be_shed() {
    let mut bench = Bench::fixed(8, 100);
    let (mut running, mut refused) = (VecDeque::new(), PerLevel::<u32>::default());
    for _ in 0..2000 {
        // Two are served for every six that arrive, and one of the six is critical.
        for level in [Level::Critical].into_iter().chain([Level::Sheddable; 5]) {
            let (permit, refusal) = bench.gate.force(bench.now, &at(level));
            running.push_back(permit);
            refused[level] += u32::from(refusal.is_some());
        }
        bench.now = bench.now + 10 * MS;
        running.drain(..2).for_each(|permit| bench.gate.finish(bench.now, permit, Outcome::Served));
    }
    assert_eq!(refused[Level::Critical], 0);
    assert!((7700..8300).contains(&refused[Level::Sheddable]), "{refused:?}");
}

#[test]
fn many_callers_leaving_a_long_queue_show_overload_and_one_does_not() {
    let mut bench = Bench::fixed(1, 1000);
    (0..200).for_each(|_| _ = bench.arrive(at(Level::Critical)));
    bench.pass(900 * MS);
    for left in 1..=16 {
        assert!(!bench.gate.snapshot(bench.now).levels[Level::Critical].sustained);
        bench.gate.cancel(bench.now, bench.waiting[&left]);
    }
    assert!(bench.gate.snapshot(bench.now).levels[Level::Critical].sustained);
}

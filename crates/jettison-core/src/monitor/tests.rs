//! The real gate and the monitor, on virtual time.

use std::collections::VecDeque;
use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::Level::{Critical, Sheddable, SheddablePlus};
use crate::policy::LimitPolicy;
use crate::{Arrival, Gate, Outcome, Permit, Standing, Work};

const WORKERS: u32 = 10;
const MILLISECOND: Duration = Duration::from_millis(1);

/// A service whose requests take as many milliseconds as their `route` says.
struct World {
    now: Time,
    policy: Policy,
    gate: Gate<u64>,
    monitor: Monitor,
    running: VecDeque<(Time, Permit)>,
    outside: PerLevel<Outside>,
    random: fastrand::Rng,
}

struct Numbers;

impl Names for Numbers {
    fn tenant(&mut self, key: u64) -> Option<String> {
        Some(key.to_string())
    }

    fn route(&mut self, key: u64) -> Option<String> {
        Some(key.to_string())
    }
}

/// At 20 ms, the service can do 500 a second.
fn work(level: Level) -> Work {
    Work { level, route: 20, ..Work::default() }
}

impl World {
    fn new(change: impl FnOnce(&mut Policy)) -> Self {
        let mut policy = Policy { limit: LimitPolicy::fixed(WORKERS), ..Policy::default() };
        change(&mut policy);
        let now = Time::ZERO + Duration::from_secs(1_000);
        let (gate, monitor) = (Gate::new(&policy, 1), Monitor::new(now, 1));
        let (running, outside) = Default::default();
        Self { now, policy, gate, monitor, running, outside, random: fastrand::Rng::with_seed(7) }
    }

    fn send(&mut self, work: Work) {
        if let Arrival::Admitted(permit) = self.gate.arrive(self.now, &work, || work.route) {
            self.running.push_back((self.now + MILLISECOND * work.route as u32, permit));
        }
    }

    /// Sends each kind of work at its rate, and looks once a second.
    fn run(&mut self, seconds: u32, traffic: &[(Work, f64)]) -> (Report, Verdict) {
        for step in 1..=seconds * 1_000 {
            self.now = self.now + MILLISECOND;
            while let Some(index) = self.running.iter().position(|(end, _)| *end <= self.now) {
                let (_, permit) = self.running.remove(index).unwrap();
                self.gate.finish(self.now, permit, Outcome::Served);
            }
            self.gate.on_timer(self.now);
            for &(work, rate) in traffic {
                (0..(rate / 1e3 + self.random.f64()) as u32).for_each(|_| self.send(work));
            }
            while let Some((millis, decision)) = self.gate.pop_decision() {
                let end = self.now + MILLISECOND * millis as u32;
                self.running.extend(decision.ok().map(|permit| (end, permit)));
            }
            if step % 1_000 == 0 {
                self.look();
            }
        }
        self.look()
    }

    fn look(&mut self) -> (Report, Verdict) {
        let (gate, record) = (self.gate.snapshot(self.now), self.gate.take_record());
        self.monitor.observe(self.now, &self.policy, &gate, &record, &self.outside);
        let report = self.monitor.report(&self.policy, &gate, &mut Numbers);
        let verdict = Verdict::of(&report, false, &gate, &[], &[]);
        (report, verdict)
    }
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value / expected - 1.0).abs() < 0.08, "{value} is not about {expected}");
}

#[test]
fn the_verdict_follows_an_incident_and_forgets_it() {
    let mut world = World::new(|_| ());
    assert!(world.run(2, &[]).1.idle);
    let (report, verdict) = world.run(8, &[(work(Critical), 200.0)]);
    assert_eq!(
        (verdict.standing, &*verdict.sentence),
        (Standing::Healthy, "Nothing was shed in the last 10 s.")
    );
    assert_eq!(report.demand.measured_capacity(), None);

    let (report, verdict) = world.run(30, &[(work(Critical), 200.0), (work(Sheddable), 800.0)]);
    assert_eq!(verdict.standing, Standing::Expected, "{verdict:?}");
    assert_near(report.demand.measured_capacity().unwrap(), 500.0);
    assert_near(report.demand.over_capacity, 2.0);
    assert_near(report.demand.protected_over_capacity, 0.4);

    let (report, verdict) = world.run(30, &[(work(Critical), 750.0)]);
    assert!(verdict.standing == Standing::Investigate && verdict.sentence.contains("critical lost"));
    assert!(report.demand.protected_overflows());

    let (report, verdict) = world.run(30, &[(work(Critical), 250.0)]);
    assert!(verdict.notes.iter().any(|note| note.starts_with("The last loss was")), "{verdict:?}");
    assert_near(report.demand.over_capacity, 0.5);
    let (report, verdict) = world.run(300, &[(work(Critical), 100.0)]);
    assert_eq!((verdict.standing, report.window_seconds.round()), (Standing::Healthy, 60.0));
    assert!(world.monitor.ticks.len() <= 61 && report.history.len() <= 301);
}

#[test]
fn a_stated_budget_and_window_replace_the_defaults() {
    let mut world = World::new(|policy| {
        policy.budget_window = Duration::from_secs(10);
        policy.levels[SheddablePlus].name = Some("batch".into());
        policy.levels[SheddablePlus].may_lose = Some(0.2);
    });
    let (report, verdict) = world.run(20, &[(work(SheddablePlus), 750.0)]);
    assert_near(report.budgets[SheddablePlus].lost, 1.0 / 3.0);
    assert!(verdict.sentence.starts_with("A loss budget is broken: batch lost 3"), "{verdict:?}");
    assert!(verdict.sentence.ends_with("in the last 10 s, and may lose 20%."), "{verdict:?}");
}

#[test]
fn a_wait_is_judged_exactly_and_not_by_its_bucket() {
    // Of a burst of 160, the last ten wait 300 ms.
    for (may_wait, standing) in [(290, Standing::Investigate), (310, Standing::Healthy)] {
        let mut world = World::new(|policy| policy.levels[Critical].may_wait = Some(MILLISECOND * may_wait));
        (0..160).for_each(|_| world.send(work(Critical)));
        let (report, verdict) = world.run(2, &[]);
        assert_eq!((verdict.standing, report.budgets[Critical].counts.waits.count()), (standing, 160));
    }
}

#[test]
fn demand_is_weighed_by_what_each_level_costs() {
    // The protected work needs 2.5 of the ten workers, though it is most of the requests.
    let traffic =
        [(Work { route: 5, ..work(Critical) }, 500.0), (Work { route: 100, ..work(Sheddable) }, 175.0)];
    let (report, _) = World::new(|_| ()).run(40, &traffic);
    assert!((0.2..0.35).contains(&report.demand.protected_over_capacity), "{:?}", report.demand);
    assert!((1.9..2.5).contains(&report.demand.over_capacity), "{:?}", report.demand);
}

#[test]
fn a_capacity_that_has_been_outgrown_is_forgotten() {
    let mut world = World::new(|_| ());
    assert!(world.run(15, &[(work(Sheddable), 900.0)]).0.demand.measured_capacity().is_some());
    let (report, _) = world.run(15, &[(Work { route: 2, ..work(Sheddable) }, 1_500.0)]);
    assert_eq!(report.demand.measured_capacity(), None);
    assert_near(report.demand.over_capacity, 0.3);
}

#[test]
fn demand_that_is_met_fits_whatever_was_measured_and_an_old_measurement_lapses() {
    let mut world = World::new(|_| ());
    world.run(15, &[(work(Sheddable), 900.0)]);
    let (report, _) = world.run(15, &[(Work { route: 1, ..work(Critical) }, 540.0)]);
    assert!(!report.demand.protected_overflows(), "{:?}", report.demand);

    world.run(15, &[(work(Sheddable), 900.0)]);
    assert!(world.run(5, &[]).0.demand.measured_capacity().is_some());
    world.now = world.now + Duration::from_secs(3_601);
    assert_eq!(world.look().0.demand.measured_capacity(), None);
}

#[test]
fn the_limits_last_move_keeps_its_time() {
    let mut world = World::new(|_| ());
    assert_eq!(world.look().0.limit_change, None);
    world.policy.limit = LimitPolicy::fixed(4);
    world.gate.reconfigure(world.now, &world.policy);
    world.look();
    let change = world.run(3, &[]).0.limit_change.unwrap();
    assert_eq!((change.from, change.to, change.seconds_ago.round()), (WORKERS, 4, 3.0));
}

#[test]
fn no_caller_can_break_a_budget_by_itself() {
    let mut world = World::new(|policy| policy.tenants.quota = Some("10/s".parse().unwrap()));
    world.send(Work { deadline: Some(world.now), ..work(Critical) });
    world.run(3, &[(work(Critical), 200.0)]);
    world.outside[Critical].held_back = 500;
    let (report, verdict) = world.look();
    assert_eq!((verdict.standing, report.totals[Critical].lost()), (Standing::Healthy, 0));
    assert!(report.top_tenants[0].usage.over_quota > 400);

    let mut world = World::new(|_| ());
    world.send(Work { deadline: Some(world.now), ..work(Critical) });
    (0..WORKERS).for_each(|_| world.send(work(Critical)));
    let mut leave_after = |millis| {
        let Arrival::Waiting(ticket) = world.gate.arrive(world.now, &work(Critical), || 0) else { panic!() };
        world.now = world.now + MILLISECOND * millis;
        world.gate.cancel(world.now, ticket);
        world.look().1.standing
    };
    assert_eq!([leave_after(10), leave_after(900)], [Standing::Healthy, Standing::Investigate]);
}

#[test]
fn a_service_that_only_fails_is_not_passed_off_as_well() {
    let mut world = World::new(|_| ());
    for _ in 0..20 {
        let Arrival::Admitted(permit) = world.gate.arrive(world.now, &work(Critical), || 0) else { panic!() };
        world.gate.finish(world.now, permit, Outcome::Unmeasured);
    }
    let (_, verdict) = world.look();
    assert!(verdict.failing && verdict.sentence.contains(", but 100% of admitted requests"), "{verdict:?}");
}

#[test]
fn what_callers_held_back_is_demand_and_loss() {
    let mut world = World::new(|_| ());
    world.run(10, &[(work(Sheddable), 200.0)]);
    world.outside[Sheddable].held_back = 6_000;
    let (report, _) = world.look();
    assert_near(report.demand.best_effort, 800.0);
    assert_near(report.budgets[Sheddable].lost, 0.75);
}

#[test]
fn a_backlog_says_when_it_will_have_drained() {
    let mut world = World::new(|policy| policy.levels[Critical].max_wait = Some(Duration::from_secs(60)));
    let mut drain_time = |seconds, rate| {
        world.run(seconds, &[(work(Critical), rate)]);
        world.monitor.queue(&world.policy, &world.gate.snapshot(world.now)).seconds_to_drain.unwrap()
    };
    assert_eq!(drain_time(1, 0.0), 0.0);
    assert_eq!(drain_time(8, 1_000.0), f64::INFINITY);
    assert_near(drain_time(4, 0.0), 4.0);
}

#[test]
fn heavy_tenants_stand_out_of_a_new_one_on_every_request() {
    let mut world = World::new(|_| ());
    for second in 0..100 {
        for request in 0..5_000 {
            let tenant = match request % 10 {
                0 => 1,
                1 => 100 + second,
                _ => world.random.u64(..),
            };
            world.send(Work { tenant, route: 1, unlabelled: true, ..work(Sheddable) });
        }
        world.run(1, &[]);
    }
    let (report, _) = world.look();
    assert_eq!(report.top_tenants[0].name.as_deref(), Some("1"));
    assert!((20_000..=33_000).contains(&report.top_tenants[0].usage.total()), "{:?}", report.top_tenants);
    assert_eq!((report.top_tenants.len(), report.tenant_totals.len()), (10, 20));
    assert_eq!(report.unlabelled_routes.len(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_samples_weights_add_up_to_each_levels_refusals(
        bursts in prop::collection::vec((0..4usize, 0..400u32, 0..1_500u32), 1..20),
    ) {
        let mut world = World::new(|policy| policy.limit.queue = 0);
        for (level, count, pause) in bursts {
            (0..count).for_each(|_| world.send(work(Level::ALL[level])));
            world.now = world.now + MILLISECOND * pause;
            world.look();
        }
        let (report, _) = world.look();
        for (level, counts) in world.gate.snapshot(world.now).levels.iter() {
            let weights: Vec<_> =
                report.refusal_sample.iter().filter(|one| one.level == level).map(|one| one.weight).collect();
            prop_assert!(weights.len() <= 6);
            prop_assert!((weights.iter().sum::<f64>() - counts.refused.total() as f64).abs() < 1e-6);
        }
    }
}

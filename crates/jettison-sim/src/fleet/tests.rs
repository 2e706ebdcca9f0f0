use std::time::Duration;

use jettison_core::Level::{self, Critical, Sheddable};
use jettison_core::fleet::{Answer, FleetState, Member};
use jettison_core::policy::LimitPolicy;
use jettison_core::{Policy, Time, Work};

use super::{Crowd, Fleet};

const SEEDS: std::ops::Range<u64> = 0..10;

fn with_quota(quota: &str) -> Policy {
    let mut policy = Policy { limit: LimitPolicy::fixed(1), ..Policy::default() };
    policy.tenants.quota = Some(quota.parse().unwrap());
    policy
}

/// One tenant's Poisson traffic, 80% of it on the `hot` instance and the rest on the others.
#[derive(Clone, Copy)]
struct Stream {
    level: Level,
    rate: f64,
    hot: usize,
    skew: f64,
    takes: Duration,
}

fn skewed(rate: f64, hot: usize) -> Stream {
    Stream { level: Critical, rate, hot, skew: 0.8, takes: Duration::ZERO }
}

fn pinned(level: Level, rate: f64, hot: usize) -> Stream {
    Stream { level, skew: 1.0, ..skewed(rate, hot) }
}

#[derive(Debug, Default)]
struct Counts {
    /// In each tenth of a second.
    served: Vec<u32>,
    served_on_hot: u32,
    refused: u32,
}

impl Counts {
    fn rate(&self) -> f64 {
        10.0 * f64::from(self.served.iter().sum::<u32>()) / self.served.len() as f64
    }
}

fn run<const N: usize>(fleet: &mut Fleet, seconds: usize, streams: [Stream; N]) -> [Counts; N] {
    let mut counts = streams.map(|_| Counts { served: vec![0; 10 * seconds], ..Counts::default() });
    let instances = fleet.instances.len();
    for step in 0..5000 * seconds {
        fleet.advance(Duration::from_micros(200));
        for (stream, counts) in streams.iter().zip(&mut counts) {
            if fleet.random.f64() < stream.rate / 5000.0 {
                let is_hot = fleet.random.f64() < stream.skew;
                let instance =
                    (stream.hot + if is_hot { 0 } else { fleet.random.usize(1..instances) }) % instances;
                let work = Work { level: stream.level, cost: Some(stream.takes / 10), ..Work::default() };
                let is_served = fleet.offer_for(instance, &work, stream.takes);
                counts.served[step / 500] += u32::from(is_served);
                counts.served_on_hot += u32::from(is_served && is_hot);
                counts.refused += u32::from(!is_served);
            }
        }
    }
    counts
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual / expected - 1.0).abs() <= tolerance, "{actual} is not near {expected}");
}

fn all_are(fleet: &Fleet, state: FleetState) -> bool {
    fleet.views().all(|view| view.state == state)
}

#[test]
fn strict_ordering_holds_when_the_levels_go_to_different_instances() {
    for seed in SEEDS {
        let mut fleet = Fleet::new(&with_quota("100/s"), 2, seed);
        let streams = [pinned(Critical, 60.0, 0), pinned(Sheddable, 300.0, 1)];
        assert_eq!(run(&mut fleet, 5, streams)[0].refused, 0);
        let [critical, sheddable] = run(&mut fleet, 60, streams);
        assert_eq!(critical.refused, 0);
        assert_near(critical.rate() + sheddable.rate(), 100.0, 0.01);

        let streams = [pinned(Critical, 80.0, 0), pinned(Critical, 80.0, 1), pinned(Sheddable, 300.0, 1)];
        run(&mut fleet, 5, streams);
        let [one, other, sheddable] = run(&mut fleet, 20, streams);
        assert_near(one.rate() + other.rate(), 100.0, 0.02);
        assert_eq!(sheddable.rate(), 0.0);
    }
}

#[test]
fn eight_instances_keep_to_a_quota_from_the_first_request_and_follow_a_shift() {
    for seed in SEEDS {
        let mut fleet = Fleet::new(&with_quota("100/s"), 8, seed);
        run(&mut fleet, 3, []);
        let [before] = run(&mut fleet, 15, [skewed(500.0, 0)]);
        let [shift] = run(&mut fleet, 2, [skewed(500.0, 5)]);
        let [after] = run(&mut fleet, 15, [skewed(500.0, 5)]);
        assert_near(f64::from(shift.served_on_hot), 160.0, 0.25);
        for window in [before.served, shift.served, after.served].concat().windows(100) {
            assert_near(window.iter().sum::<u32>().into(), 1000.0, 0.05);
        }
        assert!(fleet.views().all(|view| (view.instances, view.tenants_over_quota) == (8, 1)));
    }
}

#[test]
fn a_tenant_within_quota_is_never_refused_however_it_moves_and_is_soon_forgiven_a_flood() {
    for seed in SEEDS {
        let mut fleet = Fleet::new(&with_quota("100/s"), 8, seed);
        (0..8).for_each(|hot| assert_eq!(run(&mut fleet, 3, [pinned(Critical, 85.0, hot)])[0].refused, 0));
        run(&mut fleet, 10, [skewed(2000.0, 0)]);
        run(&mut fleet, 3, [skewed(50.0, 0)]);
        assert_eq!(run(&mut fleet, 10, [skewed(50.0, 0)])[0].refused, 0);
    }
}

#[test]
fn level_quotas_and_quotas_in_worker_time_hold_across_the_fleet() {
    let mut policy = with_quota("200/s");
    policy.tenants.level_quota.insert("critical".into(), "50/s".parse().unwrap());
    let mut fleet = Fleet::new(&policy, 4, 1);
    let streams = [skewed(300.0, 0), pinned(Sheddable, 600.0, 1)];
    run(&mut fleet, 5, streams);
    let [critical, sheddable] = run(&mut fleet, 30, streams);
    assert_near(critical.rate(), 50.0, 0.03);
    assert_near(sheddable.rate(), 150.0, 0.03);

    let mut fleet = Fleet::new(&with_quota("10ms/s"), 4, 1);
    let stream = Stream { takes: Duration::from_micros(100), ..skewed(500.0, 0) };
    run(&mut fleet, 5, [stream]);
    assert_near(run(&mut fleet, 30, [stream])[0].rate(), 100.0, 0.03);
}

#[test]
fn without_the_store_each_instance_keeps_its_share_and_says_so() {
    for seed in SEEDS {
        let mut fleet = Fleet::new(&with_quota("200/s"), 8, seed);
        let streams = |rate| [pinned(Critical, 50.0, 1), Stream { level: Sheddable, ..skewed(rate, 0) }];
        run(&mut fleet, 5, streams(1000.0));
        fleet.store.is_down = true;
        run(&mut fleet, 2, streams(1000.0));
        assert!(all_are(&fleet, FleetState::Holding));
        for rate in [1000.0, 4000.0, 400.0] {
            run(&mut fleet, 3, streams(rate));
            let [critical, sheddable] = run(&mut fleet, 10, streams(rate));
            assert_eq!(critical.refused, 0);
            assert_near(critical.rate() + sheddable.rate(), 200.0, 0.15);
        }
        fleet.store.is_down = false;
        fleet.store.flush();
        let [critical, sheddable] = run(&mut fleet, 10, streams(400.0));
        assert!(all_are(&fleet, FleetState::Sharing) && critical.refused == 0);
        assert_near(critical.rate() + sheddable.rate(), 200.0, 0.05);
    }
}

#[test]
fn a_tenant_that_starts_to_flood_without_the_store_gets_one_quota_in_all() {
    for seed in SEEDS {
        let mut fleet = Fleet::new(&with_quota("100/s"), 8, seed);
        run(&mut fleet, 3, []);
        fleet.store.is_down = true;
        run(&mut fleet, 2, []);
        let flood = Stream { skew: 1.0 / 8.0, ..skewed(2000.0, 0) };
        assert_near(run(&mut fleet, 30, [flood])[0].rate(), 100.0, 0.05);
    }
}

#[test]
fn a_tenant_within_quota_keeps_what_it_was_using_without_the_store() {
    let spread = |instances| Stream { skew: 1.0 / instances as f64, ..skewed(60.0, 0) };
    for (instances, stream) in
        [(8, pinned(Critical, 80.0, 3)), (8, skewed(60.0, 0)), (8, spread(8)), (200, spread(200))]
    {
        for seed in 0..3 {
            let mut fleet = Fleet::new(&with_quota("100/s"), instances, seed);
            run(&mut fleet, 5, [stream]);
            fleet.store.is_down = true;
            assert_eq!(run(&mut fleet, 20, [stream])[0].refused, 0, "{instances} instances");
        }
    }
}

#[test]
fn the_quota_holds_with_a_slow_store_and_as_a_stalled_one_comes_back() {
    for seed in SEEDS {
        let mut fleet = Fleet::new(&with_quota("100/s"), 8, seed);
        run(&mut fleet, 5, [skewed(500.0, 0)]);
        (fleet.store.is_down, fleet.store.delay) = (true, Duration::from_millis(950));
        run(&mut fleet, 6, [skewed(500.0, 0)]);
        (fleet.store.is_down, fleet.store.delay) = (false, Duration::ZERO);
        assert_near(run(&mut fleet, 10, [skewed(500.0, 0)])[0].rate(), 100.0, 0.05);
        fleet.store.delay = Duration::from_millis(250);
        assert_near(run(&mut fleet, 20, [skewed(500.0, 0)])[0].rate(), 100.0, 0.05);
    }
}

#[test]
fn a_store_that_is_slow_before_and_after_an_outage_changes_no_tenants_share() {
    for (seed, millis) in SEEDS.zip([60, 120, 200, 300, 400].into_iter().cycle()) {
        for (stream, is_flood) in [(skewed(500.0, 0), true), (pinned(Critical, 80.0, 3), false)] {
            let mut fleet = Fleet::new(&with_quota("100/s"), 8, seed);
            run(&mut fleet, 5, [stream]);
            for (is_down, millis) in [(false, millis), (true, 600), (false, millis)] {
                (fleet.store.is_down, fleet.store.delay) = (is_down, Duration::from_millis(millis));
                let [counts] = run(&mut fleet, 10, [stream]);
                match is_flood {
                    true => assert_near(counts.rate(), 100.0, if is_down { 0.12 } else { 0.06 }),
                    false => assert_eq!(counts.refused, 0, "seed {seed}, {millis} ms"),
                }
            }
        }
    }
}

#[test]
fn a_burst_that_fits_the_quota_is_served() {
    for (quota, count, gap_ms) in [("100/s", 100, 0), ("100/s", 70, 3), ("10/s", 10, 20), ("600/min", 590, 2)]
    {
        for seed in SEEDS {
            let mut fleet = Fleet::new(&with_quota(quota), 8, seed);
            run(&mut fleet, 3, []);
            for turn in 0..count {
                fleet.advance(Duration::from_millis(gap_ms));
                assert!(fleet.offer(turn % 8, &Work::default()), "request {turn} under {quota}");
            }
        }
    }
}

#[test]
fn a_flush_or_the_loss_of_the_leader_hands_out_no_fresh_allowance() {
    for seed in SEEDS {
        let mut fleet = Fleet::new(&with_quota("100/s"), 8, seed);
        run(&mut fleet, 5, [skewed(500.0, 0)]);
        fleet.store.flush();
        assert_near(run(&mut fleet, 10, [skewed(500.0, 0)])[0].rate(), 100.0, 0.06);
        (1..8).for_each(|instance| fleet.restart(instance));
        assert_near(run(&mut fleet, 10, [skewed(500.0, 0)])[0].rate(), 100.0, 0.15);
    }
}

#[test]
fn a_daily_quota_outlives_every_instance() {
    let mut fleet = Fleet::new(&with_quota("100/day"), 4, 1);
    let served =
        |fleet: &mut Fleet, seconds, rate| run(fleet, seconds, [skewed(rate, 0)])[0].rate() * seconds as f64;
    let before = served(&mut fleet, 30, 2.0) + served(&mut fleet, 3, 0.0);
    (0..4).for_each(|instance| fleet.restart(instance));
    let after = served(&mut fleet, 3, 0.0) + served(&mut fleet, 120, 2.0);
    assert!((100.0..=103.0).contains(&(before + after).round()), "{before} + {after}");
}

#[test]
fn a_quota_that_was_used_up_does_not_come_back_when_the_store_goes() {
    let mut fleet = Fleet::new(&with_quota("100/day"), 4, 1);
    run(&mut fleet, 5, [pinned(Critical, 100.0, 0)]);
    run(&mut fleet, 30, []);
    fleet.store.is_down = true;
    run(&mut fleet, 2, []);
    assert_eq!(run(&mut fleet, 10, [pinned(Critical, 100.0, 1)])[0].rate(), 0.0);
}

#[test]
fn a_thousand_instances_hold_tenants_that_each_of_them_rarely_sees() {
    let report = Crowd { instances: 1000, tenants: 200, quota: 100 }.simulate(1);
    assert_eq!((report.held_within(0.05), report.refused_within_quota), (1.0, 0), "{report:?}");
    assert!(report.load.calls < 1100);
}

#[test]
fn garbled_messages_do_not_stop_the_leader() {
    let (mut member, mut random) = (Member::new(&with_quota("1s/min"), 1), fastrand::Rng::with_seed(1));
    let mut boards = 0;
    for turn in 0..3000 {
        let mut noise = || -> Vec<u8> {
            (0..random.usize(..80)).map(|_| [0, 1, 2, 0x7f, 0xff, 0xff, 0xfe][random.usize(..7)]).collect()
        };
        let saved = Some((noise(), Duration::ZERO));
        let answer = Answer { board: Some(noise()), reports: Some(vec![noise(), noise()]), saved };
        boards += u32::from(member.hear(Time::ZERO.plus_seconds(0.1 * f64::from(turn)), &answer).is_some());
    }
    assert!(boards > 2900);
}

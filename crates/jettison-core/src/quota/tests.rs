use std::time::Duration;

use proptest::prelude::*;

use crate::Level::{Critical, Sheddable, SheddablePlus};
use crate::policy::{Bulkhead, KeyHash, KeySource, LimitPolicy, NamedTenant, Route};
use crate::{Arrival, Gate, Level, Outcome, Policy, Reason, Refusal, RequestQuota, Time, Work, stable_hash};

fn at(seconds: f64) -> Time {
    Time::ZERO.plus_seconds(1e6 + seconds)
}

fn with_quota(quota: &str) -> Policy {
    let mut policy = Policy { limit: LimitPolicy::fixed(1), ..Policy::default() };
    policy.tenants.quota = Some(quota.parse().unwrap());
    policy
}

fn work(tenant: u64, level: Level) -> Work {
    Work { tenant, level, ..Work::default() }
}

fn run(gate: &mut Gate<()>, seconds: f64, work: Work, takes: f64) -> Result<(), Refusal> {
    match gate.arrive(at(seconds), &work, || ()) {
        Arrival::Admitted(permit) => gate.finish(at(seconds + takes), permit, Outcome::Served),
        Arrival::Refused(refusal) => return Err(refusal),
        Arrival::Waiting(_) => panic!("the gate is idle"),
    }
    Ok(())
}

/// How many of `count` requests at one moment are served.
fn burst(gate: &mut Gate<()>, seconds: f64, work: Work, count: usize) -> usize {
    (0..count).filter(|_| run(gate, seconds, work, 0.0).is_ok()).count()
}

/// Served a second, for each Poisson stream, over a minute that follows the opening burst.
fn served<const N: usize>(policy: &Policy, streams: [(Work, f64); N]) -> [(f64, u32); N] {
    let (mut gate, mut random) = (Gate::new(policy, 1), fastrand::Rng::with_seed(1));
    let mut results = [(0.0, 0); N];
    for step in 0..650_000 {
        for ((work, rate), (served, refused)) in streams.iter().zip(&mut results) {
            if random.f64() < rate * 1e-4 {
                match run(&mut gate, f64::from(step) * 1e-4, *work, 0.0) {
                    Ok(()) if step >= 50_000 => *served += 1.0 / 60.0,
                    Ok(()) => {}
                    Err(_) => *refused += 1,
                }
            }
        }
    }
    results
}

#[test]
fn sheddable_work_gets_only_what_critical_work_leaves_of_a_quota() {
    let [critical, sheddable] =
        served(&with_quota("100/s"), [(work(1, Critical), 60.0), (work(1, Sheddable), 300.0)]);
    println!("critical {critical:?}, sheddable {sheddable:?}");
    assert_eq!(critical.1, 0);
    assert!((critical.0 + sheddable.0 - 100.0).abs() < 0.5 && (sheddable.0 - 40.0).abs() < 3.0);
}

#[test]
fn the_noisy_tenant_bears_all_the_loss() {
    let streams = [(work(1, Critical), 2000.0), (work(2, Sheddable), 50.0), (work(3, Critical), 70.0)];
    let [noisy, quiet, other] = served(&with_quota("100/s"), streams);
    assert!((noisy.0 - 100.0).abs() < 0.5);
    assert_eq!((quiet.1, other.1), (0, 0));
}

#[test]
fn a_level_has_its_own_quota_within_the_whole() {
    let mut policy = with_quota("1000/s");
    policy.levels[SheddablePlus].name = Some("batch".into());
    policy.tenants.level_quota = [("critical".into(), "20/s".parse().unwrap())].into();
    let [interactive, batch] =
        served(&policy, [(work(1, Critical), 500.0), (work(1, SheddablePlus), 3000.0)]);
    assert!((interactive.0 - 20.0).abs() < 0.5 && (batch.0 - 980.0).abs() < 2.0);

    policy.tenants.quota = None;
    policy.tenants.level_quota.insert("batch".into(), "5/s".parse().unwrap());
    let mut gate = Gate::new(&policy, 1);
    assert_eq!([SheddablePlus, Sheddable].map(|level| burst(&mut gate, 0.0, work(1, level), 50)), [5, 50]);
}

#[test]
fn a_named_tenant_has_its_own_quota_and_inherits_what_it_leaves_out() {
    let mut policy = with_quota("3/s");
    for (name, quota) in
        [("acme", Some("7/s")), ("free", Some("unlimited")), ("10.0.0.1", Some("0/s")), ("plain", None)]
    {
        let quota = quota.map(|quota| quota.parse().unwrap());
        policy.tenants.named.insert(name.into(), NamedTenant { quota, ..NamedTenant::default() });
    }
    let mut gate = Gate::new(&policy, 1);
    let [acme, free, plain, other] =
        ["acme", "free", "plain", "other"].map(|name| stable_hash(name.as_bytes()));
    let [closed, spells_acme] = [[10, 0, 0, 1], *b"acme"].map(|octets| crate::address_key(octets.into()));
    assert_eq!(
        [acme, free, closed, plain, other, spells_acme].map(|tenant| burst(
            &mut gate,
            0.0,
            work(tenant, Critical),
            20
        )),
        [7, 20, 0, 3, 3, 3]
    );
    assert_eq!(run(&mut gate, 0.0, work(closed, Critical), 0.0).unwrap_err().retry_after, None);
}

#[test]
fn a_refusal_names_the_quota_and_a_time_at_which_a_retry_succeeds() {
    let mut gate = Gate::new(&with_quota("2/min"), 1);
    assert_eq!(burst(&mut gate, 0.0, work(1, Critical), 9), 2);
    let refusal = run(&mut gate, 10.0, work(1, Critical), 0.0).unwrap_err();
    assert_eq!(
        (refusal.reason, refusal.quota),
        (Reason::Quota, Some(RequestQuota { requests: 2, seconds: 60 }))
    );
    let pause = refusal.retry_after.unwrap().as_secs_f64();
    assert!((20.0..21.0).contains(&pause));
    assert_eq!(burst(&mut gate, 10.0 + pause, work(1, Critical), 9), 1);
    assert_eq!(gate.snapshot(at(40.0)).levels[Critical].refused[Reason::Quota], 16);
}

#[test]
fn work_that_never_starts_is_not_charged() {
    for quota in ["5/day", "5s/day"] {
        let mut policy = with_quota(quota);
        policy.limit.queue = 1;
        let mut gate = Gate::new(&policy, 1);
        let ours = Work { cost: Some(Duration::from_secs(1)), supersedes: Some(1), ..work(1, Critical) };
        let Arrival::Admitted(blocker) = gate.arrive(at(0.0), &work(2, Critical), || ()) else { panic!() };
        let Arrival::Waiting(ticket) = gate.arrive(at(0.0), &ours, || ()) else { panic!() };
        gate.cancel(at(0.0), ticket).unwrap();
        // Superseded, refused at a full queue, already late, and finally expired.
        for work in [ours, ours, Work { supersedes: None, ..ours }, Work { deadline: Some(at(0.0)), ..ours }]
        {
            let _ = gate.arrive(at(0.0), &work, || ());
        }
        gate.on_timer(at(100.0));
        gate.finish(at(100.0), blocker, Outcome::Served);
        let counts = gate.snapshot(at(100.0)).levels[Critical];
        assert_eq!((counts.refused.total(), counts.refused[Reason::Quota]), (4, 0));
        let served =
            (0..9).filter(|&turn| run(&mut gate, 100.0 + f64::from(turn), ours, 1.1).is_ok()).count();
        assert_eq!(served, 5, "{quota}");
    }
}

#[test]
fn a_tenant_is_charged_what_it_really_used() {
    for estimate in [1, 10, 100] {
        let mut gate = Gate::new(&with_quota("200ms/s"), 1);
        let work = Work { cost: Some(Duration::from_millis(estimate)), ..work(1, Critical) };
        let served =
            (0..5000).filter(|&turn| run(&mut gate, f64::from(turn) * 0.02, work, 0.01).is_ok()).count();
        assert!((1990..=2030).contains(&served), "{served} with an estimate of {estimate} ms");
    }
}

#[test]
fn a_million_tenants_stay_in_bounded_memory_and_reset_nobody() {
    let mut policy = with_quota("10/day");
    policy
        .tenants
        .named
        .insert("acme".into(), NamedTenant { quota: "1/day".parse().ok(), ..NamedTenant::default() });
    let mut gate = Gate::new(&policy, 1);
    let acme = work(stable_hash(b"acme"), Critical);
    assert_eq!(burst(&mut gate, 0.0, acme, 1), 1);
    (0..1000).for_each(|known| assert_eq!(burst(&mut gate, 0.0, work(known, Critical), 4), 4));
    for tenant in 1000..1_001_000 {
        run(&mut gate, tenant as f64 * 1e-5, work(tenant, Critical), 0.0).unwrap();
    }
    assert_eq!(gate.snapshot(at(11.0)).quota_table_bytes >> 20, 4);
    assert_eq!(burst(&mut gate, 11.0, acme, 1), 0);
    (0..1000).for_each(|known| assert_eq!(burst(&mut gate, 11.0, work(known, Critical), 20), 6));
    assert_eq!(
        burst(&mut gate, 11.0, work(u64::MAX, Critical), 20),
        10,
        "a full table still holds newcomers"
    );
}

#[test]
fn usage_at_several_levels_outlives_the_growth_of_the_table_and_stays_bounded() {
    let mut gate = Gate::new(&with_quota("10/day"), 1);
    let mut use_up = |tenant, counts: [usize; 2]| {
        [(Critical, counts[0]), (Sheddable, counts[1])]
            .map(|(level, count)| burst(&mut gate, 0.0, work(tenant, level), count))
    };
    (0..1000).for_each(|known| assert_eq!(use_up(known, [1 + known as usize % 5, 3])[1], 3));
    (1000..300_000).for_each(|tenant| assert_eq!(use_up(tenant, [1, 1]), [1, 1]));
    for known in 0..1000 {
        let critical = 1 + known as usize % 5;
        assert_eq!([use_up(known, [0, 20])[1], use_up(known, [20, 0])[0]], [7 - critical, 10 - critical]);
    }
    assert_eq!(gate.snapshot(at(0.0)).quota_table_bytes >> 20, 11);
}

#[test]
fn a_reload_keeps_what_was_used() {
    let mut gate = Gate::new(&with_quota("10/day"), 1);
    let acme = work(stable_hash(b"acme"), Critical);
    assert_eq!(burst(&mut gate, 0.0, acme, 6), 6);
    gate.reconfigure(at(1.0), &Policy { limit: LimitPolicy::fixed(2), ..with_quota("10/day") });
    assert_eq!(burst(&mut gate, 1.0, acme, 20), 4);
    gate.reconfigure(at(2.0), &with_quota("15/day"));
    assert_eq!(burst(&mut gate, 2.0, acme, 20), 5);
    let mut named = with_quota("15/day");
    named
        .tenants
        .named
        .insert("acme".into(), NamedTenant { quota: "18/day".parse().ok(), ..NamedTenant::default() });
    gate.reconfigure(at(3.0), &named);
    assert_eq!(burst(&mut gate, 3.0, acme, 20), 3);
    gate.reconfigure(at(4.0), &with_quota("4/s"));
    assert_eq!([4.0, 5.0].map(|seconds| burst(&mut gate, seconds, acme, 20)), [0, 4]);
}

#[test]
fn shadow_mode_says_what_the_quota_would_refuse() {
    let mut gate = Gate::<()>::new(&with_quota("3/s"), 1);
    let mut refused_at = |seconds| {
        let (permit, refusal) = gate.force(at(seconds), &work(1, Critical));
        gate.finish(at(seconds), permit, Outcome::Served);
        refusal.is_some_and(|refusal| refusal.reason == Reason::Quota)
    };
    assert_eq!([0.0, 0.0, 0.0, 0.0, 0.0, 0.4].map(&mut refused_at), [false, false, false, true, true, false]);
}

#[test]
fn a_store_that_cannot_be_reached_as_written_is_a_mistake() {
    let is_valid = |store: &str| {
        let mut policy = Policy::default();
        policy.fleet.store = Some(store.into());
        policy.validate().is_empty()
    };
    for right in
        ["redis://store", "rediss://app:p%2F@ss@[::1]:6380/2", "valkey://s:1/", "redis://s/0?protocol=resp3"]
    {
        assert!(is_valid(right), "{right}");
    }
    for wrong in
        ["redis://", "redis://s:99999", "redis://s/zero", "redis://a b", "redis://:pa/ss@s", "redis://:p#w@s"]
    {
        assert!(!is_valid(wrong), "{wrong}");
    }
}

#[test]
fn mistakes_are_found_and_placed() {
    let places = |policy: &Policy| -> Vec<String> {
        policy
            .validate()
            .iter()
            .map(|mistake| mistake.to_string().split(':').next().unwrap().into())
            .collect()
    };
    let mut policy = with_quota("1/s");
    assert_eq!(places(&policy), ["tenants.quota"]);
    policy.proxies = Some(Vec::new());
    assert!(places(&policy).is_empty());

    policy.tenants.from = KeySource::Header("x-customer".into());
    policy.tenants.level_quota.insert("urgent".into(), "1/s".parse().unwrap());
    let acme = NamedTenant {
        floor: 5,
        ceiling: Some(4),
        key_sha256: vec![KeyHash([1; 32]); 2],
        ..NamedTenant::default()
    };
    policy.tenants.named.insert("acme".into(), acme);
    policy.bulkheads.insert("reports".into(), Bulkhead { floor: 0, ceiling: Some(0) });
    policy.routes.push(Route { bulkhead: Some("report".into()), ..Route::path("/r") });
    (policy.fleet.store, policy.fleet.ca) = (Some("http://:hunter2@store".into()), Some("ca.pem".into()));
    let expected = [
        "tenants.level_quota.urgent",
        "tenants.named.acme.ceiling",
        "tenants.named.acme.key_sha256",
        "bulkheads.reports.ceiling",
        "routes[0].bulkhead",
        "fleet.store",
        "fleet.ca",
    ];
    assert_eq!(places(&policy), expected);
    assert!(!format!("{policy:?} {:?}", policy.validate()).contains("hunter2"));
}

proptest! {
    #[test]
    fn an_unnamed_tenant_is_treated_like_a_named_one_with_the_same_quotas(
        arrivals in prop::collection::vec((0..4_usize, 1..6_usize, 0.0..0.6), 1..100),
        has_whole: bool,
    ) {
        let mut policy = with_quota(if has_whole { "10/s" } else { "unlimited" });
        policy.tenants.level_quota.insert("critical".into(), "4/s".parse().unwrap());
        policy.tenants.named.insert("acme".into(), NamedTenant::default());
        let (mut gate, mut seconds) = (Gate::new(&policy, 1), 0.0);
        for (rank, count, gap) in arrivals {
            seconds += gap;
            let [named, other] =
                [stable_hash(b"acme"), 1].map(|tenant| burst(&mut gate, seconds, work(tenant, Level::ALL[rank]), count));
            prop_assert_eq!(named, other);
        }
    }

    #[test]
    fn a_level_is_refused_only_while_all_lower_ones_are_and_the_rate_holds(
        arrivals in prop::collection::vec((0..4_usize, 0.0..0.05), 1..600),
    ) {
        let (mut gate, mut seconds, mut served) = (Gate::new(&with_quota("10/s"), 1), 0.0, 0.0);
        for (rank, gap) in arrivals {
            seconds += gap;
            if run(&mut gate, seconds, work(1, Level::ALL[rank]), 0.0).is_ok() {
                served += 1.0;
            } else {
                prop_assert!(Level::ALL[rank..].iter().all(|&lower| burst(&mut gate, seconds, work(1, lower), 1) == 0));
            }
        }
        prop_assert!(served <= 10.0 * (seconds + 4.0));
    }
}

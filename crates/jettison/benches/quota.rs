//! What a quota costs as the number of tenants grows, beside `governor`'s keyed check.
//!
//! Both checks read a clock, take a lock, find the tenant and charge it. A decision also takes a slot and gives
//! it back. Tenants are picked at random; every one has usage to remember, and none runs out.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use jettison::policy::Quota;
use jettison::{Gate, Level, Outcome, Policy, Work};
use jettison_core::{Quotas, stable_hash};
use parking_lot::Mutex;

const ROUNDS: usize = 5;
const CALLS: u32 = 300_000;
/// A request takes this long to be forgotten, and the burst outlasts the run.
const EACH: Duration = Duration::from_secs(30);
const BURST: u32 = 1_000_000;

/// Makes this many calls, and gives the nanoseconds for each.
type Contender = Box<dyn FnMut(u32) -> f64>;

fn contender(tenants: u32, levels: usize, mut decide: impl FnMut(Work) + 'static) -> Contender {
    let mut random = fastrand::Rng::with_seed(1);
    Box::new(move |calls| {
        let start = Instant::now();
        for _ in 0..calls {
            let tenant = stable_hash(&random.u32(..tenants).to_le_bytes());
            decide(Work { tenant, level: Level::ALL[1 + random.usize(..levels)], ..Work::default() });
        }
        start.elapsed().as_secs_f64() * 1e9 / f64::from(calls)
    })
}

fn policy() -> Policy {
    let mut policy = Policy::default();
    policy.tenants.quota = Some(Quota::Requests { count: BURST, per: EACH * BURST });
    policy
}

fn governor() -> impl FnMut(Work) {
    let quota = governor::Quota::with_period(EACH).unwrap().allow_burst(NonZeroU32::new(BURST).unwrap());
    let limiter = governor::RateLimiter::keyed(quota);
    move |work| assert!(black_box(limiter.check_key(&work.tenant)).is_ok())
}

fn check() -> impl FnMut(Work) {
    let quotas = Mutex::new(Quotas::new(&policy(), None, jettison::now(), 1).unwrap());
    move |work| {
        let now = jettison::now();
        assert!(black_box(&quotas).lock().take(now, black_box(&work)).is_ok());
    }
}

fn decision(policy: &Policy) -> impl FnMut(Work) + use<> {
    let gate = Gate::from_policy(policy);
    move |work| {
        let admit = std::pin::pin!(gate.admit(work));
        let Poll::Ready(Ok(slot)) = admit.poll(&mut Context::from_waker(Waker::noop())) else {
            panic!("every request is admitted")
        };
        slot.finish(Outcome::Served);
    }
}

fn main() {
    println!(
        "| Tenants | `governor`'s check | Quota check | The same, 3 levels each | Decision with no quota | \
         Decision with a quota |\n|--:|--:|--:|--:|--:|--:|"
    );
    for (name, tenants) in [("10", 10), ("100,000", 100_000), ("1,000,000", 1_000_000)] {
        let contenders = [
            contender(tenants, 1, governor()),
            contender(tenants, 1, check()),
            contender(tenants, 3, check()),
            contender(tenants, 1, decision(&Policy::default())),
            contender(tenants, 1, decision(&policy())),
        ];
        let medians = contenders.map(|mut contender| {
            contender(CALLS.max(2 * tenants));
            let mut times = [(); ROUNDS].map(|()| contender(CALLS));
            times.sort_by(f64::total_cmp);
            format!("{:.0} ns", times[ROUNDS / 2])
        });
        println!("| {name} | {} |", medians.join(" | "));
    }
}

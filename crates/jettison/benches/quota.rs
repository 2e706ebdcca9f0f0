//! What a quota adds to a decision, beside `governor`'s keyed check, as the number of tenants grows.
//!
//! `none` admits and finishes a request with no quota, so the check costs the others' figure less that
//! one. Under the quota every tenant has usage to remember, and none runs out.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::Duration;

use criterion::Criterion;
use jettison::policy::Quota;
use jettison::{Gate, Outcome, Policy, Work};
use jettison_core::stable_hash;

/// Calls `decide` with tenants picked at random.
fn measure(criterion: &mut Criterion, name: &str, tenants: u32, mut decide: impl FnMut(u64)) {
    let mut random = fastrand::Rng::with_seed(1);
    criterion.bench_function(&format!("{name}/{tenants}"), |bencher| {
        bencher.iter(|| decide(stable_hash(&random.u32(..tenants).to_le_bytes())));
    });
}

fn measure_gate(criterion: &mut Criterion, name: &str, tenants: u32, quota: Option<Quota>) {
    let mut policy = Policy::default();
    policy.tenants.quota = quota;
    let gate = Gate::from_policy(&policy);
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    measure(criterion, name, tenants, |tenant| {
        let admit = std::pin::pin!(gate.admit(Work { tenant, ..Work::default() }));
        let std::task::Poll::Ready(Ok(slot)) = admit.poll(&mut context) else {
            panic!("every request is admitted")
        };
        slot.finish(Outcome::Served);
    });
}

fn benchmarks(criterion: &mut Criterion) {
    measure_gate(criterion, "none", 10, None);
    for tenants in [10, 100_000, 1_000_000] {
        // A request takes seconds to be forgotten, and the burst outlasts the run.
        let (count, each) = (10_000_000, Duration::from_secs(3));
        measure_gate(criterion, "quota", tenants, Some(Quota::Requests { count, per: each * count }));
        let quota = governor::Quota::with_period(each).unwrap().allow_burst(NonZeroU32::new(count).unwrap());
        let limiter = governor::RateLimiter::keyed(quota);
        measure(criterion, "governor", tenants, |tenant| {
            assert!(black_box(limiter.check_key(&tenant)).is_ok())
        });
    }
}

fn main() {
    let brief = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    benchmarks(&mut brief.configure_from_args());
}

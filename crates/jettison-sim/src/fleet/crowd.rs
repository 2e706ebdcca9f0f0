use std::time::Duration;

use jettison_core::policy::{LimitPolicy, Quota};
use jettison_core::{Level, Policy, Work, stable_hash};

use super::{Fleet, Load};

const WARM_UP_SECONDS: u32 = 30;
const SCORED_SECONDS: u32 = 60;
const STEPS_A_SECOND: u32 = 50;

/// Many tenants with the same quota, whose every request goes to an instance picked at random.
///
/// One tenant in ten sends 1.2 to 5 times its quota, and the others 1% to 90% of it, evenly on a log scale.
#[derive(Clone, Copy, Debug)]
pub struct Crowd {
    /// How many instances.
    pub instances: usize,
    /// How many tenants.
    pub tenants: usize,
    /// Each tenant's requests a second.
    pub quota: u32,
}

/// What happened in the minute after a warm-up of half a minute.
#[derive(Clone, Debug)]
pub struct CrowdReport {
    /// For each tenant over quota, how far from it the number served was, as a part of it. Ascending.
    pub errors: Vec<f64>,
    /// Requests in all.
    pub requests: u64,
    /// Refused requests of the tenants within quota.
    pub refused_within_quota: u64,
    /// The store's load in a mean second.
    pub load: Load,
}

impl Crowd {
    /// Runs it, repeatably for a seed.
    pub fn simulate(self, seed: u64) -> CrowdReport {
        let mut policy = Policy { limit: LimitPolicy::fixed(1), ..Policy::default() };
        policy.tenants.quota = Some(Quota::per_second(self.quota));
        let mut random = fastrand::Rng::with_seed(seed);
        let mut fleet = Fleet::new(&policy, self.instances, random.u64(..));
        let is_over = |tenant: usize| tenant.is_multiple_of(10);
        let rate_of = |tenant| {
            let (least, most) = if is_over(tenant) { (1.2_f64, 5.0) } else { (0.01, 0.9) };
            f64::from(self.quota) * least * (most / least).powf(random.f64())
        };
        let rates: Vec<f64> = (0..self.tenants).map(rate_of).collect();
        let (mut due, mut served) = (vec![0.0; self.tenants], vec![0_u32; self.tenants]);
        let (mut requests, mut refused_within_quota) = (0, 0);
        for step in 0..(WARM_UP_SECONDS + SCORED_SECONDS) * STEPS_A_SECOND {
            if step == WARM_UP_SECONDS * STEPS_A_SECOND {
                served.fill(0);
                (requests, refused_within_quota, fleet.store.load) = (0, 0, Load::default());
            }
            fleet.advance(Duration::from_secs(1) / STEPS_A_SECOND);
            for (tenant, rate) in rates.iter().enumerate() {
                while due[tenant] < f64::from(step) / f64::from(STEPS_A_SECOND) {
                    due[tenant] -= (1.0 - random.f64()).ln() / rate;
                    let level = if random.u8(..4) == 0 { Level::Sheddable } else { Level::Critical };
                    let work = Work { tenant: stable_hash(&tenant.to_le_bytes()), level, ..Work::default() };
                    let is_served = fleet.offer(random.usize(..self.instances), &work);
                    requests += 1;
                    served[tenant] += u32::from(is_served);
                    refused_within_quota += u64::from(!is_served && !is_over(tenant));
                }
            }
        }
        let error =
            |tenant: usize| (f64::from(served[tenant]) / f64::from(self.quota * SCORED_SECONDS) - 1.0).abs();
        let mut errors: Vec<f64> = (0..self.tenants).filter(|&tenant| is_over(tenant)).map(error).collect();
        errors.sort_by(f64::total_cmp);
        let (Load { calls, bytes_in, bytes_out }, seconds) = (fleet.store.load, u64::from(SCORED_SECONDS));
        let load =
            Load { calls: calls / seconds, bytes_in: bytes_in / seconds, bytes_out: bytes_out / seconds };
        CrowdReport { errors, requests, refused_within_quota, load }
    }
}

impl CrowdReport {
    /// The part of the tenants over quota that were held this close to it.
    pub fn held_within(&self, error: f64) -> f64 {
        self.errors.partition_point(|&other| other <= error) as f64 / self.errors.len() as f64
    }
}

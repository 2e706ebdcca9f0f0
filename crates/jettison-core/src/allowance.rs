//! The small allowance through which health checks pass the gate by.

use std::time::Duration;

use crate::Time;

/// Tenants share this many budgets, so a new tenant on every probe costs no memory.
const TENANT_BUCKETS: usize = 64;
/// Far more than a kubelet and a few load balancers ask for, and too little to load a service.
const ALL: Bounds = Bounds { in_flight: 8, spacing: Duration::from_millis(20) };
/// Half of the whole, so that one caller's flood leaves room for the real probes.
const EACH: Bounds = Bounds { in_flight: 4, spacing: Duration::from_millis(40) };
/// This much of the rate may be used at once.
const BURST: Duration = Duration::from_millis(500);

/// Lets through 50 probes a second and 8 at once, of which one tenant may have half.
#[derive(Debug)]
pub struct Allowance {
    all: Budget,
    by_tenant: [Budget; TENANT_BUCKETS],
}

struct Bounds {
    in_flight: u32,
    spacing: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
struct Budget {
    in_flight: u32,
    /// The probes so far have used up the rate until this moment.
    spent_until: Time,
}

impl Allowance {
    /// How many probes may be in flight.
    pub const AT_ONCE: u32 = ALL.in_flight;
    /// How many probes may start each second.
    pub const PER_SECOND: u32 = (1000 / ALL.spacing.as_millis()) as u32;

    /// Takes a place for one probe. A probe that gets none goes to the gate like any request.
    pub fn request(&mut self, now: Time, tenant: u64) -> bool {
        let own = &mut self.by_tenant[bucket(tenant)];
        let fits = self.all.fits(now, &ALL) && own.fits(now, &EACH);
        if fits {
            self.all.spend(now, &ALL);
            own.spend(now, &EACH);
        }
        fits
    }

    /// Gives back a place that [`request`](Self::request) granted.
    pub fn release(&mut self, tenant: u64) {
        self.all.in_flight -= 1;
        self.by_tenant[bucket(tenant)].in_flight -= 1;
    }
}

impl Default for Allowance {
    fn default() -> Self {
        Self { all: Budget::default(), by_tenant: [Budget::default(); TENANT_BUCKETS] }
    }
}

impl Budget {
    fn fits(&self, now: Time, bounds: &Bounds) -> bool {
        self.in_flight < bounds.in_flight && self.spent_until < now + BURST
    }

    fn spend(&mut self, now: Time, bounds: &Bounds) {
        self.in_flight += 1;
        self.spent_until = self.spent_until.max(now) + bounds.spacing;
    }
}

fn bucket(tenant: u64) -> usize {
    (tenant % TENANT_BUCKETS as u64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_held_to_the_rate_and_leaves_room_for_another_caller() {
        let mut allowance = Allowance::default();
        let mut passed = [0, 0];
        for millis in 0..10_000 {
            let now = Time::ZERO + Duration::from_millis(millis);
            for tenant in 0..=u64::from(millis % 100 == 0) {
                if allowance.request(now, tenant) {
                    passed[tenant as usize] += 1;
                    allowance.release(tenant);
                }
            }
        }
        assert_eq!(passed, [263, 100]);
    }
}

//! Many instances that share quotas through a modelled store. Each runs the real gate and the real
//! exchange, on a clock of its own that is hours away from the others'.

mod crowd;
mod store;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use jettison_core::fleet::{FleetSnapshot, Member};
use jettison_core::{Arrival, Gate, Outcome, Policy, Time, Work};

pub use self::crowd::{Crowd, CrowdReport};
pub use self::store::{Load, Store};

struct Instance {
    gate: Gate<()>,
    member: Member,
    epoch: Time,
}

/// Instances and their store.
pub struct Fleet {
    /// What the instances talk through.
    pub store: Store,
    policy: Policy,
    instances: Vec<Instance>,
    exchanges: BinaryHeap<Reverse<(Duration, usize)>>,
    now: Duration,
    random: fastrand::Rng,
}

impl Fleet {
    /// Instances that all start with this policy. Its `store` need not be set.
    pub fn new(policy: &Policy, instances: usize, seed: u64) -> Self {
        let mut policy = policy.clone();
        policy.fleet.store = Some("redis://simulated".into());
        let mut fleet = Self {
            store: Store::default(),
            policy,
            instances: Vec::new(),
            exchanges: BinaryHeap::new(),
            now: Duration::ZERO,
            random: fastrand::Rng::with_seed(seed),
        };
        for index in 0..instances {
            let mut instance = fleet.start();
            fleet.exchanges.push(Reverse((instance.member.pause().mul_f64(fleet.random.f64()), index)));
            fleet.instances.push(instance);
        }
        fleet
    }

    fn start(&mut self) -> Instance {
        let (id, epoch) = (self.random.u64(..), Time::ZERO.plus_seconds(1e6 + 1e5 * self.random.f64()));
        Instance { gate: Gate::new(&self.policy, id), member: Member::new(&self.policy, id), epoch }
    }

    /// Replaces an instance with one that knows nothing.
    pub fn restart(&mut self, instance: usize) {
        self.instances[instance] = self.start();
    }

    /// Moves time on, through the exchanges that are due.
    pub fn advance(&mut self, by: Duration) {
        self.now += by;
        while let Some(&Reverse((due, index))) = self.exchanges.peek().filter(|next| next.0.0 <= self.now) {
            self.exchanges.pop();
            let Instance { gate, member, epoch } = &mut self.instances[index];
            let mut calls = 0;
            if let Some(tally) = gate.take_tally() {
                calls = self.store.exchange(due, *epoch + due, member, &tally);
                gate.follow(*epoch + due, member);
            }
            self.exchanges.push(Reverse((due + calls * self.store.delay + member.pause(), index)));
        }
    }

    /// Offers work that takes no time, and says whether it was served.
    pub fn offer(&mut self, instance: usize, work: &Work) -> bool {
        self.offer_for(instance, work, Duration::ZERO)
    }

    fn offer_for(&mut self, instance: usize, work: &Work, takes: Duration) -> bool {
        let Instance { gate, epoch, .. } = &mut self.instances[instance];
        let Arrival::Admitted(permit) = gate.arrive(*epoch + self.now, work, || ()) else { return false };
        gate.finish(*epoch + self.now + takes, permit, Outcome::Unmeasured);
        true
    }

    /// Each instance's view of the fleet.
    pub fn views(&self) -> impl Iterator<Item = FleetSnapshot> {
        self.instances.iter().filter_map(|instance| instance.gate.snapshot(instance.epoch + self.now).fleet)
    }
}

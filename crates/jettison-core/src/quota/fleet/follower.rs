//! What every instance does with the board, and without one.

use std::collections::HashMap;

use foldhash::fast::FixedState;
use serde::Serialize;

use super::board::Share;
use super::rations::Rations;
use super::{Line, Member, Tally};
use crate::quota::meter::{Amount, Excess, Plan};
use crate::{Level, PerLevel, Time, Work};

/// Seconds over which this instance's own demand is averaged.
const MEMORY: f32 = 1.0;
/// Requests a second, added to both sides of a comparison of demands, so that a trickle is no evidence.
const TRICKLE: f32 = 3.0;

/// How an instance stands with its fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FleetState {
    /// It has not yet heard from the fleet, and enforces each whole quota by itself.
    Alone,
    /// It follows the fleet's shares.
    Sharing,
    /// It has stopped hearing from the fleet, and enforces its last shares.
    Holding,
}

/// An instance's view of its fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FleetSnapshot {
    /// Whether the shares are current.
    pub state: FleetState,
    /// Instances in the fleet, as last heard.
    pub instances: u32,
    /// Tenants that are over quota in the fleet, as last heard.
    pub tenants_over_quota: u32,
}

/// One level of a tenant that is over quota.
#[derive(Clone, Copy, Debug, Default)]
struct Flow {
    /// The fraction to admit.
    admit: f32,
    steady: f32,
    /// Requests since the last exchange.
    asked: u32,
    /// Requests a second on this instance, lately.
    demand: f32,
    /// The steady share of them: lately, and when the board was last heard.
    allowed: f32,
    allowed_then: f32,
}

#[derive(Debug, Default)]
struct Restraint {
    levels: PerLevel<Flow>,
    /// Seconds for which demand has been watched.
    age: f32,
    /// The last board that named the tenant.
    serial: u64,
}

#[derive(Debug)]
pub(crate) struct Follower {
    pub(crate) tally: Tally,
    restraints: HashMap<u64, Restraint, FixedState>,
    rations: Option<Box<Rations>>,
    state: FleetState,
    instances: u32,
    exchanged: Time,
    current_until: Time,
}

impl Follower {
    pub(in crate::quota) fn new(seed: u64) -> Self {
        Self {
            tally: Tally::new(seed),
            restraints: HashMap::with_hasher(FixedState::with_seed(seed)),
            rations: None,
            state: FleetState::Alone,
            instances: 0,
            exchanged: Time::ZERO,
            current_until: Time::NEVER,
        }
    }

    /// Refuses new work that falls outside the fraction that the fleet admits, or outside its ration.
    #[inline]
    pub(in crate::quota) fn holds_back(
        &mut self,
        now: Time,
        work: &Work,
        plan: &Plan,
        random: &mut fastrand::Rng,
    ) -> Option<Excess> {
        if let Some(restraint) = self.restraints.get_mut(&work.tenant) {
            let flow = &mut restraint.levels[work.level];
            flow.asked = flow.asked.saturating_add(1);
            if random.f32() >= flow.admit {
                return plan
                    .rates_for(work.level)
                    .last()
                    .map(|rate| rate.excess(rate.price(Amount::of(work))));
            }
        }
        self.rations.as_mut()?.exceeded(now, work.tenant, plan, work.level)
    }

    /// Counts a request, a refund or a correction.
    #[inline]
    pub(in crate::quota) fn note(&mut self, now: Time, line: Line, plan: &Plan) {
        if let Some(rations) = &mut self.rations {
            rations.charge(now, line.tenant, plan, line.level, line.used);
        }
        self.tally.add(line);
    }

    /// Ends an exchange, which may have brought no new board. If holding begins with it, gives the levels
    /// that the last board held back, for each tenant.
    pub(in crate::quota) fn follow(&mut self, now: Time, member: &mut Member) -> Vec<(u64, PerLevel<bool>)> {
        let mut held_back = Vec::new();
        let elapsed = (now.seconds_since(self.exchanged) as f32).max(1e-3);
        self.exchanged = now;
        self.restraints.values_mut().for_each(|restraint| restraint.watch(elapsed));
        if let Some(board) = member.news() {
            for (tenant, shares) in &board.tenants {
                self.restraints.entry(*tenant).or_default().set(board.serial, shares);
            }
            self.restraints.retain(|_, restraint| restraint.serial == board.serial);
            (self.state, self.instances, self.rations) = (FleetState::Sharing, board.instances, None);
            self.current_until = now + board.patience() / 2 + board.interval();
        } else if now > self.current_until {
            if std::mem::replace(&mut self.state, FleetState::Holding) == FleetState::Sharing {
                let levels =
                    |restraint: &Restraint| PerLevel::from_fn(|level| restraint.levels[level].admit < 1.0);
                held_back
                    .extend(self.restraints.iter().map(|(&tenant, restraint)| (tenant, levels(restraint))));
            }
            self.restraints.values_mut().for_each(Restraint::hold);
            // If only the leader had gone, another would have taken over by now.
            if self.rations.is_none() && now > self.current_until + member.lease() {
                self.rations = Some(Box::new(member.rations()));
            }
        }
        held_back
    }

    pub(crate) fn snapshot(&self) -> FleetSnapshot {
        FleetSnapshot {
            state: self.state,
            instances: self.instances,
            tenants_over_quota: self.restraints.len() as u32,
        }
    }
}

impl Restraint {
    fn watch(&mut self, elapsed: f32) {
        self.age += elapsed;
        let weight = elapsed / self.age.min(MEMORY + elapsed);
        for level in Level::ALL {
            let flow = &mut self.levels[level];
            let demand = std::mem::take(&mut flow.asked) as f32 / elapsed;
            flow.demand += weight * (demand - flow.demand);
            flow.allowed += weight * (demand * flow.steady - flow.allowed);
        }
    }

    fn set(&mut self, serial: u64, shares: &PerLevel<Share>) {
        self.serial = serial;
        for (level, share) in shares.iter() {
            let flow = &mut self.levels[level];
            (flow.admit, flow.steady, flow.allowed_then) = (share.now, share.steady, flow.allowed);
        }
    }

    /// Keeps to the rate that was last this instance's, however its demand has changed since. What a level
    /// leaves unused goes to the next.
    fn hold(&mut self) {
        let mut unused = 0.0;
        for level in Level::ALL {
            let flow = &mut self.levels[level];
            if flow.steady >= 1.0 {
                flow.admit = 1.0;
                continue;
            }
            let (allowed, wanted) =
                (flow.allowed_then + flow.steady * TRICKLE + unused, flow.demand + TRICKLE);
            (flow.admit, unused) = (allowed / wanted, (allowed - wanted).max(0.0));
        }
    }
}

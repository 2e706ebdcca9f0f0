//! Quotas: what each tenant may use, with the lowest levels refused first.
//!
//! An instance never admits more than a tenant's whole quota. In a [`fleet`] it also follows the shares
//! that it is told.

pub mod fleet;
mod meter;
mod plans;
mod table;
#[cfg(test)]
mod tests;
mod usage;
mod vouched;

use std::collections::HashMap;
use std::time::Duration;

use foldhash::fast::FixedState;

use self::fleet::{FleetState, Follower, Line, Member};
pub(crate) use self::meter::Amount;
use self::meter::{Excess, Meter, Plan, Rate};
use self::plans::Plans;
use self::usage::Usage;
pub use self::vouched::Vouched;
use crate::{Level, Policy, Reason, Refusal, Time, Work};

/// One instance's quotas and what its tenants have used. Every [`Gate`](crate::Gate) has its own.
#[derive(Debug)]
pub struct Quotas {
    plans: Plans,
    /// Whether any quota is in worker time.
    has_costs: bool,
    /// Named tenants are never forgotten.
    named: HashMap<u64, (Plan, Meter), FixedState>,
    others: Usage,
    pub(crate) fleet: Option<Follower>,
    random: fastrand::Rng,
}

impl Quotas {
    /// `None` if the policy has no quota. Usage is carried over from `old`.
    pub fn new(policy: &Policy, old: Option<Self>, now: Time, seed: u64) -> Option<Self> {
        let plans = Plans::new(policy);
        plans.rates().next()?;
        let mut quotas = old.unwrap_or_else(|| Self {
            plans: Plans::default(),
            has_costs: false,
            named: HashMap::default(),
            others: Usage::new(seed),
            fleet: None,
            random: fastrand::Rng::with_seed(seed).fork(),
        });
        if plans != quotas.plans {
            quotas.replan(now, plans);
        }
        quotas.fleet =
            policy.fleet.store.as_ref().map(|_| quotas.fleet.take().unwrap_or_else(|| Follower::new(seed)));
        Some(quotas)
    }

    fn replan(&mut self, now: Time, plans: Plans) {
        let mut before = std::mem::take(&mut self.named);
        for (&tenant, plan) in &plans.named {
            let as_other = || (self.plans.usual, self.others.update(now, tenant, std::mem::take));
            let (old, mut meter) = before.remove(&tenant).unwrap_or_else(as_other);
            meter.carry_over(plan, &old, now);
            self.named.insert(tenant, (*plan, meter));
        }
        if plans.usual != self.plans.usual {
            for tenant in self.others.tenants(now) {
                self.others
                    .update(now, tenant, |meter| meter.carry_over(&plans.usual, &self.plans.usual, now));
            }
        }
        for (tenant, (old, mut meter)) in before {
            meter.carry_over(&plans.usual, &old, now);
            self.others.update(now, tenant, |kept| *kept = meter);
        }
        self.has_costs = plans.rates().any(Rate::is_cost);
        self.plans = plans;
    }

    /// Whether the tenant's work at this level is charged by its worker time.
    #[inline]
    pub(crate) fn charges_cost(&self, tenant: u64, level: Level) -> bool {
        self.has_costs && self.plans.of(tenant).rates_for(level).any(Rate::is_cost)
    }

    /// Charges for new work, or refuses it and charges nothing.
    #[inline]
    pub fn take(&mut self, now: Time, work: &Work) -> Result<(), Refusal> {
        let mut excess = None;
        match self.fleet {
            Some(_) => excess = self.take_in_fleet(now, work),
            None => self.take_here(now, work, &mut excess),
        }
        match &excess {
            Some(excess) => Err(self.refusal(work.level, *excess)),
            None => Ok(()),
        }
    }

    /// Sets `excess` if it refuses. Returning it would copy it several times, at a quarter of the cost.
    #[inline(always)]
    fn take_here(&mut self, now: Time, work: &Work, excess: &mut Option<Excess>) {
        self.with_meter(
            now,
            work.tenant,
            work.level,
            #[inline(always)]
            |plan, meter| match meter.exceeded(plan, now, work.level) {
                None => meter.charge(plan, now, work.level, Amount::of(work)),
                found => *excess = found,
            },
        );
    }

    #[inline(never)]
    fn take_in_fleet(&mut self, now: Time, work: &Work) -> Option<Excess> {
        let (Work { tenant, level, .. }, plan) = (*work, self.plans.of(work.tenant));
        plan.rates_for(level).next()?;
        let mut excess = self.fleet.as_mut()?.holds_back(now, work, plan, &mut self.random);
        if excess.is_some() {
            // This instance's own meter knows better when to come back.
            let here = self.with_meter(now, tenant, level, |plan, meter| meter.exceeded(plan, now, level))?;
            excess = here.or(excess);
        } else {
            self.take_here(now, work, &mut excess);
        }
        let used = if excess.is_none() { Amount::of(work) } else { Amount::default() };
        self.fleet.as_mut()?.note(now, Line { tenant, level, asked: 1, used }, self.plans.of(tenant));
        excess
    }

    /// Refunds or corrects a charge.
    pub(crate) fn adjust(&mut self, now: Time, tenant: u64, level: Level, used: Amount) {
        let charged = self.with_meter(now, tenant, level, |plan, meter| meter.charge(plan, now, level, used));
        if let Some(fleet) = self.fleet.as_mut().filter(|_| charged.is_some()) {
            fleet.note(now, Line { tenant, level, asked: 0, used }, self.plans.of(tenant));
        }
    }

    /// Ends an exchange with the fleet.
    pub(crate) fn follow(&mut self, now: Time, member: &mut Member) -> Option<FleetState> {
        // What a tenant used up elsewhere must not come back here because the store has gone.
        for (tenant, held_back) in self.fleet.as_mut()?.follow(now, member) {
            for level in Level::ALL {
                self.with_meter(now, tenant, level, |plan, meter| meter.exhaust(plan, now, held_back));
            }
        }
        self.fleet.as_ref().map(|fleet| fleet.snapshot().state)
    }

    /// `None` if no quota applies.
    #[inline(always)]
    fn with_meter<T>(
        &mut self,
        now: Time,
        tenant: u64,
        level: Level,
        change: impl FnOnce(&Plan, &mut Meter) -> T,
    ) -> Option<T> {
        let (plan, named) = match self.named.get_mut(&tenant) {
            Some((plan, meter)) => (&*plan, Some(meter)),
            None => (&self.plans.usual, None),
        };
        plan.rates_for(level).next()?;
        Some(match named {
            Some(meter) => change(plan, meter),
            None => self.others.update_at(
                now,
                tenant,
                (plan, level),
                #[inline(always)]
                |meter| change(plan, meter),
            ),
        })
    }

    #[inline(never)]
    fn refusal(&mut self, level: Level, Excess { quota, wait }: Excess) -> Refusal {
        // Callers that were refused together must not come back together.
        let pause = if level.is_protected() { 100_000_000 } else { 1_000_000_000 };
        let retry_after =
            wait.map(|wait| Duration::from_nanos(wait as u64 + pause + self.random.u64(..pause)));
        Refusal { retry_after, quota: crate::RequestQuota::of(quota), ..Refusal::new(Reason::Quota, level) }
    }

    /// The memory that the table of unnamed tenants takes.
    pub(crate) fn table_bytes(&self) -> usize {
        self.others.bytes()
    }
}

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
mod vouched;

use std::collections::HashMap;
use std::time::Duration;

use foldhash::fast::FixedState;

use self::fleet::{Board, FleetState, Follower};
pub(crate) use self::meter::Amount;
use self::meter::{Meter, Plan, Rate};
use self::plans::Plans;
use self::table::Table;
pub use self::vouched::Vouched;
use crate::policy::Quota;
use crate::{Level, Policy, Reason, Refusal, Time};

/// One instance's quotas and what its tenants have used.
#[derive(Debug)]
pub(crate) struct Quotas {
    plans: Plans,
    /// Whether any quota is in worker time.
    has_costs: bool,
    /// Named tenants are never forgotten.
    named: HashMap<u64, (Plan, Meter), FixedState>,
    others: Table<Meter>,
    pub(crate) fleet: Option<Follower>,
    random: fastrand::Rng,
}

impl Quotas {
    /// `None` if the policy has no quota. Usage is carried over from `old`.
    pub(crate) fn new(policy: &Policy, old: Option<Self>, now: Time, seed: u64) -> Option<Self> {
        let plans = Plans::new(policy);
        plans.rates().next()?;
        let mut quotas = old.unwrap_or_else(|| Self {
            plans: Plans::default(),
            has_costs: false,
            named: HashMap::default(),
            others: Table::new(seed),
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
            let as_other = || (self.plans.usual, *self.others.entry(now, tenant).value);
            let (old, mut meter) = before.remove(&tenant).unwrap_or_else(as_other);
            meter.carry_over(plan, &old, now);
            self.named.insert(tenant, (*plan, meter));
        }
        if plans.usual != self.plans.usual {
            for (_, entry) in self.others.entries(now) {
                entry.value.carry_over(&plans.usual, &self.plans.usual, now);
                *entry.until = entry.value.full_at();
            }
        }
        for (tenant, (old, mut meter)) in before {
            meter.carry_over(&plans.usual, &old, now);
            let entry = self.others.entry(now, tenant);
            (*entry.value, *entry.until) = (meter, meter.full_at());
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
    pub(crate) fn take(
        &mut self,
        now: Time,
        tenant: u64,
        level: Level,
        amount: Amount,
    ) -> Result<(), Refusal> {
        let is_passed_over =
            self.fleet.as_mut().is_some_and(|fleet| fleet.passes_over(tenant, level, &mut self.random));
        let taken = self.with_meter(now, tenant, level, |plan, meter| {
            let by_fleet = || {
                plan.rates_for(level).filter(|_| is_passed_over).last().map(|rate| (rate, rate.price(amount)))
            };
            if let Some((rate, wait)) = meter.exceeded(plan, now, level).or_else(by_fleet) {
                // A quota of nothing never comes back.
                return Err((rate.quota, Some(wait).filter(|_| rate.slack(now, now) >= 0)));
            }
            meter.charge(plan, now, level, amount);
            Ok(())
        });
        let Some(taken) = taken else { return Ok(()) };
        if let Some(fleet) = &mut self.fleet {
            fleet.tally.add(tenant, level, 1, taken.map_or(Amount::default(), |()| amount));
        }
        taken.map_err(|(quota, wait)| self.refusal(level, quota, wait))
    }

    /// Refunds or corrects a charge.
    pub(crate) fn adjust(&mut self, now: Time, tenant: u64, level: Level, amount: Amount) {
        let charged =
            self.with_meter(now, tenant, level, |plan, meter| meter.charge(plan, now, level, amount));
        if let Some(fleet) = self.fleet.as_mut().filter(|_| charged.is_some()) {
            fleet.tally.add(tenant, level, 0, amount);
        }
    }

    /// Ends an exchange with the fleet.
    pub(crate) fn follow(&mut self, now: Time, news: Option<&Board>) -> Option<FleetState> {
        // What a tenant used up elsewhere must not come back here because the store has gone.
        for (tenant, held_back) in self.fleet.as_mut()?.follow(now, news) {
            for level in Level::ALL {
                self.with_meter(now, tenant, level, |plan, meter| meter.exhaust(plan, now, held_back));
            }
        }
        self.fleet.as_ref().map(|fleet| fleet.snapshot().state)
    }

    /// `None` if no quota applies.
    #[inline]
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
        let (meter, until) = match named {
            Some(meter) => (meter, None),
            None => {
                let entry = self.others.entry(now, tenant);
                (entry.value, Some(entry.until))
            }
        };
        let result = change(plan, meter);
        if let Some(until) = until {
            *until = meter.full_at();
        }
        Some(result)
    }

    fn refusal(&mut self, level: Level, quota: Quota, wait: Option<i64>) -> Refusal {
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

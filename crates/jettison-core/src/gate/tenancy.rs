//! The way through a gate that has quotas or bulkheads: deadline, then quota, then a slot.

use std::time::Duration;

use super::{Arrival, Gate, Permit};
use crate::fleet::{FleetState, Member, Tally};
use crate::quota::{Amount, Quotas};
use crate::{Policy, Reason, Refusal, Time, Work};

/// What a [`Permit`] owes to quotas and bulkheads.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Dues {
    /// Microseconds charged in advance to a quota in worker time, to be corrected at the end.
    estimate: Option<u32>,
    pub(super) bulkhead: Option<u16>,
}

impl<W> Gate<W> {
    pub(super) fn configure_tenancy(&mut self, policy: &Policy, seed: u64) {
        self.quotas = Quotas::new(policy, self.quotas.take().map(|old| *old), self.now, seed).map(Box::new);
        self.bulkheads.configure(policy, seed);
        self.resize_floors();
        self.has_tenancy = self.quotas.is_some() || !self.bulkheads.is_empty();
    }

    #[inline(never)]
    pub(super) fn arrive_as_tenant(&mut self, work: &Work, waiter: impl FnOnce() -> W) -> Arrival {
        let mut priced = None;
        let work = self.priced(work, &mut priced);
        if let Err(refusal) = self.take_quota(work) {
            return self.turn_away(work, refusal);
        }
        if self.bulkheads.waiting > 0 {
            self.settle();
        }
        let mut arrival = match self.bulkheads.find(work) {
            Some(bulkhead) => self.arrive_in_bulkhead(bulkhead, work, waiter),
            None => self.arrive_in_pool(work, waiter),
        };
        if let Arrival::Admitted(permit) = &mut arrival {
            self.note_estimate(permit, work);
        }
        arrival
    }

    /// Shadow mode's way. Work that would have been refused is not charged.
    pub(super) fn force_as_tenant(&mut self, work: &Work) -> (Permit, Option<Refusal>) {
        let mut priced = None;
        let work = self.priced(work, &mut priced);
        let bulkhead = self.bulkheads.find(work);
        let refusal = self.take_quota(work).err().or_else(|| {
            let in_pool = self.would_refuse(work);
            let reason = self.bulkheads.would_refuse(bulkhead, in_pool)?;
            self.refund(work);
            Some(self.refusal(work, reason))
        });
        self.recorder.would_refuse(self.now, work, refusal);
        let mut permit = self.admit_regardless(work);
        self.bulkheads.enter(bulkhead, &mut permit);
        if refusal.is_none() {
            self.note_estimate(&mut permit, work);
        }
        (permit, refusal)
    }

    pub(super) fn resume_as_tenant(&mut self, permit: &mut Permit, work: &Work) {
        self.bulkheads.enter(self.bulkheads.find(work), permit);
        self.note_estimate(permit, &Work { cost: None, ..*work });
    }

    /// Fixes the cost of work that is charged by it, so that a refund equals the charge.
    #[inline]
    fn priced<'a>(&self, work: &'a Work, priced: &'a mut Option<Work>) -> &'a Work {
        if !self.charges_cost(work) {
            return work;
        }
        priced.insert(Work { cost: Some(Duration::from_secs_f64(self.cost_of(work))), ..*work })
    }

    #[inline]
    fn charges_cost(&self, work: &Work) -> bool {
        self.quotas.as_ref().is_some_and(|quotas| quotas.charges_cost(work.tenant, work.level))
    }

    #[inline]
    fn take_quota(&mut self, work: &Work) -> Result<(), Refusal> {
        if work.deadline.is_some_and(|deadline| deadline <= self.now) {
            return Err(self.refusal(work, Reason::Deadline));
        }
        let Some(quotas) = &mut self.quotas else { return Ok(()) };
        quotas.take(self.now, work)
    }

    #[inline]
    pub(super) fn note_estimate(&self, permit: &mut Permit, work: &Work) {
        permit.dues.estimate = self.charges_cost(work).then(|| Amount::of(work).micros as u32);
    }

    /// Gives back the charge for work that never started.
    pub(super) fn refund(&mut self, work: &Work) {
        if let Some(quotas) = &mut self.quotas {
            let amount = Amount { requests: -1, micros: -Amount::of(work).micros };
            quotas.adjust(self.now, work.tenant, work.level, amount);
        }
    }

    /// Charges what the work really used, and frees its place in a bulkhead.
    #[inline(never)]
    pub(super) fn finish_as_tenant(&mut self, permit: &mut Permit) {
        if let (Some(estimate), Some(quotas)) = (permit.dues.estimate, &mut self.quotas) {
            let micros = (self.now - permit.started).as_micros() as i64 - i64::from(estimate);
            quotas.adjust(self.now, permit.tenant, permit.level, Amount { requests: 0, micros });
        }
        self.bulkheads.leave(self.now, permit);
        if self.bulkheads.waiting > 0 {
            self.settle();
        }
    }

    /// Begins an exchange with the fleet. `None` unless the policy has quotas and a store.
    pub fn take_tally(&mut self) -> Option<Tally> {
        Some(self.quotas.as_mut()?.fleet.as_mut()?.tally.take())
    }

    /// Ends an exchange with the fleet, whether or not it brought a new board, and says how things stand.
    pub fn follow(&mut self, now: Time, member: &mut Member) -> Option<FleetState> {
        self.quotas.as_mut()?.follow(now, member)
    }
}

//! Bulkheads: slots kept for a tenant or a group of routes, beside a pool that all share.
//!
//! This file keeps the counts. [`line`] decides who waits in a bulkhead, and who goes next.

mod line;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::snapshot::BulkheadSnapshot;
use super::waiting::Waiter;
use super::{Gate, Permit};
use crate::policy::{Bulkhead, tenant_keys};
use crate::queue::{Entry, Queue};
use crate::{Level, PerLevel, Policy, Reason, Time, Work};

#[derive(Debug)]
struct Compartment<W> {
    /// `tenant:NAME` or `routes:NAME`. `None` once a reload has removed it, while its work drains.
    name: Option<String>,
    policy: Bulkhead,
    /// The floor under today's limit.
    floor: u32,
    in_flight: u32,
    by_level: PerLevel<u32>,
    /// A line of its own, so that its waiters neither block others nor count as the service's overload.
    line: Queue<Entry<Waiter<W>>>,
    /// Until when each level's excess is refused on arrival.
    sustained_until: PerLevel<Time>,
}

impl<W> Compartment<W> {
    fn idle_floor(&self) -> u32 {
        self.floor.saturating_sub(self.in_flight)
    }

    fn below_ceiling(&self) -> u32 {
        self.policy.ceiling.unwrap_or(u32::MAX).saturating_sub(self.in_flight)
    }

    fn in_pool(&self) -> u32 {
        self.in_flight.saturating_sub(self.floor)
    }

    /// Slots of the floor that are held by work below each level.
    fn held_below(&self) -> PerLevel<u32> {
        let mut below = 0;
        PerLevel::from_fn(|level| {
            let held = self.floor.min(below);
            below += self.by_level[level];
            held
        })
    }
}

#[derive(Debug)]
pub(super) struct Bulkheads<W> {
    /// Slots of floors that are not in use, and that nobody else may take.
    pub(super) reserved: u32,
    /// Requests in all the lines.
    pub(super) waiting: usize,
    /// The sum of today's floors.
    pub(super) floors: u32,
    /// The sum of [`Compartment::held_below`], which every decision under overload needs.
    held_below: PerLevel<u32>,
    in_flight: u32,
    /// Permits name a compartment by its position, so none ever moves.
    compartments: Vec<Compartment<W>>,
    /// The compartments whose lines are not empty.
    busy: Vec<u16>,
    tenants: HashMap<u64, u16, FixedState>,
    groups: HashMap<u32, u16, FixedState>,
}

impl<W> Bulkheads<W> {
    pub(super) fn new() -> Self {
        Self {
            reserved: 0,
            waiting: 0,
            floors: 0,
            held_below: PerLevel::default(),
            in_flight: 0,
            compartments: Vec::new(),
            busy: Vec::new(),
            tenants: HashMap::default(),
            groups: HashMap::default(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.compartments.is_empty()
    }

    pub(super) fn configure(&mut self, policy: &Policy, seed: u64) {
        let (mut known, mut unused) = (HashMap::new(), Vec::new());
        for (index, old) in (0..).zip(&mut self.compartments) {
            old.policy = Bulkhead::default();
            match old.name.take() {
                Some(name) => _ = known.insert(name, index),
                None if old.in_flight == 0 && old.line.len() == 0 => unused.push(index),
                None => {}
            }
        }
        let mut place = |name: String, policy: Bulkhead| {
            if policy == Bulkhead::default() {
                return None;
            }
            let index = known.remove(&name).or_else(|| unused.pop()).or_else(|| {
                let number = u16::try_from(self.compartments.len() + 1).ok()?;
                self.compartments.push(Compartment {
                    name: None,
                    policy,
                    floor: 0,
                    in_flight: 0,
                    by_level: PerLevel::default(),
                    line: Queue::numbered(seed, number),
                    sustained_until: PerLevel::default(),
                });
                Some(number - 1)
            })?;
            let compartment = &mut self.compartments[usize::from(index)];
            (compartment.name, compartment.policy) = (Some(name), policy);
            Some(index)
        };
        self.tenants.clear();
        for (name, tenant) in &policy.tenants.named {
            let index =
                place(format!("tenant:{name}"), Bulkhead { floor: tenant.floor, ceiling: tenant.ceiling });
            self.tenants.extend(tenant_keys(name).filter_map(|key| Some((key, index?))));
        }
        self.groups.clear();
        for (name, &group) in &policy.bulkheads {
            self.groups
                .extend(place(format!("routes:{name}"), group).map(|index| (Bulkhead::key(name), index)));
        }
    }

    /// Work belongs to its route's bulkhead if there is one, else to its tenant's.
    #[inline]
    pub(super) fn find(&self, work: &Work) -> Option<u16> {
        work.bulkhead
            .and_then(|group| self.groups.get(&group))
            .or_else(|| self.tenants.get(&work.tenant))
            .copied()
    }

    fn get(&self, index: u16) -> &Compartment<W> {
        &self.compartments[usize::from(index)]
    }

    /// Changes a compartment, and keeps the totals right.
    fn update<T>(&mut self, index: u16, change: impl FnOnce(&mut Compartment<W>) -> T) -> T {
        let compartment = &mut self.compartments[usize::from(index)];
        let (idle, in_flight, waiting) =
            (compartment.idle_floor(), compartment.in_flight, compartment.line.len());
        let before = compartment.held_below();
        let result = change(compartment);
        let after = compartment.held_below();
        self.held_below = PerLevel::from_fn(|level| self.held_below[level] - before[level] + after[level]);
        self.reserved = self.reserved - idle + compartment.idle_floor();
        self.in_flight = self.in_flight - in_flight + compartment.in_flight;
        self.waiting = self.waiting - waiting + compartment.line.len();
        match (waiting, compartment.line.len()) {
            (0, 1..) => self.busy.push(index),
            (1.., 0) => self.busy.retain(|&busy| busy != index),
            _ => {}
        }
        result
    }

    pub(super) fn enter(&mut self, index: Option<u16>, permit: &mut Permit) {
        permit.dues.bulkhead = index;
        let Some(index) = index else { return };
        self.update(index, |compartment| {
            compartment.in_flight += 1;
            compartment.by_level[permit.level] += 1;
        });
    }

    #[inline]
    pub(super) fn leave(&mut self, now: Time, permit: &mut Permit) {
        let Some(index) = permit.dues.bulkhead else { return };
        self.update(index, |compartment| {
            compartment.in_flight -= 1;
            compartment.by_level[permit.level] -= 1;
            if let Some(charged) = permit.charged.take() {
                let used = now.as_nanos() - permit.started.as_nanos();
                compartment.line.correct(permit.level, permit.tenant, used.wrapping_sub(charged) as i64);
            }
        });
    }

    /// Slots that work in the pool at `level` could not have had: idle floors, and lower levels in floors.
    pub(super) fn withheld_from(&self, level: Level) -> u32 {
        self.reserved + self.held_below[level]
    }

    /// Corrects shadow mode's estimate for work in a bulkhead.
    pub(super) fn would_refuse(&self, index: Option<u16>, in_pool: Option<Reason>) -> Option<Reason> {
        match index.map(|index| self.get(index)) {
            Some(own) if own.idle_floor() > 0 => None,
            Some(own) if own.policy.ceiling.is_some_and(|ceiling| own.in_flight / 2 >= ceiling) => {
                Some(Reason::Overload)
            }
            _ => in_pool,
        }
    }

    fn busy(&self) -> impl Iterator<Item = (u16, &Compartment<W>)> {
        self.busy.iter().map(|&index| (index, self.get(index)))
    }

    pub(super) fn waiting_at(&self, level: Level) -> usize {
        self.busy().map(|(_, compartment)| compartment.line.len_of(level)).sum()
    }

    /// Those that wait at a ceiling say nothing about the pool, and are left out.
    pub(super) fn waiting_for_pool(&self, level: Level) -> usize {
        self.busy().map(|(_, own)| own.line.len_of(level).min(own.below_ceiling() as usize)).sum()
    }

    /// Waiters that a higher limit would let in.
    pub(super) fn held_by_limit(&self) -> u32 {
        self.busy()
            .map(|(_, compartment)| compartment.below_ceiling().min(compartment.line.len() as u32))
            .sum()
    }

    pub(super) fn next_expiry(&self) -> Option<Time> {
        self.busy().filter_map(|(_, compartment)| compartment.line.next_expiry()).min()
    }

    pub(super) fn snapshot(&self) -> Vec<BulkheadSnapshot> {
        let of = |compartment: &Compartment<W>| {
            Some(BulkheadSnapshot {
                name: compartment.name.clone()?,
                floor: compartment.floor,
                ceiling: compartment.policy.ceiling,
                in_flight: compartment.in_flight,
                waiting: compartment.line.len() as u32,
            })
        };
        self.compartments.iter().filter_map(of).collect()
    }
}

impl<W> Gate<W> {
    /// Shrinks the floors in proportion, if they would leave less than a quarter of the limit shared. Under
    /// a fixed limit that has room for them they stand, since the operator chose both.
    pub(super) fn resize_floors(&mut self) {
        let compartments = &mut self.bulkheads.compartments;
        let wanted: u64 = compartments.iter().map(|compartment| u64::from(compartment.policy.floor)).sum();
        let slots = u64::from(self.limit.slots());
        let granted =
            if self.limit.is_fixed() && wanted < slots { wanted } else { wanted.min(slots * 3 / 4) };
        for compartment in compartments.iter_mut() {
            compartment.floor = (u64::from(compartment.policy.floor) * granted / wanted.max(1)) as u32;
        }
        self.bulkheads.floors = compartments.iter().map(|compartment| compartment.floor).sum();
        self.bulkheads.reserved = compartments.iter().map(Compartment::idle_floor).sum();
        self.bulkheads.held_below =
            PerLevel::from_fn(|level| compartments.iter().map(|own| own.held_below()[level]).sum());
    }
}

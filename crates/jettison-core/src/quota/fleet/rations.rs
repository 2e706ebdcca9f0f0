//! An instance's own part of each quota, for as long as it hears nothing from the fleet.
//!
//! The board names only tenants that were over quota. Any other could start to flood, and get its whole
//! quota from every instance. So each gets here an even part of its quota, or a little more than it has
//! lately used here if that is more.

use super::Tally;
use crate::quota::meter::{Amount, Excess, Plan, Rate};
use crate::quota::table::Table;
use crate::quota::usage::Usage;
use crate::{Level, PerLevel, Time};

/// A tenant may use this many times what it did, since its traffic varies by chance.
const LEEWAY: f64 = 1.25;

/// Sums that fade with time.
#[derive(Clone, Copy, Debug, Default)]
struct Habit {
    /// Requests, and their microseconds of work.
    used: PerLevel<(f32, f32)>,
    /// The seconds that `used` covers.
    seconds: f32,
    updated: Time,
}

/// What each tenant has lately been admitted on this instance.
#[derive(Debug)]
pub(super) struct Habits {
    tenants: Table<Habit>,
    /// Seconds over which they are averaged.
    memory: f64,
    updated: Time,
}

impl Habits {
    pub(super) fn new(seed: u64) -> Self {
        Self { tenants: Table::new(seed), memory: 0.0, updated: Time::ZERO }
    }

    /// `interval` is the seconds between exchanges.
    pub(super) fn note(&mut self, now: Time, interval: f64, tally: &Tally) {
        (self.memory, self.updated) = ((16.0 * interval).max(2.0), now);
        for line in tally.lines() {
            let entry = self.tenants.entry(now, line.tenant);
            if *entry.until <= now {
                *entry.value = Habit { updated: now, ..Habit::default() };
            }
            entry.value.fade(now, self.memory);
            let (requests, micros) = &mut entry.value.used[line.level];
            *requests += line.used.requests as f32;
            *micros += line.used.micros as f32;
            *entry.until = now.plus_seconds(self.memory);
        }
    }

    /// The part of a quota that the tenant's work at these levels took up.
    fn load(&self, tenant: u64, rate: &Rate, levels: &[Level]) -> f64 {
        let Some(mut habit) = self.tenants.get(self.updated, tenant).copied() else { return 0.0 };
        habit.fade(self.updated, self.memory);
        let used = levels.iter().map(|&level| habit.used[level]);
        let total: f64 = used.map(|(requests, micros)| rate.load(requests.into(), micros.into())).sum();
        // A few requests close together are not yet a rate.
        total / f64::from(habit.seconds).max(self.memory / 2.0)
    }
}

impl Habit {
    fn fade(&mut self, now: Time, memory: f64) {
        let kept = (-now.seconds_since(self.updated) / memory).exp() as f32;
        self.used = PerLevel::from_fn(|level| (self.used[level].0 * kept, self.used[level].1 * kept));
        (self.seconds, self.updated) = (self.seconds * kept + (1.0 - kept) * memory as f32, now);
    }
}

#[derive(Debug)]
pub(super) struct Rations {
    /// As they were when the fleet was last heard.
    habits: Habits,
    even_part: f64,
    usage: Usage,
}

impl Rations {
    pub(super) fn new(habits: Habits, instances: u32, seed: u64) -> Self {
        Self { habits, even_part: 1.0 / f64::from(instances.max(1)), usage: Usage::new(seed) }
    }

    pub(super) fn exceeded(&mut self, now: Time, tenant: u64, plan: &Plan, level: Level) -> Option<Excess> {
        let plan = self.part_of(plan, tenant, level);
        self.usage.update(now, tenant, |meter| meter.exceeded(&plan, now, level))
    }

    pub(super) fn charge(&mut self, now: Time, tenant: u64, plan: &Plan, level: Level, amount: Amount) {
        let plan = self.part_of(plan, tenant, level);
        self.usage.update(now, tenant, |meter| meter.charge(&plan, now, level, amount));
    }

    /// This instance's part of the quotas that apply to `level`.
    fn part_of(&self, plan: &Plan, tenant: u64, level: Level) -> Plan {
        let part = |rate: Rate, levels: &[Level]| {
            rate.part((LEEWAY * self.habits.load(tenant, &rate, levels)).max(self.even_part).min(1.0))
        };
        let mut ours = Plan { whole: plan.whole.map(|rate| part(rate, &Level::ALL)), ..Plan::default() };
        ours.levels[level] = plan.levels[level].map(|rate| part(rate, &[level]));
        ours
    }
}

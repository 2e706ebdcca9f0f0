//! Answers "are we dropping only what we agreed to drop?"
//!
//! The gate keeps a [`Record`]. About once a second, off the request path, the [`Monitor`] takes it and adds
//! it to a window, from which it makes a [`Report`] with a [`Verdict`].

mod backlog;
mod calls;
mod capacity;
mod histogram;
mod history;
mod leaders;
mod record;
mod report;
mod sample;
mod tally;
mod tenants;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::VecDeque;
use std::sync::Arc;

pub use self::backlog::Backlog;
pub use self::calls::{Calls, DependencyReport};
use self::capacity::Capacity;
pub use self::capacity::Demand;
pub use self::histogram::Histogram;
pub use self::history::{History, LevelRates, LimitChange, Point};
pub use self::leaders::Usage;
pub use self::record::Record;
pub(crate) use self::record::Recorder;
pub use self::report::{LevelReport, Names, RefusalExample, Report, RouteReport, TenantReport};
pub use self::tally::Tally;
use self::tally::Tick;
use self::tenants::Followed;
pub use self::verdict::Verdict;
use crate::{GateSnapshot, Level, LevelSnapshot, PerLevel, Policy, Reason, Time};

/// A tick is at least this many seconds long, so that a timer of one second always ends one.
const TICK: f64 = 0.9;
/// Seconds over which present rates are taken.
const RECENT: f64 = 10.0;
/// Bounds memory even under a policy that was never validated.
const LONGEST_WINDOW: f64 = 900.0;
/// Tenants, and routes, that are remembered for each tick.
const KEPT_PER_TICK: usize = 32;

/// Counts that are kept outside the gate, since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outside {
    /// Requests that callers say they held back.
    pub held_back: u64,
    /// Streams that were refused at their bound.
    pub streams_refused: u64,
    /// Refusals that shadow mode held back.
    pub would_refuse: u64,
    /// Whether shadow mode is on, in which streams are counted as refused and then let through.
    pub shadow: bool,
}

/// A window on one gate. Its memory is bounded by the window's length, whatever the traffic.
#[derive(Debug)]
pub struct Monitor {
    /// The closed ticks, oldest first.
    ticks: VecDeque<Tick>,
    open: Tick,
    /// The counts at the last look.
    before: PerLevel<(LevelSnapshot, Outside)>,
    totals: PerLevel<Tally>,
    /// The share of each level's latest refusals that were for quota.
    quota_share: PerLevel<f64>,
    capacity: Capacity,
    /// The limit at the end of the last tick, if the service was saturated then.
    saturated_at: Option<u32>,
    limit_change: Option<LimitChange>,
    followed: Followed,
    history: History,
    /// Fixed, so that the sample does not change from one look to the next without cause.
    phase: f64,
}

impl Monitor {
    /// For a gate that was made at `now`.
    pub fn new(now: Time, seed: u64) -> Self {
        Self {
            ticks: VecDeque::new(),
            open: Tick::starting(now),
            before: PerLevel::default(),
            totals: PerLevel::default(),
            quota_share: PerLevel::default(),
            capacity: Capacity::default(),
            saturated_at: None,
            limit_change: None,
            followed: Followed::default(),
            history: Arc::default(),
            phase: fastrand::Rng::with_seed(seed).f64(),
        }
    }

    /// Takes in what has happened since the last look. `gate` and `record` must be taken together.
    pub fn observe(
        &mut self,
        now: Time,
        policy: &Policy,
        gate: &GateSnapshot,
        record: &Record,
        outside: &PerLevel<Outside>,
    ) {
        self.open.to = self.open.to.max(now);
        for level in Level::ALL {
            self.count(level, gate.levels[level], record, outside[level]);
        }
        let open = &mut self.open;
        let tenants = open.tenants.iter().copied().chain(record.tenants.iter());
        open.tenants = leaders::busiest(tenants, KEPT_PER_TICK);
        let routes = open.unlabelled.iter().copied().chain(record.unlabelled.iter());
        open.unlabelled = leaders::busiest(routes, KEPT_PER_TICK);
        open.refusals.extend(record.refusals.iter().flat_map(|(_, reservoir)| reservoir.weighted()));
        open.refusals = report::thinned(open.refusals.iter(), self.phase);
        self.followed.add(policy, record, open);

        self.limit_change = LimitChange::latest(self.limit_change, now, gate);
        if self.open.seconds() >= TICK {
            self.close_tick(gate);
        }
        let kept = policy.budget_window.as_secs_f64().clamp(RECENT, LONGEST_WINDOW);
        while self.ticks.front().is_some_and(|tick| !self.is_within(tick, kept)) {
            self.ticks.pop_front();
        }
    }

    fn count(&mut self, level: Level, counts: LevelSnapshot, record: &Record, outside: Outside) {
        let (old, old_outside) = std::mem::replace(&mut self.before[level], (counts, outside));
        let record = &record.levels[level];
        let over_quota = counts.refused[Reason::Quota].saturating_sub(old.refused[Reason::Quota]);
        if over_quota + record.shed > 0 {
            self.quota_share[level] = over_quota as f64 / (over_quota + record.shed) as f64;
        }
        // Callers also hold back when they are over quota, and that is no more a loss than the refusal was.
        let held_back = outside.held_back.saturating_sub(old_outside.held_back) as f64;
        let no_seat = outside.streams_refused.saturating_sub(old_outside.streams_refused);
        let mut tally = Tally {
            admitted: counts.admitted.saturating_sub(old.admitted),
            shed: record.shed + if outside.shadow { 0 } else { no_seat },
            held_back: (held_back * (1.0 - self.quota_share[level])) as u64,
            turned_away: record.turned_away,
            would_refuse: (outside.would_refuse.saturating_sub(old_outside.would_refuse))
                .saturating_sub(record.would_turn_away),
            waited_too_long: record.waited_too_long,
            waits: record.waits,
            latencies: record.latencies,
            unserved: record.unserved,
        };
        tally.waits.add_zeros(tally.admitted.saturating_sub(record.waits.count()));
        self.totals[level].merge(&tally);
        self.open.levels[level].merge(&tally);
        self.open.pressed |= counts.refused_for_pressure > old.refused_for_pressure;
        self.open.queued[level] += f64::from(counts.waiting) - f64::from(old.waiting);
        self.open.finished[level] +=
            tally.admitted as f64 + f64::from(old.in_flight) - f64::from(counts.in_flight);
    }

    fn close_tick(&mut self, gate: &GateSnapshot) {
        let for_bulkheads: u32 = gate.bulkheads.iter().map(|bulkhead| bulkhead.waiting).sum();
        let would_shed = self.open.levels.iter().any(|(_, tally)| tally.would_refuse > 0);
        // A queue as long as the limit is no passing wait.
        let is_saturated = gate.waiting.saturating_sub(for_bulkheads) >= gate.limit
            || gate.levels.iter().any(|(_, level)| level.sustained)
            || self.open.pressed
            || (gate.in_flight >= gate.limit && would_shed);
        // While the limit is still climbing it is the limit that is saturated, and not the service.
        let was_throughout = is_saturated
            && self.open.seconds() < RECENT
            && self.saturated_at.is_some_and(|limit| gate.limit <= limit + limit / 2 + 1);
        self.saturated_at = is_saturated.then_some(gate.limit);
        let recent = Tick::sum(self.within(RECENT));
        self.capacity.learn(&self.open, was_throughout, &recent);

        let point = Point::of(&self.open, gate, self.capacity.demand(&self.open, None));
        history::push(&mut self.history, point);
        let next = Tick::starting(self.open.to);
        self.ticks.push_back(std::mem::replace(&mut self.open, next));
    }

    fn is_within(&self, tick: &Tick, seconds: f64) -> bool {
        self.open.to.seconds_since(tick.to) < seconds - TICK / 2.0
    }

    /// The ticks of the last `seconds`, oldest first.
    fn within(&self, seconds: f64) -> impl Iterator<Item = &Tick> + Clone {
        self.ticks.iter().filter(move |tick| self.is_within(tick, seconds)).chain([&self.open])
    }
}

//! Who may wait at the gate, for how long, and who goes when there is no room.

use super::cohorts::Lot;
use super::{Arrival, Gate};
use crate::policy::LevelPolicy;
use crate::queue::{Entry, Standing, Ticket};
use crate::{Level, Reason, Time, Work};

/// Seconds that a refusal needs to reach the caller before its deadline, timer slack included.
const TIME_TO_HEAR: f64 = 0.005;
/// Seconds that work may wait for the very first answer from a service whose speed is not yet known.
const FIRST_ANSWER: f64 = 30.0;
/// The limit lies above the worker count, so slots beyond this share of it are not idle workers.
const USABLE_SHARE: f64 = 0.85;
/// Keeps the time under the lock short while a long backlog is shed.
const SHED_PER_ARRIVAL: u32 = 16;

#[derive(Debug)]
pub(super) struct Waiter<W> {
    pub(super) waker: W,
    pub(super) arrived: Time,
    pub(super) bound: Bound,
}

/// What ends a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bound {
    Deadline,
    MaxWait,
    /// The short wait of sustained overload.
    Short,
}

impl Bound {
    pub(super) fn reason(self) -> Reason {
        if self == Self::Deadline { Reason::Deadline } else { Reason::Overload }
    }
}

impl<W> Gate<W> {
    /// Handles work for which there is no free slot.
    pub(super) fn wait_or_refuse(&mut self, work: &Work, waker: impl FnOnce() -> W) -> Arrival {
        let (now, level) = (self.now, work.level);
        self.limit.note_bound(now, self.in_flight + self.queue.len() as u32 + 1);
        let is_first = self.queue.highest_level().is_none_or(|waiting| waiting <= level);
        if is_first && self.limit.send_scout(now, work, self.in_flight + self.bulkheads.reserved) {
            self.next_sample = self.next_sample.min(now);
            return Arrival::Admitted(self.admit(work, now, true));
        }
        if self.must_yield(level) {
            return Arrival::Refused(self.shed(work, Bound::Short));
        }
        let (mut expires, mut bound) = self.longest_wait(work);
        if expires <= now {
            return Arrival::Refused(self.shed(work, bound));
        }
        let crowded = self.queue.len_of(level) > self.short_queue(level);
        if self.overload[level].note_wait(now, expires.seconds_since(now), crowded) {
            self.declare_sustained(level);
        }
        let sustained = self.overload[level].is_sustained();
        let lot = work.cohort.map(|cohort| Lot::of(cohort, now));
        let standing = Standing {
            retry: work.attempt > 0,
            new_task: !lot.is_some_and(|lot| self.under_way.contains(lot)),
            // In a burst everything is served in the end, and expensive work must not be left till last.
            cost_band: if sustained { self.cost_band(work) } else { 0 },
        };
        if sustained {
            self.clear_backlog(level);
            let favoured = !standing.new_task || self.queue.is_light(work);
            if !self.passes_door(work, standing, lot, favoured) {
                return Arrival::Refused(self.shed(work, Bound::Short));
            }
            let short = now.plus_seconds(2.0 * self.short_wait(level));
            if !favoured && short < expires {
                (expires, bound) = (short, Bound::Short);
            }
        }
        if self.queue.len() >= self.most_waiting && !self.evict_for(work, standing) {
            self.declare_sustained(level);
            return Arrival::Refused(self.shed(work, Bound::Short));
        }
        let due = self.due(work);
        let item = Waiter { waker: waker(), arrived: now, bound };
        Arrival::Waiting(self.queue.push(Entry { work: *work, standing, due, expires, item }))
    }

    /// What orders waiting work among its equals.
    pub(super) fn due(&self, work: &Work) -> Time {
        match work.deadline {
            Some(deadline) if work.trusted_deadline => deadline,
            _ => self.now.plus_seconds(self.max_wait(work.level)),
        }
    }

    /// Whether the service is busy and a higher level is being refused, whose next arrival deserves the slot.
    pub(super) fn must_yield(&self, level: Level) -> bool {
        f64::from(self.in_flight + self.bulkheads.reserved) >= self.usable(self.limit.slots())
            && self.overload.iter().any(|(other, overload)| other > level && overload.is_sustained())
    }

    /// How many of these slots are taken when the service is busy. Floors are never the pool's to use.
    pub(super) fn usable(&self, slots: u32) -> f64 {
        USABLE_SHARE * f64::from(slots.saturating_sub(self.bulkheads.floors))
            + f64::from(self.bulkheads.floors)
    }

    pub(super) fn longest_wait(&self, work: &Work) -> (Time, Bound) {
        let Some(deadline) = work.deadline else {
            return (self.now.plus_seconds(self.max_wait(work.level)), Bound::MaxWait);
        };
        // Starting with only the mean latency left would waste the work half of the time.
        let left = deadline.seconds_since(self.now);
        let latency = self.limit.latency_of(work).unwrap_or(0.0);
        let needed = (self.limit.tail().max(4.0) * latency + TIME_TO_HEAR).min(left / 2.0).max(latency);
        (deadline.plus_seconds(-needed), Bound::Deadline)
    }

    /// Seconds that work with no deadline may wait.
    fn max_wait(&self, level: Level) -> f64 {
        let (usual, times) = (LevelPolicy::usual_wait_seconds(level), LevelPolicy::WAIT_IN_SERVICE_TIMES);
        self.max_wait[level]
            .map_or_else(|| usual.max(times * self.service_time(level)), |set| set.as_secs_f64())
    }

    /// Seconds that work should wait in sustained overload.
    pub(super) fn short_wait(&self, level: Level) -> f64 {
        self.service_time(level).max(if level.is_protected() { 0.05 } else { 0.01 })
    }

    /// How many of this level can be served within the short wait, by Little's law.
    pub(super) fn short_queue(&self, level: Level) -> usize {
        let in_flight = f64::from(self.levels[level].in_flight);
        ((in_flight * self.short_wait(level) / self.service_time(level)) as usize).max(3)
    }

    fn cost_band(&self, work: &Work) -> i8 {
        (self.cost_of(work) / self.service_time(work.level)).log(4.0).round() as i8
    }

    /// Sheds, a little on each arrival, a backlog that could only be served at the edge of its deadlines.
    fn clear_backlog(&mut self, level: Level) {
        self.overload[level].hopeless &= self.queue.len_of(level) > self.short_queue(level);
        for _ in 0..SHED_PER_ARRIVAL {
            if self.overload[level].hopeless
                && let Some(worst) = self.queue.worst_of(level)
                && self.queue.len_of(level) > self.short_queue(level)
            {
                self.evict(worst);
            }
        }
    }

    /// Whether work gets into the short queue of a level in sustained overload.
    fn passes_door(&mut self, work: &Work, standing: Standing, lot: Option<Lot>, favoured: bool) -> bool {
        let (waiting, room) = (self.queue.len_of(work.level), self.short_queue(work.level));
        if let Some(worst) = self.queue.worst_of(work.level)
            && self.queue.outranks(work, standing, worst)
        {
            if waiting >= room {
                self.evict(worst);
            }
            return true;
        }
        if favoured {
            return waiting < 3 * room;
        }
        let lot = lot.map_or_else(|| self.random.f64(), Lot::fraction);
        self.overload[work.level].lets_in(lot, waiting as f64 / room as f64)
    }

    /// Makes room in a full queue, if it holds anything worth less than `work`.
    fn evict_for(&mut self, work: &Work, standing: Standing) -> bool {
        let worst = self.queue.lowest_level().and_then(|level| self.queue.worst_of(level));
        let worst = worst.filter(|&worst| self.queue.outranks(work, standing, worst));
        worst.map(|worst| self.evict(worst)).is_some()
    }

    pub(super) fn shed_down_to(&mut self, most: usize) {
        while self.queue.len() > most
            && let Some(worst) = self.queue.lowest_level().and_then(|level| self.queue.worst_of(level))
        {
            self.evict(worst);
        }
    }

    /// Refuses everything that waits below `level`.
    fn shed_below(&mut self, level: Level) {
        let kept =
            Level::ALL.into_iter().filter(|&other| other >= level).map(|other| self.queue.len_of(other));
        self.shed_down_to(kept.sum());
    }

    pub(super) fn supersede(&mut self, work: &Work) {
        if let Some(old) = self.queue.superseded_by(work).and_then(|old| self.queue.remove(old)) {
            let refusal = self.refuse(&old.work, Reason::Superseded);
            self.decisions.push_back((old.item.waker, Err(refusal)));
        }
    }

    fn evict(&mut self, ticket: Ticket) {
        self.end_wait(ticket, Bound::Short);
    }

    fn end_wait(&mut self, ticket: Ticket, bound: Bound) {
        if let Some(entry) = self.queue.remove(ticket) {
            let refusal = self.shed(&entry.work, bound);
            self.decisions.push_back((entry.item.waker, Err(refusal)));
        }
    }

    fn shed(&mut self, work: &Work, bound: Bound) -> crate::Refusal {
        if bound != Bound::Deadline {
            // Nothing is refused for capacity while something worth less still has a chance.
            self.shed_below(work.level);
        }
        if self.overload[work.level].is_sustained() {
            let (cost, most) = (self.cost_of(work), self.most_debt(work.level));
            self.overload[work.level].owe(cost, most);
        }
        self.refuse(work, bound.reason())
    }

    pub(super) fn expire(&mut self) {
        while let Some(ticket) = self.queue.expired(self.now)
            && let Some(entry) = self.queue.get(ticket)
        {
            let (level, bound) = (entry.work.level, entry.item.bound);
            let waited = self.now.seconds_since(entry.item.arrived);
            if let Some(more) = self.more_patience(level, waited).filter(|_| bound == Bound::MaxWait) {
                self.queue.postpone(ticket, self.now.plus_seconds(more));
                continue;
            }
            if bound != Bound::Short && self.overload[level].is_usual_patience(waited) {
                self.declare_sustained(level);
            }
            self.end_wait(ticket, bound);
        }
    }

    /// Callers that state no deadline may still have one, and then show it only by leaving a long queue.
    pub(super) fn note_caller_left(&mut self, level: Level, arrived: Time) {
        let long = self.now.seconds_since(arrived) > (2.0 * self.short_wait(level)).max(0.5);
        if long && self.queue.len_of(level) > self.short_queue(level) && self.overload[level].note_departure()
        {
            self.declare_sustained(level);
        }
    }

    /// Seconds more that work with no deadline may wait: time lost in finding the limit is not overload.
    pub(super) fn more_patience(&self, level: Level, waited: f64) -> Option<f64> {
        let usual = self.max_wait(level);
        let allowed = match (self.max_wait[level], self.limit.is_unsettled(), self.limit.latency()) {
            (None, true, None) => FIRST_ANSWER,
            (None, true, Some(_)) => 2.0 * usual,
            _ => usual,
        };
        Some((allowed - waited).min(usual / 4.0)).filter(|&more| more > 0.001)
    }

    /// Whether a protected level that is not yet being refused is running out of patience.
    pub(super) fn is_pressed(&self) -> bool {
        let coping = Level::ALL
            .into_iter()
            .filter(|&level| level.is_protected() && !self.overload[level].is_sustained());
        coping.filter_map(|level| self.queue.get(self.queue.best_of(level)?)).any(|entry| {
            let arrived = entry.item.arrived;
            self.now.seconds_since(arrived) > 0.3 * entry.expires.seconds_since(arrived)
        })
    }
}

//! What follows a change: the limit is reviewed, and free slots go to those who wait.

use super::{Gate, LevelSnapshot, headroom};
use crate::limit::Demand;
use crate::{Level, Time, Work};

impl<W> Gate<W> {
    /// Reviews the limit, ends the waits that are over and fills the free slots.
    pub(super) fn settle(&mut self) {
        if self.limit.is_due(self.now) {
            self.limit.review(self.now, self.demand());
            self.resize_floors();
            self.update_headroom();
        }
        self.expire();
        if self.bulkheads.waiting > 0 {
            self.settle_bulkheads();
        }
        while self.serve_next() {}
    }

    fn demand(&self) -> Demand {
        let waiting = self.held_by_limit();
        let decided = |level: &LevelSnapshot| level.admitted + level.refused.total() + level.cancelled;
        let all = || self.levels.iter().map(|(_, level)| level);
        let protected = [Level::Critical, Level::CriticalPlus].map(|level| &self.levels[level]);
        let protected_waiting =
            (self.queue.len_of(Level::Critical) + self.queue.len_of(Level::CriticalPlus)) as u32;
        Demand {
            admitted: all().map(|level| level.admitted).sum(),
            arrived: all().map(decided).sum::<u64>() + u64::from(waiting),
            protected_arrived: protected.map(decided).iter().sum::<u64>() + u64::from(protected_waiting),
            in_flight: self.in_flight,
            waiting,
            protected: protected.iter().map(|level| level.in_flight).sum::<u32>() + protected_waiting,
            protected_waiting,
            pressed: self.is_pressed(),
            overloaded: self.overloaded,
            refuses_protected: self.overload[Level::Critical].is_sustained(),
            delicate: self.levels[Level::Sheddable].headroom > 0,
        }
    }

    /// Gives a slot to the best waiter in the queue, if there is room for it.
    #[inline]
    pub(super) fn serve_next(&mut self) -> bool {
        let level = self.queue.highest_level().filter(|&level| self.has_room(level));
        let Some(entry) =
            level.and_then(|level| self.queue.best_of(level)).and_then(|best| self.queue.remove(best))
        else {
            return false;
        };
        self.note_waited(&entry.work, entry.item.arrived);
        let mut permit = self.admit(&entry.work, entry.item.arrived, true);
        self.note_estimate(&mut permit, &entry.work);
        self.decisions.push_back((entry.item.waker, Ok(permit)));
        true
    }

    /// Waiters that a higher limit would let in.
    pub(super) fn held_by_limit(&self) -> u32 {
        self.queue.len() as u32 + self.bulkheads.held_by_limit()
    }

    pub(super) fn update_headroom(&mut self) {
        let pool = self.limit.slots() - self.bulkheads.floors;
        let usual = self.limit.before_probe().map_or(pool, |before| before - self.bulkheads.floors);
        for (level, &slots) in headroom::headroom(&self.traffic, self.now, usual).iter() {
            self.levels[level].headroom = slots.min(pool / 2);
        }
    }

    pub(super) fn note_waited(&mut self, work: &Work, arrived: Time) {
        let seconds = self.now.seconds_since(arrived);
        self.recorder.waited(work, seconds);
    }
}

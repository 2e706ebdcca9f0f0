//! Waiting in a bulkhead. A burst waits as it would at the gate. Once a level has waited in vain, the
//! line is kept to about one service time, for as long as there is an excess to refuse.

use std::cmp::Reverse;

use super::super::waiting::{Bound, Waiter};
use super::super::{Arrival, Gate, Permit, TENANT_CREDIT};
use super::{Bulkheads, Compartment};
use crate::queue::{Entry, Standing, Ticket};
use crate::{Level, Reason, Time, Work};

/// Short waits without a refusal, after which a line may grow again.
const CALM: f64 = 20.0;
/// Work that gave up within this many short waits was in a hurry, and is no sign of overload.
const HURRIED: f64 = 2.0;

impl<W> Gate<W> {
    pub(in crate::gate) fn arrive_in_bulkhead(
        &mut self,
        index: u16,
        work: &Work,
        waker: impl FnOnce() -> W,
    ) -> Arrival {
        if self.queue.len() > 0 {
            self.settle();
        }
        if let Some(old) = self.bulkheads.get(index).line.superseded_by(work) {
            self.end_wait_in(index, old, Reason::Superseded);
        }
        let own = self.bulkheads.get(index);
        let below_ceiling = own.below_ceiling() > 0;
        if self.has_floor_room(own)
            || below_ceiling && self.has_room(work.level) && !self.must_yield(work.level)
        {
            return Arrival::Admitted(self.admit_into(index, work, self.now));
        }
        if below_ceiling {
            self.limit.note_bound(self.now, self.in_flight + self.held_by_limit() + 1);
        }
        let (expires, bound) = self.longest_wait(work);
        if expires <= self.now {
            return Arrival::Refused(self.refuse(work, bound.reason()));
        }
        let standing = Standing { retry: work.attempt > 0, ..Standing::default() };
        if !self.make_room_in(index, work, standing) {
            return Arrival::Refused(self.refuse(work, Reason::Overload));
        }
        let item = Waiter { waker: waker(), arrived: self.now, bound };
        let entry = Entry { work: *work, standing, due: self.due(work), expires, item };
        Arrival::Waiting(self.bulkheads.update(index, |own| own.line.push(entry)))
    }

    /// Whether admitted work should get the cheap answer: as for its level, or because its bulkhead is about
    /// to refuse.
    #[inline]
    pub fn should_degrade_admitted(&self, permit: &Permit) -> bool {
        let is_crowded = |index| {
            let own = self.bulkheads.get(index);
            self.now < own.sustained_until[permit.level] || self.excess_in(own, permit.level) > 0
        };
        self.should_degrade(permit.level) || permit.dues.bulkhead.is_some_and(is_crowded)
    }

    /// A floor holds even while others' work, admitted before a cut, is still over the limit.
    fn has_floor_room(&self, own: &Compartment<W>) -> bool {
        own.idle_floor() > 0 && own.below_ceiling() > 0 && self.in_flight < self.limit.most_slots()
    }

    fn admit_into(&mut self, index: u16, work: &Work, arrived: Time) -> Permit {
        let mut permit = self.admit(work, arrived, false);
        self.bulkheads.enter(Some(index), &mut permit);
        permit
    }

    /// Whether `work` may join the line, in place of less valuable work if need be.
    fn make_room_in(&mut self, index: u16, work: &Work, standing: Standing) -> bool {
        let own = self.bulkheads.get(index);
        let is_short = self.now < own.sustained_until[work.level] && self.excess_in(own, work.level) >= 0;
        // Others' waiters do not take away the right to wait for a floor.
        let is_full = self.queue.len() + self.bulkheads.waiting >= self.most_waiting
            && own.line.len() >= self.most_waiting.min(own.floor as usize);
        if !is_short && !is_full {
            return true;
        }
        let level = if is_short { Some(work.level) } else { own.line.lowest_level() };
        let worst = level.and_then(|level| self.bulkheads.update(index, |own| own.line.worst_of(level)));
        let worst = worst.filter(|&worst| self.bulkheads.get(index).line.outranks(work, standing, worst));
        if let Some(worst) = worst {
            self.end_wait_in(index, worst, Reason::Overload);
        }
        if is_short {
            self.sustain_in(index, work.level);
        }
        worst.is_some()
    }

    /// How many more wait at this level and above than can be served within a short wait.
    fn excess_in(&self, own: &Compartment<W>, level: Level) -> isize {
        let ahead =
            Level::ALL.into_iter().filter(|&other| other >= level).map(|other| own.line.len_of(other));
        let room = f64::from(own.in_flight) * self.short_wait(level) / self.service_time(level);
        ahead.sum::<usize>() as isize - (room as isize).max(3)
    }

    /// Shortens the line at `level`. Nothing is refused while something worth less still waits.
    fn sustain_in(&mut self, index: u16, level: Level) {
        let until = self.now.plus_seconds((CALM * self.short_wait(level)).max(1.0));
        for lower in Level::ALL.into_iter().filter(|&lower| lower <= level) {
            self.bulkheads.update(index, |own| own.sustained_until[lower] = until);
            while (lower < level || self.excess_in(self.bulkheads.get(index), level) > 0)
                && let Some(worst) = self.bulkheads.update(index, |own| own.line.worst_of(lower))
            {
                self.end_wait_in(index, worst, Reason::Overload);
            }
        }
    }

    fn end_wait_in(&mut self, index: u16, ticket: Ticket, reason: Reason) {
        if let Some(entry) = self.bulkheads.update(index, |own| own.line.remove(ticket)) {
            let refusal = self.refuse(&entry.work, reason);
            self.decisions.push_back((entry.item.waker, Err(refusal)));
        }
    }

    pub(in crate::gate) fn cancel_in_bulkhead(&mut self, ticket: Ticket) -> Option<Entry<Waiter<W>>> {
        let (index, _) = self.bulkheads.busy().find(|(_, own)| own.line.get(ticket).is_some())?;
        self.bulkheads.update(index, |own| own.line.remove(ticket))
    }

    /// Ends the waits that are over, and fills the free slots for as long as any bulkhead has a waiter.
    pub(in crate::gate) fn settle_bulkheads(&mut self) {
        while let Some((index, ticket)) = self.expired_in_bulkheads() {
            self.expire_in(index, ticket);
        }
        while self.bulkheads.waiting > 0 {
            let in_floor =
                self.bulkheads.busy().find(|(_, own)| self.has_floor_room(own)).map(|(index, _)| index);
            match in_floor.or_else(|| self.next_for_pool()) {
                Some(index) => self.serve_from(index),
                None if self.serve_next() => {}
                None => return,
            }
        }
    }

    fn expired_in_bulkheads(&mut self) -> Option<(u16, Ticket)> {
        let Bulkheads { busy, compartments, .. } = &mut self.bulkheads;
        busy.iter().find_map(|&index| Some((index, compartments[usize::from(index)].line.expired(self.now)?)))
    }

    fn expire_in(&mut self, index: u16, ticket: Ticket) {
        let own = self.bulkheads.get(index);
        let Some(entry) = own.line.get(ticket) else { return };
        let (level, bound, waited) =
            (entry.work.level, entry.item.bound, self.now.seconds_since(entry.item.arrived));
        let waits_for_limit = bound == Bound::MaxWait && own.below_ceiling() > 0;
        if let Some(more) = self.more_patience(level, waited).filter(|_| waits_for_limit) {
            let expires = self.now.plus_seconds(more);
            return self.bulkheads.update(index, |own| own.line.postpone(ticket, expires));
        }
        self.end_wait_in(index, ticket, bound.reason());
        if bound == Bound::MaxWait || waited > HURRIED * self.short_wait(level) {
            self.sustain_in(index, level);
        }
    }

    /// The bulkhead that gets a free slot of the pool, unless the gate's own queue has the better claim. The
    /// highest level goes first, and then whoever holds least of the pool.
    fn next_for_pool(&self) -> Option<u16> {
        let open = self.bulkheads.busy().filter(|(_, own)| own.below_ceiling() > 0);
        let claims =
            open.filter_map(|(index, own)| Some((own.line.highest_level()?, Reverse(own.in_pool()), index)));
        let (level, held, index) = claims.max()?;
        let others = (self.queue.highest_level(), Reverse(self.in_flight - self.bulkheads.in_flight));
        (self.has_room(level) && !self.must_yield(level) && (Some(level), held) > others).then_some(index)
    }

    fn serve_from(&mut self, index: u16) {
        let take_best =
            |own: &mut Compartment<W>| own.line.remove(own.line.best_of(own.line.highest_level()?)?);
        let Some(Entry { work, item, .. }) = self.bulkheads.update(index, take_best) else { return };
        self.note_waited(&work, item.arrived);
        let mut permit = self.admit_into(index, &work, item.arrived);
        self.note_estimate(&mut permit, &work);
        // Tenants share a group of routes as fairly as they share the gate.
        let (cost, credit) = (self.cost_of(&work) * 1e9, TENANT_CREDIT * self.service_time(work.level) * 1e9);
        self.bulkheads.update(index, |own| {
            own.line.charge(&work, cost as u64, (credit * f64::from(own.in_flight)) as u64)
        });
        permit.charged = Some(cost as u64);
        self.decisions.push_back((item.waker, Ok(permit)));
    }
}

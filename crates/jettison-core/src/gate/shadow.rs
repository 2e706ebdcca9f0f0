//! Estimating what the gate would refuse while shadow mode lets everything through.
//!
//! With nothing held back every level queues inside the service, so the number in flight says only that it
//! is saturated. Its completions then show its capacity, which the gate would give out from the top level down.

use super::Gate;
use crate::{Level, PerLevel, Reason, Time, Work};

/// Seconds, or service times if those are longer, over which arrivals and completions are compared.
const MEMORY: f64 = 2.0;

/// Counts that fade.
#[derive(Debug, Default)]
pub(super) struct Rates {
    arrived: PerLevel<f64>,
    finished: f64,
    /// The time and the number in flight after the last arrival.
    last: (Time, u32),
}

impl<W> Gate<W> {
    /// Why an enforcing gate would refuse work that is about to be let through.
    pub(super) fn would_refuse(&mut self, work: &Work) -> Option<Reason> {
        let memory = MEMORY * self.service_time(work.level).max(1.0);
        let rates = &mut self.shadow;
        let (then, in_flight) = std::mem::replace(&mut rates.last, (self.now, self.in_flight + 1));
        let kept = (-self.now.seconds_since(then) / memory).exp();
        rates.finished = kept * rates.finished + f64::from(in_flight.saturating_sub(self.in_flight));
        rates.arrived =
            PerLevel::from_fn(|level| kept * rates.arrived[level] + f64::from(level == work.level));

        if work.deadline.is_some_and(|deadline| deadline <= self.now) {
            return Some(Reason::Deadline);
        }
        let above: f64 =
            Level::ALL.iter().filter(|&&level| level > work.level).map(|&level| rates.arrived[level]).sum();
        let share_served = (rates.finished - above) / rates.arrived[work.level];
        (self.in_flight >= 2 * self.limit.slots() && self.random.f64() >= share_served)
            .then_some(Reason::Overload)
    }
}

//! Letting protected work past a limit that is low through no fault of the service.
//!
//! A gate that shares its service may cut and cut while the others' best-effort work keeps latency up. Its
//! cuts then cost throughput in proportion, where a lone gate's would only shorten a queue. If protected work
//! piles up at such a gate, although less of it arrives than the gate has seen served, it gets the slots
//! that Little's law asks for. If no more is served for that, the service really has shrunk.

use std::collections::VecDeque;

use super::Demand;
use crate::Time;

/// A span lasts a service time, and until this many protected requests have arrived.
const SPAN_ARRIVALS: u64 = 8;
/// Spans that are remembered.
const SPANS: usize = 12;
/// A fall in the number in flight by this factor is a cut.
const CUT: f64 = 1.4;
/// Seconds of backlog that call for relief, even where no deadline is near.
const LONG_BACKLOG: f64 = 0.4;
/// Seconds in which the best rate served fades to a third.
const MEMORY: f64 = 120.0;

/// What is known of the limit at a review.
#[derive(Clone, Copy, Debug)]
pub(super) struct Setting {
    pub(super) limit: u32,
    /// Seconds that a request takes.
    pub(super) latency: f64,
    /// A routine probe is meant to cost throughput, so it shows nothing here.
    pub(super) is_refreshing: bool,
    /// A probe has only just begun, and more in flight would spoil its reading.
    pub(super) is_testing: bool,
    /// Other gates are already thought to share the service.
    pub(super) is_shared: bool,
}

/// The gate's counts when a span began, and sums over the reviews since.
#[derive(Clone, Copy, Debug, Default)]
struct Mark {
    at: Time,
    protected: u64,
    finished: u64,
    in_flight: f64,
    bound: f64,
    reviews: f64,
    refreshed: bool,
}

#[derive(Clone, Copy, Debug)]
struct Span {
    seconds: f64,
    in_flight: f64,
    finished: f64,
    /// Whether the limit was holding work back.
    is_bound: bool,
    refreshed: bool,
}

impl Span {
    fn served(&self) -> f64 {
        self.finished / self.seconds
    }
}

#[derive(Clone, Copy, Debug)]
struct Trial {
    /// The rate served before the grant.
    before: f64,
    is_last_span: bool,
}

/// Rates are requests a second.
#[derive(Debug, Default)]
pub(super) struct Relief {
    slots: u32,
    mark: Option<Mark>,
    /// The latest first.
    spans: VecDeque<Span>,
    protected_arriving: Option<f64>,
    served: f64,
    best_served: f64,
    /// Whether the last cut cost throughput in proportion.
    cut_in_vain: bool,
    trial: Option<Trial>,
    failures: i32,
    barred_until: Time,
}

impl Relief {
    /// How many may be in flight when protected work is admitted, if that is above the limit.
    pub(super) fn slots(&self) -> u32 {
        self.slots
    }

    pub(super) fn review(&mut self, now: Time, demand: &Demand, at: Setting) {
        let backlog = f64::from(demand.protected_waiting) / self.served.max(1e-3);
        let is_squeezed = demand.pressed
            || demand.refuses_protected
            || demand.protected_waiting > 4 && backlog > LONG_BACKLOG.max(1.5 * at.latency);
        if let Some(span) = self.end_span(now, demand, at) {
            if !span.refreshed {
                self.judge_cut(&span);
            }
            self.judge_trial(now, &span, is_squeezed);
            self.spans.truncate(SPANS - 1);
            self.spans.push_front(span);
            if !is_squeezed && demand.protected <= at.limit {
                self.slots = self.slots * 9 / 10;
            }
        }
        let is_blameless = (self.cut_in_vain && !at.is_refreshing || at.is_shared) && !at.is_testing;
        if is_squeezed && is_blameless && self.trial.is_none() && now >= self.barred_until {
            self.grant(at);
        }
    }

    fn end_span(&mut self, now: Time, demand: &Demand, at: Setting) -> Option<Span> {
        let finished = demand.admitted.saturating_sub(demand.in_flight.into());
        let here = Mark { at: now, protected: demand.protected_arrived, finished, ..Mark::default() };
        let mark = self.mark.get_or_insert(here);
        mark.in_flight += f64::from(demand.in_flight);
        mark.bound += f64::from(demand.waiting > 0 || demand.overloaded);
        mark.reviews += 1.0;
        mark.refreshed |= at.is_refreshing;
        let (seconds, arrived) = (now.seconds_since(mark.at), here.protected.saturating_sub(mark.protected));
        if seconds <= at.latency || arrived < SPAN_ARRIVALS {
            return None;
        }
        let mark = std::mem::replace(mark, here);
        let span = Span {
            seconds,
            in_flight: mark.in_flight / mark.reviews,
            finished: finished.saturating_sub(mark.finished) as f64,
            is_bound: 2.0 * mark.bound > mark.reviews,
            refreshed: mark.refreshed,
        };
        let arriving = arrived as f64 / seconds;
        self.protected_arriving =
            Some(self.protected_arriving.map_or(arriving, |old| 0.7 * old + 0.3 * arriving));
        self.served = if self.served > 0.0 { self.served.midpoint(span.served()) } else { span.served() };
        self.best_served = self.served.max(self.best_served * (-seconds / MEMORY).exp());
        Some(span)
    }

    /// Compares a span with the latest that had many more in flight.
    fn judge_cut(&mut self, span: &Span) {
        self.cut_in_vain &= span.is_bound;
        let fuller = self.spans.iter().find(|earlier| earlier.in_flight > CUT * span.in_flight);
        let Some(fuller) = fuller.filter(|_| span.is_bound) else { return };
        let cut = (fuller.in_flight / span.in_flight).ln();
        let lost = (fuller.served() / span.served().max(1e-9)).ln();
        let noise = 0.5 * (1.0 / fuller.finished.max(1.0) + 1.0 / span.finished.max(1.0)).sqrt();
        if lost > 0.8 * cut {
            self.cut_in_vain = true;
        } else if lost + noise < 0.3 * cut {
            // The cut was free, so this rate is all that the service has to give.
            self.cut_in_vain = false;
            self.best_served = self.best_served.min(fuller.served().max(span.served()));
            self.served = self.served.min(self.best_served);
        }
    }

    fn grant(&mut self, at: Setting) {
        let Some(arriving) = self.protected_arriving.filter(|&rate| rate < 1.2 * self.best_served) else {
            return;
        };
        let needed = arriving * at.latency;
        let slots = (1.3 * needed + 2.0 * needed.sqrt()) as u32;
        if slots > self.slots.max(at.limit) && needed > 0.8 * f64::from(at.limit) {
            (self.slots, self.trial) = (slots, Some(Trial { before: self.served, is_last_span: false }));
        }
    }

    fn judge_trial(&mut self, now: Time, span: &Span, is_squeezed: bool) {
        let Some(trial) = self.trial.take() else { return };
        if span.served() > 1.25 * trial.before && self.served > 1.15 * trial.before || !is_squeezed {
            self.failures = 0;
        } else if !trial.is_last_span {
            self.trial = Some(Trial { is_last_span: true, ..trial });
        } else {
            self.barred_until = now.plus_seconds(span.seconds * 4f64.powi(self.failures));
            (self.slots, self.failures, self.cut_in_vain) = (0, (self.failures + 1).min(5), false);
        }
    }
}

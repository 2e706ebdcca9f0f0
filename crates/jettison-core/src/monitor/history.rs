//! The last minutes, for charts.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::Serialize;

use super::capacity::Demand;
use super::tally::Tick;
use crate::{GateSnapshot, LimitReason, PerLevel, Time};

const SECONDS: f64 = 300.0;

/// About one point for each second of the last five minutes, oldest first.
pub type History = Arc<VecDeque<Point>>;

/// The second or so that ended at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Point {
    /// The moment.
    pub at: Time,
    /// What became of each level's requests.
    pub levels: PerLevel<LevelRates>,
    /// The limit.
    pub limit: u32,
    /// Requests that held a slot.
    pub in_flight: u32,
    /// Requests that waited for one.
    pub waiting: u32,
    /// Demand, and capacity if it had been measured.
    pub demand: Demand,
}

/// The counts of a [`Tally`](super::Tally), a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LevelRates {
    /// Given a slot.
    pub admitted: f64,
    /// Refused for want of capacity.
    pub shed: f64,
    /// Not sent by callers.
    pub held_back: f64,
    /// Over quota, superseded, or out of time on arrival.
    pub turned_away: f64,
    /// Admitted only because of shadow mode.
    pub would_refuse: f64,
}

/// The limit's last move.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LimitChange {
    /// What it was.
    pub from: u32,
    /// What it became.
    pub to: u32,
    /// Why.
    pub reason: LimitReason,
    /// How long ago that was first seen.
    pub seconds_ago: f64,
    #[serde(skip)]
    at: Time,
}

impl LimitChange {
    /// The move that `gate` shows, which keeps its time if it is the `known` one.
    pub(super) fn latest(known: Option<Self>, now: Time, gate: &GateSnapshot) -> Option<Self> {
        let (from, to, reason) = (gate.limit_before?, gate.limit, gate.limit_reason);
        let known = known.filter(|known| (known.from, known.to, known.reason) == (from, to, reason));
        known.or(Some(Self { from, to, reason, seconds_ago: 0.0, at: now }))
    }

    pub(super) fn seen_from(self, now: Time) -> Self {
        Self { seconds_ago: now.seconds_since(self.at), ..self }
    }
}

impl Point {
    pub(super) fn of(tick: &Tick, gate: &GateSnapshot, demand: Demand) -> Self {
        let levels = PerLevel::from_fn(|level| {
            let (tally, rate) = (&tick.levels[level], |count: u64| tick.rate(count as f64));
            LevelRates {
                admitted: rate(tally.admitted),
                shed: rate(tally.shed),
                held_back: rate(tally.held_back),
                turned_away: rate(tally.turned_away),
                would_refuse: rate(tally.would_refuse),
            }
        });
        Self {
            at: tick.to,
            levels,
            limit: gate.limit,
            in_flight: gate.in_flight,
            waiting: gate.waiting,
            demand,
        }
    }
}

pub(super) fn push(history: &mut History, point: Point) {
    let points = Arc::make_mut(history);
    while points.front().is_some_and(|oldest| point.at.seconds_since(oldest.at) > SECONDS) {
        points.pop_front();
    }
    points.push_back(point);
}

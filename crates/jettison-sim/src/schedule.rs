//! When tasks arrive. A simulation and a drill of one scenario and seed meet the same ones.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Scenario;

/// A task that is due to start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Due {
    /// When, from the start of the run.
    pub second: f64,
    /// Its stream's position in the scenario.
    pub stream: usize,
    /// What its calls have in common.
    pub cohort: u64,
}

/// How far each stream has come.
#[derive(Debug)]
pub(crate) struct Timetable<'a> {
    scenario: &'a Scenario,
    /// The last arrival's second, and how many there have been.
    progress: Vec<(f64, usize)>,
}

impl<'a> Timetable<'a> {
    pub(crate) fn new(scenario: &'a Scenario) -> Self {
        Self { scenario, progress: vec![(0.0, 0); scenario.streams.len()] }
    }

    /// The second of a stream's next arrival, if that is within the run.
    pub(crate) fn next(&mut self, index: usize, random: &mut fastrand::Rng) -> Option<f64> {
        let (stream, (last, count)) = (&self.scenario.streams[index], &mut self.progress[index]);
        *last = match &stream.recorded {
            Some(recorded) => *recorded.get(*count)?,
            None => stream.rate.as_ref()?.next_arrival(*last, random),
        };
        *count += 1;
        Some(*last).filter(|&second| second < self.scenario.seconds)
    }
}

/// Every task of a scenario, in order of time.
#[derive(Debug)]
pub struct Schedule<'a> {
    timetable: Timetable<'a>,
    /// Each stream's next arrival. Seconds are never negative, so their bits sort as they do.
    upcoming: BinaryHeap<Reverse<(u64, usize)>>,
    random: fastrand::Rng,
}

impl<'a> Schedule<'a> {
    /// The arrivals that [`simulate`](crate::simulate) meets with this seed.
    pub fn new(scenario: &'a Scenario, seed: u64) -> Self {
        Self::from_random(scenario, fastrand::Rng::with_seed(seed).fork())
    }

    pub(crate) fn from_random(scenario: &'a Scenario, random: fastrand::Rng) -> Self {
        let mut schedule = Self { timetable: Timetable::new(scenario), upcoming: BinaryHeap::new(), random };
        (0..scenario.streams.len()).for_each(|stream| schedule.plan(stream));
        schedule
    }

    /// When the next task is due, or infinity.
    pub fn next_second(&self) -> f64 {
        self.upcoming.peek().map_or(f64::INFINITY, |Reverse((at, _))| f64::from_bits(*at))
    }

    fn plan(&mut self, stream: usize) {
        if let Some(second) = self.timetable.next(stream, &mut self.random) {
            self.upcoming.push(Reverse((second.to_bits(), stream)));
        }
    }
}

impl Iterator for Schedule<'_> {
    type Item = Due;

    fn next(&mut self) -> Option<Due> {
        let Reverse((at, stream)) = self.upcoming.pop()?;
        self.plan(stream);
        Some(Due { second: f64::from_bits(at), stream, cohort: self.random.u64(..) })
    }
}

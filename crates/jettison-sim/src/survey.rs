//! Generated services of every size and shape, to show that the limit is not tuned to a few.
//!
//! Each service runs for a while, then its capacity or latency steps. It is judged twice after that: under
//! light load, where nothing should be refused, and under overload, where the right things should be.

use std::collections::BTreeMap;
use std::fmt;

use jettison_core::{Level, Policy};

use crate::{Figure, Report, Scenario, Steps, Stream, simulate};

/// Requests a second.
const MOST_CAPACITY: f64 = 20_000.0;

/// A service's size and speed, before or after its step.
#[derive(Clone, Copy, Debug)]
struct Phase {
    workers: f64,
    /// Mean seconds a request, over all routes.
    latency: f64,
}

impl Phase {
    fn is_in_range(self) -> bool {
        (2.0..=2000.0).contains(&self.workers) && self.capacity() <= MOST_CAPACITY
    }

    fn capacity(self) -> f64 {
        self.workers / self.latency
    }

    /// Seconds for 50 service times and 2,000 completions.
    fn settling(self, load: f64) -> f64 {
        (50.0 * self.latency).max(2000.0 / self.capacity() / load.min(1.0))
    }
}

#[derive(Clone, Copy, Debug)]
enum Model {
    Pool,
    Shared { contention: f64 },
    Unlimited,
}

/// One generated service.
#[derive(Clone, Debug)]
pub struct Service {
    seed: u64,
    model: Model,
    spread: f64,
    /// Each route's share of requests, and its cost over the mean.
    routes: Vec<(f64, f64)>,
    before: Phase,
    after: Phase,
}

/// How one service did.
#[derive(Clone, Copy, Debug)]
pub struct Finding {
    /// Percent of requests not served at or under 70% load.
    pub lost_when_light: f64,
    /// Percent of protected requests served under overload.
    pub protected_served: f64,
    /// Goodput under overload; where headroom was kept, as a percentage of a gate that knew the capacity.
    pub goodput: f64,
    /// Whether the limit spent the last quarter of the overload below half the workers.
    pub collapsed: bool,
}

impl Finding {
    /// Whether every target is met.
    pub fn passes(&self) -> bool {
        self.lost_when_light <= 0.1
            && self.protected_served >= 99.5
            && self.goodput >= 90.0
            && !self.collapsed
    }
}

fn between(random: &mut fastrand::Rng, least: f64, most: f64) -> f64 {
    least + (most - least) * random.f64()
}

fn log_between(random: &mut fastrand::Rng, least: f64, most: f64) -> f64 {
    between(random, least.ln(), most.ln()).exp()
}

impl Service {
    /// The service with this number.
    pub fn generate(seed: u64) -> Self {
        let random = &mut fastrand::Rng::with_seed(seed);
        let model = match random.u8(..10) {
            0..6 => Model::Pool,
            6..9 => Model::Shared { contention: between(random, 0.0, 0.2) },
            _ => Model::Unlimited,
        };
        let spread = if random.u8(..10) == 0 { 0.0 } else { between(random, 0.0, 2.5) };
        let count = if random.bool() { 1 } else { random.usize(2..=5) };
        let mut routes: Vec<_> =
            (0..count).map(|_| (log_between(random, 0.01, 1.0), log_between(random, 1.0, 300.0))).collect();
        let shares: f64 = routes.iter().map(|(share, _)| share).sum();
        let mean: f64 = routes.iter().map(|(share, cost)| share * cost / shares).sum();
        routes.iter_mut().for_each(|route| *route = (route.0 / shares, route.1 / mean));
        loop {
            let workers = log_between(random, 2.0, 2000.0).round();
            let before = Phase { workers, latency: log_between(random, 0.001, 5.0) };
            let factor = log_between(random, 0.2, 5.0);
            let (more, slower) =
                [(1.0, 1.0), (factor, 1.0), (1.0, factor), (factor, factor)][random.usize(..4)];
            let after = Phase { workers: (workers * more).round(), latency: before.latency * slower };
            let fits = |phase: Phase| {
                phase.is_in_range()
                    && routes.iter().all(|(_, cost)| (0.001..=5.0).contains(&(cost * phase.latency)))
            };
            if fits(before) && fits(after) {
                return Self { seed, model, spread, routes, before, after };
            }
        }
    }

    /// Its scenario at or under 70% load, or at 2 to 10 times its capacity.
    pub fn scenario(&self, overloaded: bool) -> Scenario {
        let random = &mut fastrand::Rng::with_seed(!self.seed);
        let (light, heavy) = (between(random, 0.3, 0.8).min(0.7), between(random, 2.0, 10.0));
        let protected = between(random, 0.1, 0.7);
        // The step comes to a service that is overloaded already, or one that has seen only light load.
        let first = if overloaded && random.bool() { heavy } else { light };
        let second = if overloaded { heavy } else { light };
        let step = self.before.settling(first) * between(random, 0.2, 1.0);
        let score_from = step + self.after.settling(second);
        let slowest = self.routes.iter().map(|(_, cost)| *cost).fold(0.0, f64::max);
        let scored = (20_000.0 / second.min(2.0) / self.after.capacity()).max(60.0 * self.after.latency);
        let timeout_ms = 1e5 * slowest * self.before.latency.max(self.after.latency);

        let rate = |load: f64, phase: Phase, level: Level| {
            let guarded = protected.min(load * protected / 0.7);
            phase.capacity() * if level.is_protected() { guarded } else { load - guarded } / 2.0
        };
        let path = |route: usize| format!("/{route}");
        let streams = self.routes.iter().enumerate().flat_map(|(route, &(share, _))| {
            Level::ALL.map(|level| {
                let rate = Steps::constant(share * rate(first, self.before, level))
                    .then(step, share * rate(second, self.after, level));
                let judged = (!overloaded).then_some(true);
                Stream { path: Some(path(route)), timeout_ms, judged, ..Stream::new(level, rate) }
            })
        });
        let costs = self
            .routes
            .iter()
            .enumerate()
            .map(|(at, (_, cost))| (path(at), 1e3 * cost * self.before.latency));
        let workers = Steps::constant(self.before.workers).then(step, self.after.workers);
        Scenario {
            about: self.to_string(),
            seconds: score_from + scored * 1.03,
            score_from,
            workers: (!matches!(self.model, Model::Unlimited)).then_some(workers),
            contention: if let Model::Shared { contention } = self.model { Some(contention) } else { None },
            batch_slowdown: None,
            first_chunks_ms: None,
            cost_ms: costs.collect(),
            spread: self.spread,
            slowdown: Some(Steps::constant(1.0).then(step, self.after.latency / self.before.latency)),
            delay_ms: None,
            backlog: None,
            gates: 1,
            chain: None,
            streams: streams.collect(),
            want: BTreeMap::new(),
        }
    }

    /// Runs both scenarios with default settings.
    pub fn judge(&self) -> Finding {
        let figure = |report: &Report, figure| report.figures.get(&figure).copied().unwrap_or(0.0);
        let light = simulate(&self.scenario(false), Some(&Policy::default()), self.seed);
        let scenario = self.scenario(true);
        let heavy = simulate(&scenario, Some(&Policy::default()), self.seed);
        let mut goodput = figure(&heavy, Figure::Goodput);
        if goodput < 90.0 && heavy.kept_headroom && scenario.workers.is_some() {
            let mut knowing = Policy::default();
            (knowing.limit.min, knowing.limit.max) = (self.after.workers as u32, self.after.workers as u32);
            let workers = Some(Steps::constant(self.after.workers));
            let best = simulate(&Scenario { workers, ..scenario }, Some(&knowing), self.seed);
            goodput *= 100.0 / figure(&best, Figure::Goodput);
        }
        let last_quarter = &heavy.limits[heavy.limits.len() * 3 / 4..];
        Finding {
            lost_when_light: 100.0 - figure(&light, Figure::Served),
            protected_served: figure(&heavy, Figure::Served),
            goodput,
            collapsed: last_quarter.iter().all(|&(_, limit)| f64::from(limit) < self.after.workers / 2.0),
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, model, spread, routes, before, after } = self;
        write!(
            f,
            "#{seed} {model:.2?}, spread {spread:.1}, {} to {} workers, ",
            before.workers, after.workers
        )?;
        write!(f, "{:.0} to {:.0} ms, routes {routes:.2?}", before.latency * 1e3, after.latency * 1e3)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lost_when_light, protected_served, goodput, collapsed } = self;
        write!(
            f,
            "light load lost {lost_when_light:.2}%; overload served {protected_served:.2}% of protected, "
        )?;
        write!(f, "goodput {goodput:.1}%{}", if *collapsed { "; collapsed" } else { "" })
    }
}

//! What the service can do, what traffic arrives, and what must come of it.

use std::collections::BTreeMap;

use jettison_core::{Policy, Work, stable_hash};
use serde::Deserialize;

use crate::{Figure, Steps, Stream};

/// More would take minutes of CPU, and an unprotected service would queue gigabytes.
const MOST_CALLS: f64 = 2e8;
const MOST_SECONDS: f64 = 1e7;

/// One run, simulated or drilled.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// What it shows.
    #[serde(default)]
    pub about: String,
    /// How long traffic arrives. Zero until it is known, since recorded traffic has a length of its own.
    #[serde(default)]
    pub seconds: f64,
    /// Tasks that start before this second are not scored.
    #[serde(default)]
    pub score_from: f64,
    /// How many requests the service works on at full speed. Left out, there is no limit.
    pub workers: Option<Steps>,
    /// If set, all requests share the workers, and each further multiple of their number wastes this share.
    pub contention: Option<f64>,
    /// If set, the workers are places in a batch, and a full batch is this many times slower than one request.
    pub batch_slowdown: Option<f64>,
    /// If set, answers are streams that are the work, and this much of it gives the first chunks.
    pub first_chunks_ms: Option<f64>,
    /// Mean service time for each path. A drill can do without.
    #[serde(default)]
    pub cost_ms: BTreeMap<String, f64>,
    /// Deviation of the log-normal service time, over its mean.
    #[serde(default = "usual_spread")]
    pub spread: f64,
    /// Multiplies every service time.
    pub slowdown: Option<Steps>,
    /// Added to every answer without holding a worker, like the network.
    pub delay_ms: Option<Steps>,
    /// The service answers 503 at once while this many requests wait inside it.
    pub backlog: Option<usize>,
    /// Separate gates in front of the one service. Each call picks one at random.
    #[serde(default = "one")]
    pub gates: u32,
    /// Services that stand before this one and call it through the client layer.
    pub chain: Option<crate::Chain>,
    /// The traffic.
    pub streams: Vec<Stream>,
    /// Figures that the run must reach.
    #[serde(default)]
    pub want: BTreeMap<Figure, f64>,
}

fn usual_spread() -> f64 {
    0.5
}

pub(crate) fn one() -> u32 {
    1
}

/// Why a scenario file cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum ScenarioError {
    /// It is not TOML, or has a wrong key or type. The message shows the line.
    #[error(transparent)]
    Syntax(#[from] toml::de::Error),
    /// A value makes no sense.
    #[error("{0}")]
    Value(String),
}

impl Scenario {
    /// This much traffic, with no model of the service.
    pub fn new(seconds: f64, streams: Vec<Stream>) -> Self {
        Self {
            about: String::new(),
            seconds,
            score_from: 0.0,
            workers: None,
            contention: None,
            batch_slowdown: None,
            first_chunks_ms: None,
            cost_ms: BTreeMap::new(),
            spread: usual_spread(),
            slowdown: None,
            delay_ms: None,
            backlog: None,
            gates: 1,
            chain: None,
            streams,
            want: BTreeMap::new(),
        }
    }

    /// Reads a file that is one scenario, which gets the name `unnamed`, or a table for each of several.
    pub fn parse_all(text: &str, unnamed: &str) -> Result<BTreeMap<String, Self>, ScenarioError> {
        let mut scenarios = Self::parse_unchecked(text, unnamed)?;
        for (name, scenario) in &mut scenarios {
            scenario.settle(name, &Policy::default())?;
        }
        Ok(scenarios)
    }

    /// As [`parse_all`](Self::parse_all), for a caller that fills in more and then calls
    /// [`settle`](Self::settle).
    pub fn parse_unchecked(text: &str, unnamed: &str) -> Result<BTreeMap<String, Self>, ScenarioError> {
        let table: toml::Table = toml::from_str(text)?;
        Ok(if !table.is_empty() && table.values().all(toml::Value::is_table) {
            toml::from_str(text)?
        } else {
            BTreeMap::from([(unnamed.to_owned(), toml::from_str::<Self>(text)?)])
        })
    }

    /// Looks the streams' labels up in `policy`, and checks every value. Errors use `name`.
    pub fn settle(&mut self, name: &str, policy: &Policy) -> Result<(), ScenarioError> {
        let resolved = self.streams.iter_mut().try_for_each(|stream| stream.resolve_label(policy));
        resolved
            .and_then(|()| self.check())
            .map_err(|cause| ScenarioError::Value(format!("scenario {name:?}: {cause}")))
    }

    /// How many calls are made if every attempt fails at its last call.
    pub fn most_calls(&self) -> f64 {
        self.streams.iter().map(|stream| stream.tasks(self.seconds) * stream.most_calls()).sum()
    }

    /// The path that a stream asks for, if the scenario says.
    pub fn path_of<'a>(&'a self, stream: &'a Stream) -> Option<&'a str> {
        let only = self.cost_ms.keys().next().filter(|_| self.cost_ms.len() == 1);
        stream.path.as_ref().or(only).map(String::as_str)
    }

    /// What the gate is told about every call of each stream.
    pub(crate) fn work(&self) -> Vec<Work> {
        let work = |stream: &Stream| Work {
            level: stream.level,
            trusted_deadline: true,
            tenant: match stream.tenant.as_str() {
                "" => self.streams.iter().position(|other| other.tenant.is_empty()).unwrap_or(0) as u64,
                name => stable_hash(name.as_bytes()),
            },
            route: stream.route.class.unwrap_or((self.route(stream).unwrap_or_default().0 as u64 + 1) << 8),
            cost: stream.route.cost,
            bulkhead: stream.route.bulkhead,
            ..Work::default()
        };
        self.streams.iter().map(work).collect()
    }

    /// The position in `cost_ms` of a stream's path, and its mean service time in seconds.
    pub(crate) fn route(&self, stream: &Stream) -> Option<(usize, f64)> {
        let named =
            |path: &String| stream.path.as_ref().map_or(self.cost_ms.len() == 1, |wanted| wanted == path);
        self.cost_ms.iter().enumerate().find(|(_, (path, _))| named(path)).map(|(at, (_, ms))| (at, ms / 1e3))
    }

    /// One request's service time.
    pub(crate) fn draw_cost(&self, mean: f64, random: &mut fastrand::Rng) -> f64 {
        let variance = self.spread.powi(2).ln_1p();
        let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
        mean * (variance.sqrt() * normal - variance / 2.0).exp()
    }

    fn check(&self) -> Result<(), String> {
        if self.seconds == 0.0 {
            return Err("seconds is missing, or 0: say how long traffic arrives".into());
        }
        within("seconds", self.seconds, 0.001, MOST_SECONDS)?;
        if !(0.0..self.seconds).contains(&self.score_from) {
            return Err(format!("score_from is {}; it must be from 0 to less than seconds", self.score_from));
        }
        within("spread", self.spread, 0.0, 100.0)?;
        within("gates", self.gates.into(), 1.0, 1000.0)?;
        within("contention", self.contention.unwrap_or(0.0), 0.0, 100.0)?;
        within("batch_slowdown", self.batch_slowdown.unwrap_or(1.0), 1.0, 1000.0)?;
        within("first_chunks_ms", self.first_chunks_ms.unwrap_or(1.0), 0.001, 1e9)?;
        self.cost_ms
            .iter()
            .try_for_each(|(path, &ms)| within(&format!("cost_ms of {path:?}"), ms, 0.001, 1e9))?;
        match (&self.workers, self.contention, self.batch_slowdown) {
            (_, Some(_), Some(_)) => return Err("give contention or batch_slowdown, not both".into()),
            (None, Some(_), _) | (None, _, Some(_)) => {
                return Err("workers is needed for a crowded service".into());
            }
            _ if self.streams.is_empty() => return Err("streams is empty, so there is no traffic".into()),
            _ => {}
        }
        self.chain.iter().try_for_each(|chain| chain.check(self))?;
        for stream in &self.streams {
            stream.check()?;
            if !self.cost_ms.is_empty() && self.route(stream).is_none() {
                let path = stream.path.as_ref().map_or("no path".into(), |path| format!("path {path:?}"));
                return Err(format!("a stream has {path}, but cost_ms has {:?}", self.cost_ms.keys()));
            }
        }
        within(
            "the number of calls (rate × seconds × calls × attempts)",
            self.most_calls().round(),
            1.0,
            MOST_CALLS,
        )
    }
}

pub(crate) fn within(name: &str, value: f64, least: f64, most: f64) -> Result<(), String> {
    let fits = (least..=most).contains(&value);
    fits.then_some(()).ok_or_else(|| format!("{name} is {value:?}; it must be from {least} to {most}"))
}

//! Traffic of one kind.

use std::path::PathBuf;
use std::time::Duration;

use jettison_core::policy::LevelName;
use jettison_core::{Level, Policy, Time};
use serde::Deserialize;

use crate::Steps;
use crate::scenario::{one, within};

/// Traffic of one kind, which arrives at random or as it was recorded.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stream {
    /// The criticality that callers claim. Without one, the route's applies.
    #[serde(rename = "level")]
    pub label: Option<LevelName>,
    /// The level at which it is judged.
    #[serde(skip)]
    pub level: Level,
    /// Tasks a second, in a Poisson process.
    pub rate: Option<Steps>,
    /// In place of `rate`: a file of arrival times, which the caller reads into `recorded`.
    pub replay: Option<PathBuf>,
    /// The seconds at which tasks arrive, in order. They take the place of `rate`.
    #[serde(skip)]
    pub recorded: Option<Vec<f64>>,
    /// A key of `cost_ms`. It may be left out when there is only one.
    pub path: Option<String>,
    /// The HTTP method, if not `GET`.
    pub method: Option<String>,
    /// What the policy's route says about it.
    #[serde(skip)]
    pub route: RouteSettings,
    /// Whose traffic it is.
    #[serde(default)]
    pub tenant: String,
    /// How long the caller waits for each attempt at a task.
    #[serde(default = "usual_timeout")]
    pub timeout_ms: f64,
    /// Whether the caller tells the gate how long that is.
    #[serde(default = "yes")]
    pub deadline: bool,
    /// Calls in a row that make a task. It counts only if all succeed.
    #[serde(default = "one")]
    pub calls: u32,
    /// Blind retries of a failed task, 50 ms apart.
    #[serde(default)]
    pub retries: u32,
    /// Whether `served` and the latency figures cover it. By default they cover the protected levels.
    pub judged: Option<bool>,
}

/// The settings of a policy's route that reach the gate.
#[derive(Clone, Copy, Debug, Default)]
pub struct RouteSettings {
    /// The route class, if a route matches.
    pub class: Option<u64>,
    /// The deadline, unless the caller's is shorter.
    pub timeout: Option<Duration>,
    /// The worker time that a request is expected to take.
    pub cost: Option<Duration>,
    /// Its group of routes.
    pub bulkhead: Option<u32>,
}

impl RouteSettings {
    pub(crate) fn deadline(&self, now: Time, callers: Option<Time>) -> Option<Time> {
        self.timeout.map(|timeout| now + timeout).into_iter().chain(callers).min()
    }
}

fn usual_timeout() -> f64 {
    1000.0
}

fn yes() -> bool {
    true
}

impl Stream {
    /// Seconds between a failed attempt and the next.
    pub const RETRY_PAUSE: f64 = 0.05;

    /// Labelled Poisson traffic, with the defaults that a file has.
    pub fn new(level: Level, rate: Steps) -> Self {
        Self {
            label: Some(level.into()),
            level,
            rate: Some(rate),
            replay: None,
            recorded: None,
            path: None,
            method: None,
            route: RouteSettings::default(),
            tenant: String::new(),
            timeout_ms: usual_timeout(),
            deadline: true,
            calls: 1,
            retries: 0,
            judged: None,
        }
    }

    /// How many tasks are expected to arrive before `second`.
    pub fn tasks(&self, second: f64) -> f64 {
        match (&self.recorded, &self.rate) {
            (Some(recorded), _) => recorded.partition_point(|&at| at < second) as f64,
            (None, rate) => rate.as_ref().map_or(0.0, |rate| rate.total(0.0, second)),
        }
    }

    /// How many calls one task can make.
    pub fn most_calls(&self) -> f64 {
        f64::from(self.calls) * (f64::from(self.retries) + 1.0)
    }

    /// Sets `level` to the one that the label names, if there is a label.
    pub fn resolve_label(&mut self, policy: &Policy) -> Result<(), String> {
        let Some(label) = &self.label else { return Ok(()) };
        self.level = match policy.resolve(label) {
            Some(level) => level,
            None => label.as_str().parse().map_err(|error| format!("{error}, or a name from --config"))?,
        };
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        within("timeout_ms", self.timeout_ms, 1.0, 1e9)?;
        within("calls", self.calls.into(), 1.0, 1000.0)?;
        within("retries", self.retries.into(), 0.0, 100.0)?;
        match (&self.rate, &self.replay, &self.recorded) {
            (Some(_), Some(_), _) => Err("a stream has both rate and replay".into()),
            (None, _, None) => Err("a stream needs a rate, or arrival times to replay".into()),
            _ => Ok(()),
        }
    }
}

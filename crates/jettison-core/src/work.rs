use std::time::Duration;

use crate::{Level, Time};

/// What the core knows about one piece of work. Names arrive as hashes, so no user text is kept here.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// How much its failure matters.
    pub level: Level,
    /// Whether its level is a default, because its caller named none. This changes no decision.
    pub unlabelled: bool,
    /// When it stops being worth doing.
    pub deadline: Option<Time>,
    /// Whether the deadline may earn a place in the queue and headroom. Otherwise it only bounds the wait.
    pub trusted_deadline: bool,
    /// Whose work it is.
    pub tenant: u64,
    /// The task that it belongs to, hashed the same way on every instance. `None` is a task of its own.
    pub cohort: Option<u64>,
    /// Its route class: work that is expected to take about the same time.
    pub route: u64,
    /// How many earlier attempts there were.
    pub attempt: u8,
    /// The worker time that it is expected to take. `None` uses what was learned for its route.
    pub cost: Option<Duration>,
    /// It replaces waiting work of the same tenant and route that has the same key.
    pub supersedes: Option<u64>,
    /// Its group of routes, from [`Bulkhead::key`](crate::policy::Bulkhead::key).
    pub bulkhead: Option<u32>,
}

/// How admitted work ended, which decides what the limit learns from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The service did the work, and the time taken is a latency sample.
    Served,
    /// It was answered, but the time says nothing about load: an error, a 429, a stream, a slow client.
    Unmeasured,
    /// The service timed out or said that it is overloaded. This lowers the limit.
    Overloaded,
    /// The caller left or its deadline passed, and the work was dropped. This is no evidence of load.
    Abandoned,
}

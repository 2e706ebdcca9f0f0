//! What the operator decides. One type feeds the builder, the TOML file and the simulator.

use std::time::Duration;

use crate::PerLevel;

/// Everything that can be configured. The default needs no tuning.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// Bounds on the number of requests in flight.
    pub limit: LimitPolicy,
    /// Settings for each level.
    pub levels: PerLevel<LevelPolicy>,
}

/// Bounds on the limit. Equal bounds fix it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LimitPolicy {
    /// The limit never falls below this. Default 1.
    pub min: u32,
    /// The limit never rises above this. Default 100,000.
    pub max: u32,
    /// How many requests may wait. Default 100,000. When full, the least valuable is refused.
    pub queue: u32,
}

impl Default for LimitPolicy {
    fn default() -> Self {
        Self { min: 1, max: 100_000, queue: 100_000 }
    }
}

/// Settings for one level.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LevelPolicy {
    /// How long a request with no deadline may wait. Default 5 s for protected levels and 1 s for
    /// best-effort ones, or ten service times if that is longer.
    pub max_wait: Option<Duration>,
}

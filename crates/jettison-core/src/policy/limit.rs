use schemars::JsonSchema;
use serde::Deserialize;

use super::value::InvalidValue;

/// Bounds on the limit. Equal bounds fix it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "LimitTable")]
pub struct LimitPolicy {
    /// The limit never falls below this. Default 1.
    pub min: u32,
    /// The limit never rises above this. Default 100,000.
    pub max: u32,
    /// How many requests may wait. Default 100,000. When full, the least valuable is refused.
    pub queue: u32,
    /// How many long-lived streams may be open. They hold no slot under the limit. Default 10,000.
    pub streams: u32,
}

impl LimitPolicy {
    /// A limit that never moves, for a service whose capacity is known.
    pub fn fixed(limit: u32) -> Self {
        Self { min: limit, max: limit, ..Self::default() }
    }
}

impl Default for LimitPolicy {
    fn default() -> Self {
        Self { min: 1, max: 100_000, queue: 100_000, streams: 10_000 }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LimitTable {
    /// A limit that never moves, in place of `min` and `max`. Default none: the limit finds itself.
    #[schemars(range(min = 1))]
    fixed: Option<u32>,
    /// The limit never falls below this. Default 1.
    #[schemars(range(min = 1))]
    min: Option<u32>,
    /// The limit never rises above this. Default 100,000.
    #[schemars(range(min = 1))]
    max: Option<u32>,
    /// How many requests may wait. Default 100,000. When full, the least valuable is refused.
    queue: Option<u32>,
    /// How many long-lived streams may be open. They hold no slot under the limit. Default 10,000.
    #[schemars(range(min = 1))]
    streams: Option<u32>,
}

impl TryFrom<LimitTable> for LimitPolicy {
    type Error = InvalidValue;

    fn try_from(table: LimitTable) -> Result<Self, InvalidValue> {
        if table.fixed.is_some() && table.min.or(table.max).is_some() {
            return Err(InvalidValue("give either `fixed`, or `min` and `max`, but not both"));
        }
        let default = table.fixed.map_or_else(Self::default, Self::fixed);
        let min = table.min.unwrap_or(default.min);
        Ok(Self {
            min,
            max: table.max.unwrap_or(default.max.max(min)),
            queue: table.queue.unwrap_or(default.queue),
            streams: table.streams.unwrap_or(default.streams),
        })
    }
}

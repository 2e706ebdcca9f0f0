//! What a buffer must be told before it exists.

use std::time::Duration;

/// How much a buffer holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    /// This many items.
    Items(usize),
    /// Items whose sizes add up to this many bytes. An empty item counts as one byte.
    Bytes(usize),
    /// The excess of a burst of this length: `burst × (arrival_rate − service_rate)` items.
    Seconds {
        /// How long a burst may last with nothing lost.
        burst: Duration,
        /// Items a second that arrive during the burst.
        arrival_rate: f64,
        /// Items a second that the consumers take.
        service_rate: f64,
    },
}

/// What happens to an item for which there is no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WhenFull {
    /// The sender waits.
    Block,
    /// The new item is dropped.
    DropNewest,
    /// The oldest items are dropped.
    DropOldest,
    /// The sender gets the item back.
    Fail,
    /// The least valuable item is dropped: expired or superseded; then the lowest level; the tenant furthest
    /// over its share; the most expensive; and last a sample. Higher levels are also delivered first, and
    /// tenants take turns.
    Shed,
    /// A random sample is kept, whatever the level and tenant. Each survivor's weight says how many items it
    /// stands for.
    Sample,
}

/// Everything that decides how a buffer behaves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// How much it holds.
    pub bound: Bound,
    /// What it does when it holds that much.
    pub when_full: WhenFull,
    /// Whether an item replaces the waiting one with its key even while there is room.
    pub keep_latest: bool,
    /// The credits to start with, if sending takes one.
    pub credits: Option<u64>,
}

/// Why a buffer cannot be built.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidBound {
    /// The bound is zero.
    #[error("the bound is zero, so the buffer could hold nothing")]
    Zero,
    /// A rate is negative, infinite or not a number.
    #[error("{0} must be a finite number of items a second, zero or more, but it is {1}")]
    Rate(&'static str, f64),
    /// The declared rates leave no excess to hold.
    #[error("arrival_rate ({0}) must exceed service_rate ({1}): declare the arrival rate of a burst")]
    NoExcess(f64, f64),
    /// The declared burst has more items than can be counted.
    #[error("burst × (arrival_rate − service_rate) is {0:e} items, which no buffer can hold")]
    Huge(f64),
    /// A bound in bytes was given with no way to measure an item.
    #[error("a bound in bytes needs `size_by`, to measure each item")]
    NoSize,
}

impl Settings {
    /// No superseding while there is room, and no credits.
    pub fn new(bound: Bound, when_full: WhenFull) -> Self {
        Self { bound, when_full, keep_latest: false, credits: None }
    }
}

impl Bound {
    /// In bytes for a bound in bytes, and otherwise in items.
    pub(super) fn capacity(self) -> Result<u64, InvalidBound> {
        let capacity = match self {
            // Sums of sizes must not overflow, and nothing that large fits in memory.
            Self::Items(count) | Self::Bytes(count) => (count as u64).min(u64::MAX / 2),
            Self::Seconds { burst, arrival_rate, service_rate } => {
                for (name, rate) in [("arrival_rate", arrival_rate), ("service_rate", service_rate)] {
                    if !(rate.is_finite() && rate >= 0.0) {
                        return Err(InvalidBound::Rate(name, rate));
                    }
                }
                if arrival_rate <= service_rate {
                    return Err(InvalidBound::NoExcess(arrival_rate, service_rate));
                }
                let items = (burst.as_secs_f64() * (arrival_rate - service_rate)).ceil();
                if items > 1e15 {
                    return Err(InvalidBound::Huge(items));
                }
                items as u64
            }
        };
        if capacity == 0 { Err(InvalidBound::Zero) } else { Ok(capacity) }
    }

    /// The length of an expected burst. Where none was declared, the gate's usual wait.
    pub(super) fn burst(self) -> Duration {
        match self {
            Self::Seconds { burst, .. } => burst,
            Self::Items(_) | Self::Bytes(_) => Duration::from_secs(5),
        }
    }
}

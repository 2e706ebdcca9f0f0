//! What a buffer reports about itself.

use std::fmt;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::WhenFull;
use crate::PerLevel;

/// Why an item was neither delivered nor handed back to its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DropReason {
    /// The buffer was full.
    Overload,
    /// The buffer was full, and another item now carries its weight.
    Sampled,
    /// Its deadline passed.
    Expired,
    /// A newer item with the same key replaced it.
    Superseded,
    /// Its sender gave up before the buffer had taken it.
    Cancelled,
    /// The last consumer left while it waited.
    Closed,
    /// A consumer claimed it, and then panicked or gave up.
    Abandoned,
}

impl DropReason {
    /// Every reason, in the order of `reason as usize`.
    pub const ALL: [Self; 7] = [
        Self::Overload,
        Self::Sampled,
        Self::Expired,
        Self::Superseded,
        Self::Cancelled,
        Self::Closed,
        Self::Abandoned,
    ];

    /// The name used in reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Overload => "overload",
            Self::Sampled => "sampled",
            Self::Expired => "expired",
            Self::Superseded => "superseded",
            Self::Cancelled => "cancelled",
            Self::Closed => "closed",
            Self::Abandoned => "abandoned",
        }
    }
}

impl fmt::Display for DropReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A count for each reason, indexed by [`DropReason`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Drops([u64; DropReason::ALL.len()]);

impl Drops {
    /// The count for all reasons together.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}

impl Index<DropReason> for Drops {
    type Output = u64;

    fn index(&self, reason: DropReason) -> &u64 {
        &self.0[reason as usize]
    }
}

impl IndexMut<DropReason> for Drops {
    #[inline]
    fn index_mut(&mut self, reason: DropReason) -> &mut u64 {
        &mut self.0[reason as usize]
    }
}

impl Serialize for Drops {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(DropReason::ALL.map(|reason| (reason.name(), self[reason])))
    }
}

/// Where one level's items are. `sent` is always the sum of the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Offered to the buffer. A send that is still blocked is not counted yet.
    pub sent: u64,
    /// In the buffer now.
    pub waiting: u64,
    /// Claimed by a consumer that has not finished yet.
    pub claimed: u64,
    /// Given to a consumer for good.
    pub delivered: u64,
    /// Handed back to the sender.
    pub returned: u64,
    /// Dropped, by reason.
    pub dropped: Drops,
}

/// How the consumers are keeping up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Load {
    /// The buffer keeps emptying.
    Calm,
    /// There is a backlog that may yet drain.
    Burst,
    /// The buffer keeps overflowing, or its backlog has outlasted three expected bursts and is not shrinking.
    Sustained,
}

/// A buffer's state at one moment. Rates cover the last two seconds, or the present backlog if it is younger.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BufferSnapshot {
    /// The bound: in bytes for a bound in bytes, and otherwise in items.
    pub capacity: u64,
    /// How much of it is taken, in the same unit.
    pub used: u64,
    /// Whether that unit is bytes.
    pub in_bytes: bool,
    /// What happens to an item for which there is no room.
    pub when_full: WhenFull,
    /// Credits that no item has used yet, if sending takes one.
    pub credits: Option<u64>,
    /// Items a second that were sent.
    pub arrival_rate: f64,
    /// Items a second that consumers took.
    pub service_rate: f64,
    /// When it will be full if it goes on filling at this pace. `None` if it is not filling.
    #[serde(rename = "seconds_until_full", serialize_with = "seconds")]
    pub time_until_full: Option<Duration>,
    /// Whether it sees a burst or sustained overload.
    pub load: Load,
    /// What became of each level's items.
    pub levels: PerLevel<Counts>,
}

impl BufferSnapshot {
    /// Items dropped at any level for any reason.
    pub fn dropped(&self) -> u64 {
        self.levels.iter().map(|(_, counts)| counts.dropped.total()).sum()
    }
}

fn seconds<S: Serializer>(span: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    span.map(|span| span.as_secs_f64()).serialize(serializer)
}

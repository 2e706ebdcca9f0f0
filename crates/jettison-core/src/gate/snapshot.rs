use std::ops::{Index, IndexMut};

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::fleet::FleetSnapshot;
use crate::{LimitReason, PerLevel, Reason};

/// The gate's state at one moment. Counts run from its creation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GateSnapshot {
    /// How many requests may be in flight.
    pub limit: u32,
    /// What the limit was before it last moved.
    pub limit_before: Option<u32>,
    /// Why the limit last moved.
    pub limit_reason: LimitReason,
    /// Requests that hold a slot.
    pub in_flight: u32,
    /// Requests that wait for one.
    pub waiting: u32,
    /// Mean time that a request holds its slot, once one has been served.
    pub latency_seconds: Option<f64>,
    /// The utilisation that requests meet, from 0 to 1. Zero while it is too low to affect any level.
    pub pressure: f64,
    /// State and counts by level.
    pub levels: PerLevel<LevelSnapshot>,
    /// The tenants and groups of routes that have a floor or a ceiling.
    pub bulkheads: Vec<BulkheadSnapshot>,
    /// The memory that unnamed tenants' quota usage takes.
    pub quota_table_bytes: usize,
    /// How this instance stands with its fleet, if it shares quotas.
    pub fleet: Option<FleetSnapshot>,
}

/// One bulkhead's part of a [`GateSnapshot`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BulkheadSnapshot {
    /// `tenant:NAME` or `routes:NAME`.
    pub name: String,
    /// Slots kept for it under the present limit.
    pub floor: u32,
    /// The most slots that it may hold.
    pub ceiling: Option<u32>,
    /// Requests that hold a slot.
    pub in_flight: u32,
    /// Requests that wait for one.
    pub waiting: u32,
}

/// One level's part of a [`GateSnapshot`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LevelSnapshot {
    /// Requests that hold a slot.
    pub in_flight: u32,
    /// Requests that wait for one.
    pub waiting: u32,
    /// Slots that this level leaves free for higher ones.
    pub headroom: u32,
    /// Whether overload is sustained, so that the excess is refused on arrival.
    pub sustained: bool,
    /// Requests that were given a slot.
    pub admitted: u64,
    /// Requests that were refused, by reason.
    pub refused: Refused,
    /// Those of the `overload` refusals that were for resource pressure, not for want of a slot.
    pub refused_for_pressure: u64,
    /// Requests whose caller left while they waited.
    pub cancelled: u64,
}

/// A count for each [`Reason`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Refused([u64; Reason::ALL.len()]);

impl Refused {
    /// The count over all reasons.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}

impl Index<Reason> for Refused {
    type Output = u64;

    fn index(&self, reason: Reason) -> &u64 {
        &self.0[reason as usize]
    }
}

impl IndexMut<Reason> for Refused {
    fn index_mut(&mut self, reason: Reason) -> &mut u64 {
        &mut self.0[reason as usize]
    }
}

impl Serialize for Refused {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        Reason::ALL.iter().try_for_each(|&reason| map.serialize_entry(reason.name(), &self[reason]))?;
        map.end()
    }
}

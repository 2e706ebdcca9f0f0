//! Places where work piles up, in common terms.

use serde::Serialize;

use crate::buffer::{BufferSnapshot, WhenFull};

/// A queue, buffer or table: how full it is, and what happens when it is full.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Backlog {
    /// What it is called.
    pub name: String,
    /// What `used` and `bound` count, such as `requests` or `bytes`.
    pub unit: &'static str,
    /// How much it holds.
    pub used: u64,
    /// How much it can hold.
    pub bound: u64,
    /// What happens when it is full, in words.
    pub when_full: &'static str,
    /// When it will be empty at the present rates: zero if it is, and infinite (`null` in JSON, where the
    /// key is otherwise left out) if it is not shrinking. `None` for things that do not drain, such as
    /// connections.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_to_drain: Option<f64>,
    /// The rest of what a pipeline's buffer reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<BufferSnapshot>,
}

impl Backlog {
    /// Something that holds `used` of at most `bound` of `unit`.
    pub fn new(name: &str, unit: &'static str, used: u64, bound: u64, when_full: &'static str) -> Self {
        Self { name: name.into(), unit, used, bound, when_full, seconds_to_drain: None, pipeline: None }
    }

    /// A pipeline's buffer.
    pub fn of_buffer(name: &str, buffer: BufferSnapshot) -> Self {
        let when_full = match buffer.when_full {
            WhenFull::Block => "The sender waits",
            WhenFull::DropNewest => "The new item is dropped",
            WhenFull::DropOldest => "The oldest items are dropped",
            WhenFull::Fail => "The sender gets the item back",
            WhenFull::Shed => "The least valuable item is dropped",
            WhenFull::Sample => "A weighted sample is kept",
        };
        let unit = if buffer.in_bytes { "bytes" } else { "items" };
        let items: u64 = buffer.levels.iter().map(|(_, counts)| counts.waiting).sum();
        let backlog = Self::new(name, unit, buffer.used, buffer.capacity, when_full)
            .draining(items as f64, buffer.service_rate - buffer.arrival_rate);
        Self { pipeline: Some(buffer), ..backlog }
    }

    pub(super) fn draining(self, items: f64, fewer_a_second: f64) -> Self {
        let seconds = match items {
            0.0 => 0.0,
            _ if fewer_a_second > 0.0 => items / fewer_a_second,
            _ => f64::INFINITY,
        };
        Self { seconds_to_drain: Some(seconds), ..self }
    }
}

//! What this hop made of the latest probes of `jettison trace`.

use std::collections::VecDeque;

use jettison_core::Level;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The oldest is forgotten when there are this many.
const REMEMBERED: usize = 64;

/// One request that carried `jettison-probe`, as the admin page `/trace` lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    /// The number in the header.
    pub probe: u64,
    /// Whether the caller was trusted.
    pub trusted: bool,
    /// The level that the request claimed.
    pub claimed: Option<Level>,
    /// The level that it was given.
    pub level: Level,
    /// The time left that the request claimed.
    pub claimed_ms: Option<u64>,
    /// The time left that this hop passes on.
    pub left_ms: Option<u64>,
}

#[derive(Default)]
pub(super) struct Sightings(Mutex<VecDeque<Sighting>>);

impl Sightings {
    #[cold]
    pub(super) fn add(&self, sighting: Sighting) {
        let mut latest = self.0.lock();
        if latest.len() == REMEMBERED {
            latest.pop_front();
        }
        latest.push_back(sighting);
    }

    pub(super) fn latest(&self) -> Vec<Sighting> {
        self.0.lock().iter().copied().collect()
    }
}

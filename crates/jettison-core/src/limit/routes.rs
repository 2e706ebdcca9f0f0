//! What is known about each route class, in a table of fixed size.

use crate::average::Average;
use crate::{Time, Work};

/// Classes that find no place share the last entry.
pub(super) const CLASSES: usize = 513;
const SHARED: usize = CLASSES - 1;
/// Places that a class may take, counted from its hash.
const PROBES: usize = 8;
/// A class unused for this many seconds gives up its place.
const STALE: f64 = 600.0;
const SIBLING_WEIGHT: f32 = 3.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Class {
    key: Option<u64>,
    used: Time,
    /// Mean log latency with nothing queued in the service.
    pub(super) baseline: f32,
    /// How many samples the baseline rests on. Zero: there is none yet.
    pub(super) weight: f32,
    /// Seconds that a request takes at present.
    pub(super) latency: Average<32>,
    /// Whether its answers are streams that are the work.
    pub(super) is_stream: bool,
}

impl Class {
    /// Seconds that a request takes with nothing queued, or as near as is known.
    pub(super) fn usual(&self) -> f32 {
        if self.weight > 0.0 { self.baseline.exp() } else { self.latency.get().unwrap_or(0.0) as f32 }
    }
}

#[derive(Debug)]
pub(super) struct Routes(pub(super) Box<[Class]>);

impl Routes {
    pub(super) fn new() -> Self {
        Self(vec![Class::default(); CLASSES].into())
    }

    fn places(key: u64) -> impl Iterator<Item = usize> {
        let first = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize;
        (first..first + PROBES).map(|place| place % SHARED)
    }

    pub(super) fn find(&self, key: u64) -> Option<usize> {
        Self::places(key).find(|&place| self.0[place].key == Some(key))
    }

    /// The class of the same route at the other levels.
    pub(super) fn sibling(&self, class: usize) -> Option<usize> {
        self.find(self.0[class].key? ^ 1)
    }

    pub(super) fn find_or_add(&mut self, now: Time, key: u64) -> usize {
        let place = self.find(key).unwrap_or_else(|| {
            let free = |class: &Class| class.key.is_none() || now.seconds_since(class.used) > STALE;
            let Some(place) = Self::places(key).find(|&place| free(&self.0[place])) else { return SHARED };
            self.0[place] = Class { key: Some(key), ..Class::default() };
            place
        });
        if self.0[place].weight == 0.0
            && let Some(sibling) = self.find(key ^ 1).map(|sibling| self.0[sibling])
        {
            // The same route at the other levels is the best first guess.
            (self.0[place].baseline, self.0[place].weight) =
                (sibling.baseline, sibling.weight.min(SIBLING_WEIGHT));
        }
        self.0[place].used = now;
        place
    }
}

/// A lower limit admits a different mix of levels, and levels may differ in cost on one route.
pub(super) fn class_key(work: &Work) -> u64 {
    work.route ^ u64::from(work.level.is_protected())
}

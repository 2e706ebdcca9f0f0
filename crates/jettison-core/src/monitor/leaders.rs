//! The busiest of any number of keys, in fixed memory and constant time.
//!
//! Each key may sit in two places. A newcomer that finds both taken wears down the weaker holder, and
//! replaces it when nothing is left, as in the Misra-Gries summary. Counts are therefore never too high.

use serde::Serialize;

use crate::Level;

/// What became of the requests of one tenant or route. Above 20,000 requests a second, `admitted` is
/// estimated from a sample; among hundreds of keys, the small ones are undercounted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// They were given a slot.
    pub admitted: u64,
    /// They were refused for want of capacity.
    pub shed: u64,
    /// They were refused for their tenant's quota.
    pub over_quota: u64,
}

impl Usage {
    /// All of them.
    pub fn total(&self) -> u64 {
        self.admitted + self.shed + self.over_quota
    }

    /// Adds `other` to these.
    pub fn merge(&mut self, other: &Self) {
        self.admitted += other.admitted;
        self.shed += other.shed;
        self.over_quota += other.over_quota;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Leader {
    pub(super) key: u64,
    pub(super) usage: Usage,
    /// The level of its latest request.
    pub(super) level: Level,
    strength: u64,
}

#[derive(Debug)]
pub(super) struct Leaders<const PLACES: usize>(Box<[Leader]>);

impl<const PLACES: usize> Default for Leaders<PLACES> {
    fn default() -> Self {
        Self(vec![Leader::default(); PLACES].into())
    }
}

impl<const PLACES: usize> Leaders<PLACES> {
    #[inline]
    pub(super) fn add(&mut self, key: u64, level: Level, usage: Usage) {
        // Keys that users choose, as for a gate of their own, may be small numbers.
        let mixed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let [first, second] = [mixed >> 48, (mixed >> 32) & 0xffff].map(|bits| bits as usize % PLACES);
        let holds = |place: usize| self.0[place].key == key;
        let prefers_first =
            holds(first) || (!holds(second) && self.0[first].strength <= self.0[second].strength);
        let (holder, weight) = (&mut self.0[if prefers_first { first } else { second }], usage.total());
        if holder.key == key {
            holder.usage.merge(&usage);
            (holder.level, holder.strength) = (level, holder.strength + weight);
        } else if holder.strength > weight {
            holder.strength -= weight;
        } else {
            *holder = Leader { key, usage, level, strength: weight };
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Leader> {
        self.0.iter().copied().filter(|leader| leader.strength > 0)
    }
}

/// Merges the entries of each key, and keeps the `most` busiest, in order.
pub(super) fn busiest(entries: impl Iterator<Item = Leader>, most: usize) -> Vec<Leader> {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by_key(|leader| leader.key);
    entries.dedup_by(|later, kept| {
        if later.key == kept.key {
            kept.usage.merge(&later.usage);
            kept.level = later.level;
        }
        later.key == kept.key
    });
    entries.sort_by_key(|leader| std::cmp::Reverse(leader.usage.total()));
    entries.truncate(most);
    entries.shrink_to_fit();
    entries
}

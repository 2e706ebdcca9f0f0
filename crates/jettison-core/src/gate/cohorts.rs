//! Choosing whole tasks, not single calls, when only part of a level fits.

use crate::Time;

/// Each cohort draws a new lot this often (about a minute), so that the same users do not always lose.
const ROTATION_BITS: u32 = 36;
/// Cohorts admitted lately. A newer one overwrites an older one in the same place.
const REMEMBERED: usize = 1 << 16;

/// A cohort's lot, the same on every instance. Cohorts rotate at different moments, so none do at once.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lot(u64);

impl Lot {
    pub(super) fn of(cohort: u64, now: Time) -> Self {
        let offset = mix(cohort) >> (64 - ROTATION_BITS);
        Self(mix(cohort ^ mix(now.as_nanos().wrapping_add(offset) >> ROTATION_BITS)))
    }

    /// Evenly spread from 0 to 1. Low lots are admitted first.
    pub(super) fn fraction(self) -> f64 {
        (self.0 >> 11) as f64 / (1_u64 << 53) as f64
    }

    fn place(self) -> usize {
        self.0 as usize % REMEMBERED
    }

    fn mark(self) -> u32 {
        (self.0 >> 32) as u32 | 1
    }
}

/// SplitMix64's finaliser. Instances of different versions must agree on it, which no hash crate promises.
fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// The tasks that are under way. Empty until the gate first has to choose.
#[derive(Debug, Default)]
pub(super) struct UnderWay(Vec<u32>);

impl UnderWay {
    pub(super) fn insert(&mut self, lot: Lot) {
        self.0.resize(REMEMBERED, 0);
        self.0[lot.place()] = lot.mark();
    }

    pub(super) fn contains(&self, lot: Lot) -> bool {
        self.0.get(lot.place()) == Some(&lot.mark())
    }
}

//! A few refusals that stand for all of them. Each level is sampled apart, so that a rare refusal of
//! protected work is not lost among the rest.

use crate::{Level, Reason, Time};

/// Kept for each level, both between two looks and over the window.
const KEPT: usize = 6;

#[derive(Clone, Copy, Debug)]
pub(super) struct Example {
    pub(super) at: Time,
    pub(super) level: Level,
    pub(super) reason: Reason,
    pub(super) tenant: u64,
    pub(super) route: u64,
    pub(super) attempt: u8,
}

/// An example, and how many refusals it stands for.
pub(super) type Weighted = (Example, f64);

/// A uniform sample of one level's refusals (Vitter's algorithm R).
#[derive(Debug, Default)]
pub(super) struct Reservoir {
    seen: u64,
    kept: [Option<Example>; KEPT],
}

impl Reservoir {
    #[inline]
    pub(super) fn offer(&mut self, random: &mut fastrand::Rng, example: impl FnOnce() -> Example) {
        let place = if self.seen < KEPT as u64 { self.seen } else { random.u64(..=self.seen) };
        self.seen += 1;
        if place < KEPT as u64 {
            self.kept[place as usize] = Some(example());
        }
    }

    pub(super) fn weighted(&self) -> impl Iterator<Item = Weighted> {
        let weight = (self.seen as f64 / KEPT as f64).max(1.0);
        self.kept.iter().flatten().map(move |&example| (example, weight))
    }
}

/// Thins one level's examples by systematic resampling, which keeps their total weight. `phase`, from 0 to 1,
/// must be chosen at random.
pub(super) fn thin(examples: Vec<Weighted>, phase: f64) -> Vec<Weighted> {
    if examples.len() <= KEPT {
        return examples;
    }
    let step = examples.iter().map(|(_, weight)| weight).sum::<f64>() / KEPT as f64;
    let mut position = phase.clamp(1e-6, 1.0 - 1e-6);
    let pick = |(example, weight): Weighted| {
        position += weight / step;
        let hits = position.floor();
        position -= hits;
        (hits > 0.0).then_some((example, hits * step))
    };
    examples.into_iter().filter_map(pick).collect()
}

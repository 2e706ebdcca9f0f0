//! The last step of the order: among equals, a recorded sample.
//!
//! Of two neighbours with weights `a` and `b`, the first is kept with probability `a / (a + b)`, and the one
//! that is kept then weighs `a + b`. Each one's expected weight is unchanged, however the pair was chosen. So
//! weighted sums are unbiased and the weighted count is exact. The choice of pairs decides only the variance,
//! which is lowest when weights are even.

use fastrand::Rng;

use super::lane::Lane;
use super::nodes::Nodes;
use super::{Queue, Ranked, Ticket};
use crate::Level;

/// A pair is light enough if it weighs no more than this many average entries. Most pairs are.
const HEAVIEST_PAIR: f64 = 3.0;
/// Pairs that the sweep looks at before it settles for the lightest of them.
const MOST_STEPS: usize = 8;

/// Work that can stand for other work. It must arrive in order.
pub(crate) trait Weighted: Ranked {
    fn set_weight(&mut self, weight: f64);
}

impl<E: Weighted> Queue<E> {
    /// Picks one of the equals of the level's worst entry, and gives its weight to another. The caller must
    /// remove it. `None` if the worst has no equal.
    #[inline(always)]
    pub(crate) fn sample_out(&mut self, level: Level, random: &mut Rng) -> Option<Ticket> {
        let lane = self.levels[level].worst_lane()?;
        let pair = light_pair(lane, &self.nodes)?;
        let weights = pair.map(|node| self.nodes[node].waiting().weight());
        let kept = usize::from(random.f64() * (weights[0] + weights[1]) >= weights[0]);
        self.nodes[pair[kept]].entry.as_mut()?.set_weight(weights[0] + weights[1]);
        lane.weight += weights[1 - kept];
        Some(self.ticket(pair[1 - kept]))
    }
}

/// The newest two, which is all it takes while the consumer makes steady progress. When it stalls they
/// grow heavy, and a sweep from the oldest to the newest thins the whole lane evenly.
#[inline(always)]
fn light_pair<E: Ranked>(lane: &mut Lane, nodes: &Nodes<E>) -> Option<[u32; 2]> {
    let len = lane.len();
    if len < 2 {
        return None;
    }
    let weigh =
        |pair: [u32; 2]| (nodes[pair[0]].waiting().weight() + nodes[pair[1]].waiting().weight(), pair);
    let mut lightest = lane.newest_pair().map(weigh);
    for _ in 0..MOST_STEPS {
        if lightest.is_some_and(|(weight, _)| weight * len as f64 <= HEAVIEST_PAIR * lane.weight) {
            break;
        }
        let next = lane.next_pair(nodes).map(weigh);
        lightest = next.filter(|next| lightest.is_none_or(|known| next.0 < known.0)).or(lightest);
    }
    lightest.map(|(_, pair)| pair)
}

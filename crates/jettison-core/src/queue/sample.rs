//! The last step of the order: among equals, a recorded sample.
//!
//! Of two neighbours with weights `a` and `b`, the first is kept with probability `a / (a + b)`, and the one
//! that is kept then weighs `a + b`. Each one's expected weight is unchanged, however the pair was chosen. So
//! weighted sums are unbiased and the weighted count is exact. The choice of pairs decides only the variance,
//! which is lowest when weights are even.

use fastrand::Rng;

use super::line::Spot;
use super::shares::{Lane, Place};
use super::{Entry, Queue, Ranked, Stored, Ticket};

/// A pair is light enough if it weighs no more than this many average entries. Most pairs are.
const HEAVIEST_PAIR: f64 = 3.0;
/// Pairs that the sweep looks at before it settles for the lightest of them.
const MOST_STEPS: usize = 8;

/// Work that can stand for other work.
pub(crate) trait Weighted: Ranked {
    fn set_weight(&mut self, weight: f64);
}

/// Two neighbours, each with its weight.
type Pair = [(Spot, f64); 2];

impl<T, W: Weighted> Queue<T, W> {
    /// Removes one of the equals of `ticket`, and gives its weight to another. `None` if it has no equal.
    /// Entries must have been pushed in the order in which they are due.
    #[inline]
    pub(crate) fn sample_out(&mut self, ticket: Ticket, random: &mut Rng) -> Option<Entry<T, W>> {
        let lane = self.levels[ticket.level].lane_mut(ticket.place)?;
        let pair = light_pair(lane)?;
        let kept = usize::from(random.f64() * weight_of(pair) >= pair[0].1);
        let ((kept, _), (spot, weight)) = (pair[kept], pair[1 - kept]);
        lane.line.get_mut(kept)?.entry.work.set_weight(weight_of(pair));
        lane.weight += weight;
        self.remove(Ticket { place: Place { spot, ..ticket.place }, ..ticket })
    }
}

#[inline]
fn weight_of(pair: Pair) -> f64 {
    pair[0].1 + pair[1].1
}

/// The newest two, which is all it takes while the consumer makes steady progress. When it stalls they
/// grow heavy, and a sweep from the oldest to the newest thins the whole lane evenly.
#[inline]
fn light_pair<T, W: Ranked>(lane: &mut Lane<Stored<T, W>>) -> Option<Pair> {
    let len = lane.line.len();
    if len < 2 {
        return None;
    }
    let is_light = |pair: Pair| weight_of(pair) * len as f64 <= HEAVIEST_PAIR * lane.weight;
    let weigh = |(spot, stored): (Spot, &Stored<T, W>)| (spot, stored.entry.work.weight());
    let mut newest = lane.line.tail(4).map(weigh);
    let mut lightest = newest.next_back().zip(newest.next_back()).map(|(last, before)| [before, last]);
    for _ in 0..MOST_STEPS {
        if lightest.is_some_and(is_light) {
            break;
        }
        let mut onwards = lane.line.onwards(lane.sweep).map(weigh);
        let pair = onwards.next().zip(onwards.next()).map(Pair::from);
        // Past the end, it starts again from the oldest.
        lane.sweep = onwards.next().map_or_else(Spot::default, |(spot, _)| spot);
        lightest = lightest.into_iter().chain(pair).min_by(|&a, &b| weight_of(a).total_cmp(&weight_of(b)));
    }
    lightest
}

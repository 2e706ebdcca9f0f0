//! A heap whose members can change their score, to find the first of many tenants.

/// The lowest comes first.
pub(super) type Score = (u64, u64, u64);

const ABSENT: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(super) struct Ranking {
    heap: Vec<(Score, u32)>,
    /// Each member's index in `heap`.
    places: Vec<u32>,
}

impl Ranking {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.heap.len()
    }

    #[inline]
    pub(super) fn first(&self) -> Option<u32> {
        self.heap.first().map(|&(_, member)| member)
    }

    /// Adds a member, or moves it.
    #[inline]
    pub(super) fn set(&mut self, member: u32, score: Score) {
        if self.places.len() <= member as usize {
            self.places.resize(member as usize + 1, ABSENT);
        }
        let mut place = self.places[member as usize] as usize;
        if place == ABSENT as usize {
            place = self.heap.len();
            self.heap.push((score, member));
        }
        self.settle(place, score, member);
    }

    #[inline]
    pub(super) fn remove(&mut self, member: u32) {
        let Some(place) = self.places.get_mut(member as usize).filter(|place| **place != ABSENT) else {
            return;
        };
        let place = std::mem::replace(place, ABSENT) as usize;
        if let Some((score, last)) = self.heap.pop().filter(|&(_, last)| last != member) {
            self.settle(place, score, last);
        }
    }

    /// Puts a member where it belongs, starting from a place that is free for it.
    #[inline]
    fn settle(&mut self, mut place: usize, score: Score, member: u32) {
        let (heap, places) = (&mut self.heap[..], &mut self.places[..]);
        let start = place;
        while place > 0 && is_before(score, heap[(place - 1) / 2].0) {
            heap[place] = heap[(place - 1) / 2];
            places[heap[place].1 as usize] = place as u32;
            place = (place - 1) / 2;
        }
        while place >= start && 2 * place + 1 < heap.len() {
            let (left, right) = (2 * place + 1, (2 * place + 2).min(heap.len() - 1));
            let child = left + usize::from(is_before(heap[right].0, heap[left].0));
            if !is_before(heap[child].0, score) {
                break;
            }
            heap[place] = heap[child];
            places[heap[place].1 as usize] = place as u32;
            place = child;
        }
        heap[place] = (score, member);
        places[member as usize] = place as u32;
    }
}

/// `a < b` with no branch. Tenants that take turns are often tied, which a processor cannot predict.
#[inline]
fn is_before(a: Score, b: Score) -> bool {
    let wide = |score: Score| u128::from(score.0) << 64 | u128::from(score.1);
    (wide(a) < wide(b)) | ((wide(a) == wide(b)) & (a.2 < b.2))
}

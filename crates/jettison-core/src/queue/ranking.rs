//! A heap whose members can change their score, to find the first of many tenants.

use std::hint::select_unpredictable;

/// The lowest comes first, and among equals the lowest member.
pub(super) type Score = (u64, u32);

const ABSENT: u32 = u32::MAX;
/// A wide heap is shallow, and most of its members have no child to be compared with.
const CHILDREN: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Ranking {
    /// A score and then its member, as one number, which is compared without a branch.
    heap: Vec<u128>,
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
        self.heap.first().map(|&key| key as u32)
    }

    pub(super) fn members(&self) -> impl Iterator<Item = u32> {
        self.heap.iter().map(|&key| key as u32)
    }

    pub(super) fn clear(&mut self) {
        self.heap.drain(..).for_each(|key| self.places[key as u32 as usize] = ABSENT);
    }

    /// Adds a member, or moves it.
    #[inline(always)]
    pub(super) fn set(&mut self, member: u32, score: Score) {
        let key = u128::from(score.0) << 64 | u128::from(score.1) << 32 | u128::from(member);
        if self.places.len() <= member as usize {
            self.places.resize(member as usize + 1, ABSENT);
        }
        let place = self.places[member as usize] as usize;
        match self.heap.get(place) {
            Some(&before) if key > before => self.sink(place, key),
            Some(_) => self.rise(place, key),
            None => {
                self.heap.push(key);
                self.rise(self.heap.len() - 1, key);
            }
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, member: u32) {
        let Some(place) = self.places.get_mut(member as usize).filter(|place| **place != ABSENT) else {
            return;
        };
        let place = std::mem::replace(place, ABSENT) as usize;
        let Some(last) = self.heap.pop() else { return };
        match self.heap.get(place) {
            Some(&before) if last > before => self.sink(place, last),
            Some(_) => self.rise(place, last),
            None => {}
        }
    }

    #[inline(always)]
    fn rise(&mut self, mut place: usize, key: u128) {
        while place > 0 && key < self.heap[(place - 1) / CHILDREN] {
            self.put(place, self.heap[(place - 1) / CHILDREN]);
            place = (place - 1) / CHILDREN;
        }
        self.put(place, key);
    }

    #[inline(always)]
    fn sink(&mut self, mut place: usize, key: u128) {
        while let Some(children) = self.heap.get(CHILDREN * place + 1..) {
            let lower = |least: u128, &child: &u128| select_unpredictable(child < least, child, least);
            let least = children.iter().take(CHILDREN).fold(key, lower);
            if least == key {
                break;
            }
            let child = self.places[least as u32 as usize] as usize;
            self.put(place, least);
            place = child;
        }
        self.put(place, key);
    }

    #[inline(always)]
    fn put(&mut self, place: usize, key: u128) {
        self.heap[place] = key;
        self.places[key as u32 as usize] = place as u32;
    }
}

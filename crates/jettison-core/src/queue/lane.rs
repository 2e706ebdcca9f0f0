//! Equals: one tenant's work of one standing, in the order in which it is due.
//!
//! It costs the same at any length, as long as the work arrives in that order.

use std::collections::{BTreeMap, VecDeque};

use super::nodes::{BATCH, Nodes, Order};
use super::{Ranked, Standing};
use crate::Time;

/// What an entry that left from the middle leaves in `run`.
const GAP: u32 = u32::MAX;
/// Room that a lane may keep when it is nearly empty.
const SPARE: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Lane {
    pub(super) standing: Standing,
    /// Nodes in ascending order. Neither end is ever a gap.
    run: VecDeque<u32>,
    /// Nothing in `run` is due later. It spares a look at the last node.
    latest: Time,
    gaps: usize,
    /// The position of the start of `run`.
    passed: u32,
    /// The position up to which sampling has come.
    sweep: u32,
    /// Nodes that arrived out of order.
    strays: BTreeMap<Order, u32>,
    /// The sum of the entries' weights.
    pub(super) weight: f64,
}

impl Lane {
    pub(super) fn new(standing: Standing) -> Self {
        Self { standing, ..Self::default() }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.run.len() - self.gaps + self.strays.len()
    }

    #[cfg(test)]
    pub(super) fn capacity(&self) -> usize {
        self.run.capacity()
    }

    /// `node` is the newest of all.
    #[inline(always)]
    pub(super) fn insert<E: Ranked>(&mut self, nodes: &mut Nodes<E>, node: u32) {
        nodes[node].position = self.position(self.run.len());
        let order = nodes[node].order();
        let is_last = || self.run.back().is_none_or(|&last| nodes[last].order() < order);
        if E::ARRIVES_IN_ORDER || self.latest <= order.0 || is_last() {
            self.latest = order.0;
            self.run.push_back(node);
        } else {
            self.strays.insert(order, node);
        }
    }

    /// If it `reads_ahead`, the nodes that come next are fetched now and then.
    #[inline(always)]
    pub(super) fn remove<E: Ranked>(&mut self, nodes: &mut Nodes<E>, node: u32, reads_ahead: bool) {
        let index = nodes[node].position.wrapping_sub(self.passed) as usize;
        if self.run.get(index) != Some(&node) {
            self.strays.remove(&nodes[node].order());
            return;
        }
        if index == 0 {
            self.pass(nodes, reads_ahead);
        } else if index + 2 >= self.run.len() {
            // Sampling often takes the last but one. The last moves up.
            nodes[self.run[self.run.len() - 1]].position = self.position(index);
            self.run.swap_remove_back(index);
        } else {
            self.run[index] = GAP;
            self.gaps += 1;
        }
        if (self.gaps > 0) | (self.run.capacity() > 4 * self.run.len() + SPARE) {
            self.tidy(nodes, reads_ahead);
        }
    }

    #[inline(always)]
    pub(super) fn first<E: Ranked>(&self, nodes: &Nodes<E>) -> Option<u32> {
        let first = self.run.front().copied();
        if E::ARRIVES_IN_ORDER || self.strays.is_empty() {
            return first;
        }
        let (&order, &stray) = self.strays.first_key_value()?;
        first.filter(|&first| nodes[first].order() < order).or(Some(stray))
    }

    #[inline(always)]
    pub(super) fn last<E: Ranked>(&self, nodes: &Nodes<E>) -> Option<u32> {
        let last = self.run.back().copied();
        if E::ARRIVES_IN_ORDER || self.strays.is_empty() {
            return last;
        }
        let (&order, &stray) = self.strays.last_key_value()?;
        last.filter(|&last| nodes[last].order() > order).or(Some(stray))
    }

    #[inline(always)]
    pub(super) fn front(&self) -> Option<&u32> {
        self.run.front()
    }

    /// The newest two, if they are close together.
    #[inline(always)]
    pub(super) fn newest_pair(&self) -> Option<[u32; 2]> {
        let mut newest = self.run.iter().rev().take(4).filter(|&&node| node != GAP);
        newest.next().zip(newest.next()).map(|(&last, &before)| [before, last])
    }

    /// The next two in a sweep from the oldest to the newest. After `None` it starts again.
    #[inline]
    pub(super) fn next_pair<E>(&mut self, nodes: &Nodes<E>) -> Option<[u32; 2]> {
        let mut index = self.swept();
        let mut next = || loop {
            self.fetch_from(index, nodes);
            let node = *self.run.get(index)?;
            index += 1;
            if node != GAP {
                return Some(node);
            }
        };
        let pair = next().zip(next()).map(<[u32; 2]>::from);
        self.sweep = self.position(if pair.is_some() { index } else { 0 });
        pair
    }

    /// The index that the sweep has reached. Where the front has overtaken it, that is the front.
    #[inline]
    fn swept(&self) -> usize {
        (self.sweep.wrapping_sub(self.passed) as i32).max(0) as usize
    }

    #[inline(always)]
    fn position(&self, index: usize) -> u32 {
        self.passed.wrapping_add(index as u32)
    }

    #[inline(always)]
    fn pass<E>(&mut self, nodes: &Nodes<E>, reads_ahead: bool) {
        self.run.pop_front();
        self.passed = self.passed.wrapping_add(1);
        if reads_ahead {
            self.fetch_from(0, nodes);
        }
    }

    #[inline(always)]
    fn fetch_from<E>(&self, index: usize, nodes: &Nodes<E>) {
        if self.run.len() > index + BATCH && (self.position(index) as usize).is_multiple_of(BATCH) {
            nodes.fetch(self.run.range(index..index + BATCH));
        }
    }

    #[inline(never)]
    fn tidy<E>(&mut self, nodes: &mut Nodes<E>, reads_ahead: bool) {
        while self.run.front() == Some(&GAP) {
            self.pass(nodes, reads_ahead);
            self.gaps -= 1;
        }
        while self.run.pop_back_if(|node| *node == GAP).is_some() {
            self.gaps -= 1;
        }
        if 2 * self.gaps > self.run.len() + 16 {
            self.sweep =
                self.position(self.run.iter().take(self.swept()).filter(|&&node| node != GAP).count());
            self.run.retain(|&node| node != GAP);
            self.gaps = 0;
            for (index, &node) in self.run.iter().enumerate() {
                nodes[node].position = self.position(index);
            }
        }
        // Without this, tenants that flood in turn would each keep the memory of a full queue.
        if self.run.capacity() > 4 * self.run.len() + SPARE {
            self.run.shrink_to(2 * self.run.len());
        }
    }
}

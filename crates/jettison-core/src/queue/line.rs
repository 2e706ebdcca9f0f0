//! A sorted collection that costs the same at any length, as long as its values arrive in order.

use std::collections::{BTreeMap, VecDeque};

use crate::Time;

/// A time, then a serial number that no other value has.
pub(super) type Order = (Time, u64);

/// Where a value was put. It stays valid while the value is there, and is fastest while the hint is right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Spot {
    pub(super) order: Order,
    pub(super) hint: u32,
}

/// Values that arrive in order lie side by side, so both ends stay in the processor's cache.
#[derive(Debug)]
pub(super) struct Line<V> {
    /// Ascending. A value taken from the middle leaves a gap; neither end is ever one.
    run: VecDeque<(Order, Option<V>)>,
    gaps: usize,
    /// The hint of the start of `run`.
    passed: u32,
    /// Values that arrived out of order.
    strays: BTreeMap<Order, V>,
}

impl<V> Default for Line<V> {
    fn default() -> Self {
        Self { run: VecDeque::new(), gaps: 0, passed: 0, strays: BTreeMap::new() }
    }
}

impl<V> Line<V> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.run.len() - self.gaps + self.strays.len()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.run.is_empty() && self.strays.is_empty()
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.run.capacity()
    }

    pub(super) fn shrink(&mut self) {
        self.run.shrink_to_fit();
    }

    /// Returns the hint.
    #[inline(always)]
    pub(super) fn insert(&mut self, order: Order, value: V) -> u32 {
        let hint = self.hint(self.run.len());
        if self.run.back().is_none_or(|(last, _)| *last < order) {
            self.run.push_back((order, Some(value)));
        } else {
            self.strays.insert(order, value);
        }
        hint
    }

    #[inline]
    pub(super) fn get(&self, spot: Spot) -> Option<&V> {
        match self.index(spot) {
            Ok(index) => self.run[index].1.as_ref(),
            Err(_) => self.strays.get(&spot.order),
        }
    }

    #[inline]
    pub(super) fn get_mut(&mut self, spot: Spot) -> Option<&mut V> {
        match self.index(spot) {
            Ok(index) => self.run[index].1.as_mut(),
            Err(_) => self.strays.get_mut(&spot.order),
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, spot: Spot) -> Option<V> {
        let Ok(index) = self.index(spot) else { return self.strays.remove(&spot.order) };
        self.run[index].1.as_ref()?;
        let value = if index == 0 {
            self.passed = self.passed.wrapping_add(1);
            self.run.pop_front()?.1
        } else if index + 2 >= self.run.len() {
            // Sampling often takes the last but one. The last moves up, which `index` allows for.
            self.run.swap_remove_back(index)?.1
        } else {
            self.gaps += 1;
            self.run[index].1.take()
        };
        if self.gaps > 0 {
            self.close_gaps();
        }
        value
    }

    #[inline(always)]
    pub(super) fn first(&self) -> Option<Spot> {
        let first = self.spot(0);
        if self.strays.is_empty() { first } else { self.or_stray(first, Order::lt) }
    }

    #[inline(always)]
    pub(super) fn last(&self) -> Option<Spot> {
        let last = self.spot(self.run.len().wrapping_sub(1));
        if self.strays.is_empty() { last } else { self.or_stray(last, Order::gt) }
    }

    /// The values that arrived in order, from `spot` on, whether or not its own is still there.
    #[inline]
    pub(super) fn onwards(&self, spot: Spot) -> impl Iterator<Item = (Spot, &V)> {
        let (Ok(start) | Err(start)) = self.index(spot);
        self.among(start)
    }

    /// Those of the last `places` places that hold a value.
    #[inline]
    pub(super) fn tail(&self, places: usize) -> impl DoubleEndedIterator<Item = (Spot, &V)> {
        self.among(self.run.len().saturating_sub(places))
    }

    #[inline]
    fn among(&self, start: usize) -> impl DoubleEndedIterator<Item = (Spot, &V)> {
        (start..self.run.len()).filter_map(|index| {
            let (order, value) = &self.run[index];
            Some((Spot { order: *order, hint: self.hint(index) }, value.as_ref()?))
        })
    }

    fn or_stray(&self, end: Option<Spot>, beyond: fn(&Order, &Order) -> bool) -> Option<Spot> {
        let strays = [self.strays.keys().next(), self.strays.keys().next_back()];
        let strays = strays.into_iter().flatten().map(|&order| Spot { order, hint: 0 });
        strays.chain(end).reduce(|a, b| if beyond(&a.order, &b.order) { a } else { b })
    }

    #[inline]
    fn hint(&self, index: usize) -> u32 {
        self.passed.wrapping_add(index as u32)
    }

    #[inline]
    fn spot(&self, index: usize) -> Option<Spot> {
        self.run.get(index).map(|&(order, _)| Spot { order, hint: self.hint(index) })
    }

    #[inline(always)]
    fn index(&self, spot: Spot) -> Result<usize, usize> {
        let hinted = spot.hint.wrapping_sub(self.passed) as usize;
        if self.holds(hinted, spot.order) { Ok(hinted) } else { self.search(hinted, spot.order) }
    }

    #[inline]
    fn holds(&self, index: usize, order: Order) -> bool {
        self.run.get(index).is_some_and(|(other, _)| *other == order)
    }

    #[inline(never)]
    fn search(&self, hinted: usize, order: Order) -> Result<usize, usize> {
        let likely = [hinted.wrapping_sub(1), 0].into_iter().find(|&index| self.holds(index, order));
        likely.map_or_else(|| self.run.binary_search_by_key(&order, |(order, _)| *order), Ok)
    }

    #[inline(never)]
    fn close_gaps(&mut self) {
        while self.run.pop_front_if(|(_, value)| value.is_none()).is_some() {
            self.passed = self.passed.wrapping_add(1);
            self.gaps -= 1;
        }
        while self.run.pop_back_if(|(_, value)| value.is_none()).is_some() {
            self.gaps -= 1;
        }
        if 2 * self.gaps > self.run.len() + 16 {
            self.run.retain(|(_, value)| value.is_some());
            self.gaps = 0;
        }
    }
}

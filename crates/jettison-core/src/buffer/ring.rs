//! First in, first out. Neighbours with equal labels share one, so plain items take little memory.

use std::collections::VecDeque;

use super::{Label, Labelled};

#[derive(Debug)]
pub(super) struct Ring<T> {
    values: VecDeque<T>,
    /// Each label, and how many values in a row have it.
    labels: VecDeque<(Label, u64)>,
}

impl<T> Ring<T> {
    pub(super) fn new() -> Self {
        Self { values: VecDeque::new(), labels: VecDeque::new() }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, item: Labelled<T>) {
        match self.labels.back_mut() {
            Some((label, count)) if *label == item.label => *count += 1,
            _ => self.labels.push_back((item.label, 1)),
        }
        self.values.push_back(item.value);
    }

    #[inline]
    pub(super) fn front(&self) -> Option<&Label> {
        self.labels.front().map(|(label, _)| label)
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Labelled<T>> {
        let (label, count) = self.labels.front_mut()?;
        let label = *label;
        *count -= 1;
        if *count == 0 {
            self.labels.pop_front();
        }
        Some(Labelled { label, value: self.values.pop_front()? })
    }
}

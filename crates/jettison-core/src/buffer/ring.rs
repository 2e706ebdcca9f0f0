//! First in, first out. Neighbours with equal labels share one, so plain items take little memory.

use std::collections::VecDeque;

use super::{Label, Labelled};

/// A label, and how many values in a row have it.
type Run = (Label, u64);

#[derive(Debug)]
pub(super) struct Ring<T> {
    values: VecDeque<T>,
    older: VecDeque<Run>,
    /// Kept apart, as it is often the only one.
    newest: Run,
}

impl<T> Ring<T> {
    pub(super) fn new() -> Self {
        Self { values: VecDeque::new(), older: VecDeque::new(), newest: Run::default() }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, offered: &mut Option<Labelled<T>>) {
        let Some(item) = offered else { return };
        if !self.newest.0.is_like(&item.label) {
            if self.newest.1 > 0 {
                self.older.push_back(self.newest);
            }
            self.newest = (item.label, 0);
        }
        self.newest.1 += 1;
        if let Some(Labelled { value, .. }) = offered.take() {
            self.values.push_back(value);
        }
    }

    #[inline]
    pub(super) fn front(&self) -> Option<&Label> {
        (!self.values.is_empty()).then(|| &self.older.front().unwrap_or(&self.newest).0)
    }

    /// `next` must be empty.
    #[inline(always)]
    pub(super) fn pop_into(&mut self, next: &mut Option<Labelled<T>>) {
        let Some(value) = self.values.pop_front() else { return };
        let (label, count) = self.older.front_mut().unwrap_or(&mut self.newest);
        // An assignment would build the item elsewhere first, in case it had to drop another.
        std::mem::forget(next.replace(Labelled { label: *label, value }));
        *count -= 1;
        if *count == 0 {
            self.older.pop_front();
        }
    }
}

mod accounting;
mod flow;
mod order;
mod sampling;

use std::num::{NonZeroU32, NonZeroU64};

use super::*;

/// A buffer with a clock that the test moves, and a record of what was dropped.
struct Bench<T> {
    buffer: Buffer<T>,
    now: Time,
    dropped: Vec<(Labelled<T>, DropReason)>,
}

impl<T: Copy> Bench<T> {
    fn new(bound: Bound, when_full: WhenFull) -> Self {
        Self::with(&Settings::new(bound, when_full), 1)
    }

    fn with(settings: &Settings, seed: u64) -> Self {
        Self {
            buffer: Buffer::new(Time::ZERO, settings, seed).unwrap(),
            now: Time::ZERO,
            dropped: Vec::new(),
        }
    }

    fn offer(&mut self, value: T, label: Label) -> Result<(), Rejection> {
        let record = &mut recording(&mut self.dropped);
        self.buffer.push(|| self.now, &mut Some(Labelled { label, value }), record)
    }

    fn send(&mut self, value: T, label: Label) {
        self.offer(value, label).unwrap();
    }

    fn pop(&mut self) -> Option<Labelled<T>> {
        let mut next = None;
        self.buffer.pop(|| self.now, &mut next, &mut recording(&mut self.dropped));
        next
    }

    fn drain(&mut self) -> Vec<T> {
        std::iter::from_fn(|| self.pop()).map(|item| item.value).collect()
    }

    fn losses(&self) -> Vec<(T, DropReason)> {
        self.dropped.iter().map(|(item, reason)| (item.value, *reason)).collect()
    }

    fn snapshot(&mut self) -> BufferSnapshot {
        self.buffer.snapshot(self.now)
    }
}

fn recording<T>(
    record: &mut Vec<(Labelled<T>, DropReason)>,
) -> impl FnMut(&mut Option<Labelled<T>>, DropReason) {
    |item, reason| record.push((item.take().unwrap(), reason))
}

fn plain() -> Label {
    Label::default()
}

fn keyed(key: u64) -> Label {
    Label { key: NonZeroU64::new(key), ..plain() }
}

fn costing(micros: u32) -> Label {
    Label { cost_micros: NonZeroU32::new(micros), ..plain() }
}

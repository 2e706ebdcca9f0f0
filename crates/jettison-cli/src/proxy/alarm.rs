//! Timeouts that are set for most requests and rarely reached.
//!
//! A runtime timer costs a clock read, an allocation and two locks. These cost an entry in a list that their
//! thread looks through at every [`TICK`], and ring up to two ticks late.

use std::cell::{Cell, RefCell};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use slab::Slab;

pub const TICK: Duration = Duration::from_millis(250);

thread_local! {
    static NOW: Cell<Tick> = const { Cell::new(Tick(0)) };
    static SET: RefCell<Slab<(Tick, Waker)>> = const { RefCell::new(Slab::new()) };
}

/// A moment on this thread's coarse clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(u64);

impl Tick {
    pub fn now() -> Self {
        NOW.get()
    }

    /// The first tick that is surely `time` later, however much of this one had passed.
    pub fn after(self, time: Duration) -> Self {
        let millis = u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        Self(self.0 + millis.div_ceil(TICK.as_millis() as u64) + 1)
    }
}

/// Advances this thread's clock, and wakes the tasks whose alarms are due.
pub fn tick() {
    let now = Tick(Tick::now().0 + 1);
    NOW.set(now);
    SET.with_borrow(|set| {
        set.iter().filter(|(_, (due, _))| *due <= now).for_each(|(_, (_, waker))| waker.wake_by_ref());
    });
}

/// It must stay on one thread, on which something calls [`tick`].
#[derive(Default)]
pub struct Alarm(Option<usize>);

impl Alarm {
    /// Ready from `due` on, which replaces any earlier setting.
    pub fn poll_at(&mut self, cx: &Context<'_>, due: Tick) -> Poll<()> {
        SET.with_borrow_mut(|set| match self.0 {
            Some(key) => {
                set[key].0 = due;
                set[key].1.clone_from(cx.waker());
            }
            None => self.0 = Some(set.insert((due, cx.waker().clone()))),
        });
        if due <= Tick::now() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Ready once `patience` has passed since the first call, or the first after a [`reset`](Self::reset).
    pub fn poll_after(&mut self, cx: &Context<'_>, patience: Duration) -> Poll<()> {
        let due = self.0.map_or_else(|| Tick::now().after(patience), |key| SET.with_borrow(|set| set[key].0));
        self.poll_at(cx, due)
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    pub fn reset(&mut self) {
        if let Some(key) = self.0.take() {
            drop(SET.with_borrow_mut(|set| set.remove(key)));
        }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.reset();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alarm_never_rings_early_and_starts_again_after_a_reset() {
        let (mut alarm, cx) = (Alarm::default(), Context::from_waker(Waker::noop()));
        for _ in 0..2 {
            let waiting = || alarm.poll_after(&cx, 4 * TICK).is_pending().then(tick);
            assert_eq!(std::iter::from_fn(waiting).count(), 5);
            alarm.reset();
        }
        assert!(alarm.poll_after(&cx, Duration::MAX).is_pending());
        drop(alarm);
        assert!(SET.with_borrow(Slab::is_empty));
    }
}

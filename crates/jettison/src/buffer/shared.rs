//! The one lock. Every change under it ends by waking whoever can now go on, so a waiter that is woken and
//! then leaves passes its wake-up on without knowing it. Users' code runs only after the lock is released.

use std::ops::DerefMut;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{self, Poll, Waker, ready};

use jettison_core::buffer::{Buffer, Dropped, Labelled};
#[cfg(jettison_loom)]
use loom::sync::Mutex;
#[cfg(not(jettison_loom))]
use parking_lot::Mutex;
use tokio::task::coop;

use super::item::Named;
use super::waiters::{Waiters, Wakers};
use super::{BufferSnapshot, DropReason, Item};
use crate::clock;

/// An item on its way in. It stays in one place until the core takes it, as each move costs time.
pub(super) type Offered<T> = Option<Labelled<Named<T>>>;
type SizeBy<T> = Box<dyn Fn(&T) -> usize + Send + Sync>;
type OnDrop<T> = Box<dyn Fn(Item<T>, DropReason) + Send + Sync>;

/// What one change dropped, which is seldom more than one item.
struct Losses<T> {
    latest: (Offered<T>, DropReason),
    earlier: Vec<(Offered<T>, DropReason)>,
}

impl<T> Losses<T> {
    #[inline(always)]
    fn add(&mut self, item: &mut Offered<T>, reason: DropReason) {
        if self.latest.0.is_some() {
            self.earlier.push((self.latest.0.take(), self.latest.1));
        }
        std::mem::swap(&mut self.latest.0, item);
        self.latest.1 = reason;
    }
}

pub(super) struct Hooks<T> {
    pub(super) size_by: Option<SizeBy<T>>,
    pub(super) on_drop: Option<OnDrop<T>>,
}

pub(super) struct Shared<T> {
    state: Mutex<State<T>>,
    hooks: Hooks<T>,
    /// Spins to stand back for when the lock is taken. A run of items cannot be longer than the bound.
    #[cfg_attr(jettison_loom, allow(dead_code))]
    pause: u64,
}

pub(super) struct State<T> {
    pub(super) core: Buffer<Named<T>>,
    pub(super) blocked: Waiters,
    pub(super) idle: Waiters,
    pub(super) senders: usize,
    pub(super) receivers: usize,
}

impl<T> Shared<T> {
    pub(super) fn new(core: Buffer<Named<T>>, hooks: Hooks<T>) -> Self {
        let state =
            State { core, blocked: Waiters::default(), idle: Waiters::default(), senders: 0, receivers: 0 };
        Self { pause: (state.core.capacity() / 4).clamp(1, 128), state: Mutex::new(state), hooks }
    }

    /// Notes how much of the bound the item takes.
    #[inline(always)]
    pub(super) fn measure(&self, offered: &mut Offered<T>) {
        let Some(item) = offered else { return };
        let bytes =
            |size_by: &SizeBy<T>| u32::try_from(size_by(&item.value.value)).unwrap_or(u32::MAX).max(1);
        let size = self.hooks.size_by.as_ref().map_or(1, bytes);
        // A narrow write just before the item is copied would stall the processor.
        if item.label.size != size {
            item.label.size = size;
        }
    }

    /// Changes the state, wakes those who can go on, and reports what was dropped.
    #[inline(always)]
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State<T>, Dropped<'_, Named<T>>) -> R) -> R {
        let mut losses = None;
        let no_losses = || Losses { latest: (None, DropReason::Overload), earlier: Vec::new() };
        let mut state = self.lock();
        let result =
            change(&mut state, &mut |item, reason| losses.get_or_insert_with(no_losses).add(item, reason));
        if state.blocked.is_empty() && state.idle.is_empty() {
            drop(state);
        } else {
            wake(state);
        }
        if let (Some(losses), Some(on_drop)) = (&mut losses, &self.hooks.on_drop) {
            report(losses, on_drop);
        }
        result
    }

    #[cfg(jettison_loom)]
    fn lock(&self) -> impl DerefMut<Target = State<T>> {
        self.state.lock().unwrap()
    }

    #[cfg(not(jettison_loom))]
    #[inline(always)]
    fn lock(&self) -> impl DerefMut<Target = State<T>> {
        self.state.try_lock().unwrap_or_else(|| self.lock_after_a_pause())
    }

    /// Handing the state to another core costs several items' worth of time. Standing back for a few
    /// microseconds lets the holder do a run of items for each hand-over.
    #[cfg(not(jettison_loom))]
    #[cold]
    fn lock_after_a_pause(&self) -> parking_lot::MutexGuard<'_, State<T>> {
        let after = |times: u64| {
            (0..times * self.pause).for_each(|_| std::hint::spin_loop());
            self.state.try_lock()
        };
        [1, 1, 2, 2, 4, 8].into_iter().find_map(after).unwrap_or_else(|| self.state.lock())
    }

    /// An update from a task. A loop that is never made to wait still yields to the runtime now and then,
    /// or a producer with a dropping policy would starve its own consumer.
    #[inline(always)]
    pub(super) fn poll<R>(
        &self,
        cx: &mut task::Context<'_>,
        change: impl FnOnce(&mut State<T>, Dropped<'_, Named<T>>, &Waker) -> Poll<R>,
    ) -> Poll<R> {
        let budget = ready!(coop::poll_proceed(cx));
        let result = self.update(
            #[inline(always)]
            |state, dropped| change(state, dropped, cx.waker()),
        );
        if result.is_ready() {
            budget.made_progress();
            // All that dropping it would do now is cost a call.
            std::mem::forget(budget);
        }
        result
    }

    pub(super) fn close(&self) {
        self.update(|state, _| state.core.close());
    }

    pub(super) fn snapshot(&self) -> BufferSnapshot {
        self.update(|state, _| state.core.snapshot(clock::now()))
    }
}

#[inline(never)]
fn report<T>(losses: &mut Losses<T>, on_drop: &OnDrop<T>) {
    for (item, reason) in losses.earlier.iter_mut().chain([&mut losses.latest]) {
        let Some(item) = item.take() else { continue };
        // Unwinding from here would lose the other items, or abort if a consumer is already panicking.
        if catch_unwind(AssertUnwindSafe(|| on_drop(Item(item), *reason))).is_err() {
            tracing::error!(%reason, "a buffer's on_drop panicked");
        }
    }
}

#[inline(never)]
fn wake<T>(mut guard: impl DerefMut<Target = State<T>>) {
    let mut wakers = Wakers::new();
    let State { core, blocked, idle, .. } = &mut *guard;
    if core.is_closed() {
        blocked.wake_all(&mut wakers);
        idle.wake_all(&mut wakers);
    } else {
        blocked.wake_next(|size| core.room_for(size) > 0, &mut wakers);
        idle.wake_next(|_| !core.is_empty(), &mut wakers);
    }
    drop(guard);
    wakers.into_iter().for_each(Waker::wake);
}

//! The gate's lock. The core and the waiters' mailboxes sit under it together, so a decision and a
//! cancellation cannot cross: whichever comes second sees the first.

use std::mem;
use std::ops::DerefMut;
use std::sync::{Arc, Weak};
use std::task::Waker;

use jettison_core::{Permit, Refusal, Time};
#[cfg(jettison_loom)]
pub(super) use loom::sync::Mutex;
#[cfg(not(jettison_loom))]
pub(super) use parking_lot::Mutex;
use slab::Slab;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::lane::Lane;
use super::timer;

#[inline]
pub(super) fn lock<T>(mutex: &Mutex<T>) -> impl DerefMut<Target = T> {
    #[cfg(jettison_loom)]
    return mutex.lock().unwrap();
    #[cfg(not(jettison_loom))]
    mutex.lock()
}

pub(super) struct Shared {
    state: Mutex<State>,
    /// Tells the timer that it is due earlier than it thought.
    pub(super) earlier: Notify,
}

pub(super) struct State {
    /// Knows each waiter by its key in `waiters`.
    pub(super) core: jettison_core::Gate<usize>,
    /// An entry is added and removed by its `Admit` future only.
    pub(super) waiters: Slab<Waiter>,
    /// Each slot's permit. A slot holds only the key, since moving a permit through the futures that
    /// carry it cost more than the decision.
    pub(super) permits: Slab<Permit>,
    /// When the timer task fires next, or `None` if there is no task.
    pub(super) timer_due: Option<Time>,
    /// One for each of the threads that have used the gate at the same time.
    pub(super) lanes: Vec<Weak<Lane>>,
}

pub(super) enum Waiter {
    Waiting(Option<Waker>),
    Decided(Result<Permit, Refusal>),
}

/// What a change leaves to do once the lock is released.
#[derive(Default)]
struct Afterwards {
    /// Kept apart from `others` so that the usual hand-over allocates nothing.
    first: Option<Waker>,
    others: Vec<Waker>,
    start_timer_on: Option<Handle>,
    timer_is_earlier: bool,
}

impl Shared {
    pub(super) fn new(core: jettison_core::Gate<usize>) -> Self {
        let state =
            State { core, waiters: Slab::new(), permits: Slab::new(), timer_due: None, lanes: Vec::new() };
        Self { state: Mutex::new(state), earlier: Notify::new() }
    }

    pub(super) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&lock(&self.state))
    }

    /// Changes the state, then delivers the decisions that followed and keeps the timer right.
    #[inline]
    pub(super) fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        if state.core.must_recall() {
            state.recall_leases();
        }
        if !state.waiters.is_empty() {
            self.settle(state);
        }
        result
    }

    #[inline(never)]
    fn settle(self: &Arc<Self>, mut state: impl DerefMut<Target = State>) {
        let mut afterwards = Afterwards::default();
        state.deliver_decisions(&mut afterwards);
        state.plan_timer(&mut afterwards);
        drop(state);

        afterwards.first.into_iter().chain(afterwards.others).for_each(Waker::wake);
        if let Some(runtime) = afterwards.start_timer_on {
            timer::start(self.clone(), &runtime);
        } else if afterwards.timer_is_earlier {
            self.earlier.notify_one();
        }
    }

    /// Forgets the timer, and returns the wakers of those who were counting on it.
    pub(super) fn lose_timer(&self) -> Vec<Waker> {
        let mut state = lock(&self.state);
        state.timer_due = None;
        let waker_of = |(_, waiter): (usize, &Waiter)| match waiter {
            Waiter::Waiting(waker) => waker.clone(),
            Waiter::Decided(_) => None,
        };
        state.waiters.iter().filter_map(waker_of).collect()
    }
}

impl State {
    /// Afterwards the core's counts are exact.
    #[inline(never)]
    pub(super) fn recall_leases(&mut self) {
        for lane in self.lanes.iter().filter_map(Weak::upgrade) {
            self.core.recall(&mut lane.lease());
        }
    }

    fn deliver_decisions(&mut self, afterwards: &mut Afterwards) {
        while let Some((key, decision)) = self.core.pop_decision() {
            let before = mem::replace(&mut self.waiters[key], Waiter::Decided(decision));
            if let Waiter::Waiting(Some(waker)) = before {
                match afterwards.first {
                    None => afterwards.first = Some(waker),
                    Some(_) => afterwards.others.push(waker),
                }
            }
        }
    }

    fn plan_timer(&mut self, afterwards: &mut Afterwards) {
        let Some(wake) = self.core.next_wake() else { return };
        match self.timer_due {
            Some(due) if due <= wake => return,
            Some(_) => afterwards.timer_is_earlier = true,
            None => {
                // Outside a runtime, the next waiter to be polled inside one starts the timer.
                let Ok(runtime) = Handle::try_current() else { return };
                afterwards.start_timer_on = Some(runtime);
            }
        }
        self.timer_due = Some(wake);
    }
}

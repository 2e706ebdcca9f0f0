//! Tasks that wait for an item or for room, in the order in which they came.

use std::collections::VecDeque;
use std::task::Waker;

use smallvec::SmallVec;

/// Wakers to call once the lock is released.
pub(super) type Wakers = SmallVec<[Waker; 2]>;

/// What one waiting future, stream or sink keeps between polls.
#[derive(Debug)]
pub(super) struct Wait {
    /// Zero while it is not waiting.
    number: u64,
    /// A future says when it is dropped, so a wake-up that it does not use is passed on. A stream or a sink
    /// may simply never be polled again, so the one behind it is woken as well.
    is_future: bool,
}

impl Wait {
    pub(super) const FUTURE: Self = Self { number: 0, is_future: true };
    pub(super) const POLLED: Self = Self { number: 0, is_future: false };

    #[inline]
    pub(super) fn has_begun(&self) -> bool {
        self.number != 0
    }
}

struct Waiter {
    number: u64,
    is_future: bool,
    size: u32,
    waker: Waker,
}

/// There is at most one entry for each live future, stream or sink.
#[derive(Default)]
pub(super) struct Waiters {
    /// By number. One that was woken has no entry until it parks again.
    parked: VecDeque<Waiter>,
    last_number: u64,
    /// A sender that was woken in vain. Until it has sent, nobody else may, so that none can starve.
    turn: Option<u64>,
}

impl Waiters {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.parked.is_empty()
    }

    #[inline]
    pub(super) fn is_anothers_turn(&self, wait: &Wait) -> bool {
        self.turn.is_some_and(|number| number != wait.number)
    }

    /// Gives the turn to `wait`, if it was woken and the turn is free. Call before parking it again.
    pub(super) fn insist(&mut self, wait: &Wait) {
        if wait.is_future && wait.has_begun() && self.find(wait.number).is_err() {
            self.turn.get_or_insert(wait.number);
        }
    }

    /// Waits for `size` to become available.
    pub(super) fn park(&mut self, wait: &mut Wait, size: u32, waker: &Waker) {
        if !wait.has_begun() {
            self.last_number += 1;
            wait.number = self.last_number;
        }
        // Small items may never leave room for a large one. So any room wakes it, and it can take the turn.
        let size = if wait.is_future && self.turn != Some(wait.number) { 1 } else { size };
        match self.find(wait.number) {
            Ok(index) => {
                self.parked[index].size = size;
                self.parked[index].waker.clone_from(waker);
            }
            Err(index) => {
                let Wait { number, is_future } = *wait;
                self.parked.insert(index, Waiter { number, is_future, size, waker: waker.clone() });
            }
        }
    }

    #[inline]
    pub(super) fn leave(&mut self, wait: &mut Wait) {
        if wait.has_begun() {
            self.forget(std::mem::take(&mut wait.number));
        }
    }

    /// Wakes the next future, if what it waits for `is_available`.
    pub(super) fn wake_next(&mut self, is_available: impl Fn(u32) -> bool, wakers: &mut Wakers) {
        let Ok(mut next) = self.turn.map_or(Ok(0), |number| self.find(number)) else { return };
        while let Some(&Waiter { is_future, size, .. }) = self.parked.get(next) {
            if is_available(size) {
                wakers.extend(self.parked.remove(next).map(|waiter| waiter.waker));
            } else if is_available(1) {
                next += 1;
            } else {
                return;
            }
            if is_future {
                return;
            }
        }
    }

    pub(super) fn wake_all(&mut self, wakers: &mut Wakers) {
        wakers.extend(self.parked.drain(..).map(|waiter| waiter.waker));
    }

    fn forget(&mut self, number: u64) {
        self.turn.take_if(|turn| *turn == number);
        if let Ok(index) = self.find(number) {
            self.parked.remove(index);
        }
    }

    fn find(&self, number: u64) -> Result<usize, usize> {
        self.parked.binary_search_by_key(&number, |waiter| waiter.number)
    }
}

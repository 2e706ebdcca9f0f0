use std::fmt;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use jettison_core::{Outcome, Refusal, Ticket};

use super::Slot;
use super::lane::Lane;
use super::shared::Waiter;
use crate::clock;

/// The wait for a slot, from [`Gate::admit`](super::Gate::admit). Dropping it leaves the queue, and gives
/// back a slot that was granted meanwhile.
#[must_use = "dropping this gives up the place in the queue"]
pub struct Admit(Stage);

enum Stage {
    Decided(Result<Slot, Refusal>),
    Waiting(Place),
    Done,
}

/// A place in the queue, given up on drop unless its decision was taken.
struct Place {
    lane: Arc<Lane>,
    ticket: Option<Ticket>,
    key: usize,
    /// Resource pressure called for the cheap answer when the work arrived.
    strained: bool,
}

impl Admit {
    #[inline]
    pub(super) fn decided(decision: Result<Slot, Refusal>) -> Self {
        Self(Stage::Decided(decision))
    }

    pub(super) fn waiting(lane: Arc<Lane>, ticket: Ticket, key: usize, strained: bool) -> Self {
        Self(Stage::Waiting(Place { lane, ticket: Some(ticket), key, strained }))
    }

    /// The decision, if it was made on arrival.
    #[inline]
    pub(crate) fn at_once(self) -> Result<Result<Slot, Refusal>, Self> {
        match self.0 {
            Stage::Decided(decision) => Ok(decision),
            stage => Err(Self(stage)),
        }
    }
}

impl Future for Admit {
    type Output = Result<Slot, Refusal>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match mem::replace(&mut self.0, Stage::Done) {
            Stage::Decided(decision) => Poll::Ready(decision),
            Stage::Waiting(mut place) => {
                let poll = place.poll(cx);
                if poll.is_pending() {
                    self.0 = Stage::Waiting(place);
                }
                poll
            }
            Stage::Done => panic!("`Admit` polled after it completed"),
        }
    }
}

impl Place {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Slot, Refusal>> {
        // A replaced waker may own a task that owns a slot, so it is dropped outside the lock.
        let mut replaced = None;
        let decided = self.lane.shared.update(|state| {
            if let Waiter::Waiting(waker) = &mut state.waiters[self.key] {
                replaced = waker.replace(cx.waker().clone());
                return None;
            }
            let Waiter::Decided(decision) = state.waiters.remove(self.key) else {
                unreachable!("it is not waiting")
            };
            let degrade = decision.as_ref().is_ok_and(|permit| state.core.should_degrade_admitted(permit));
            Some((decision.map(|permit| state.permits.insert(permit)), degrade))
        });
        let Some((decision, degrade)) = decided else { return Poll::Pending };
        self.ticket = None;
        Poll::Ready(decision.map(|key| Slot::new(self.lane.clone(), key, degrade | self.strained)))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        let now = clock::now();
        let _waker_dropped_outside_the_lock =
            self.lane.shared.update(|state| match state.waiters.remove(self.key) {
                Waiter::Waiting(waker) => {
                    state.core.cancel(now, ticket);
                    waker
                }
                Waiter::Decided(Ok(permit)) => {
                    state.core.finish(now, permit, Outcome::Abandoned);
                    None
                }
                Waiter::Decided(Err(_)) => None,
            });
    }
}

impl fmt::Debug for Admit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admit").field("waiting", &matches!(self.0, Stage::Waiting(_))).finish()
    }
}

//! A timer for waits that nearly always end before it rings.
//!
//! Setting and cancelling a tokio timer each take a lock that the whole runtime shares. So a timer that did not
//! ring stays set, and the thread's next call takes it over. It is set again only if it would ring too late, or
//! when it has rung too early.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use jettison_core::Time;
use tokio::runtime::{self, Handle};
use tokio::time::{Sleep, sleep_until};

use crate::clock;

/// A thread keeps this many, and cancels any more.
const MOST_SPARE: usize = 256;

thread_local! {
    static SPARE: RefCell<Vec<Alarm>> = const { RefCell::new(Vec::new()) };
}

pub(super) struct Alarm {
    timer: Pin<Box<Sleep>>,
    set_for: Time,
    runtime: runtime::Id,
}

impl Alarm {
    #[inline]
    pub(super) fn take(moment: Time) -> Self {
        let runtime = Handle::current().id();
        let spare = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            std::iter::from_fn(|| spare.pop()).find(|alarm| alarm.runtime == runtime)
        });
        let new = || Self { timer: Box::pin(sleep_until(clock::instant(moment))), set_for: moment, runtime };
        spare.ok().flatten().unwrap_or_else(new)
    }

    /// Ready once `moment` has come.
    #[inline]
    pub(super) fn poll_until(&mut self, moment: Time, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            if self.set_for <= moment {
                ready!(self.timer.as_mut().poll(cx));
                if self.set_for == moment {
                    return Poll::Ready(());
                }
            }
            self.timer.as_mut().reset(clock::instant(moment));
            self.set_for = moment;
        }
    }

    /// Leaves it for another call. If none comes, it wakes this task once for nothing.
    #[inline]
    pub(super) fn put_back(self) {
        _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < MOST_SPARE {
                spare.push(self);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::task::Waker;
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_alarm_rings_on_time_whatever_it_was_set_for_and_in_whichever_runtime() {
        for _ in 0..2 {
            let runtime =
                runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
            for (before, seconds) in [(1, 5), (9, 5), (5, 5), (0, 1)] {
                runtime.block_on(async {
                    let start = clock::now();
                    let [before, moment] =
                        [before, seconds].map(|seconds| start + Duration::from_secs(seconds));
                    let mut alarm = Alarm::take(before);
                    _ = alarm.poll_until(before, &mut Context::from_waker(Waker::noop()));
                    alarm.put_back();
                    let mut alarm = Alarm::take(moment);
                    poll_fn(|cx| alarm.poll_until(moment, cx)).await;
                    assert_eq!((clock::now() - start).as_secs(), seconds);
                    alarm.put_back();
                });
            }
        }
    }
}

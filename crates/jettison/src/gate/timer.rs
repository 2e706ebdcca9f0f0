//! One timer task for each gate. It runs only while something waits, on the runtime that first needed it.

use std::sync::Arc;
use std::task::Waker;

use tokio::runtime::Handle;

use super::shared::Shared;
use crate::clock;

pub(super) fn start(shared: Arc<Shared>, runtime: &Handle) {
    runtime.spawn(Timer { shared, finished: false }.run());
}

struct Timer {
    shared: Arc<Shared>,
    finished: bool,
}

impl Timer {
    async fn run(mut self) {
        while let Some(due) = self.shared.update(|state| {
            state.core.on_timer(clock::now());
            state.timer_due = state.core.next_wake();
            state.timer_due
        }) {
            let _ = tokio::time::timeout_at(clock::instant(due), self.shared.earlier.notified()).await;
        }
        self.finished = true;
    }
}

impl Drop for Timer {
    /// The task's runtime shut down. Waiters on other runtimes start a new timer when they are polled.
    fn drop(&mut self) {
        if self.finished {
            return;
        }
        let wakers = self.shared.lose_timer();
        // A runtime without a time driver panics here, and would again for each new timer.
        if !std::thread::panicking() {
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}

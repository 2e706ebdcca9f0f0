//! One task on each runtime that serves requests, which sleeps and notes how late it wakes.

use std::cell::RefCell;
use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::task::Poll;
use std::time::Instant;

use jettison_core::Time;
use jettison_core::pressure::{Backlog, Strain};
use parking_lot::Mutex;
use tokio::runtime::{Handle, Id, RuntimeFlavor};

use crate::clock;

/// A probe ends after this many calm wake-ups in a row (ten seconds), so that an idle process sleeps. The
/// next request starts another.
const CALM_WAKE_UPS: u32 = 500;

const CALM: u8 = 0;
const BEHIND: u8 = 1;
const ENDED: u8 = 2;

struct Probe {
    runtime: Id,
    state: AtomicU8,
    backlog: Mutex<Backlog>,
}

/// At most one for each live runtime.
static PROBES: Mutex<Vec<Arc<Probe>>> = Mutex::new(Vec::new());

thread_local! {
    static CURRENT: RefCell<Option<Arc<Probe>>> = const { RefCell::new(None) };
}

/// Whether this thread's runtime is known to keep up.
#[inline]
pub(super) fn is_calm() -> bool {
    let look = |current: &RefCell<Option<Arc<Probe>>>| {
        current.borrow().as_ref().is_some_and(|probe| probe.state.load(Relaxed) == CALM)
    };
    CURRENT.try_with(look).unwrap_or(true)
}

pub(super) fn any_is_behind() -> bool {
    PROBES.lock().iter().any(|probe| probe.state.load(Relaxed) == BEHIND)
}

/// The strain on this thread's runtime. Starts its probe if there is none.
pub(super) fn strain(now: Time) -> Option<Strain> {
    let runtime = Handle::try_current().ok()?;
    let known = CURRENT.take().filter(|probe| probe.runtime == runtime.id());
    let probe = known.filter(|probe| probe.state.load(Relaxed) != ENDED).unwrap_or_else(|| join(&runtime));
    let strain = (probe.state.load(Relaxed) == BEHIND).then(|| probe.backlog.lock().strain(now));
    CURRENT.set(Some(probe));
    strain
}

fn join(runtime: &Handle) -> Arc<Probe> {
    let mut probes = PROBES.lock();
    probes.retain(|probe| probe.state.load(Relaxed) != ENDED);
    if let Some(probe) = probes.iter().find(|probe| probe.runtime == runtime.id()) {
        return probe.clone();
    }
    let probe = Arc::new(Probe { runtime: runtime.id(), state: CALM.into(), backlog: Mutex::default() });
    probes.push(probe.clone());
    drop(probes);
    runtime.spawn(Task(probe.clone()).run(runtime.runtime_flavor()));
    probe
}

/// Whether tokio's clock stands still while the real one moves.
pub(super) fn time_is_paused() -> bool {
    let (before, real) = (tokio::time::Instant::now(), Instant::now());
    while Instant::now() == real {
        std::hint::spin_loop();
    }
    tokio::time::Instant::now() == before
}

struct Task(Arc<Probe>);

impl Task {
    async fn run(self, flavor: RuntimeFlavor) {
        // Counting from the first poll leaves out whatever the runtime was doing at start-up.
        let (mut due, mut calm_wake_ups) = (clock::now(), 0);
        while calm_wake_ups < CALM_WAKE_UPS {
            if time_is_paused() {
                // A timer would move a test's clock on.
                self.0.state.store(CALM, Relaxed);
                return pending().await;
            }
            let now = clock::now();
            let is_calm = {
                let mut backlog = self.0.backlog.lock();
                due = backlog.on_probe(now, now.seconds_since(due));
                backlog.is_calm()
            };
            self.0.state.store(if is_calm { CALM } else { BEHIND }, Relaxed);
            calm_wake_ups = if is_calm { calm_wake_ups + 1 } else { 0 };
            if due > now {
                tokio::time::sleep_until(clock::instant(due)).await;
            } else {
                tokio::task::yield_now().await;
            }
            if flavor != RuntimeFlavor::CurrentThread {
                go_to_the_back().await;
            }
        }
    }
}

/// The multi-thread scheduler runs the task woken last ahead of its queue, and timers are woken last.
/// `yield_now` would also wait for the next poll of the sockets.
async fn go_to_the_back() {
    let mut has_queued = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_queued, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

impl Drop for Task {
    fn drop(&mut self) {
        // A runtime without a timer panics in `run`, and would again for each new probe.
        self.0.state.store(if std::thread::panicking() { CALM } else { ENDED }, Relaxed);
    }
}

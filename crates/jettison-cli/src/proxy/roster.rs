//! The open connections from callers: how many there are, which are idle, and which must go.
//!
//! One sweep over the roster stands in for a timer on every connection and request.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use slab::Slab;

/// A connection that has been idle for less than this probably has a request on its way.
const SETTLED: Duration = Duration::from_millis(250);

/// Each eviction scans the roster, so it frees this fraction of it at once.
const EVICTED_SHARE: usize = 64;

// What a connection has been told. Each order is one step firmer than the last.
const STAY: u8 = 0;
const FINISH: u8 = 1;
const ABORT: u8 = 2;

const NOT_BLOCKED: u64 = u64::MAX;

fn now_ms() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let elapsed = START.elapsed();
    elapsed.as_secs() * 1000 + u64::from(elapsed.subsec_millis())
}

pub struct Roster {
    entries: Mutex<Slab<Arc<Activity>>>,
    open: AtomicUsize,
    limit: AtomicUsize,
    contended: AtomicBool,
}

impl Roster {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            entries: Mutex::default(),
            open: AtomicUsize::new(0),
            limit: AtomicUsize::new(limit),
            contended: AtomicBool::new(false),
        })
    }

    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub fn is_full(&self) -> bool {
        self.open() >= self.limit.load(Relaxed)
    }

    /// A newcomer is waiting for a place, and no connection is idle enough to evict.
    pub fn is_contended(&self) -> bool {
        self.contended.load(Relaxed)
    }

    pub fn enrol(self: &Arc<Self>) -> Member {
        self.contended.store(false, Relaxed);
        let activity = Arc::new(Activity {
            exchanges: AtomicU32::new(0),
            idle_since: AtomicU64::new(now_ms()),
            blocked_since: AtomicU64::new(NOT_BLOCKED),
            used: AtomicBool::new(false),
            multiplexed: AtomicBool::new(false),
            order: AtomicU8::new(STAY),
            waker: Mutex::new(None),
        });
        let key = self.entries.lock().insert(activity.clone());
        self.open.fetch_add(1, Relaxed);
        Member { roster: self.clone(), key, activity }
    }

    pub fn open(&self) -> usize {
        self.open.load(Relaxed)
    }

    /// Dismisses connections that have made no progress for `limit`, or for `first_request` if they
    /// have yet to send a whole request head.
    pub fn dismiss_idle(&self, limit: Duration, first_request: Duration) {
        let now = now_ms();
        self.contended.store(false, Relaxed);
        for (_, activity) in self.entries.lock().iter() {
            let limit = if activity.used.load(Relaxed) { limit } else { first_request };
            if activity.idle_for(now).is_some_and(|idle| idle >= limit) {
                activity.dismiss();
            }
        }
    }

    /// Makes room by dismissing the connections that have been idle for longest.
    pub fn evict(&self) {
        let now = now_ms();
        let entries = self.entries.lock();
        let mut idle: Vec<_> = entries
            .iter()
            .filter_map(|(_, activity)| Some((activity.idle_for(now)?, activity)))
            .filter(|(idle, _)| *idle >= SETTLED)
            .collect();
        self.contended.store(idle.is_empty(), Relaxed);
        let wanted = entries.len().div_ceil(EVICTED_SHARE);
        if wanted < idle.len() {
            idle.select_nth_unstable_by(wanted, |a, b| b.0.cmp(&a.0));
        }
        for (_, activity) in idle.iter().take(wanted) {
            activity.dismiss();
        }
    }

    /// Tells every HTTP/2 caller to take new requests elsewhere.
    pub fn finish_multiplexed(&self) {
        for (_, activity) in self.entries.lock().iter() {
            if activity.multiplexed.load(Relaxed) && !activity.must_finish() {
                activity.dismiss();
            }
        }
    }
}

/// What one connection is doing. Its own thread writes this, and the sweep reads it.
pub struct Activity {
    exchanges: AtomicU32,
    idle_since: AtomicU64,
    blocked_since: AtomicU64,
    used: AtomicBool,
    multiplexed: AtomicBool,
    order: AtomicU8,
    waker: Mutex<Option<Waker>>,
}

impl Activity {
    pub fn begin_exchange(&self) {
        self.exchanges.store(self.exchanges.load(Relaxed) + 1, Relaxed);
        self.used.store(true, Relaxed);
    }

    pub fn end_exchange(&self) {
        self.idle_since.store(now_ms(), Relaxed);
        self.exchanges.store(self.exchanges.load(Relaxed) - 1, Relaxed);
    }

    /// Records whether the caller has stopped taking what is written to it.
    pub fn set_blocked(&self, blocked: bool) {
        if blocked != self.is_blocked() {
            let now = now_ms();
            self.idle_since.store(now, Relaxed);
            self.blocked_since.store(if blocked { now } else { NOT_BLOCKED }, Relaxed);
        }
    }

    pub fn set_multiplexed(&self) {
        self.multiplexed.store(true, Relaxed);
        // gRPC channels connect long before their first call.
        self.used.store(true, Relaxed);
    }

    /// No exchange is under way, and everything has been written.
    pub fn is_idle(&self) -> bool {
        self.exchanges.load(Relaxed) == 0 && !self.is_blocked()
    }

    /// The connection should close once it has answered what it was asked.
    pub fn must_finish(&self) -> bool {
        self.order.load(Relaxed) != STAY
    }

    fn is_blocked(&self) -> bool {
        self.blocked_since.load(Relaxed) != NOT_BLOCKED
    }

    fn idle_for(&self, now: u64) -> Option<Duration> {
        let since = match self.blocked_since.load(Relaxed) {
            NOT_BLOCKED if self.exchanges.load(Relaxed) > 0 => return None,
            NOT_BLOCKED => self.idle_since.load(Relaxed),
            since => since,
        };
        Some(Duration::from_millis(now.saturating_sub(since)))
    }

    /// Asks the connection to finish, or ends it if it was asked before.
    fn dismiss(&self) {
        self.order.store(if self.must_finish() { ABORT } else { FINISH }, Relaxed);
        if let Some(waker) = &*self.waker.lock() {
            waker.wake_by_ref();
        }
    }
}

/// A connection's place on the roster, given up on drop.
pub struct Member {
    roster: Arc<Roster>,
    key: usize,
    pub activity: Arc<Activity>,
}

impl Member {
    /// Runs a connection until it ends or is dismissed.
    pub async fn supervise(&self, mut connection: Pin<&mut impl Future<Output = ()>>) {
        let activity = &*self.activity;
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        *activity.waker.lock() = Some(waker);
        poll_fn(|cx| {
            // Polling first lets a request that has just arrived save its connection.
            let ended = connection.as_mut().poll(cx).is_ready();
            let dismissed = match activity.order.load(Relaxed) {
                STAY => false,
                FINISH => activity.is_idle() && !activity.multiplexed.load(Relaxed),
                _ => activity.is_idle() || activity.is_blocked(),
            };
            if ended || dismissed { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.roster.entries.lock().remove(self.key);
        self.roster.open.fetch_sub(1, Relaxed);
    }
}

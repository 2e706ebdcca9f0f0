//! Samples what the core's pressure decisions need, off the request path.

mod cgroup;
mod probe;
mod sampler;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jettison_core::pressure::Strain;
use jettison_core::{Policy, Time};
use parking_lot::Mutex;

pub use self::sampler::{Pressure, Watching};

/// The pressure that one gate heeds.
#[derive(Default)]
pub(crate) struct Senses {
    heeds_delay: AtomicBool,
    /// Whether any of `sampled` is `Some`.
    is_raised: AtomicBool,
    /// The latest result of each sampler.
    sampled: Mutex<slab::Slab<Option<Strain>>>,
}

impl Senses {
    pub(crate) fn configure(&self, policy: &Policy) {
        self.heeds_delay.store(policy.pressure.scheduling_delay && !cfg!(jettison_loom), Relaxed);
    }

    /// The strain that work arriving on this thread meets. `None` on an ordinary day.
    #[inline]
    pub(crate) fn strain(&self, now: Time) -> Option<Strain> {
        let is_delayed = self.heeds_delay.load(Relaxed) & !probe::is_calm();
        if is_delayed | self.is_raised.load(Relaxed) { self.look(now, is_delayed) } else { None }
    }

    #[cold]
    fn look(&self, now: Time, is_delayed: bool) -> Option<Strain> {
        let delay = is_delayed.then(|| probe::strain(now)).flatten();
        let strain = self.sampled.lock().iter().filter_map(|(_, &one)| one).chain(delay).reduce(Strain::max);
        strain.filter(|_| !probe::time_is_paused())
    }

    fn update<T>(&self, change: impl FnOnce(&mut slab::Slab<Option<Strain>>) -> T) -> T {
        let mut sampled = self.sampled.lock();
        let result = change(&mut sampled);
        self.is_raised.store(sampled.iter().any(|(_, strain)| strain.is_some()), Relaxed);
        result
    }
}

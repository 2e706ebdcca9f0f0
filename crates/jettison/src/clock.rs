//! The clock that the core is given: tokio's, so that tests can pause it, counted from the Unix epoch.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use jettison_core::Time;
use tokio::time::Instant;

/// One moment on both clocks. The wall clock is read only here, so that it cannot step time back.
static ANCHOR: LazyLock<(Instant, Time)> = LazyLock::new(|| {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (Instant::now(), Time::ZERO + since_epoch)
});

/// The present moment. A deadline is `now() + timeout`.
#[inline]
pub fn now() -> Time {
    // Loom replays a test many times and needs each replay to decide alike.
    if cfg!(jettison_loom) {
        return Time::ZERO;
    }
    let (instant, time) = *ANCHOR;
    let present = Instant::now();
    match present.checked_duration_since(instant) {
        Some(since) => time + since,
        // A runtime whose clock was paused before the anchor was taken.
        None => Time::from_nanos(time.as_nanos().saturating_sub((instant - present).as_nanos() as u64)),
    }
}

/// `moment` on tokio's clock, or a year from now if that is sooner, as an `Instant` can overflow.
pub(crate) fn instant(moment: Time) -> Instant {
    Instant::now() + (moment - now()).min(Duration::from_secs(365 * 86_400))
}

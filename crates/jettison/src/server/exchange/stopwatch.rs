use std::time::Duration;

use jettison_core::Time;

/// Adds up the time that an exchange has waited on its client.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stopwatch {
    nanos: u64,
    since: Option<Time>,
}

impl Stopwatch {
    pub(super) fn start(&mut self, now: Time) {
        self.since.get_or_insert(now);
    }

    pub(super) fn stop(&mut self, now: Time) {
        *self = Self { nanos: self.total_nanos(now), since: None };
    }

    #[inline]
    pub(super) fn is_running(&self) -> bool {
        self.since.is_some()
    }

    #[inline]
    pub(super) fn total(&self, now: Time) -> Duration {
        Duration::from_nanos(self.total_nanos(now))
    }

    #[inline]
    fn total_nanos(&self, now: Time) -> u64 {
        self.nanos + self.since.map_or(0, |since| now.as_nanos().saturating_sub(since.as_nanos()))
    }
}

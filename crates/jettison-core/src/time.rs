use std::ops::{Add, Sub};
use std::time::Duration;

/// A moment, as the caller of the core reports it.
///
/// It should advance steadily and count roughly from the Unix epoch: instances rotate cohorts and
/// refresh their baselines on the same beat, without talking to each other. Arithmetic saturates, so
/// a reading that steps back between threads gives a zero duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

impl Time {
    /// The next moment that is a whole number of periods from the epoch, on which instances agree.
    pub(crate) fn next_multiple_of(self, nanos: u64) -> Self {
        Self::from_nanos((self.as_nanos() / nanos + 1).saturating_mul(nanos))
    }

    /// The epoch.
    pub const ZERO: Self = Self(0);
    /// Later than any real moment.
    pub const NEVER: Self = Self(u64::MAX);

    /// The moment this many nanoseconds after the epoch.
    #[inline]
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the epoch.
    #[inline]
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// Seconds from `earlier` to this moment, or zero if it is not earlier.
    #[inline]
    pub fn seconds_since(self, earlier: Self) -> f64 {
        self.0.saturating_sub(earlier.0) as f64 * 1e-9
    }

    /// This moment moved by `seconds`, which may be negative.
    #[inline]
    pub fn plus_seconds(self, seconds: f64) -> Self {
        Self(self.0.saturating_add_signed((seconds * 1e9) as i64))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

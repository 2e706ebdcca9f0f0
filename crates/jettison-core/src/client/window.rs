use crate::Time;

/// Counts fade by a factor of e in this many seconds while there are plenty of them.
const BUSY_SECONDS: f64 = 1.0;
/// Thin traffic is remembered longer. Any longer, and a throttle would not recover within ten seconds.
const QUIET_SECONDS: f64 = 3.0;
const PLENTY: f64 = 30.0;
/// Fading costs an exponential, so it is done in steps of at least this many seconds.
const STEP_SECONDS: f64 = 0.05;
/// A share of bad events that no throttle or breaker acts on.
const HARMLESS_SHARE: f64 = 0.05;
/// A count that has faded to this is forgotten.
const TRACE: f64 = 0.01;

/// Recent events, and how many of them went well.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Window {
    pub(super) total: f64,
    pub(super) good: f64,
    faded: Time,
}

impl Window {
    pub(super) fn add_good(&mut self, now: Time, count: u32) {
        self.fade(now);
        self.total += f64::from(count);
        self.good += f64::from(count);
    }

    pub(super) fn add_bad(&mut self, now: Time) {
        self.fade(now);
        self.total += 1.0;
    }

    pub(super) fn bad(&self) -> f64 {
        self.total - self.good
    }

    /// Whether next to nothing has gone wrong lately.
    pub(super) fn is_clean(&mut self, now: Time) -> bool {
        self.fade(now);
        self.bad() <= HARMLESS_SHARE * self.total + TRACE
    }

    pub(super) fn fade(&mut self, now: Time) {
        let seconds = now.seconds_since(self.faded);
        if seconds >= STEP_SECONDS {
            let kept = (-seconds / if self.total > PLENTY { BUSY_SECONDS } else { QUIET_SECONDS }).exp();
            *self = Self { total: self.total * kept, good: self.good * kept, faded: now };
        }
    }
}

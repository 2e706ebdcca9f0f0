//! Adaptive throttling: a caller that is mostly refused sends only K times what is accepted.
//!
//! A call counts when it is answered or held back, not when it is sent, or a burst would throttle itself.
//! Once the destination recovers, the share let through grows by a factor of e^(K-1) in each window.

use super::window::Window;
use crate::Time;

/// Some calls always go, or recovery would never be noticed.
const ALWAYS_SENT: f64 = 0.01;

/// The throttle for one level of one destination.
#[derive(Debug, Default)]
pub(super) struct Throttle(Window);

impl Throttle {
    #[inline]
    pub(super) fn holds_back(&mut self, now: Time, ratio: f64, random: &mut fastrand::Rng) -> bool {
        if self.0.total <= ratio * self.0.good {
            return false;
        }
        self.0.fade(now);
        let Window { total: requests, good: accepts, .. } = self.0;
        let chance = (requests - ratio * accepts) / (requests + 1.0);
        let held = random.f64() < chance.min(1.0 - ALWAYS_SENT);
        if held {
            self.record(now, false);
        }
        held
    }

    #[inline]
    pub(super) fn record(&mut self, now: Time, accepted: bool) {
        self.0.add(now, accepted);
    }
}

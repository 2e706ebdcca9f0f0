//! Adaptive throttling: a caller that is mostly refused sends only K times what is accepted.
//!
//! A call counts when it is answered or held back, not when it is sent, or a burst would throttle itself.
//! Once the destination recovers, the share let through grows by a factor of e^(K-1) in each window.

use super::window::Window;
use crate::Time;

/// Some calls always go, or recovery would never be noticed.
const ALWAYS_SENT: f64 = 0.01;
/// Nothing is held back on fewer recent refusals than this. Calls that are held back count as refused, so a
/// single refusal could otherwise close the throttle for seconds.
const LEAST_REFUSALS: f64 = 2.5;

/// The throttle for one level.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Throttle {
    calls: Window,
    /// Only the refusals that the destination gave.
    refusals: Window,
}

impl Throttle {
    pub(super) fn holds_back(&mut self, now: Time, ratio: f64, random: &mut fastrand::Rng) -> bool {
        if self.calls.total <= ratio * self.calls.good {
            return false;
        }
        self.calls.fade(now);
        self.refusals.fade(now);
        let Window { total: requests, good: accepts, .. } = self.calls;
        let chance = (requests - ratio * accepts) / (requests + 1.0);
        let held = self.refusals.total >= LEAST_REFUSALS && random.f64() < chance.min(1.0 - ALWAYS_SENT);
        if held {
            self.calls.add_bad(now);
        }
        held
    }

    pub(super) fn accepted(&mut self, now: Time, calls: u32) {
        self.calls.add_good(now, calls);
    }

    pub(super) fn refused(&mut self, now: Time) {
        self.calls.add_bad(now);
        self.refusals.add_bad(now);
    }

    pub(super) fn is_at_rest(&mut self, now: Time) -> bool {
        self.calls.is_clean(now)
    }
}

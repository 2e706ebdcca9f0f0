//! The circuit breaker: stop calling what is failing, and find out gently when it is back.

use std::time::Duration;

use serde::Serialize;

use super::window::Window;
use super::{Advice, Reply};
use crate::Time;

/// It opens when most recent calls failed, and there were this many failures,
const RECENT_FAILURES: f64 = 10.0;
/// or this many in a row, which is all that thin traffic can show.
const SHORT_STREAK: u32 = 5;
/// This many in a row open it however well things went just before.
const LONG_STREAK: u32 = 20;
/// This many trial calls may be in flight, and this many must succeed.
const TRIALS: u32 = 3;
/// It stays open for half to all of this many seconds: the first time, the second, and from then on.
const OPEN_SECONDS: [f64; 3] = [2.0, 4.0, 8.0];
/// A partner's `Retry-After` keeps it open, but for no longer than this and its jitter.
const LONGEST_ADVICE: Duration = Duration::from_secs(30);
/// Seconds for which a level leaves the trial calls to each busy level above it.
const HEAD_START: f64 = 0.5;

/// Whether a breaker lets calls through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BreakerState {
    /// All calls go.
    Closed,
    /// No call goes.
    Open,
    /// A few trial calls go.
    HalfOpen,
}

/// The breaker's era when a call was sent. Calls from before a change of state are no evidence after it.
#[derive(Debug)]
pub(super) struct Pass(u32);

#[derive(Debug, Default)]
pub(super) struct Breaker {
    era: u32,
    recent: Window,
    streak: u32,
    outage: Option<Outage>,
}

#[derive(Debug)]
struct Outage {
    trials_from: Time,
    reopenings: usize,
    trying: u32,
    succeeded: u32,
}

impl Breaker {
    #[inline]
    pub(super) fn state(&self, now: Time) -> BreakerState {
        match &self.outage {
            None => BreakerState::Closed,
            Some(outage) if now < outage.trials_from => BreakerState::Open,
            Some(_) => BreakerState::HalfOpen,
        }
    }

    /// Reserves nothing, so a call that something else then refuses takes no trial with it.
    #[inline]
    pub(super) fn allows(&self, now: Time, outranked_by: impl Fn() -> u32) -> bool {
        self.outage.as_ref().is_none_or(|outage| {
            outage.trying + outage.succeeded < TRIALS
                && now >= outage.trials_from.plus_seconds(HEAD_START * f64::from(outranked_by()))
        })
    }

    #[inline]
    pub(super) fn enter(&mut self) -> Pass {
        if let Some(outage) = &mut self.outage {
            outage.trying += 1;
        }
        Pass(self.era)
    }

    #[inline]
    pub(super) fn leave(&mut self, now: Time, pass: Pass, reply: Reply, random: &mut fastrand::Rng) {
        if pass.0 != self.era {
            return;
        }
        match (&mut self.outage, reply.healthy()) {
            (None, None) => {}
            (None, Some(healthy)) => {
                self.recent.add(now, healthy);
                self.streak = if healthy { 0 } else { self.streak + 1 };
                if !healthy && self.is_failing() {
                    self.open(now, 0, reply.advice(), random);
                }
            }
            (Some(outage), None) => outage.trying -= 1,
            (Some(outage), Some(true)) => {
                outage.trying -= 1;
                outage.succeeded += 1;
                if outage.succeeded == TRIALS {
                    self.start_era(None);
                }
            }
            (Some(outage), Some(false)) => {
                let reopenings = outage.reopenings + 1;
                self.open(now, reopenings, reply.advice(), random);
            }
        }
    }

    fn is_failing(&self) -> bool {
        let failures = self.recent.total - self.recent.good;
        let is_enough = failures >= RECENT_FAILURES || self.streak >= SHORT_STREAK;
        failures > self.recent.good && is_enough || self.streak >= LONG_STREAK
    }

    fn open(&mut self, now: Time, reopenings: usize, advice: Advice, random: &mut fastrand::Rng) {
        let reopenings = reopenings.min(OPEN_SECONDS.len() - 1);
        let asked =
            if let Advice::After(pause) = advice { pause.min(LONGEST_ADVICE) } else { Duration::ZERO };
        let half = OPEN_SECONDS[reopenings] / 2.0;
        let trials_from = now.plus_seconds(half.max(asked.as_secs_f64()) + half * random.f64());
        self.start_era(Some(Outage { trials_from, reopenings, trying: 0, succeeded: 0 }));
    }

    fn start_era(&mut self, outage: Option<Outage>) {
        *self = Self { era: self.era.wrapping_add(1), outage, ..Self::default() };
    }
}

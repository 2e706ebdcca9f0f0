use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::Level;
use crate::policy::Quota;

/// Why work was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// There was no capacity for it.
    Overload,
    /// Its tenant is over quota.
    Quota,
    /// It ran out of time.
    Deadline,
    /// A newer request with the same key replaced it.
    Superseded,
    /// The caller held it back, because the destination refuses most of its level.
    Throttled,
    /// The caller held it back, because the destination is failing.
    Breaker,
}

impl Reason {
    /// Every reason, in the order of `reason as usize`.
    pub const ALL: [Self; 6] =
        [Self::Overload, Self::Quota, Self::Deadline, Self::Superseded, Self::Throttled, Self::Breaker];

    /// The name used in the `jettison-refused` header and in reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Overload => "overload",
            Self::Quota => "quota",
            Self::Deadline => "deadline",
            Self::Superseded => "superseded",
            Self::Throttled => "throttled",
            Self::Breaker => "breaker",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Work that was turned away before any of it was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{level} work refused: {reason}")]
#[non_exhaustive]
pub struct Refusal {
    /// Why.
    pub reason: Reason,
    /// The level at which the work was judged.
    pub level: Level,
    /// When another attempt makes sense. `None` tells callers not to retry.
    pub retry_after: Option<Duration>,
    /// The quota that was exceeded, if it counts requests.
    pub quota: Option<RequestQuota>,
}

/// A quota in requests, as callers are told of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestQuota {
    /// How many requests.
    pub requests: u32,
    /// In how many seconds.
    pub seconds: u32,
}

impl RequestQuota {
    /// The same rate over a whole number of seconds.
    pub(crate) fn of(quota: Quota) -> Option<Self> {
        let Quota::Requests { count, per } = quota else { return None };
        let seconds = per.as_secs_f64().ceil();
        Some(Self {
            requests: (f64::from(count) * seconds / per.as_secs_f64()).round() as u32,
            seconds: seconds as u32,
        })
    }
}

impl Refusal {
    /// A refusal that tells callers not to retry.
    pub const fn new(reason: Reason, level: Level) -> Self {
        Self { reason, level, retry_after: None, quota: None }
    }

    /// Invites another attempt after `pause`.
    #[must_use]
    pub const fn retry_after(mut self, pause: Duration) -> Self {
        self.retry_after = Some(pause);
        self
    }
}

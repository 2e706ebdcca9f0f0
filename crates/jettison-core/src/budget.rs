//! Loss budgets: what a team agreed to give up, and whether it gave up more.

use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::{Level, Policy};

/// The loss and delay that were agreed for one level.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LossBudget {
    /// The share of requests that may be lost, from 0 to 1.
    pub may_lose: f64,
    /// The wait that [`WAIT_QUANTILE`](Self::WAIT_QUANTILE) of admitted requests must stay within.
    #[serde(rename = "may_wait_seconds", serialize_with = "seconds")]
    pub may_wait: Duration,
}

/// Whether someone needs to look. A greater standing is worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// Nothing was lost, and nothing waited too long.
    #[default]
    Healthy,
    /// Best-effort work was shed, within its budget.
    Expected,
    /// A budget is broken, or protected work was shed.
    Investigate,
}

/// How one level fared against its budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Judgement {
    /// Whether someone needs to look.
    pub standing: Standing,
    /// More was lost than `may_lose`.
    pub lost_too_much: bool,
    /// Requests waited longer than `may_wait`.
    pub waited_too_long: bool,
}

impl LossBudget {
    /// The quantile of waits that is held against `may_wait`.
    pub const WAIT_QUANTILE: f64 = 0.99;

    /// The budget that `policy` gives `level`, with defaults for what it leaves out.
    pub fn of(policy: &Policy, level: Level) -> Self {
        let (may_lose, may_wait) = match level {
            Level::CriticalPlus | Level::Critical => (0.0, 1),
            Level::SheddablePlus => (0.5, 5),
            Level::Sheddable => (1.0, 5),
        };
        let stated = &policy.levels[level];
        Self {
            may_lose: stated.may_lose.unwrap_or(may_lose),
            may_wait: stated.may_wait.unwrap_or(Duration::from_secs(may_wait)),
        }
    }

    /// Judges a level that lost the share `lost` of its requests, and whose waits were `wait` at
    /// [`WAIT_QUANTILE`](Self::WAIT_QUANTILE).
    pub fn judge(self, level: Level, lost: f64, wait: Duration) -> Judgement {
        // A loss of exactly the budget keeps it, however the two were rounded.
        let lost_too_much = lost > self.may_lose * (1.0 + 1e-9);
        let waited_too_long = wait > self.may_wait;
        let standing = if lost_too_much || waited_too_long || (lost > 0.0 && level.is_protected()) {
            Standing::Investigate
        } else if lost > 0.0 {
            Standing::Expected
        } else {
            Standing::Healthy
        };
        Judgement { standing, lost_too_much, waited_too_long }
    }
}

impl Judgement {
    /// Whether either half of the budget is broken. Protected work that was shed within a budget of its own
    /// breaks nothing, though it is still to be investigated.
    pub fn is_broken(self) -> bool {
        self.lost_too_much || self.waited_too_long
    }
}

impl Standing {
    /// Every standing, the best first.
    pub const ALL: [Self; 3] = [Self::Healthy, Self::Expected, Self::Investigate];

    /// The name used in reports and metrics.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Expected => "expected",
            Self::Investigate => "investigate",
        }
    }
}

fn seconds<S: Serializer>(span: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(span.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(policy: &Policy, level: Level, lost: f64, wait_ms: u64) -> (Standing, bool) {
        let judgement = LossBudget::of(policy, level).judge(level, lost, Duration::from_millis(wait_ms));
        (judgement.standing, judgement.is_broken())
    }

    #[test]
    fn the_default_budgets_hold_to_their_edges() {
        let policy = Policy::default();
        assert_eq!(judge(&policy, Level::Critical, 0.0, 1_000), (Standing::Healthy, false));
        assert_eq!(judge(&policy, Level::Critical, 0.0, 1_001), (Standing::Investigate, true));
        assert_eq!(judge(&policy, Level::Critical, 1e-12, 0), (Standing::Investigate, true));
        assert_eq!(judge(&policy, Level::SheddablePlus, 0.5, 5_000), (Standing::Expected, false));
        assert_eq!(judge(&policy, Level::SheddablePlus, 0.501, 0), (Standing::Investigate, true));
        assert_eq!(judge(&policy, Level::Sheddable, 1.0, 0), (Standing::Expected, false));
    }

    #[test]
    fn shedding_protected_work_is_to_be_investigated_even_within_its_budget() {
        let mut policy = Policy::default();
        policy.levels[Level::Critical].may_lose = Some(0.01);
        assert_eq!(judge(&policy, Level::Critical, 0.005, 0), (Standing::Investigate, false));
    }
}

//! One tenant's quotas and what it has used of them.
//!
//! A bucket is kept as the moment when it is full again (the generic cell rate algorithm). Strict ordering
//! comes from giving each level a bucket of the whole quota, charged for that level and all above it. A
//! level thus never notices lower ones, and its bucket is never emptier than theirs: when it is refused,
//! so are they.

use std::time::Duration;

use crate::policy::Quota;
use crate::{Level, PerLevel, Time, Work};

/// A part of a quota lets this many requests come at once, if the whole does. With fewer, requests that
/// bunch by chance would be refused.
const LEAST_BURST: i64 = 16;

/// What work used. A refund or a correction is negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Amount {
    pub(crate) requests: i64,
    /// Worker time.
    pub(crate) micros: i64,
}

impl Amount {
    /// What work is charged in advance. Long estimates are cut short, and the correction makes up for it.
    #[inline]
    pub(crate) fn of(work: &Work) -> Self {
        let micros = work.cost.map_or(0, |cost| cost.as_micros().min(u32::MAX.into()) as i64);
        Self { requests: 1, micros }
    }
}

/// The quota that refuses work.
#[derive(Clone, Copy, Debug)]
pub(super) struct Excess {
    pub(super) quota: Quota,
    /// Nanoseconds until it admits again. `None` for a quota of nothing.
    pub(super) wait: Option<i64>,
}

/// A quota, as the nanoseconds of its period that work takes up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rate {
    quota: Quota,
    pub(super) period: i64,
    per_request: i64,
    per_micro: f64,
    /// How far ahead a bucket may be and still admit. Negative for a quota of nothing.
    tolerance: i64,
}

fn nanos(span: Duration) -> i64 {
    span.as_nanos().min(1 << 56) as i64
}

impl Rate {
    pub(super) fn of(quota: Quota) -> Option<Self> {
        let (Quota::Requests { per, .. } | Quota::Cost { per, .. }) = quota else { return None };
        let period = nanos(per);
        let closed = Self { quota, period, per_request: 0, per_micro: 0.0, tolerance: -1 };
        Some(match quota {
            Quota::Requests { count: count @ 1.., .. } => {
                let per_request = period / i64::from(count);
                Self { per_request, tolerance: per_request * i64::from(count - 1), ..closed }
            }
            // Any allowance left admits, or work that costs more than a whole period's could never start.
            Quota::Cost { time, .. } if !time.is_zero() => {
                Self { per_micro: 1e3 * per.div_duration_f64(time), tolerance: period - 1, ..closed }
            }
            _ => closed,
        })
    }

    /// The same quota at a `part` of its rate.
    pub(super) fn part(self, part: f64) -> Self {
        let per_request = ((self.per_request as f64 / part) as i64).min(1 << 56);
        let tolerance = match self.quota {
            Quota::Requests { count: count @ 1.., .. } => {
                self.tolerance.max(per_request * (LEAST_BURST.min(count.into()) - 1))
            }
            _ => (self.tolerance as f64 * (0.25 / part).max(1.0)) as i64,
        };
        Self { per_request, per_micro: self.per_micro / part, tolerance, ..self }
    }

    pub(super) fn excess(&self, wait: i64) -> Excess {
        Excess { quota: self.quota, wait: (self.tolerance >= 0).then_some(wait) }
    }

    #[inline]
    pub(super) fn is_cost(&self) -> bool {
        self.per_micro > 0.0
    }

    #[inline]
    pub(super) fn price(&self, amount: Amount) -> i64 {
        match self.is_cost() {
            true => (amount.micros as f64 * self.per_micro) as i64,
            false => amount.requests.saturating_mul(self.per_request),
        }
    }

    /// The share of the quota that this many requests and microseconds of work, each second, take up.
    pub(super) fn load(&self, requests: f64, micros: f64) -> f64 {
        (requests * self.per_request as f64 + micros * self.per_micro) * 1e-9
    }

    /// Nanoseconds of allowance to spare. If negative, how long it is until the bucket admits again.
    #[inline]
    pub(super) fn slack(&self, now: Time, full_at: Time) -> i64 {
        self.tolerance - full_at.as_nanos().saturating_sub(now.as_nanos()).min(1 << 62) as i64
    }

    /// When a bucket that is empty now is full again.
    pub(super) fn refilled(&self, now: Time) -> Time {
        later(now, self.period)
    }

    /// Keeps what was used under `old`, as far as it fits in one period.
    fn carry_over(new: Option<Self>, old: Option<Self>, now: Time, full_at: Time) -> Time {
        let (Some(new), Some(old)) = (new, old) else { return Time::ZERO };
        if new == old {
            return full_at;
        }
        let scale = match new.load(1.0, 1.0) / old.load(1.0, 1.0) {
            scale if new.is_cost() == old.is_cost() && scale.is_finite() => scale,
            _ => new.period as f64 / old.period as f64,
        };
        now.plus_seconds(full_at.seconds_since(now) * scale).min(new.refilled(now))
    }
}

#[inline]
fn later(time: Time, nanos: i64) -> Time {
    Time::from_nanos(time.as_nanos().saturating_add_signed(nanos))
}

/// One tenant's quotas.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Plan {
    pub(super) whole: Option<Rate>,
    pub(super) levels: PerLevel<Option<Rate>>,
}

impl Plan {
    pub(super) fn rates(&self) -> impl Iterator<Item = &Rate> {
        self.whole.iter().chain(self.levels.iter().flat_map(|(_, rate)| rate))
    }

    /// The quotas that work of this level is charged to.
    #[inline]
    pub(super) fn rates_for(&self, level: Level) -> impl Iterator<Item = &Rate> {
        self.whole.iter().chain(&self.levels[level])
    }
}

/// When each of a tenant's buckets is full again.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Meter {
    /// The whole quota, as each level sees it.
    pub(super) whole: PerLevel<Time>,
    pub(super) levels: PerLevel<Time>,
}

impl Meter {
    /// The quota that stops this level for longest.
    #[inline(always)]
    pub(super) fn exceeded(&self, plan: &Plan, now: Time, level: Level) -> Option<Excess> {
        let wait = |rate: &Option<Rate>, full_at| rate.as_ref().map_or(0, |rate| -rate.slack(now, full_at));
        let (whole, own) =
            (wait(&plan.whole, self.whole[level]), wait(&plan.levels[level], self.levels[level]));
        if whole.max(own) <= 0 {
            return None;
        }
        let rate = if whole > own { &plan.whole } else { &plan.levels[level] };
        rate.as_ref().map(|rate| rate.excess(whole.max(own)))
    }

    #[inline(always)]
    pub(super) fn charge(&mut self, plan: &Plan, now: Time, level: Level, amount: Amount) {
        if let Some(rate) = &plan.whole {
            let price = rate.price(amount);
            for other in Level::ALL {
                let price = if other <= level { price } else { 0 };
                self.whole[other] = later(self.whole[other].max(now), price);
            }
        }
        if let Some(rate) = &plan.levels[level] {
            self.levels[level] = later(self.levels[level].max(now), rate.price(amount));
        }
    }

    /// Empties the buckets that hold these levels back: a level's own if it has one, else the whole quota.
    pub(super) fn exhaust(&mut self, plan: &Plan, now: Time, held_back: PerLevel<bool>) {
        let mut is_whole_used_up = false;
        for level in Level::ALL {
            if let Some(own) = plan.levels[level].filter(|_| held_back[level]) {
                self.levels[level] = self.levels[level].max(own.refilled(now));
            }
            is_whole_used_up |= held_back[level] && plan.levels[level].is_none();
            if let Some(whole) = plan.whole.filter(|_| is_whole_used_up) {
                self.whole[level] = self.whole[level].max(whole.refilled(now));
            }
        }
    }

    /// When nothing is left of the tenant's usage.
    #[inline]
    pub(super) fn full_at(&self) -> Time {
        self.levels.iter().fold(self.whole[Level::Sheddable], |latest, (_, &full_at)| latest.max(full_at))
    }

    /// Every bucket with its quota, in a fixed order.
    pub(super) fn update(&mut self, plan: &Plan, mut change: impl FnMut(Option<&Rate>, &mut Time)) {
        for level in Level::ALL {
            change(plan.whole.as_ref(), &mut self.whole[level]);
            change(plan.levels[level].as_ref(), &mut self.levels[level]);
        }
    }

    pub(super) fn carry_over(&mut self, new: &Plan, old: &Plan, now: Time) {
        for level in Level::ALL {
            self.whole[level] = Rate::carry_over(new.whole, old.whole, now, self.whole[level]);
            self.levels[level] =
                Rate::carry_over(new.levels[level], old.levels[level], now, self.levels[level]);
        }
    }
}

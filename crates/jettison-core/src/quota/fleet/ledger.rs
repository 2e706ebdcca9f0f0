//! The leader's books: every tenant's usage over the whole fleet, and the shares that follow from it.
//!
//! A level is held back once its bucket is empty. It may then use, over the next few exchanges, what
//! higher levels leave of the quota, plus what is in the bucket or minus what is owed. Its share is that
//! budget over its demand. Errors of chance and of delay end up in the bucket, and so are made up for.
//!
//! A flood does not get the whole bucket on top of its rate: it is held back with some of it in reserve.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use foldhash::fast::FixedState;

use super::board::{MOST_TENANTS, Share};
use super::{Board, Tally, varint};
use crate::quota::meter::{Meter, Plan, Rate};
use crate::quota::plans::Plans;
use crate::quota::table::{Entry, Table};
use crate::{Level, PerLevel, Time};

/// A share takes about two exchanges to show in the reports. Correcting errors faster than over this
/// many would make it swing.
const HORIZON: f64 = 5.0;
/// Exchanges over which demand is averaged.
const MEMORY: f64 = 8.0;
/// Exchanges that a new leader listens to before it writes a board.
const WARM_UP: f64 = 2.5;
/// Seconds of overdraft that are remembered, beyond two periods.
const MOST_DEBT: f64 = 10.0;
/// Seconds of a flood's excess that stay in its bucket, so that traffic just over the quota loses no burst.
const RESERVE: f64 = 0.2;
/// The most that stays there, as a part of one period or of one second. A flood is thus given a third of it.
const MOST_RESERVE: f64 = 0.68;
/// Holding back starts only at this reserve. It takes effect too late to touch a burst that fits the quota.
const FIRST_RESERVE: f64 = 0.5;
/// Requests that may come at once, however fast.
const LEAST_BURST: f64 = 20.0;
/// Seconds between saves. Usage that is gone by the next one is not saved.
const SAVE_GAP: f64 = 2.0;
const MOST_INSTANCES: usize = 65_536;

/// Sums that fade with time.
#[derive(Clone, Copy, Debug, Default)]
struct Traffic {
    asked: f32,
    admitted: f32,
    micros: f32,
}

#[derive(Clone, Copy, Debug, Default)]
struct Account {
    meter: Meter,
    traffic: PerLevel<Traffic>,
    /// The seconds that `traffic` covers, fading like it.
    seconds: f32,
    updated: Time,
    held_back: PerLevel<bool>,
}

#[derive(Debug)]
pub(super) struct Ledger {
    accounts: Table<Account>,
    over_quota: BTreeSet<u64>,
    /// When each instance last reported.
    instances: HashMap<u64, Time, FixedState>,
    /// Since when reports have come without a break, and when they were last read.
    listening: Option<(Time, Time)>,
    saved: Time,
    serial: u64,
}

/// The time that one review covers.
#[derive(Clone, Copy)]
struct Span {
    listening_since: Time,
    from: Time,
    to: Time,
    /// Seconds between exchanges.
    interval: f64,
}

impl Ledger {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            accounts: Table::new(seed),
            over_quota: BTreeSet::new(),
            instances: HashMap::default(),
            listening: None,
            saved: Time::ZERO,
            serial: seed,
        }
    }

    /// Books the reports, and gives the board that follows `last` once enough has been heard.
    pub(super) fn review<'a>(
        &mut self,
        now: Time,
        plans: &Plans,
        last: &Board,
        reports: impl Iterator<Item = &'a [u8]>,
    ) -> Option<Board> {
        let Some((listening_since, from)) = self.listening.filter(|&(_, read)| now - read < last.patience())
        else {
            // These reports cover an unknown time, and others were lost.
            self.resume(now, plans, last);
            return None;
        };
        self.listening = Some((listening_since, now));
        // A slow store stretches every exchange.
        let span =
            Span { listening_since, from, to: now, interval: last.interval().max(now - from).as_secs_f64() };
        reports.for_each(|report| self.book(span, plans, report));
        if now.seconds_since(listening_since) < WARM_UP * span.interval {
            return None;
        }
        let mut tenants = Vec::with_capacity(self.over_quota.len());
        self.over_quota.retain(|&tenant| {
            let mut entry = self.accounts.entry(from, tenant);
            entry.value.fade(span);
            let shares = entry.value.shares(span, plans.of(tenant));
            keep(&mut entry, span.to, span.interval);
            let is_over = shares.iter().any(|(_, share)| share.now < 1.0);
            tenants.extend(is_over.then_some((tenant, shares)));
            is_over
        });
        self.instances.retain(|_, heard| now - *heard < last.patience());
        self.serial = self.serial.wrapping_add(1);
        Some(Board { serial: self.serial, instances: self.instances.len() as u32, tenants })
    }

    fn book(&mut self, span: Span, plans: &Plans, report: &[u8]) {
        let listened = span.to.seconds_since(span.listening_since);
        let Some((instance, lines)) = Tally::decode(report, listened.max(2.0 * span.interval)) else {
            return;
        };
        if self.instances.len() < MOST_INSTANCES {
            self.instances.insert(instance, span.to);
        }
        for line in lines {
            let plan = plans.of(line.tenant);
            let mut entry = self.accounts.entry(span.from, line.tenant);
            let account = &mut *entry.value;
            account.fade(span);
            let traffic = &mut account.traffic[line.level];
            traffic.asked += line.asked as f32;
            traffic.admitted += line.used.requests as f32;
            traffic.micros += line.used.micros as f32;
            // The buckets were refilling while this was used.
            account.meter.charge(plan, span.from, line.level, line.used);
            let mut is_low = false;
            account.meter.update(plan, |rate, full_at| {
                is_low |=
                    rate.is_some_and(|rate| slack(rate, span.to, *full_at) < FIRST_RESERVE * second_of(rate));
            });
            if is_low && self.over_quota.len() < MOST_TENANTS {
                self.over_quota.insert(line.tenant);
            }
            keep(&mut entry, span.to, span.interval);
        }
    }

    /// Starts to listen. Instances have gone on holding tenants to their quota, so those have saved nothing.
    fn resume(&mut self, now: Time, plans: &Plans, last: &Board) {
        self.listening = Some((now, now));
        for (tenant, shares) in &last.tenants {
            let (plan, mut entry) = (plans.of(*tenant), self.accounts.entry(now, *tenant));
            entry.value.held_back = PerLevel::from_fn(|level| shares[level].now < 1.0);
            let least = plan.rates().map(second_of).fold(1.0, f64::min);
            entry.value.meter.exhaust(plan, now.plus_seconds(-MOST_RESERVE * least), entry.value.held_back);
            keep(&mut entry, now, last.interval().as_secs_f64());
            self.over_quota.insert(*tenant);
        }
    }

    pub(super) fn carry_over(&mut self, now: Time, new: &Plans, old: &Plans) {
        for (tenant, entry) in self.accounts.entries(now) {
            entry.value.meter.carry_over(new.of(tenant), old.of(tenant), now);
            *entry.until = entry.value.meter.full_at().max(*entry.until);
        }
    }

    /// The usage of quotas with long periods, as the milliseconds until each bucket is full.
    pub(super) fn save_if_due(&mut self, now: Time, plans: &Plans) -> Option<Vec<u8>> {
        let is_long = |rate: &Rate| rate.period as f64 * 1e-9 > SAVE_GAP;
        if now.seconds_since(self.saved) < SAVE_GAP || !plans.rates().any(is_long) {
            return None;
        }
        self.saved = now;
        let mut out = Vec::new();
        for (tenant, Entry { value: Account { meter, .. }, .. }) in self.accounts.entries(now) {
            if meter.full_at().seconds_since(now) > SAVE_GAP {
                varint::write_key(&mut out, tenant);
                meter.update(plans.of(tenant), |_, full_at| {
                    varint::write(&mut out, (*full_at - now).as_millis() as i64)
                });
            }
        }
        Some(out)
    }

    pub(super) fn restore(&mut self, now: Time, plans: &Plans, mut saved: &[u8], age: Duration) {
        while let Some(tenant) = varint::read_key(&mut saved) {
            let mut entry = self.accounts.entry(now, tenant);
            entry.value.meter.update(plans.of(tenant), |rate, full_at| {
                let left = varint::read(&mut saved).unwrap_or(0) as f64 * 1e-3 - age.as_secs_f64();
                if let Some(rate) = rate {
                    *full_at = now.plus_seconds(left).min(rate.refilled(now)).max(*full_at);
                }
            });
            keep(&mut entry, now, 0.0);
            if self.over_quota.len() < MOST_TENANTS {
                self.over_quota.insert(tenant);
            }
        }
    }
}

/// An account matters until its buckets are full and its demand has faded.
fn keep(entry: &mut Entry<'_, Account>, now: Time, interval: f64) {
    *entry.until = entry.value.meter.full_at().max(now).plus_seconds(MEMORY * interval);
}

impl Account {
    /// Brings the sums up to the end of `span`.
    fn fade(&mut self, span: Span) {
        if self.updated == span.to {
            return;
        }
        if self.updated <= span.listening_since {
            (self.traffic, self.seconds, self.updated) = (PerLevel::default(), 0.0, span.from);
        }
        let (elapsed, memory) = (span.to.seconds_since(self.updated), MEMORY * span.interval);
        let kept = (-elapsed / memory).exp() as f32;
        for level in Level::ALL {
            let Traffic { asked, admitted, micros } = &mut self.traffic[level];
            (*asked, *admitted, *micros) = (*asked * kept, *admitted * kept, *micros * kept);
        }
        self.seconds = self.seconds * kept + elapsed.min(memory) as f32;
        self.updated = span.to;
    }

    fn shares(&mut self, span: Span, plan: &Plan) -> PerLevel<Share> {
        self.meter.update(plan, |rate, full_at| {
            let most = rate.map_or(0.0, |rate| 2e-9 * rate.period as f64 + MOST_DEBT);
            *full_at = span.to.plus_seconds(most).min(*full_at);
        });
        let mut shares = PerLevel::from_fn(|_| Share::ALL);
        // What higher levels leave of the whole quota, as a part of it.
        let mut left = Share::ALL;
        for level in Level::ALL {
            let mut share = Share::ALL;
            if let Some(own) = &plan.levels[level] {
                share = self.share(span, level, own, self.meter.levels[level], Share::ALL);
            }
            if let Some(whole) = &plan.whole {
                let of_whole = match left.now {
                    // A higher level is being refused, so this one gets nothing.
                    f32::NEG_INFINITY => {
                        Share { now: 0.0, steady: fraction(left.steady, self.load(level, whole)) }
                    }
                    _ => self.share(span, level, whole, self.meter.whole[level], left),
                };
                share = Share { now: share.now.min(of_whole.now), steady: share.steady.min(of_whole.steady) };
                let load = self.load(level, whole);
                left.now = if of_whole.now < 1.0 { f32::NEG_INFINITY } else { left.now - share.now * load };
                left.steady = if of_whole.steady < 1.0 { 0.0 } else { left.steady - share.steady * load };
            }
            self.held_back[level] = share.now < 1.0;
            shares[level] = share;
        }
        shares
    }

    /// The level's share of a quota of which higher levels leave `left`.
    fn share(&self, span: Span, level: Level, rate: &Rate, full_at: Time, left: Share) -> Share {
        let (slack, load) = (slack(rate, span.to, full_at), self.load(level, rate));
        let beyond_least_burst = rate.period as f64 * 1e-9 - LEAST_BURST * self.load_of_one(level, rate);
        let reserve = (RESERVE * f64::from(load - left.now.max(0.0)))
            .min(MOST_RESERVE * second_of(rate))
            .min(beyond_least_burst)
            .max(0.0);
        if slack >= reserve.min(FIRST_RESERVE * second_of(rate)) && !self.held_back[level] {
            return Share::ALL;
        }
        let budget = left.now + ((slack - reserve) / (HORIZON * span.interval)) as f32;
        Share { now: fraction(budget, load), steady: fraction(left.steady, load) }
    }

    /// The part of a quota that the level would use if none of it were refused.
    fn load(&self, level: Level, rate: &Rate) -> f32 {
        self.traffic[level].asked / self.seconds.max(1e-3) * self.load_of_one(level, rate) as f32
    }

    /// The part of a quota that one request a second would use.
    fn load_of_one(&self, level: Level, rate: &Rate) -> f64 {
        let Traffic { admitted, micros, .. } = self.traffic[level];
        rate.load(1.0, if admitted > 1e-6 { (micros / admitted).max(0.0).into() } else { 0.0 })
    }
}

/// Seconds of allowance to spare.
fn slack(rate: &Rate, now: Time, full_at: Time) -> f64 {
    rate.slack(now, full_at) as f64 * 1e-9
}

/// A second, or the period if that is shorter.
fn second_of(rate: &Rate) -> f64 {
    (rate.period as f64 * 1e-9).min(1.0)
}

fn fraction(budget: f32, load: f32) -> f32 {
    if budget <= 0.0 { 0.0 } else { (budget / load).min(1.0) }
}

//! The circuit breaker: stop calling what is failing, and find out gently when it is back.
//!
//! It holds back only calls that the failures speak for. A failure at one level says nothing of higher
//! levels, and a call that ran out of time says nothing of calls that can wait longer. Those go on, and
//! widen the outage if they fail too.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Serialize;

use super::Advice;
use super::window::Window;
use crate::{Level, PerLevel, Time};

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BreakerState {
    /// All calls go.
    Closed,
    /// A few trial calls go.
    HalfOpen,
    /// No call like those that failed goes.
    Open,
}

/// A call's level and the time that it can wait, or the most of each that an outage holds back.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rank {
    pub(super) level: Level,
    pub(super) patience: Duration,
}

impl Rank {
    const HIGHEST: Self = Self { level: Level::CriticalPlus, patience: Duration::MAX };

    fn covers(self, call: Self) -> bool {
        call.level <= self.level && call.patience <= self.patience
    }

    fn max(self, other: Self) -> Self {
        Self { level: self.level.max(other.level), patience: self.patience.max(other.patience) }
    }
}

/// What an attempt shows of the destination's health.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Finding {
    Nothing,
    Healthy,
    Failing(Advice),
    /// It took longer than this call could wait.
    Slow(Advice),
    /// No connection could be made, which no call's content can cause.
    Down,
}

impl Finding {
    /// Whether it may be due to who called, or to what they asked.
    pub(super) fn may_be_the_callers(self) -> bool {
        matches!(self, Self::Failing(_) | Self::Slow(_))
    }

    /// The calls that a failure of `call` speaks for, and what the destination advised.
    fn failure(self, call: Rank) -> Option<(Rank, Advice)> {
        match self {
            Self::Nothing | Self::Healthy => None,
            Self::Failing(advice) => Some((Rank { patience: Duration::MAX, ..call }, advice)),
            // Inherited deadlines differ a little from call to call.
            Self::Slow(advice) => {
                Some((Rank { patience: call.patience.saturating_add(call.patience / 4), ..call }, advice))
            }
            Self::Down => Some((Rank::HIGHEST, Advice::None)),
        }
    }
}

/// Marks a trial call, by the number of its round of trials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Trial(NonZeroU32);

/// An attempt, as a breaker sees it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sent {
    pub(super) at: Time,
    pub(super) rank: Rank,
}

#[derive(Debug, Default)]
pub(super) struct Breaker {
    levels: PerLevel<Record>,
    connections: Record,
    outage: Option<Outage>,
    /// Calls sent before the last outage ended are no evidence of another.
    healed: Time,
    rounds: u32,
}

#[derive(Clone, Copy, Debug, Default)]
struct Record {
    recent: Window,
    streak: u32,
}

#[derive(Debug)]
struct Outage {
    holds: Rank,
    round: Trial,
    trials_from: Time,
    reopenings: usize,
    trying: u32,
    succeeded: u32,
}

impl Breaker {
    /// A closed breaker that starts from this one's recent counts.
    pub(super) fn offshoot(&self) -> Self {
        let levels = PerLevel::from_fn(|level| Record { streak: 0, ..self.levels[level] });
        Self { levels, healed: self.healed, ..Self::default() }
    }

    pub(super) fn state(&self, now: Time) -> BreakerState {
        match &self.outage {
            None => BreakerState::Closed,
            Some(outage) if now < outage.trials_from => BreakerState::Open,
            Some(_) => BreakerState::HalfOpen,
        }
    }

    /// Whether such a call could go only as a trial.
    pub(super) fn holds(&self, call: Rank) -> bool {
        self.outage.as_ref().is_some_and(|outage| outage.holds.covers(call))
    }

    /// Whether the last call at this level failed.
    pub(super) fn last_failed(&self, level: Level) -> bool {
        self.levels[level].streak > 0
    }

    pub(super) fn is_at_rest(&mut self, now: Time) -> bool {
        let is_clean = |record: &mut Record| record.streak == 0 && record.recent.is_clean(now);
        self.outage.is_none() && Level::ALL.into_iter().all(|level| is_clean(&mut self.levels[level]))
    }

    /// Reserves nothing, so a call that something else then refuses takes no trial with it.
    pub(super) fn allows(&self, now: Time, call: Rank, is_active: impl Fn(Level) -> bool) -> bool {
        self.outage.as_ref().filter(|outage| outage.holds.covers(call)).is_none_or(|outage| {
            let is_rival = |level: &Level| *level > call.level && *level <= outage.holds.level;
            let rivals = Level::ALL.into_iter().filter(is_rival).filter(|level| is_active(*level)).count();
            outage.trying + outage.succeeded < TRIALS
                && now >= outage.trials_from.plus_seconds(HEAD_START * rivals as f64)
        })
    }

    pub(super) fn enter(&mut self, call: Rank) -> Option<Trial> {
        let outage = self.outage.as_mut().filter(|outage| outage.holds.covers(call))?;
        outage.trying += 1;
        Some(outage.round)
    }

    pub(super) fn leave(
        &mut self,
        now: Time,
        sent: Sent,
        trial: Option<Trial>,
        finding: Finding,
        random: &mut fastrand::Rng,
    ) {
        let failure = finding.failure(sent.rank);
        if let Some(outage) = self.outage.as_mut().filter(|outage| trial == Some(outage.round)) {
            outage.trying -= 1;
            outage.succeeded += u32::from(finding == Finding::Healthy);
            if let Some((holds, advice)) = failure {
                let reopenings = outage.reopenings + 1;
                self.open(now, holds, reopenings, advice, random);
            } else if outage.succeeded == TRIALS {
                (self.outage, self.healed) = (None, now);
            }
        } else if finding == Finding::Healthy {
            self.succeeded(now, sent.rank.level, 1);
        } else if let Some((holds, advice)) = failure
            && sent.at >= self.healed
            && !self.holds(sent.rank)
        {
            let record =
                if finding == Finding::Down { &mut self.connections } else { &mut self.levels[holds.level] };
            if record.fails(now) {
                let holds = self.outage.as_ref().map_or(holds, |outage| outage.holds.max(holds));
                self.connections = Record::default();
                for level in Level::ALL.into_iter().filter(|level| *level <= holds.level) {
                    self.levels[level] = Record::default();
                }
                self.open(now, holds, 0, advice, random);
            }
        }
    }

    pub(super) fn succeeded(&mut self, now: Time, level: Level, calls: u32) {
        for record in [&mut self.levels[level], &mut self.connections] {
            record.recent.add_good(now, calls);
            record.streak = 0;
        }
    }

    fn open(
        &mut self,
        now: Time,
        holds: Rank,
        reopenings: usize,
        advice: Advice,
        random: &mut fastrand::Rng,
    ) {
        let reopenings = reopenings.min(OPEN_SECONDS.len() - 1);
        let half = OPEN_SECONDS[reopenings] / 2.0;
        let asked = advice.pause().min(LONGEST_ADVICE);
        let trials_from = now.plus_seconds(half.max(asked.as_secs_f64()) + half * random.f64());
        self.rounds = self.rounds.wrapping_add(1);
        let round = Trial(NonZeroU32::MIN.saturating_add(self.rounds));
        self.outage = Some(Outage { holds, round, trials_from, reopenings, trying: 0, succeeded: 0 });
    }
}

impl Record {
    /// Counts a failure, and says whether there are now enough to open on.
    fn fails(&mut self, now: Time) -> bool {
        self.recent.add_bad(now);
        self.streak += 1;
        let is_enough = self.recent.bad() >= RECENT_FAILURES || self.streak >= SHORT_STREAK;
        self.recent.bad() > self.recent.good && is_enough || self.streak >= LONG_STREAK
    }
}

//! A batch job: many calls that are each cheap to refuse, and one deadline for them all.
//!
//! The job follows a schedule that has nothing done after a fifth of its time and everything done after
//! four fifths. It rises a level when it is behind that schedule and would not catch up
//! at its present pace. Well ahead of the schedule, it steps down again.
//!
//! A step that is refused is repeated for as long as the job has time. One that fails may itself be the
//! cause, so it is given up when it has failed more often than the other steps make likely.

use std::time::Duration;

use super::{Cause, Setback};
use crate::average::Average;
use crate::{Level, Reason, Refusal, Time};

/// The shares of the job's time at which its schedule starts and ends.
const SCHEDULE: [f64; 2] = [0.2, 0.8];
/// The lead, as a share of all calls, at which a job that rose steps down.
const COMFORTABLE_LEAD: f64 = 0.1;
/// How often in its time a job reconsiders its level.
const REVIEWS: f64 = 25.0;
/// This many refusals in a row, over this share of the job's time, raise it even while it is on schedule.
const HOPELESS: (u32, f64) = (10, 0.2);
/// Seconds between calls after the first refusal, and at most.
const GAPS: [f64; 2] = [0.001, 1.0];
/// These settle where about one call in fourteen is refused, which is too few to start the throttle.
const SLOW_DOWN: f64 = 1.5;
const SPEED_UP: f64 = 0.97;
/// The fewest and the most failures after which a step is given up. The fewest open no breaker.
const TRIES: [f64; 2] = [4.0, 16.0];
/// The chance of giving up a sound step that is acceptable.
const BAD_LUCK: f64 = 1e-4;
/// Seconds that a step waits after its first failure, and at most. They double in between.
const BACKOFF: [f64; 2] = [0.1, 5.0];

/// One piece of a job's work, over all the calls that it takes.
#[derive(Debug, Default)]
pub struct Step {
    not_before: Time,
    /// The level that was told to wait for lack of room. A higher one need not.
    refused_at: Option<Level>,
    failures: u32,
}

/// One of a job's calls. Give it back to [`Job::end`].
#[derive(Debug)]
#[must_use]
pub struct JobCall {
    /// The level to send it at.
    pub level: Level,
    started: Time,
}

/// Decides when a job's calls go, and at which level.
#[derive(Debug)]
pub struct Job {
    started: Time,
    deadline: Time,
    calls: u64,
    done: u64,
    level: Level,
    ceiling: Level,
    /// Seconds between calls.
    gap: f64,
    next_call: Time,
    /// Calls sent before this say nothing about the present pace.
    pace_changed: Time,
    last_success: Time,
    refused_in_a_row: u32,
    /// The destination asked for no calls until then.
    paused_until: Time,
    /// The share of recent steps that failed at least once.
    failing: Average<32>,
    given_up_in_a_row: u32,
    period: Period,
}

/// What has happened since the last review.
#[derive(Debug)]
struct Period {
    started: Time,
    done: u64,
    was_refused: bool,
}

impl Job {
    /// A call that is told to wait should ask again this soon, since the pace or the level may have changed.
    pub const LONGEST_SLEEP: Duration = Duration::from_millis(250);

    /// A job that has `calls` calls to make by `deadline`, at levels up to `ceiling`.
    pub fn new(now: Time, deadline: Time, calls: u64, ceiling: Level) -> Self {
        Self {
            started: now,
            deadline,
            calls: calls.max(1),
            done: 0,
            level: Level::SheddablePlus.min(ceiling),
            ceiling,
            gap: 0.0,
            next_call: now,
            pace_changed: now,
            last_success: now,
            refused_in_a_row: 0,
            paused_until: now,
            failing: Average::default(),
            given_up_in_a_row: 0,
            period: Period { started: now, done: 0, was_refused: false },
        }
    }

    /// The level at which calls now go.
    pub fn level(&self) -> Level {
        self.level
    }

    /// How much longer `step` must wait before it is repeated.
    pub fn rest(&mut self, now: Time, step: &Step) -> Option<Duration> {
        let until = step.not_before.min(self.deadline);
        if now >= until {
            return None;
        }
        self.period.was_refused |= step.refused_at == Some(self.level);
        self.review(now);
        step.refused_at.is_none_or(|level| level >= self.level).then(|| until - now)
    }

    /// Starts a call. A refusal with `retry_after` says when to ask again; one without means that the
    /// job's deadline has passed.
    pub fn begin(&mut self, now: Time) -> Result<JobCall, Refusal> {
        if now >= self.deadline {
            return Err(Refusal::new(Reason::Deadline, self.level));
        }
        self.review(now);
        let due = self.next_call.max(self.paused_until);
        if now < due {
            let pause = due.min(self.deadline) - now;
            return Err(Refusal::new(Reason::Throttled, self.level).retry_after(pause));
        }
        // Timers are coarser than the gaps of a fast job, so a late call does not delay the next.
        self.next_call = self.next_call.max(now.plus_seconds(-2.0 * GAPS[0])).plus_seconds(self.gap);
        Ok(JobCall { level: self.level, started: now })
    }

    /// Notes how a call for `step` ended, and says whether the step is worth repeating.
    pub fn end(&mut self, now: Time, call: JobCall, step: &mut Step, setback: Option<Setback>) -> bool {
        let Some(Setback { cause, pause_ms }) = setback else {
            (self.last_success, self.refused_in_a_row, self.given_up_in_a_row) = (now, 0, 0);
            self.failing.add(f64::from(u8::from(step.failures > 0)));
            // Long gaps shrink faster, since each takes so long to try.
            self.gap *= SPEED_UP * (-self.gap).exp();
            self.skip();
            return false;
        };
        self.refused_in_a_row = self.refused_in_a_row.saturating_add(1);
        self.period.was_refused = true;
        if call.started >= self.pace_changed && (cause != Cause::Failure || step.failures == 0) {
            self.gap = (self.gap * SLOW_DOWN).clamp(GAPS[0], GAPS[1].min(self.review_seconds()).max(GAPS[0]));
            self.pace_changed = now + Duration::from_nanos(1);
        }
        let asked = now + Duration::from_millis(pause_ms.into());
        match cause {
            Cause::Overload => (step.not_before, step.refused_at) = (asked, Some(call.level)),
            Cause::Limit => self.paused_until = self.paused_until.max(asked),
            Cause::Failure => {
                step.failures += 1;
                if f64::from(step.failures) >= self.tries() || asked >= self.deadline {
                    (self.given_up_in_a_row, self.refused_in_a_row) = (self.given_up_in_a_row + 1, 0);
                    self.skip();
                    return false;
                }
                let backoff = (BACKOFF[0] * f64::from(step.failures - 1).exp2()).min(BACKOFF[1]);
                (step.not_before, step.refused_at) = (now.plus_seconds(backoff), None);
                self.paused_until = self.paused_until.max(asked);
            }
        }
        true
    }

    /// Counts a step as behind it, for one that is worth repeating and cannot be.
    pub fn skip(&mut self) {
        self.done += 1;
        self.period.done += 1;
    }

    /// When step after step is given up, the destination is the likelier cause.
    fn tries(&self) -> f64 {
        let plausible = BAD_LUCK.log(self.failing.get().unwrap_or(0.0).clamp(BAD_LUCK, 0.9));
        (plausible.max(TRIES[0]) * f64::from(self.given_up_in_a_row).exp2()).min(TRIES[1])
    }

    fn seconds(&self) -> f64 {
        self.deadline.seconds_since(self.started)
    }

    fn review_seconds(&self) -> f64 {
        self.seconds() / REVIEWS
    }

    fn review(&mut self, now: Time) {
        let period_seconds = now.seconds_since(self.period.started);
        if period_seconds < self.review_seconds() {
            return;
        }
        let [from, to] = SCHEDULE.map(|share| share * self.seconds());
        let elapsed = now.seconds_since(self.started);
        let lead = self.done as f64 / self.calls as f64 - ((elapsed - from) / (to - from)).clamp(0.0, 1.0);
        let reachable = self.period.done as f64 / period_seconds * (to - elapsed);
        let is_late = lead < 0.0 && reachable < self.calls.saturating_sub(self.done) as f64;
        let is_hopeless = self.refused_in_a_row >= HOPELESS.0
            && now.seconds_since(self.last_success) >= HOPELESS.1 * self.seconds();

        let mut levels =
            Level::ALL.into_iter().filter(|level| (Level::SheddablePlus..=self.ceiling).contains(level));
        // A job that is never refused may still be late from waiting in the destination's queue.
        let is_calling = self.period.was_refused || self.period.done > 0;
        if is_calling && is_late || self.period.was_refused && is_hopeless {
            if let Some(higher) = levels.rfind(|level| *level > self.level) {
                (self.level, self.gap, self.next_call, self.pace_changed) = (higher, 0.0, now, now);
            }
        } else if lead > COMFORTABLE_LEAD && self.period.done > 0 {
            self.level = levels.find(|level| *level < self.level).unwrap_or(self.level);
        }
        self.period = Period { started: now, done: 0, was_refused: false };
    }
}

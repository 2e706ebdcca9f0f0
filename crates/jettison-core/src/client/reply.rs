//! How an attempt ended, and what each ending is evidence of.

use std::time::Duration;

use super::breaker::Finding;
use crate::{Reason, Refusal, Time};

/// What a destination said about trying again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Advice {
    /// Nothing.
    #[default]
    None,
    /// Not before this pause.
    After(Duration),
    /// Do not.
    Never,
}

impl Advice {
    pub(super) fn pause(self) -> Duration {
        if let Self::After(pause) = self { pause } else { Duration::ZERO }
    }
}

/// Why a call came to nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// There was no room for it, whatever it asked for.
    Overload,
    /// Its caller is over a rate limit.
    Limit,
    /// Something failed, perhaps because of what it asked for.
    Failure,
}

/// A call that came to nothing for a reason that may pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setback {
    /// The reason.
    pub cause: Cause,
    /// The milliseconds that the destination asked its caller to wait.
    pub pause_ms: u32,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// A success, or an error that is the caller's own, such as a 404.
    Answered,
    /// Jettison refused it at the destination, which so did no work.
    Refused(Refusal),
    /// The destination is up, but a call of its own came to nothing and it has given up.
    Relayed(Cause),
    /// A 429 that is not Jettison's.
    Limited(Advice),
    /// A 502 or 503 that is not Jettison's, or a broken connection.
    Unavailable(Advice),
    /// No connection could be made, so no work was done.
    Unreachable,
    /// The destination reported an error that another attempt would meet too, such as a 500.
    Faulted,
    /// The destination said that time ran out.
    SaidTimeout(Advice),
    /// No answer came within the timeout that is set for this destination.
    TimedOut,
    /// The call's own deadline passed.
    OutOfTime,
    /// The caller left, or could not produce its request.
    Abandoned,
}

impl Reply {
    /// Whether it is certain that the destination did nothing.
    pub fn did_no_work(self) -> bool {
        matches!(self, Self::Refused(_) | Self::Unreachable)
    }

    /// What went wrong, if the same call may well succeed later.
    pub fn setback(self) -> Option<Setback> {
        let cause = match self {
            Self::Answered | Self::Faulted | Self::Abandoned => return None,
            Self::Refused(refusal) => match refusal.reason {
                Reason::Superseded => return None,
                Reason::Overload | Reason::Throttled | Reason::Breaker => Cause::Overload,
                Reason::Quota => Cause::Limit,
                Reason::Deadline => Cause::Failure,
            },
            Self::Relayed(cause) => cause,
            Self::Unreachable => Cause::Overload,
            Self::Limited(_) => Cause::Limit,
            Self::Unavailable(_) | Self::SaidTimeout(_) | Self::TimedOut | Self::OutOfTime => Cause::Failure,
        };
        Some(Setback { cause, pause_ms: self.advice().pause().as_millis().try_into().unwrap_or(u32::MAX) })
    }

    /// A caller chooses its deadline, so an error that the deadline caused is not the destination's.
    /// Servers report it in many ways (504, `CANCELLED`, a reset), and a little early.
    pub(super) fn blaming_deadline(self, started: Time, now: Time, deadline: Option<Time>) -> Self {
        let is_due =
            |deadline: Time| deadline - now <= ((deadline - started) / 5).max(Duration::from_millis(2));
        match self {
            Self::Unavailable(_) | Self::Faulted | Self::SaidTimeout(_) if deadline.is_some_and(is_due) => {
                Self::OutOfTime
            }
            _ => self,
        }
    }

    /// What the breaker learns from the reply alone.
    pub(super) fn finding(self) -> Finding {
        match self {
            Self::Answered => Finding::Healthy,
            Self::Limited(advice) | Self::Unavailable(advice) => Finding::Failing(advice),
            Self::Faulted | Self::TimedOut => Finding::Failing(Advice::None),
            // A server may refuse at once what it cannot finish by the call's deadline.
            Self::SaidTimeout(advice) => Finding::Slow(advice),
            Self::Unreachable => Finding::Down,
            Self::Refused(_) | Self::Relayed(_) | Self::OutOfTime | Self::Abandoned => Finding::Nothing,
        }
    }

    /// Whether the destination was heard from.
    pub(super) fn is_sign_of_life(self) -> bool {
        !matches!(self, Self::TimedOut | Self::OutOfTime | Self::Abandoned | Self::Unreachable)
    }

    pub(super) fn advice(self) -> Advice {
        match self {
            Self::Refused(Refusal { reason: Reason::Deadline | Reason::Superseded, .. }) => Advice::Never,
            Self::Refused(refusal) => refusal.retry_after.map_or(Advice::Never, Advice::After),
            Self::Limited(advice) | Self::Unavailable(advice) | Self::SaidTimeout(advice) => advice,
            Self::Unreachable | Self::TimedOut => Advice::None,
            Self::Answered | Self::Relayed(_) | Self::Faulted | Self::OutOfTime | Self::Abandoned => {
                Advice::Never
            }
        }
    }
}

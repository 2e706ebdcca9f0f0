//! How an attempt ended, and what each ending is evidence of.

use std::time::Duration;

use crate::{Reason, Time};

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

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// A success, or an error that is the caller's own, such as a 404.
    Answered,
    /// Jettison refused it at the destination, which so did no work.
    Refused(Reason, Advice),
    /// The destination is up, but a call of its own failed and it has given up.
    Relayed,
    /// A 429, 502 or 503 that is not Jettison's, or a broken connection.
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
        matches!(self, Self::Refused(..) | Self::Unreachable)
    }

    /// Whether the same call may well succeed later.
    pub fn is_passing(self) -> bool {
        !matches!(
            self,
            Self::Answered | Self::Faulted | Self::Abandoned | Self::Refused(Reason::Superseded, _)
        )
    }

    /// A caller chooses its deadline, so what the deadline causes must not count against the destination.
    /// Servers report it in many ways (504, `CANCELLED`, a reset), and a little early.
    #[inline]
    pub(super) fn blaming_deadline(self, started: Time, now: Time, deadline: Option<Time>) -> Self {
        let Some(deadline) = deadline.filter(|_| self.healthy() == Some(false)) else { return self };
        let margin = ((deadline - started) / 5).max(Duration::from_millis(2));
        let ran_out = matches!(self, Self::SaidTimeout(_)) || deadline - now <= margin;
        if ran_out && self != Self::Unreachable { Self::OutOfTime } else { self }
    }

    /// What the throttle learns, if anything.
    #[inline]
    pub(super) fn accepted(self) -> Option<bool> {
        match self {
            Self::Answered => Some(true),
            Self::Refused(Reason::Overload, _) => Some(false),
            _ => None,
        }
    }

    /// What the breaker learns, if anything.
    #[inline]
    pub(super) fn healthy(self) -> Option<bool> {
        match self {
            Self::Answered => Some(true),
            Self::Unavailable(_) | Self::Unreachable | Self::Faulted => Some(false),
            Self::SaidTimeout(_) | Self::TimedOut => Some(false),
            Self::Refused(..) | Self::Relayed | Self::OutOfTime | Self::Abandoned => None,
        }
    }

    /// Whether the destination was heard from.
    #[inline]
    pub(super) fn is_sign_of_life(self) -> bool {
        !matches!(self, Self::TimedOut | Self::OutOfTime | Self::Abandoned | Self::Unreachable)
    }

    pub(super) fn advice(self) -> Advice {
        match self {
            Self::Refused(Reason::Deadline | Reason::Superseded, _) => Advice::Never,
            Self::Refused(_, advice) | Self::Unavailable(advice) | Self::SaidTimeout(advice) => advice,
            Self::Unreachable | Self::TimedOut => Advice::None,
            Self::Answered | Self::Relayed | Self::Faulted | Self::OutOfTime | Self::Abandoned => {
                Advice::Never
            }
        }
    }
}

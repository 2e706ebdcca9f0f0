use std::fmt;

use serde::{Deserialize, Serialize};

/// A number that sums up a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    /// Percent of judged tasks answered in time.
    Served,
    /// Work that ended in a timely answer, as a percentage of the most that the service could have done.
    Goodput,
    /// 99th percentile of judged tasks' latency, over that of their pure service time.
    P99x,
    /// 99th percentile of judged tasks' latency beyond their service time.
    WaitMs,
    /// Median latency of the other served tasks, over their median service time.
    OthersP50x,
    /// Median time until a task that was not served knew it.
    RefusalMs,
    /// Percent of served best-effort tasks that were `sheddable`, not `sheddable_plus`.
    Inverted,
    /// Percent of all tasks that were left to time out.
    Unanswered,
    /// In a chain, retries that reached the last hop, as a percentage of the first attempts that did.
    RetryLoad,
    /// In a chain, the work that reached the last hop, over its capacity.
    ReachingX,
    /// In a chain, protected calls that a caller held back.
    ProtectedHeld,
    /// Jobs that missed their deadline.
    JobsLate,
    /// Jobs that rose in level.
    JobsRisen,
    /// In a drill, the 99th percentile of how late the first requests of tasks were sent.
    LagMs,
}

impl Figure {
    /// Whether `want` is a floor for this figure. For the others it is a ceiling.
    pub fn is_floor(self) -> bool {
        matches!(self, Self::Served | Self::Goodput)
    }

    /// What it measures, in a few words.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Served => "% of judged tasks answered in time",
            Self::Goodput => "useful work, as % of the most possible",
            Self::P99x => "p99 latency of judged tasks, over that of their service time",
            Self::WaitMs => "p99 of judged tasks' latency beyond service time",
            Self::OthersP50x => "median latency of the other tasks, over their service time",
            Self::RefusalMs => "median time until a task that was not served knew it",
            Self::Inverted => "% of served best-effort tasks that were of the lower level",
            Self::Unanswered => "% of tasks left to time out",
            Self::RetryLoad => "retries at the last hop, as % of first attempts",
            Self::ReachingX => "work that reached the last hop, over its capacity",
            Self::ProtectedHeld => "protected calls that a caller held back",
            Self::JobsLate => "jobs that missed their deadline",
            Self::JobsRisen => "jobs that rose in level",
            Self::LagMs => "p99 of how late the drill itself sent requests",
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

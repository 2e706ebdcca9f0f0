//! The terms in which a round is judged. Stretches are logs: 0.31 is latency 36% above its baseline.

use serde::Serialize;

use super::Demand;
use super::baseline::Reading;

/// The stretch to hold while saturated: enough that no worker idles.
pub(super) const TARGET: f32 = 0.31;
/// Below this there is no queue in the service.
pub(super) const CALM: f32 = 0.12;
/// Above this, small steps are too slow.
pub(super) const JUMP: f32 = 0.65;

/// Why the limit last moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LimitReason {
    /// It has not moved yet.
    Initial,
    /// The policy fixes or bounds it.
    Configured,
    /// Work was waiting and latency was near its baseline.
    RoomToGrow,
    /// The traffic never came near it, so it went back to what has been tested.
    Unused,
    /// Latency rose with the number in flight.
    Queueing,
    /// The service timed out or said that it is overloaded.
    OverloadReplies,
    /// It is briefly lower, to see whether latency follows.
    Probing,
    /// Latency did not follow a lower limit, so the service itself has changed.
    NewBaseline,
    /// Other gates seem to share the service, so it goes by the probes that all make together.
    Shared,
}

/// What a verdict means for the baseline.
#[derive(Clone, Copy, Debug)]
pub(super) enum Lesson {
    None,
    /// Nothing was queued, and latency agrees with the baseline.
    Refine,
    /// The same, from a routine probe: the baseline may have aged.
    Confirm,
    /// The baseline was wrong, and this reading is the new one.
    Replace(Reading),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Verdict {
    pub(super) limit: f32,
    pub(super) reason: LimitReason,
    pub(super) lesson: Lesson,
}

/// The circumstances of a reading.
#[derive(Clone, Copy, Debug)]
pub(super) struct Situation {
    pub(super) limit: f32,
    /// The lowest limit that the policy allows.
    pub(super) least: f32,
    /// The most that was in flight or waiting during the round, if the limit held anything back.
    pub(super) wanted: Option<f32>,
    pub(super) in_flight: f32,
    pub(super) work_waits: bool,
    /// Protected requests in flight or waiting, on average.
    pub(super) protected: f32,
    /// No better reading will come from this round.
    pub(super) exhausted: bool,
    /// Even a brief overshoot hurts: there is headroom, or the service refuses its excess.
    pub(super) delicate: bool,
    /// A higher level depends on idle workers.
    pub(super) headroom: bool,
    pub(super) demand: Demand,
    /// Where the baseline stands, and its standard error.
    pub(super) level: f32,
    pub(super) baseline_error: f32,
    /// Deviation of log latency.
    pub(super) spread: f32,
    /// Seconds that a request takes.
    pub(super) latency: f32,
}

impl Situation {
    pub(super) fn is_exact(&self, reading: &Reading) -> bool {
        self.exhausted || reading.is_exact()
    }

    /// Standard error of a reading's stretch, the baseline's own error included.
    pub(super) fn noise(&self, reading: &Reading) -> f32 {
        reading.error.hypot(self.baseline_error)
    }
}

/// By Little's law the service works on in-flight over stretch at once. This is the target above that,
/// or just at it where a short wait for everyone would explain the reading.
pub(super) fn knee(reading: &Reading) -> f32 {
    reading.in_flight * (TARGET - reading.stretch).max(-0.02 - reading.least_stretch).exp()
}

/// Why a stretched reading lowers the limit.
pub(super) fn cause(reading: &Reading) -> LimitReason {
    let mostly_replies = reading.extra_replies > 0.0 && reading.latency_shift() < reading.stretch / 2.0;
    if mostly_replies { LimitReason::OverloadReplies } else { LimitReason::Queueing }
}

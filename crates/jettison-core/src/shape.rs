//! Which route classes are streams, and how long an exchange that may be one keeps its slot.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Route classes whose shape is remembered. One that is pushed out is learned again.
const SHAPE_ENTRIES: usize = 4096;

/// What a route class's exchanges have been like. It is learned from the service's answers, because a
/// request does not show that it opens a gRPC stream, and a caller's word would be a way around the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Nothing has been seen.
    Unknown,
    /// A call that holds a slot until it is answered.
    Short,
    /// It holds a slot until it is answered, and needs a seat because the answer lasts.
    Long,
    /// It needs a seat, and holds no slot.
    Stream,
    /// It is taken for a stream because it stays silent, until the first short answer.
    Silent,
}

impl Shape {
    /// An answer that lasts this long is a long one.
    pub const LONG: Duration = Duration::from_secs(1);
    /// How long a call may keep its slot while it waits on its client or shows signs of being a stream.
    /// Above a scheduling hiccup, and short enough that a thousand slow clients pass in seconds.
    pub const STALL: Duration = Duration::from_millis(50);
    /// The same for a stream that is the work, which goes on while its client is slow.
    pub const WORK_STALL: Duration = Duration::from_secs(5);

    /// How long an exchange may be silent before it must trade its slot for a seat. `None` is for ever.
    #[inline]
    pub fn patience(self, hint: StreamHint) -> Option<Duration> {
        match (self, hint) {
            (Self::Short, _) | (Self::Long, StreamHint::None) => None,
            (Self::Stream | Self::Silent, _) => Some(Duration::ZERO),
            (Self::Unknown, StreamHint::Asked) => Some(Self::STALL),
            (Self::Unknown, StreamHint::None) => Some(10 * Self::LONG),
            // Under the 5 s that protected calls wait by default, so those queued behind are still served.
            (Self::Unknown, StreamHint::Possible) => Some(3 * Self::LONG),
            (Self::Long, _) => Some(Self::LONG),
        }
    }

    /// Whether a request must get a seat before it may start.
    #[inline]
    pub fn needs_seat(self, hint: StreamHint) -> bool {
        match self {
            Self::Unknown => hint == StreamHint::Asked,
            Self::Short => false,
            Self::Long | Self::Stream | Self::Silent => true,
        }
    }

    /// The shape once `evidence` is seen.
    #[inline]
    #[must_use]
    pub fn after(self, evidence: Evidence) -> Self {
        match (evidence, self) {
            (Evidence::ShortAnswer, _) => Self::Short,
            (Evidence::LongAnswer, _) => Self::Long,
            (Evidence::PlainHead, Self::Unknown | Self::Stream | Self::Silent) => Self::Short,
            // A class that also has short calls keeps its slots until each answer shows its kind.
            (Evidence::StreamHead, Self::Short | Self::Long) => Self::Long,
            (Evidence::StreamHead | Evidence::LastingMessages, _) => Self::Stream,
            (Evidence::OneMessage, Self::Unknown | Self::Silent) => Self::Short,
            (Evidence::QuickMessages, Self::Unknown | Self::Silent | Self::Short) => Self::Long,
            // A hung service is silent too, so silence counts only where the request hints at a stream.
            (Evidence::Silence(StreamHint::Possible | StreamHint::Asked), Self::Unknown) => Self::Silent,
            (Evidence::Overload, Self::Stream | Self::Silent) => Self::Unknown,
            (Evidence::NeverAnswered, Self::Silent) => Self::Unknown,
            _ => self,
        }
    }
}

/// What one exchange showed about its route class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// An ordinary answer began, and its length is not yet known.
    PlainHead,
    /// An ordinary answer was small, or ended soon.
    ShortAnswer,
    /// An ordinary answer lasted.
    LongAnswer,
    /// The answer is an upgrade or an event stream.
    StreamHead,
    /// A call ended with at most one message.
    OneMessage,
    /// A call ended soon, with several messages.
    QuickMessages,
    /// A call has sent several messages and lasts.
    LastingMessages,
    /// An exchange outlasted its patience.
    Silence(StreamHint),
    /// An exchange was given up before any answer. A class that never answers must not stay outside the limit.
    NeverAnswered,
    /// The service said that it is overloaded, which the limit hears only from calls that hold a slot.
    Overload,
}

/// What a request itself says about being a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamHint {
    /// Nothing.
    None,
    /// Its protocol has streams that look like calls, as gRPC does.
    Possible,
    /// It asks for one.
    Asked,
}

/// The shape of each route class, in a table of fixed size that is read without a lock.
#[derive(Debug)]
pub struct Shapes(Box<[AtomicU64]>);

impl Shapes {
    /// The low bits of an entry hold the shape, and the rest say whose it is.
    const SHAPE_BITS: u64 = 0b111;

    /// What was last learned about the class.
    #[inline]
    pub fn get(&self, route: u64) -> Shape {
        match self.entry(route).load(Relaxed) ^ (route & !Self::SHAPE_BITS) {
            1 => Shape::Short,
            2 => Shape::Long,
            3 => Shape::Stream,
            4 => Shape::Silent,
            _ => Shape::Unknown,
        }
    }

    /// Revises the class's shape. Of two revisions that race, either may stand.
    #[inline]
    pub fn learn(&self, route: u64, evidence: Evidence) {
        let before = self.get(route);
        let after = before.after(evidence);
        if after != before {
            self.entry(route).store(route & !Self::SHAPE_BITS | after as u64, Relaxed);
        }
    }

    #[inline]
    fn entry(&self, route: u64) -> &AtomicU64 {
        &self.0[(route % SHAPE_ENTRIES as u64) as usize]
    }
}

impl Default for Shapes {
    fn default() -> Self {
        Self((0..SHAPE_ENTRIES).map(|_| AtomicU64::new(0)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_does_not_inherit_the_shape_of_the_one_it_pushed_out() {
        let (shapes, route) = (Shapes::default(), 0xabcd_0123);
        let rival = route + SHAPE_ENTRIES as u64;
        shapes.learn(route, Evidence::StreamHead);
        assert_eq!((shapes.get(route), shapes.get(rival)), (Shape::Stream, Shape::Unknown));
        shapes.learn(rival, Evidence::ShortAnswer);
        assert_eq!((shapes.get(route), shapes.get(rival)), (Shape::Unknown, Shape::Short));
    }
}

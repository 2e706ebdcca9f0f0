//! What a buffer knows about an item.

use std::num::{NonZeroU32, NonZeroU64};

use crate::queue::{Key, Ranked, Standing, Weighted};
use crate::{Level, Time};

/// A [`Level`] as wide as a word.
///
/// Every `Option` and `Poll` around an item keeps its tag in this field. Were it one byte, each of them would
/// copy the item in uneven pieces, and the processor's stalls would double the cost of the buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LevelWord(Word);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
enum Word {
    Sheddable,
    SheddablePlus,
    Critical,
    CriticalPlus,
}

impl LevelWord {
    /// The level.
    #[inline]
    pub fn get(self) -> Level {
        match self.0 {
            Word::Sheddable => Level::Sheddable,
            Word::SheddablePlus => Level::SheddablePlus,
            Word::Critical => Level::Critical,
            Word::CriticalPlus => Level::CriticalPlus,
        }
    }
}

impl From<Level> for LevelWord {
    #[inline]
    fn from(level: Level) -> Self {
        Self(match level {
            Level::Sheddable => Word::Sheddable,
            Level::SheddablePlus => Word::SheddablePlus,
            Level::Critical => Word::Critical,
            Level::CriticalPlus => Word::CriticalPlus,
        })
    }
}

/// What decides an item's fate. It is copied with every item, so it is kept small.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Label {
    /// How much its loss matters.
    pub level: LevelWord,
    /// Whose item it is.
    pub tenant: u64,
    /// When it stops being worth delivering, or [`Time::NEVER`].
    pub deadline: Time,
    /// It supersedes waiting items of the same tenant that have the same key.
    pub key: Option<NonZeroU64>,
    /// How many items it stands for.
    pub weight: f64,
    /// Microseconds of a consumer's time that it is expected to take. `None` counts as a millisecond.
    pub cost_micros: Option<NonZeroU32>,
    /// How much of the bound it takes: 1, or its bytes. `u32::MAX` is too large for any buffer.
    pub size: u32,
}

impl Default for Label {
    #[inline]
    fn default() -> Self {
        let level = Level::default().into();
        Self { level, tenant: 0, deadline: Time::NEVER, key: None, weight: 1.0, cost_micros: None, size: 1 }
    }
}

impl Label {
    /// Like `==`, with no branch and no call.
    #[inline(always)]
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let Self { level, tenant, deadline, key, weight, cost_micros, size } = *self;
        (level == other.level)
            & (tenant == other.tenant)
            & (deadline == other.deadline)
            & (key == other.key)
            & (weight.to_bits() == other.weight.to_bits())
            & (cost_micros == other.cost_micros)
            & (size == other.size)
    }

    /// Reads the clock only if there is a deadline.
    #[inline]
    pub(super) fn has_expired(&self, now: impl FnOnce() -> Time) -> bool {
        self.deadline != Time::NEVER && self.deadline <= now()
    }
}

/// A value with its label.
#[derive(Clone, Debug, PartialEq)]
pub struct Labelled<T> {
    /// What the buffer looks at.
    pub label: Label,
    /// What it carries.
    pub value: T,
}

impl<T> Ranked for Labelled<T> {
    const ARRIVES_IN_ORDER: bool = true;

    #[inline]
    fn level(&self) -> Level {
        self.label.level.get()
    }

    #[inline]
    fn tenant(&self) -> u64 {
        self.label.tenant
    }

    #[inline]
    fn standing(&self) -> Standing {
        Standing { cost_band: (self.claim().ilog2() / 2) as i8, ..Standing::default() }
    }

    #[inline]
    fn expires(&self) -> Time {
        self.label.deadline
    }

    #[inline]
    fn key(&self) -> Option<Key> {
        self.label.key.map(|key| (self.label.tenant, 0, key.get()))
    }

    /// A consumer may stall before it has served anyone, so a backlog alone must mark a tenant as noisy.
    #[inline]
    fn claim(&self) -> u64 {
        self.label.cost_micros.map_or(1_000, |micros| micros.get().into())
    }

    #[inline]
    fn weight(&self) -> f64 {
        self.label.weight
    }
}

impl<T> Weighted for Labelled<T> {
    #[inline]
    fn set_weight(&mut self, weight: f64) {
        self.label.weight = weight;
    }
}

use std::fmt;
use std::ops::{Index, IndexMut};
use std::str::FromStr;

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// How much a request's failure matters. A greater level is more valuable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Often partly unavailable, now and then entirely.
    Sheddable,
    /// Sometimes partly unavailable; can be retried minutes or hours later.
    SheddablePlus,
    /// Failure is visible to users. The default for serving traffic.
    #[default]
    Critical,
    /// Failure does serious, visible harm.
    CriticalPlus,
}

impl Level {
    /// Every level, the most valuable first.
    pub const ALL: [Self; 4] = [Self::CriticalPlus, Self::Critical, Self::SheddablePlus, Self::Sheddable];

    /// The standard name, as written in headers and files.
    pub const fn name(self) -> &'static str {
        match self {
            Self::CriticalPlus => "critical_plus",
            Self::Critical => "critical",
            Self::SheddablePlus => "sheddable_plus",
            Self::Sheddable => "sheddable",
        }
    }

    /// Whether capacity is provisioned for this level. The other two levels are best-effort.
    #[inline]
    pub const fn is_protected(self) -> bool {
        matches!(self, Self::Critical | Self::CriticalPlus)
    }

    /// Reads a standard name in any letter case, with `-` or `_`.
    pub fn from_name(text: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|level| same_name(level.name().as_bytes(), text))
    }
}

/// Whether two level names are equal, ignoring letter case and the choice of `-` or `_`.
pub fn same_name(a: &[u8], b: &[u8]) -> bool {
    let fold = |byte: &u8| if *byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    a.len() == b.len() && (a == b || a.iter().map(fold).eq(b.iter().map(fold)))
}

/// The text names none of the four levels.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown level {0:?}; use critical_plus, critical, sheddable_plus or sheddable")]
pub struct UnknownLevel(String);

impl FromStr for Level {
    type Err = UnknownLevel;

    fn from_str(text: &str) -> Result<Self, UnknownLevel> {
        Self::from_name(text.trim().as_bytes()).ok_or_else(|| UnknownLevel(text.to_owned()))
    }
}

impl<'de> Deserialize<'de> for Level {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One value for each level, indexed by [`Level`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PerLevel<T>([T; 4]);

impl<T> PerLevel<T> {
    /// Makes each level's value.
    pub fn from_fn(mut make: impl FnMut(Level) -> T) -> Self {
        Self(std::array::from_fn(|index| make(Level::ALL[3 - index])))
    }

    /// Each level with its value, the most valuable first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Level, &T)> {
        Level::ALL.into_iter().map(|level| (level, &self[level]))
    }
}

impl<T> Index<Level> for PerLevel<T> {
    type Output = T;

    #[inline]
    fn index(&self, level: Level) -> &T {
        &self.0[level as usize]
    }
}

impl<T> IndexMut<Level> for PerLevel<T> {
    #[inline]
    fn index_mut(&mut self, level: Level) -> &mut T {
        &mut self.0[level as usize]
    }
}

impl<T: Serialize> Serialize for PerLevel<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(4))?;
        self.iter().try_for_each(|(level, value)| map.serialize_entry(level.name(), value))?;
        map.end()
    }
}

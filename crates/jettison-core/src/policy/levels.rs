use std::borrow::Cow;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::value;
use crate::{Level, PerLevel};

/// Settings for one level.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LevelPolicy {
    /// Your own name for the level. It works wherever a level is written. Default none.
    pub name: Option<String>,
    /// What users notice when this level is refused. It changes no decision. Default none.
    pub means: Option<String>,
    /// The share of this level's requests that may be shed, such as `20%` (0.2 in Rust). It sets the verdict
    /// and changes no decision. Default 0% for protected levels, 50% for `sheddable_plus`, 100% for `sheddable`.
    #[serde(deserialize_with = "value::optional_percentage")]
    #[schemars(with = "Option<String>")]
    pub may_lose: Option<f64>,
    /// The wait for a slot that 99% of admitted requests must stay within. It sets the verdict and changes
    /// no decision. Default 1 s for protected levels and 5 s for best-effort ones.
    #[serde(deserialize_with = "value::optional_duration")]
    #[schemars(with = "Option<String>")]
    pub may_wait: Option<Duration>,
    /// How long a request with no deadline may wait. Default 5 s for protected levels and 1 s for
    /// best-effort ones, or ten service times if that is longer.
    #[serde(deserialize_with = "value::optional_duration")]
    #[schemars(with = "Option<String>")]
    pub max_wait: Option<Duration>,
}

impl LevelPolicy {
    /// Without `max_wait`, a request may wait this many service times, if that is longer than usual.
    pub const WAIT_IN_SERVICE_TIMES: f64 = 10.0;

    /// Without `max_wait`, a request of this level may wait at least this many seconds.
    pub const fn usual_wait_seconds(level: Level) -> f64 {
        if level.is_protected() { 5.0 } else { 1.0 }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LevelTable {
    /// Failure does serious, visible harm.
    critical_plus: LevelPolicy,
    /// Failure is visible to users.
    critical: LevelPolicy,
    /// Sometimes partly unavailable; can be retried minutes or hours later.
    sheddable_plus: LevelPolicy,
    /// Often partly unavailable, now and then entirely.
    sheddable: LevelPolicy,
}

pub(super) fn table<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PerLevel<LevelPolicy>, D::Error> {
    let mut table = LevelTable::deserialize(deserializer)?;
    Ok(PerLevel::from_fn(|level| {
        std::mem::take(match level {
            Level::CriticalPlus => &mut table.critical_plus,
            Level::Critical => &mut table.critical,
            Level::SheddablePlus => &mut table.sheddable_plus,
            Level::Sheddable => &mut table.sheddable,
        })
    }))
}

/// A level's standard name, or the name that you gave it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(extend("examples" = Level::ALL))]
pub struct LevelName(Cow<'static, str>);

impl LevelName {
    /// The name as it was written.
    pub fn as_str(&self) -> &str {
        self.0.trim()
    }
}

impl Default for LevelName {
    fn default() -> Self {
        Level::default().into()
    }
}

impl From<Level> for LevelName {
    fn from(level: Level) -> Self {
        Self(level.name().into())
    }
}

impl From<&str> for LevelName {
    fn from(name: &str) -> Self {
        Self(name.to_owned().into())
    }
}

use schemars::JsonSchema;
use serde::Deserialize;

/// What counts as pressure on this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PressurePolicy {
    /// Refuses work, the lowest level first, while this process's own scheduler stays behind. Default true.
    pub scheduling_delay: bool,
}

impl Default for PressurePolicy {
    fn default() -> Self {
        Self { scheduling_delay: true }
    }
}

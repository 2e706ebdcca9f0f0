//! Every decision that Jettison makes, with no I/O and no clock: time and a random seed are passed in.
//!
//! Services use the `jettison` crate, which wraps this one for tokio and tower.

mod level;
pub mod policy;
mod refusal;
mod time;
mod work;

pub use level::{Level, PerLevel, UnknownLevel, same_name};
pub use policy::Policy;
pub use refusal::{Reason, Refusal};
pub use time::Time;
pub use work::{Outcome, Work};

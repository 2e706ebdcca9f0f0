//! Every decision that Jettison makes, with no I/O and no clock: time and a random seed are passed in.
//!
//! Services use the `jettison` crate, which wraps this one for tokio and tower.

mod allowance;
mod average;
mod budget;
pub mod buffer;
pub mod client;
mod gate;
mod hash;
mod level;
mod limit;
pub mod monitor;
pub mod policy;
pub mod pressure;
mod queue;
mod quota;
mod refusal;
mod seats;
mod shape;
mod time;
pub mod words;
mod work;

pub use allowance::Allowance;
pub use budget::{Judgement, LossBudget, Standing};
pub use gate::{Arrival, BulkheadSnapshot, Gate, GateSnapshot, Lease, LevelSnapshot, Permit, Refused};
pub use hash::{address_key, stable_hash};
pub use level::{Level, PerLevel, UnknownLevel, same_name};
pub use limit::LimitReason;
pub use policy::Policy;
pub use queue::Ticket;
pub use quota::{Quotas, Vouched, fleet};
pub use refusal::{Reason, Refusal, RequestQuota};
pub use seats::{Seats, SeatsSnapshot};
pub use shape::{Evidence, Shape, Shapes, StreamHint};
pub use time::Time;
pub use work::{Outcome, Work};

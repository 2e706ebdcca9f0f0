//! Overload protection for tower services.
//!
//! [`ServerLayer`] finds a service's capacity by itself, and when more work arrives than fits, refuses the
//! least valuable first. Handlers read what was decided from the [`Context`]. [`Gate`] does the same for
//! work that is not HTTP, and [`Admin`] shows what is happening.

mod admin;
pub mod buffer;
pub mod client;
mod clock;
mod context;
#[cfg(feature = "redis")]
mod fleet;
mod gate;
mod id;
pub mod monitor;
pub mod policy_file;
mod pressure;
pub mod routes;
mod server;
pub mod wire;

pub use admin::Admin;
#[cfg(feature = "metrics")]
pub use admin::Metrics;
pub use client::{ClientLayer, Job, at_level, spawn, with_timeout};
pub use clock::now;
pub use context::{Context, Scoped};
pub use gate::{Admit, Gate, Slot};
pub use id::Id;
pub use jettison_core::fleet::{FleetSnapshot, FleetState};
pub use jettison_core::{
    Allowance, BulkheadSnapshot, GateSnapshot, Judgement, Level, LevelSnapshot, LimitReason, LossBudget,
    Outcome, PerLevel, Policy, Reason, Refusal, Refused, RequestQuota, SeatsSnapshot, Standing, Time, Work,
    policy,
};
pub use pressure::{Pressure, Watching};
pub use server::{
    Cost, Peer, RequestBody, RequestCounts, ResponseBody, ResponseFuture, Server, ServerLayer, Sighting,
    Snapshot, StreamSeat,
};

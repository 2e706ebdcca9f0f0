//! The parts of a [`Snapshot`](crate::Snapshot) that describe the recent past.

pub use jettison_core::monitor::{
    Backlog, Demand, DependencyReport, Histogram, History, LevelRates, LevelReport, LimitChange, Point,
    RefusalExample, Report, RouteReport, Tally, TenantReport, Usage, Verdict,
};

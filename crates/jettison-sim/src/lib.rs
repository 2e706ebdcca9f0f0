//! Scenarios, modelled services and scoring. The real gate runs on virtual time, repeatably from a seed.

mod chain;
mod engine;
pub mod fleet;
mod scenario;
mod score;
mod service;
mod steps;
pub mod survey;

pub use chain::{BatchJob, Chain};
pub use engine::simulate;
pub use scenario::{Scenario, ScenarioError, Stream};
pub use score::{Ending, Figure, LevelRow, Report, Tally};
pub use steps::Steps;

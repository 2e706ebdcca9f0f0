//! Scenarios, modelled services and scoring. The real gate runs on virtual time, repeatably from a seed.

pub mod arrivals;
mod chain;
mod engine;
mod figure;
pub mod fleet;
mod live;
mod scenario;
mod schedule;
mod score;
mod service;
mod steps;
mod stream;
pub mod survey;
mod tally;
mod timeline;

pub use chain::{BatchJob, Chain};
pub use engine::simulate;
pub use figure::Figure;
pub use live::LiveScorer;
pub use scenario::{Scenario, ScenarioError};
pub use schedule::{Due, Schedule};
pub use score::Report;
pub use steps::Steps;
pub use stream::{RouteSettings, Stream};
pub use tally::{Ending, LevelRow, Tally};
pub use timeline::{Slice, Timeline};

//! The real gate against modelled services.

mod files;
mod limit;

use jettison_core::Policy;
use jettison_sim::{Report, Scenario, simulate};

fn scenario(text: &str) -> Scenario {
    Scenario::parse_all(text, "test").unwrap().remove("test").unwrap()
}

fn run(text: &str, seed: u64) -> Report {
    simulate(&scenario(text), Some(&Policy::default()), seed)
}

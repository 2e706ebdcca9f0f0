//! A chain of services, each of which calls the next through the real throttle, retries and breaker.
//!
//! The scenario's service and its gate are the last hop. The hops before it take no time of their own.

mod run;

use jettison_core::Level;
use serde::Deserialize;

pub(crate) use self::run::simulate;
use crate::Scenario;
use crate::scenario::within;

/// The services in front of the scenario's own.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chain {
    /// How many services a task passes, the last included.
    pub hops: usize,
    /// Batch jobs that start at the first hop at second 0.
    #[serde(default)]
    pub jobs: Vec<BatchJob>,
}

/// A job whose calls go down the chain.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatchJob {
    /// How many calls must succeed.
    pub calls: u32,
    /// The second by which they must.
    pub deadline: f64,
    /// The highest level that it may use.
    pub ceiling: Level,
    /// How many calls it makes at once.
    pub at_once: u32,
}

impl Chain {
    pub(crate) fn check(&self, scenario: &Scenario) -> Result<(), String> {
        within("chain.hops", self.hops as f64, 2.0, 20.0)?;
        for job in &self.jobs {
            within("a job's calls", job.calls.into(), 1.0, 1e7)?;
            within("a job's deadline", job.deadline, 0.001, scenario.seconds)?;
            within("a job's at_once", job.at_once.into(), 1.0, 1e4)?;
        }
        let is_plain =
            scenario.streams.iter().all(|stream| stream.calls == 1 && stream.retries == 0 && stream.deadline);
        if !is_plain
            || scenario.gates > 1
            || scenario.delay_ms.is_some()
            || scenario.first_chunks_ms.is_some()
        {
            return Err("a chain cannot have gates, delay_ms, first_chunks_ms, or a stream's calls, retries or deadline".into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use jettison_core::Policy;

    use crate::{Figure, Scenario, simulate};

    #[test]
    fn the_chain_scenarios_reach_what_they_want() {
        let mut scenarios = Scenario::parse_all(include_str!("chains.toml"), "").unwrap();
        let mut missed = Vec::new();
        for (name, scenario) in &scenarios {
            for seed in 1..=3 {
                let report = simulate(scenario, Some(&Policy::default()), seed);
                println!("{name} {seed} {:.2?}", report.figures);
                missed.extend(report.missed.iter().map(|figure| format!("{name} {seed} {figure}")));
            }
        }
        assert!(missed.is_empty(), "{missed:?}");

        let job = scenarios.get_mut("job-rises").unwrap();
        job.chain.as_mut().unwrap().jobs[0].ceiling = jettison_core::Level::SheddablePlus;
        assert_eq!(simulate(job, Some(&Policy::default()), 1).figures[&Figure::JobsLate], 1.0);
    }
}

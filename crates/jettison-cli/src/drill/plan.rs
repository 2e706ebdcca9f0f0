//! What a drill will send, and the bounds that it must keep before anything is sent.

use anyhow::{Context, ensure};
use jettison::Level;
use jettison_sim::{Scenario, Steps, Stream};

/// A longer drill is a soak test, which somebody should start again on purpose.
pub const MOST_SECONDS: f64 = 3600.0;

/// One level's part of `--mix`.
#[derive(Clone)]
pub struct Share {
    level: String,
    weight: f64,
}

impl Share {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let (level, weight) = text.split_once(['=', ':']).unwrap_or((text, "1"));
        let weight = weight.trim().trim_end_matches('%').parse().ok();
        let weight = weight.filter(|weight: &f64| weight.is_finite() && *weight >= 0.0);
        let weight = weight.context("expected shares such as critical=30,sheddable=70")?;
        Ok(Self { level: level.trim().into(), weight })
    }
}

/// A stream like `template` for each share, which together arrive at `rate`.
pub fn streams(mix: &[Share], rate: f64, template: &Stream) -> anyhow::Result<Vec<Stream>> {
    let total: f64 = mix.iter().map(|share| share.weight).sum();
    ensure!(total > 0.0 && total.is_finite(), "the shares of --mix must add up to more than nothing");
    let stream = |share: &Share| Stream {
        label: Some(share.level.as_str().into()),
        level: Level::default(),
        rate: Some(Steps::constant(rate * share.weight / total)),
        ..template.clone()
    };
    Ok(mix.iter().map(stream).collect())
}

/// Checks the bounds, and returns the highest rate that the scenario can reach.
pub fn check(scenario: &Scenario, max_rate: f64) -> anyhow::Result<f64> {
    let seconds = scenario.seconds;
    ensure!(seconds <= MOST_SECONDS, "a drill lasts at most an hour, and this one would last {seconds:.0} s");
    ensure!(scenario.chain.is_none(), "a drill cannot follow `chain`: point it at the first real service");
    let rate_at = |second: f64| -> f64 {
        let until = (second + 1.0).min(seconds);
        let tasks = |stream: &Stream| (stream.tasks(until) - stream.tasks(second)) * stream.most_calls();
        scenario.streams.iter().map(tasks).sum::<f64>() / seconds.min(1.0)
    };
    let peak = (0..seconds.ceil() as u32).map(|second| rate_at(second.into())).fold(0.0, f64::max).round();
    ensure!(
        peak <= max_rate,
        "this drill could send {peak} requests in a second, retries included, and --max-rate is {max_rate}"
    );
    Ok(peak)
}

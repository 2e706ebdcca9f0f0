//! Gives recorded arrival times to a scenario's streams.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use jettison_sim::Scenario;
use jettison_sim::arrivals::{Arrivals, Reading};

use super::{Setting, positive, text_of};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Replaying")]
pub struct Args {
    /// Take arrival times from a CSV file with a row for each request
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// The column of arrival times, by name or by number from 1
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    /// What the times are: s, ms, us, ns, days, or a pattern such as "%d/%m/%Y %H:%M:%S%.f"
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// Replay this many times faster
    #[arg(long, value_name = "TIMES", value_parser = positive)]
    speed: Option<f64>,
}

/// Reads `--replay` and each stream's `replay`, and returns notes that say what was read.
pub fn apply(scenario: &mut Scenario, setting: &Setting<'_>) -> anyhow::Result<Vec<String>> {
    let Args { replay, time_column, time_format, speed } = &setting.args.replaying;
    let reading =
        Reading { time_column: time_column.clone(), time_format: time_format.clone(), speed: *speed };
    let mut notes = Vec::new();
    let mut read = |file: &Path| {
        let arrivals = reading.read(&text_of(file)?, &setting.policy);
        let arrivals = arrivals.with_context(|| file.display().to_string())?;
        notes.push(format!("{}: {}", file.file_name().unwrap_or_default().display(), arrivals.summary));
        anyhow::Ok(arrivals)
    };
    let mut left_out = 0;
    for stream in &mut scenario.streams {
        let Some(file) = &stream.replay else { continue };
        let seconds: Vec<_> = read(file)?.rows.iter().map(|row| row.second).collect();
        left_out += seconds.iter().filter(|&&second| second >= scenario.seconds).count();
        stream.recorded = Some(seconds);
    }
    match replay {
        Some(file) => {
            deal(scenario, &read(file)?, setting.seed).with_context(|| file.display().to_string())?
        }
        None if left_out > 0 => {
            notes.push(format!("{left_out} arrivals come after `seconds`, and are left out"))
        }
        None => {}
    }
    ensure!(
        !notes.is_empty() || reading == Reading::default(),
        "there is no file to replay: add --replay FILE"
    );
    Ok(notes)
}

/// Each row goes to a stream, of its own level if it has one, in proportion to the streams' usual traffic.
fn deal(scenario: &mut Scenario, arrivals: &Arrivals, seed: u64) -> anyhow::Result<()> {
    ensure!(!scenario.streams.is_empty(), "the scenario has no streams to give these arrivals to");
    let weights: Vec<_> =
        scenario.streams.iter().map(|stream| stream.tasks(scenario.seconds.max(1.0))).collect();
    let (mut dealt, mut random) = (vec![Vec::new(); weights.len()], fastrand::Rng::with_seed(seed));
    for row in &arrivals.rows {
        let fits = |&index: &usize| row.level.is_none_or(|level| level == scenario.streams[index].level);
        // Streams with no rate of their own share equally.
        let weight = |index: usize| weights[index].max(f64::MIN_POSITIVE);
        let candidates = (0..weights.len()).filter(fits);
        let mut left = random.f64() * candidates.clone().map(weight).sum::<f64>();
        let chosen = candidates.clone().find(|&index| {
            left -= weight(index);
            left < 0.0
        });
        let chosen = chosen.or(candidates.into_iter().next_back()).with_context(|| {
            format!("it has {} requests, and no stream has that level", row.level.unwrap_or_default())
        })?;
        dealt[chosen].push(row.second);
    }
    for (stream, seconds) in scenario.streams.iter_mut().zip(dealt) {
        stream.recorded = Some(seconds);
    }
    scenario.seconds = arrivals.rows.last().map_or(0.0, |row| row.second).floor() + 1.0;
    scenario.score_from = 0.0;
    Ok(())
}

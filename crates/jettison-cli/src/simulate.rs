//! `jettison simulate`: runs scenarios through the real gate, on virtual time.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use jettison::policy_file;
use jettison_sim::{Report, Scenario};

use crate::check;

/// Arguments of `jettison simulate`.
#[derive(clap::Args)]
pub struct Args {
    /// A TOML file with one scenario, or a table for each of several
    scenario: PathBuf,
    /// The scenarios to run, if not all of them
    names: Vec<String>,
    /// The same seed gives the same result
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// A configuration file whose limit and waiting times the gate follows
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Run the service with no gate in front of it
    #[arg(long, conflicts_with = "config")]
    unprotected: bool,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
}

/// Fails if a scenario misses anything in its `want`.
pub fn run(args: Args) -> anyhow::Result<()> {
    let file = args.scenario.display();
    let text = std::fs::read_to_string(&args.scenario).with_context(|| format!("cannot read {file}"))?;
    let unnamed = args.scenario.file_stem().unwrap_or_default().to_string_lossy();
    let mut scenarios = Scenario::parse_all(&text, &unnamed).with_context(|| file.to_string())?;
    for name in &args.names {
        ensure!(scenarios.contains_key(name), "{file} has no scenario {name:?}, only {:?}", scenarios.keys());
    }
    scenarios.retain(|name, _| args.names.is_empty() || args.names.contains(name));
    let policy = args.config.map(policy_file::load).transpose().map_err(|error| check::render(&error))?;
    let policy = (!args.unprotected).then(|| policy.unwrap_or_default());

    let (mut reports, mut missed) = (serde_json::Map::new(), Vec::new());
    for (name, scenario) in &scenarios {
        let report = jettison_sim::simulate(scenario, policy.as_ref(), args.seed);
        missed.extend(report.missed.iter().map(|figure| format!("{figure} in {name:?}")));
        if args.json {
            reports.insert(name.clone(), serde_json::to_value(report)?);
        } else {
            crate::print(&describe(name, scenario, &report)?)?;
        }
    }
    if args.json {
        crate::print(&format!("{:#}\n", serde_json::Value::Object(reports)))?;
    }
    ensure!(missed.is_empty(), "wanted and not reached: {}", missed.join(", "));
    Ok(())
}

fn describe(name: &str, scenario: &Scenario, report: &Report) -> Result<String, std::fmt::Error> {
    let mut text = format!("== {}\n", name.escape_debug());
    if !scenario.about.is_empty() {
        writeln!(text, "{}", scenario.about.replace(char::is_control, " "))?;
    }
    writeln!(text, "\n{}", report.levels)?;
    for (figure, got) in &report.figures {
        write!(text, "{:14}{got:10.2}", figure.to_string())?;
        if let Some(want) = scenario.want.get(figure) {
            let bound = if figure.is_floor() { "at least" } else { "at most" };
            write!(
                text,
                "   {} {bound} {want}",
                if report.missed.contains(figure) { "MISSED:" } else { "met:" }
            )?;
        }
        writeln!(text)?;
    }
    let mut limits: Vec<_> = report.limits.iter().map(|&(_, limit)| limit).collect();
    limits.sort_unstable();
    if let [lowest, .., highest] = limits[..] {
        writeln!(text, "{:14}{:10}   median, from {lowest} to {highest}", "limit", limits[limits.len() / 2])?;
    }
    writeln!(text)?;
    Ok(text)
}

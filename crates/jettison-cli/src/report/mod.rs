//! What `simulate`, `drill` and `demo` report: tables on a terminal, JSON, and one HTML file.

mod html;
mod run;
mod table;

use std::fs::File;
use std::path::PathBuf;

use anyhow::Context;
use jettison::Standing;
use jettison_page::words::{number, percent};
use jettison_sim::{Figure, Scenario};
use serde::Serialize;

pub use self::run::Run;

/// The arguments that choose a report's form.
#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Report")]
pub struct Output {
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    /// Also write a report with charts, as one file that loads nothing else
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// One scenario and what came of it.
pub struct Rehearsal {
    pub name: String,
    pub scenario: Scenario,
    /// The run that is judged, and then the one without protection if there is a comparison.
    pub runs: Vec<Run>,
    /// What the reader should know before trusting the figures.
    pub notes: Vec<String>,
}

impl Output {
    /// Fails now, and not after the run, if the report cannot be written.
    pub fn prepare(&self) -> anyhow::Result<()> {
        let Some(path) = &self.html else { return Ok(()) };
        let opened = File::options().append(true).create(true).open(path);
        opened.map(drop).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Prints text for people, unless JSON was asked for.
    pub fn say(&self, text: &str) -> anyhow::Result<()> {
        if self.json { Ok(()) } else { crate::print(text) }
    }

    pub fn show(&self, rehearsal: &Rehearsal) -> anyhow::Result<()> {
        self.say(&table::rehearsal(rehearsal))
    }

    /// Writes the forms that need the whole result. `by_name` puts each scenario's JSON under its name.
    pub fn finish(&self, title: &str, rehearsals: &[Rehearsal], by_name: bool) -> anyhow::Result<()> {
        if self.json {
            let json = match rehearsals {
                [only] if !by_name => only.json()?,
                _ => rehearsals.iter().map(|it| Ok((&it.name, it.json()?))).collect::<anyhow::Result<_>>()?,
            };
            crate::print(&format!("{json:#}\n"))?;
        }
        let Some(path) = &self.html else { return Ok(()) };
        std::fs::write(path, html::page(title, rehearsals))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

impl Rehearsal {
    pub fn new(name: String, scenario: Scenario) -> Self {
        Self { name, scenario, runs: Vec::new(), notes: Vec::new() }
    }

    /// The figures of `want` that the judged run did not reach.
    pub fn missed(&self) -> Vec<String> {
        self.runs[0].report.missed.iter().map(|figure| format!("{figure} in {:?}", self.name)).collect()
    }

    pub fn standing(&self) -> Standing {
        let run = &self.runs[0];
        if run.report.missed.is_empty() { run.standing() } else { Standing::Investigate }
    }

    /// The outcome in a sentence or two.
    pub fn verdict(&self) -> String {
        let protected = self.runs[0].served(true).is_some();
        let kind = if protected { "Protected" } else { "Best-effort" };
        let served = match self
            .runs
            .iter()
            .filter_map(|run| run.served(protected))
            .map(percent)
            .collect::<Vec<_>>()[..]
        {
            [ref with, ref without] => {
                format!("{kind} requests served: {without} without Jettison, {with} with it.")
            }
            [ref only] => format!("{kind} requests served: {only}."),
            _ => return "No request was scored.".into(),
        };
        let judged = self.runs[0].rows().filter(|(level, _)| level.is_protected() == protected);
        let served = match judged.map(|(_, row)| row.excused).sum::<u64>() {
            0 => served,
            excused => {
                format!("{served} Over quota or superseded, which is no loss: {}.", number(excused as f64))
            }
        };
        let budgets = match self.runs[0].broken_budgets() {
            broken if broken.is_empty() => "Every loss budget held.".into(),
            broken => format!("Over budget: {}.", broken.join("; ")),
        };
        match self.runs[0].report.missed.iter().map(Figure::to_string).collect::<Vec<_>>() {
            missed if missed.is_empty() => format!("{served} {budgets}"),
            missed => format!("{served} {budgets} Wanted and not reached: {}.", missed.join(", ")),
        }
    }

    /// Every figure that was measured or is wanted.
    fn figures(&self) -> Vec<Figure> {
        let measured = self.runs.iter().flat_map(|run| run.report.figures.keys());
        let mut figures: Vec<_> = measured.chain(self.scenario.want.keys()).copied().collect();
        figures.sort_unstable();
        figures.dedup();
        figures
    }

    /// How the judged run stands against the scenario's `want` for `figure`.
    fn want(&self, figure: Figure) -> Option<String> {
        let (want, report) = (self.scenario.want.get(&figure)?, &self.runs[0].report);
        let word = match (report.missed.contains(&figure), report.figures.contains_key(&figure)) {
            (true, _) => "MISSED",
            (false, true) => "met",
            (false, false) => "not measured",
        };
        Some(format!("{word}: {} {want}", if figure.is_floor() { "at least" } else { "at most" }))
    }

    fn json(&self) -> anyhow::Result<serde_json::Value> {
        #[derive(Serialize)]
        struct Json<'a> {
            #[serde(flatten)]
            judged: &'a Run,
            unprotected: Option<&'a Run>,
            standing: Standing,
            verdict: String,
            notes: &'a [String],
        }
        let (judged, unprotected, notes) = (&self.runs[0], self.runs.get(1), &self.notes[..]);
        Ok(serde_json::to_value(Json {
            judged,
            unprotected,
            standing: self.standing(),
            verdict: self.verdict(),
            notes,
        })?)
    }
}

//! `jettison simulate`: runs scenarios through the real gate, on virtual time.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use http::Uri;
use jettison::Policy;
use jettison_sim::Scenario;

use crate::report::{Output, Rehearsal, Run};
use crate::scenarios::{self, Setting};

/// With no gate the whole excess queues, at about 200 bytes a call.
const MOST_COMPARED_CALLS: f64 = 5e6;

/// Arguments of `jettison simulate`.
#[derive(clap::Args)]
pub struct Args {
    /// A TOML file with one scenario, or a table for each of several
    scenario: PathBuf,
    /// The scenarios to run, if not all of them
    names: Vec<String>,
    /// Run only with the gate, and skip the comparison
    #[arg(long)]
    protected: bool,
    /// Run only with no gate in front of the service
    #[arg(long, conflicts_with = "protected")]
    unprotected: bool,
    #[command(flatten)]
    setting: scenarios::Args,
    #[command(flatten)]
    output: Output,
}

/// Fails if a scenario misses anything in its `want`.
pub fn run(args: Args) -> anyhow::Result<()> {
    let setting = args.setting.load()?;
    let prepare = |(name, scenario): (String, Scenario)| {
        ensure!(
            !scenario.cost_ms.is_empty(),
            "scenario {name:?} needs each path's service time, such as cost_ms = {{ \"/\" = 20 }}"
        );
        setting.prepare(name, scenario, &Uri::default())
    };
    let rehearsals = scenarios::read(&args.scenario, &args.names)?.into_iter().map(prepare);
    let mut rehearsals = rehearsals
        .collect::<anyhow::Result<Vec<_>>>()
        .with_context(|| args.scenario.display().to_string())?;
    args.output.prepare()?;
    for rehearsal in &mut rehearsals {
        args.simulate(rehearsal, &setting);
        args.output.show(rehearsal)?;
    }
    args.output.finish("Jettison simulation", &rehearsals, true)?;
    let missed: Vec<_> = rehearsals.iter().flat_map(Rehearsal::missed).collect();
    ensure!(missed.is_empty(), "wanted and not reached: {}", missed.join(", "));
    Ok(())
}

impl Args {
    fn simulate(&self, rehearsal: &mut Rehearsal, Setting { policy, seed, .. }: &Setting) {
        let Rehearsal { scenario, runs, notes, .. } = rehearsal;
        let run = |title, gate| Run::new(title, jettison_sim::simulate(scenario, gate, *seed), policy);
        if !self.unprotected {
            runs.push(run("With Jettison", Some(policy)));
            notes.extend(unmodelled(policy));
        }
        if self.unprotected || (!self.protected && scenario.most_calls() <= MOST_COMPARED_CALLS) {
            runs.push(run("Without Jettison", None));
        } else if !self.protected {
            notes.push("too large to compare by default; --unprotected runs it with no gate".into());
        }
    }
}

/// Settings that would change the outcome in a real service, and that the simulator does not follow.
fn unmodelled(policy: &Policy) -> impl Iterator<Item = String> {
    [
        (policy.shadow, "`shadow` is ignored: this is what the gate does once it is turned on"),
        (policy.fleet.store.is_some(), "`fleet` is ignored: each gate keeps its own quotas"),
        (
            policy.routes.iter().any(|route| route.supersede_by.is_some()),
            "`supersede_by` is ignored: no simulated request replaces another",
        ),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, note)| note.into())
}

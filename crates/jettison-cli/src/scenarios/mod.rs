//! Reads scenarios for `simulate` and `drill`, and fits them to the user's policy and recorded traffic.

mod replay;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use http::{HeaderMap, Method, Uri};
use jettison::routes::Routes;
use jettison::{Policy, policy_file};
use jettison_sim::{RouteSettings, Scenario, Stream};

use crate::check;
use crate::report::Rehearsal;

/// The arguments that `simulate` and `drill` share.
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The configuration file to follow: its limit, levels, routes, tenants and loss budgets
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The same seed gives the same arrivals
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    replaying: replay::Args,
}

/// What every scenario of one command is run under.
pub struct Setting<'a> {
    pub policy: Policy,
    pub seed: u64,
    args: &'a Args,
}

impl Args {
    pub fn load(&self) -> anyhow::Result<Setting<'_>> {
        let policy = self.config.as_ref().map(policy_file::load).transpose();
        let policy = policy.map_err(|error| check::render(&error))?.unwrap_or_default();
        Ok(Setting { policy, seed: self.seed, args: self })
    }
}

/// The file's scenarios with these names, or all of them, not yet checked.
pub fn read(path: &Path, names: &[String]) -> anyhow::Result<BTreeMap<String, Scenario>> {
    let file = path.display();
    let unnamed = path.file_stem().unwrap_or_default().to_string_lossy();
    let mut scenarios =
        Scenario::parse_unchecked(&text_of(path)?, &unnamed).with_context(|| file.to_string())?;
    for name in names {
        ensure!(scenarios.contains_key(name), "{file} has no scenario {name:?}, only {:?}", scenarios.keys());
    }
    scenarios.retain(|name, _| names.is_empty() || names.contains(name));
    let streams = scenarios.values_mut().flat_map(|scenario| &mut scenario.streams);
    for replay in streams.filter_map(|stream| stream.replay.as_mut()) {
        *replay = path.parent().unwrap_or(Path::new("")).join(&replay);
    }
    Ok(scenarios)
}

impl Setting<'_> {
    /// Makes a scenario ready to run. `url` stands in for the streams that have no path.
    pub fn prepare(&self, name: String, scenario: Scenario, url: &Uri) -> anyhow::Result<Rehearsal> {
        let mut rehearsal = Rehearsal::new(name, scenario);
        let Rehearsal { name, scenario, notes, .. } = &mut rehearsal;
        self.follow_routes(scenario, url).with_context(|| format!("scenario {name:?}"))?;
        *notes = replay::apply(scenario, self)?;
        scenario.settle(name, &self.policy)?;
        Ok(rehearsal)
    }

    fn follow_routes(&self, scenario: &mut Scenario, url: &Uri) -> anyhow::Result<()> {
        let routes = Routes::new(&self.policy);
        for index in 0..scenario.streams.len() {
            let path = scenario.path_of(&scenario.streams[index]).filter(|path| path.starts_with('/'));
            let uri = path.and_then(|path| path.parse().ok()).unwrap_or_else(|| url.clone());
            let stream = &mut scenario.streams[index];
            let found = routes.find(&method_of(stream)?, &uri, &HeaderMap::new());
            stream.route = RouteSettings {
                class: found.route.index.map(|_| found.class),
                timeout: found.route.timeout,
                cost: found.route.cost,
                bulkhead: found.route.bulkhead,
            };
            stream.level = found.route.level;
            stream.resolve_label(&self.policy).map_err(anyhow::Error::msg)?;
        }
        Ok(())
    }
}

pub fn method_of(stream: &Stream) -> anyhow::Result<Method> {
    let Some(name) = &stream.method else { return Ok(Method::GET) };
    name.to_ascii_uppercase().parse().with_context(|| format!("{name:?}"))
}

/// Reads a flag's number, which may be written as a rate: `2000`, `2,000`, `2000/s`.
pub fn positive(text: &str) -> anyhow::Result<f64> {
    let text = text.trim().trim_end_matches("/s");
    let is_grouped = !text.starts_with('0') && text.split(',').skip(1).all(|group| group.len() == 3);
    let number = text.replace([',', '_'], "").parse().ok().filter(|_| is_grouped || !text.contains(','));
    number
        .filter(|number| (1e-9..=1e12).contains(number))
        .context("expected a number above 0, such as 2000 or 0.5")
}

/// A byte-order mark decides the encoding. Bytes that are not text cannot be part of a time or a key.
fn text_of(path: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

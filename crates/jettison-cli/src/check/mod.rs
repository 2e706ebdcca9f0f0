//! `jettison check`: finds the mistakes in a configuration file, or says what the file will do.

mod buffers;
mod render;
mod summary;

use std::fs::File;
use std::path::PathBuf;

use anyhow::Context;
use jettison::policy::{Mistake, Policy};
use jettison::policy_file;

pub use self::render::render;
use crate::print;
use crate::proxy::Settings;

/// Arguments of `jettison check`.
#[derive(clap::Args)]
pub struct Args {
    /// The TOML file to check
    #[arg(required_unless_present = "schema")]
    file: Option<PathBuf>,
    /// Print the file format's JSON Schema instead
    #[arg(long, conflicts_with = "file")]
    schema: bool,
}

/// Checks the file without opening any port or connection.
pub fn run(args: Args) -> anyhow::Result<()> {
    let Some(file) = args.file else { return print(&format!("{:#}\n", policy_file::json_schema())) };
    let policy = policy_file::load_with(&file, unreadable_files).map_err(|error| render(&error))?;
    if policy.upstream.is_some() {
        Settings::new(&policy).with_context(|| format!("the proxy cannot start with {}", file.display()))?;
    }
    print(&format!("{} is valid.\n{}", file.display(), summary::of(&policy)))
}

fn unreadable_files(policy: &Policy) -> Vec<Mistake> {
    let files = [
        (["tls", "cert"], policy.tls.as_ref().map(|tls| &tls.cert)),
        (["tls", "key"], policy.tls.as_ref().map(|tls| &tls.key)),
        (["upstream_tls", "ca"], policy.upstream_tls.ca.as_ref()),
        (["fleet", "ca"], policy.fleet.ca.as_ref()),
    ];
    let mistakes = files.into_iter().filter_map(|(keys, file)| {
        let error = File::open(file?).err()?;
        let message = format!("cannot be read: {error}; a relative path starts at this file's folder");
        Some(Mistake::new(keys.map(Into::into).into(), message))
    });
    mistakes.collect()
}

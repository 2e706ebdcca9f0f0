//! `jettison proxy`: the server layer in front of a service in any language.

/// Flags of `jettison proxy`.
#[derive(clap::Args)]
pub struct Args {}

/// Runs the proxy until it is told to stop.
pub fn run(_args: Args) -> anyhow::Result<()> {
    anyhow::bail!("this build has no proxy yet")
}

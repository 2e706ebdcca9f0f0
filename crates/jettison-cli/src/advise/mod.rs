//! `jettison advise`: walks from a few facts about an overload to the response that fits it.

mod advice;
mod answers;
mod decision;
mod interview;
mod snippets;
#[cfg(test)]
mod tests;
mod text;

use self::advice::Advice;
use self::answers::{Lasts, Listed, yes_or_no};
use self::interview::Interview;
use crate::scenarios::positive;

/// Arguments of `jettison advise`. On a terminal, whatever they leave open is asked.
#[derive(clap::Args, Default)]
pub struct Args {
    /// Is one dependency failing, and not the whole system?
    #[arg(long, value_name = "yes|no", value_parser = yes_or_no)]
    one_dependency: Option<bool>,
    /// Items a second that arrive during the overload
    #[arg(long, value_name = "RATE", value_parser = positive)]
    arrival: Option<f64>,
    /// Items a second that the service can finish
    #[arg(long, value_name = "RATE", value_parser = positive)]
    service: Option<f64>,
    /// How long the overload lasts: 3s, 2h, forever
    #[arg(long, value_name = "TIME", value_parser = Lasts::parse)]
    lasts: Option<Lasts>,
    /// Can the source slow down and keep its work, as a log or a queue can?
    #[arg(long, value_name = "yes|no", value_parser = yes_or_no)]
    source_can_wait: Option<bool>,
    /// Can work be refused before any of it is done?
    #[arg(long, value_name = "yes|no", value_parser = yes_or_no)]
    can_refuse: Option<bool>,
    /// Do several flows or tenants share the same workers?
    #[arg(long, value_name = "yes|no", value_parser = yes_or_no)]
    shared_workers: Option<bool>,
    /// A buffer that you have, and what it does when full: block, fail, drop-newest, drop-oldest, sample,
    /// shed, unbounded or dont-know. Repeat it, or give "none"
    #[arg(long = "buffer", value_name = "NAME=POLICY", value_parser = Listed::parse)]
    buffers: Vec<Listed>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

/// Prints the advice.
pub fn run(args: Args) -> anyhow::Result<()> {
    let advice = Advice::of(&decision::walk(&args, &mut Interview::on_terminal())?);
    crate::print(&if args.json { serde_json::to_string_pretty(&advice)? + "\n" } else { text::of(&advice) })
}

//! The `jettison` binary: one module per command.

mod advise;
mod check;
mod demo;
mod drill;
mod proxy;
mod report;
mod scenarios;
mod simulate;
mod target;
mod trace;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Overload protection that finds a service's capacity by itself and gives up the least valuable work first.
#[derive(Parser)]
#[command(name = "jettison", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Overload a small real service, first bare and then through the proxy
    Demo(demo::Args),
    /// Protect a service by standing in front of it
    Proxy(proxy::Args),
    /// Find the mistakes in a configuration file, and list its routes and buffers
    Check(check::Args),
    /// Choose a response to overload, by questions or by flags
    Advise(advise::Args),
    /// Run scenarios through the real gate on virtual time, and compare with no protection
    Simulate(simulate::Args),
    /// Send traffic of mixed levels at your own service, and hold it to its loss budgets
    Drill(Box<drill::Args>),
    /// Show what level and time left each hop sees, and where either is lost
    Trace(trace::Args),
    /// Print a script that completes these commands in your shell
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let result: anyhow::Result<()> = match Cli::parse().command {
        Command::Proxy(args) => proxy::run(args),
        Command::Trace(args) => trace::run(args),
        Command::Check(args) => check::run(args),
        Command::Demo(args) => demo::run(args),
        Command::Advise(args) => advise::run(args),
        Command::Drill(args) => drill::run(*args),
        Command::Completions { shell } => completions(shell),
        Command::Simulate(args) => simulate::run(args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "jettison", &mut script);
    print(&String::from_utf8(script)?)
}

/// A reader that leaves early, as `head` does, is no failure.
fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

//! The `jettison` binary: one module per command.

mod check;
mod demo;
mod proxy;
mod simulate;
mod trace;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    Demo,
    /// Protect a service by standing in front of it
    Proxy(proxy::Args),
    /// Find the mistakes in a configuration file, and list its routes and buffers
    Check(check::Args),
    /// Run scenarios through the real gate, on virtual time
    Simulate(simulate::Args),
    /// Show what level and time left each hop sees, and where either is lost
    Trace(trace::Args),
}

fn main() -> ExitCode {
    let result: anyhow::Result<()> = match Cli::parse().command {
        Command::Proxy(args) => proxy::run(args),
        Command::Trace(args) => trace::run(args),
        Command::Check(args) => check::run(args),
        Command::Demo => demo::run(),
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

/// A reader that leaves early, as `head` does, is no failure.
fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

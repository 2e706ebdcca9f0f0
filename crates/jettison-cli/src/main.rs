//! The `jettison` binary: one module per command.

mod check;
mod proxy;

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
    /// Protect a service by standing in front of it
    Proxy(proxy::Args),
    /// Find the mistakes in a configuration file, and list its routes and buffers
    Check(check::Args),
}

fn main() -> ExitCode {
    let result: anyhow::Result<()> = match Cli::parse().command {
        Command::Proxy(args) => proxy::run(args),
        Command::Check(args) => check::run(args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

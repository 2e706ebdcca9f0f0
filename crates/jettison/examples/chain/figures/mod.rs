//! Measures the chain on real sockets. Each scenario starts from cold services and prints a row or two.

mod failures;
mod jobs;
mod load;
mod overload;

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::runtime::Runtime;
use tower::BoxError;

use crate::shop::{Setup, Shop};

const SCENARIOS: [&str; 10] =
    ["3x", "10x", "3x-last", "10x-last", "hang", "breakers", "job-fixed", "job-rises", "job-slack", "trace"];

/// Runs the scenarios that are named, or all of them.
pub fn print(jettison: &str, names: &[String]) -> Result<(), BoxError> {
    if let Some(unknown) = names.iter().find(|name| !SCENARIOS.contains(&name.as_str())) {
        return Err(format!("no scenario {unknown:?}; there are {}", SCENARIOS.join(", ")).into());
    }
    println!("| Scenario | Result |\n|---|---|");
    for name in
        SCENARIOS.into_iter().filter(|name| names.is_empty() || names.iter().any(|named| named == name))
    {
        Runtime::new()?.block_on(async {
            let setup = match name {
                "3x-last" | "10x-last" | "job-fixed" | "job-rises" | "job-slack" => Setup::LastGateOnly,
                "trace" => Setup::MiddleDropsLabels,
                _ => Setup::Usual,
            };
            let shop = Shop::open(setup).await?;
            let mut proxy = start_proxy(jettison).await?;
            match name {
                "3x" | "3x-last" => overload::three_times(&shop, setup).await,
                "10x" | "10x-last" => overload::ten_times(&shop, setup).await,
                "hang" => failures::hang(&shop).await,
                "breakers" => failures::breakers().await,
                "job-fixed" => jobs::crowded_out(jettison::Level::SheddablePlus).await,
                "job-rises" => jobs::crowded_out(jettison::Level::Critical).await,
                "job-slack" => jobs::with_slack().await,
                _ => trace(jettison).await,
            }?;
            Ok::<_, BoxError>(proxy.kill().await?)
        })?;
    }
    Ok(())
}

async fn start_proxy(jettison: &str) -> Result<Child, BoxError> {
    let words = "proxy --listen 4003 --upstream http://127.0.0.1:4004 --admin 4013 --trust 127.0.0.1/32";
    let mut command = Command::new(jettison);
    command.args(words.split(' ')).env_remove("JETTISON_LOG").stderr(Stdio::piped()).kill_on_drop(true);
    let mut proxy = command.spawn().map_err(|error| format!("{jettison}: {error}"))?;
    let (mut lines, mut log) = (BufReader::new(proxy.stderr.take().ok_or("no log")?).lines(), String::new());
    while let Some(line) = lines.next_line().await? {
        if line.contains(r#""message":"started"#) {
            return Ok(proxy);
        }
        log += &line;
    }
    Err(format!("the proxy did not start: {log}").into())
}

async fn trace(jettison: &str) -> Result<(), BoxError> {
    let words = "trace http://127.0.0.1:4001/checkout --admin 4011 --admin 4012 --admin 4013";
    let output = Command::new(jettison).args(words.split(' ')).output().await?;
    let finding = String::from_utf8(output.stderr)?;
    println!("| `trace`, when the middle service (4012) calls without the layer | `{}` |", finding.trim());
    Ok(())
}

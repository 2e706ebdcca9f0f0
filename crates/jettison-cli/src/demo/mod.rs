//! `jettison demo`: overloads a small real service, first bare and then through the proxy.

mod live;
mod service;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::ensure;
use jettison::policy::parse_address;
use jettison::{Level, Policy};
use jettison_sim::{Scenario, Steps, Stream};
use tokio::runtime::Runtime;

use self::service::{SERVICE_TIME, WORKERS};
use crate::drill::traffic::{self, Target};
use crate::proxy::Proxy;
use crate::report::{Output, Rehearsal, Run};

const LOOPBACK: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const SECONDS: f64 = 8.0;
/// Both trials meet the same traffic.
const SEED: u64 = 1;
/// Requests a second: three times the service's capacity, of which the protected levels need 60%.
const RATES: [(Level, f64); 4] = [
    (Level::CriticalPlus, 30.0),
    (Level::Critical, 90.0),
    (Level::SheddablePlus, 160.0),
    (Level::Sheddable, 320.0),
];

/// Arguments of `jettison demo`.
#[derive(clap::Args)]
pub struct Args {
    /// Keep running until Ctrl-C, with the live dashboard on ADDR [default: 127.0.0.1:9901, or a free port]
    #[arg(long, value_name = "ADDR", value_parser = parse_address, conflicts_with_all = ["json", "html"])]
    dashboard: Option<Option<SocketAddr>>,
    #[command(flatten)]
    output: Output,
}

/// Runs both halves and prints a table for each.
pub fn run(Args { dashboard, output }: Args) -> anyhow::Result<()> {
    if let Some(admin) = dashboard {
        return live::run(admin);
    }
    output.prepare()?;
    let mut rehearsal = Rehearsal::new("demo".into(), scenario());
    output.say(&format!("{}\n", rehearsal.scenario.about))?;
    for (title, protect) in
        [("Without Jettison", false), ("With Jettison, told nothing about the service", true)]
    {
        output.say(&format!("\n{title}\n"))?;
        let run = trial(title, protect, &rehearsal.scenario)?;
        output.say(&run.table())?;
        rehearsal.runs.insert(0, run);
    }
    output.say(&format!("\n{}\n", rehearsal.verdict()))?;
    output.say("To watch an incident as it happens, run: jettison demo --dashboard\n")?;
    output.finish("Jettison demo", &[rehearsal], false)
}

fn scenario() -> Scenario {
    let streams = RATES.map(|(level, rate)| Stream::new(level, Steps::constant(rate)));
    let capacity = WORKERS as f64 / SERVICE_TIME.as_secs_f64();
    let offered: f64 = RATES.iter().map(|(_, rate)| rate).sum();
    let about = format!(
        "The service has {WORKERS} workers and takes {SERVICE_TIME:?} a request, so it can do {capacity:.0} a second.\n\
         {offered:.0} a second arrive for {SECONDS}s, and each caller waits {}s for its answer.",
        streams[0].timeout_ms / 1e3
    );
    Scenario {
        about,
        workers: Some(Steps::constant(WORKERS as f64)),
        cost_ms: [("/".into(), SERVICE_TIME.as_secs_f64() * 1e3)].into(),
        ..Scenario::new(SECONDS, streams.into())
    }
}

/// Each trial has a runtime and a service of its own, so that no backlog carries over.
fn trial(title: &str, protect: bool, scenario: &Scenario) -> anyhow::Result<Run> {
    let runtime = Runtime::new()?;
    let service = runtime.block_on(service::start(LOOPBACK))?;
    let policy = policy_for(service)?;
    let proxy = protect.then(|| Proxy::start(&policy)).transpose()?;
    let url = format!("http://{}/", proxy.as_ref().map_or(service, Proxy::address)).parse()?;
    let sent = traffic::send(&Target { url, ..Target::default() }, scenario, SEED)?;
    ensure!(!sent.interrupted, "the demo was stopped early");
    Ok(Run::sent(title, sent, &policy))
}

fn policy_for(service: SocketAddr) -> anyhow::Result<Policy> {
    let mut policy = Policy {
        listen: Some(LOOPBACK),
        upstream: Some(format!("http://{service}").parse()?),
        trust: vec![LOOPBACK.ip().into()],
        ..Policy::default()
    };
    // At three times capacity this level loses more than the default half. A budget changes no decision.
    policy.levels[Level::SheddablePlus].may_lose = Some(0.75);
    Ok(policy)
}

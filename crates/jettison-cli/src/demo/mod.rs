//! `jettison demo`: overloads a small real service, first bare and then through the proxy.

mod service;
mod traffic;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use jettison::{Level, Policy};
use jettison_sim::Tally;
use tokio::runtime::Runtime;

use self::service::{SERVICE_TIME, WORKERS};
use self::traffic::TIMEOUT;
use crate::print;
use crate::proxy::Proxy;

const LOOPBACK: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const RUN: Duration = Duration::from_secs(8);
/// Requests a second: three times the service's capacity, of which the protected levels need 60%.
const RATES: [(Level, f64); 4] = [
    (Level::CriticalPlus, 30.0),
    (Level::Critical, 90.0),
    (Level::SheddablePlus, 160.0),
    (Level::Sheddable, 320.0),
];

/// Runs both halves and prints a table for each.
pub fn run() -> anyhow::Result<()> {
    let capacity = WORKERS as f64 / SERVICE_TIME.as_secs_f64();
    let offered: f64 = RATES.iter().map(|(_, rate)| rate).sum();
    print(&format!(
        "The service has {WORKERS} workers and takes {SERVICE_TIME:?} a request, so it can do {capacity:.0} a second.\n\
         {offered:.0} a second arrive for {RUN:?}, and each caller waits {TIMEOUT:?} for its answer.\n"
    ))?;
    let bare = trial("Without Jettison", false)?;
    let protected = trial("With Jettison, told nothing about the service", true)?;
    print(&format!(
        "\nProtected requests served: {:.1}% without Jettison, {:.1}% with it.\n",
        protected_served(&bare),
        protected_served(&protected)
    ))
}

/// Each trial has a runtime and a service of its own, so that no backlog carries over.
fn trial(title: &str, protect: bool) -> anyhow::Result<Tally> {
    print(&format!("\n{title}\n"))?;
    let runtime = Runtime::new()?;
    let service = runtime.block_on(service::start(LOOPBACK))?;
    let policy = Policy {
        listen: Some(LOOPBACK),
        upstream: Some(format!("http://{service}").parse()?),
        trust: vec![LOOPBACK.ip().into()],
        ..Policy::default()
    };
    // Started for both trials, because it also raises the limit on open files that the callers need.
    let proxy = Proxy::start(&policy)?;
    let style = ProgressStyle::with_template("{bar:40} {percent:>3}%  {msg}")?;
    let progress = ProgressBar::new(RUN.as_millis() as u64).with_style(style);
    let target = if protect { proxy.address() } else { service };
    let tally = runtime.block_on(traffic::send(target, &RATES, RUN, |elapsed, tally| {
        let rows = Level::ALL.map(|level| tally.row(level));
        let (served, ended) = rows.iter().fold((0, 0), |sum, row| (sum.0 + row.served, sum.1 + row.offered));
        progress.set_position(elapsed.as_millis() as u64);
        progress.set_message(format!("{served} of {ended} served"));
    }))?;
    progress.finish_and_clear();
    print(&tally.to_string())?;
    Ok(tally)
}

fn protected_served(tally: &Tally) -> f64 {
    let [top, critical] = [Level::CriticalPlus, Level::Critical].map(|level| tally.row(level));
    ((top.served + critical.served) * 1000 / (top.offered + critical.offered).max(1)) as f64 / 10.0
}

//! `jettison drill`: sends open-loop traffic of mixed levels at a real service, and scores it.

mod call;
mod plan;
pub mod traffic;

use std::net::{TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::Uri;
use jettison::Level;
use jettison::policy::{UpstreamTls, parse_duration};
use jettison_sim::{Figure, Scenario, Steps, Stream};

use self::plan::Share;
use self::traffic::{Sent, Target};
use crate::report::{Output, Rehearsal, Run};
use crate::scenarios::{self, Setting, positive};
use crate::target;

/// How long callers wait when they state no deadline: longer than the gate lets any level wait.
const PATIENCE: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Beyond this, latencies say as much about this machine as about the service.
const TOLERABLE_LAG_MS: f64 = 25.0;

/// Arguments of `jettison drill`.
#[derive(clap::Args)]
#[command(mut_arg("config", |arg| arg.help("The service's configuration file, for its loss budgets and level names")))]
pub struct Args {
    /// Your own service, or the proxy in front of it
    url: Uri,
    /// Requests a second, over all levels
    #[arg(long, default_value_t = 100.0, value_parser = positive, conflicts_with_all = ["scenario", "replay"])]
    rate: f64,
    /// How long traffic is sent; at most 1h
    #[arg(long, default_value = "10s", value_parser = parse_duration, conflicts_with_all = ["scenario", "replay"])]
    duration: Duration,
    /// Each level's share of the traffic
    #[arg(
        long, value_name = "LEVEL=SHARE,...", value_delimiter = ',', value_parser = Share::parse,
        default_value = "critical_plus=5,critical=15,sheddable_plus=30,sheddable=50", conflicts_with = "scenario",
    )]
    mix: Vec<Share>,
    /// How long callers wait, which they send as their deadline [default: 10s, and no deadline]
    #[arg(long, value_parser = parse_duration, conflicts_with = "scenario")]
    timeout: Option<Duration>,
    /// Send a scenario file's traffic, as `simulate` does
    #[arg(long, value_name = "FILE")]
    scenario: Option<PathBuf>,
    /// Which scenario, if the file has several
    #[arg(long, requires = "scenario")]
    name: Option<String>,
    /// Refuse to start if the traffic could exceed this many requests a second
    #[arg(long, default_value_t = 10_000.0, value_parser = positive)]
    max_rate: f64,
    /// The method, for streams that name none [default: GET, or POST with --body]
    #[arg(short = 'X', long)]
    method: Option<String>,
    /// A header for every request, such as "authorization: Bearer ..."
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// A file to send as every request's body
    #[arg(long, value_name = "FILE")]
    body: Option<PathBuf>,
    /// A PEM file of the authorities that sign the service's certificate [default: the system's]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    #[command(flatten)]
    setting: scenarios::Args,
    #[command(flatten)]
    output: Output,
}

/// Fails if a loss budget breaks, or the scenario misses anything in its `want`.
pub fn run(args: Args) -> anyhow::Result<()> {
    let setting = args.setting.load()?;
    let target = args.target()?;
    let origin = target::origin(&target.url)?;
    let mut rehearsal = args.rehearsal(&setting)?;
    let peak = plan::check(&rehearsal.scenario, args.max_rate)?;
    args.output.prepare()?;
    connect(&origin).with_context(|| format!("cannot connect to {origin}"))?;
    eprintln!(
        "Sending traffic to {origin} for {:.1} s, about {peak} requests a second at its peak.",
        rehearsal.scenario.seconds
    );

    let sent = traffic::send(&target, &rehearsal.scenario, setting.seed)?;
    let interrupted = sent.interrupted;
    rehearsal.notes.extend(notes(&sent));
    rehearsal.runs.push(Run::sent(&origin, sent, &setting.policy));
    let (broken, missed) = (rehearsal.runs[0].broken_budgets(), rehearsal.missed());
    let is_empty = rehearsal.runs[0].rows().next().is_none();
    args.output.show(&rehearsal)?;
    args.output.finish("Jettison drill", &[rehearsal], false)?;
    ensure!(!interrupted, "the drill was stopped early");
    ensure!(!is_empty, "no request was scored, so the drill shows nothing");
    ensure!(broken.is_empty(), "loss budget broken: {}", broken.join("; "));
    ensure!(missed.is_empty(), "wanted and not reached: {}", missed.join(", "));
    Ok(())
}

impl Args {
    fn target(&self) -> anyhow::Result<Target> {
        let read =
            |file: &PathBuf| std::fs::read(file).with_context(|| format!("cannot read {}", file.display()));
        Ok(Target {
            url: self.url.clone(),
            headers: target::headers(&self.headers)?,
            body: self.body.as_ref().map(read).transpose()?.unwrap_or_default().into(),
            tls: UpstreamTls { ca: self.ca.clone(), ..UpstreamTls::default() },
        })
    }

    fn rehearsal(&self, setting: &Setting) -> anyhow::Result<Rehearsal> {
        let (name, mut scenario) = match &self.scenario {
            Some(file) => {
                let mut scenarios = scenarios::read(file, self.name.as_slice())?;
                let names: Vec<_> = scenarios.keys().cloned().collect();
                match scenarios.pop_first() {
                    Some(only) if scenarios.is_empty() => only,
                    _ => bail!("{} has several scenarios; choose with --name from {names:?}", file.display()),
                }
            }
            None => ("drill".into(), self.scenario_from_flags()?),
        };
        let method = self.method.as_deref().or(self.body.as_ref().map(|_| "POST"));
        for stream in scenario.streams.iter_mut().filter(|stream| stream.method.is_none()) {
            stream.method = method.map(str::to_owned);
        }
        setting.prepare(name, scenario, &self.url)
    }

    fn scenario_from_flags(&self) -> anyhow::Result<Scenario> {
        let (seconds, timeout) = (self.duration.as_secs_f64(), self.timeout.unwrap_or(PATIENCE));
        ensure!(self.rate * seconds >= 1.0, "--rate and --duration come to less than one request");
        ensure!(timeout.as_millis() > 0, "--timeout must be at least 1ms");
        let template = Stream {
            timeout_ms: timeout.as_secs_f64() * 1e3,
            deadline: self.timeout.is_some(),
            ..Stream::new(Level::default(), Steps::constant(0.0))
        };
        Ok(Scenario::new(seconds, plan::streams(&self.mix, self.rate, &template)?))
    }
}

/// Finds a wrong address at once, without a request that the service would count.
fn connect(origin: &str) -> anyhow::Result<()> {
    let upstream: jettison::policy::Upstream = origin.parse()?;
    let mut result = Err(std::io::Error::other("its name has no address"));
    for address in (upstream.host(), upstream.port()).to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    Ok(result.map(drop)?)
}

fn notes(sent: &Sent) -> impl Iterator<Item = String> {
    let lag = sent.report.figures.get(&Figure::LagMs).filter(|&&lag| lag > TOLERABLE_LAG_MS);
    let late = lag.map(|lag| {
        format!(
            "this machine fell behind: 1% of requests left {lag:.0} ms late or more, which latencies include"
        )
    });
    late.into_iter().chain(sent.interrupted.then(|| "stopped early; open requests are not counted".into()))
}

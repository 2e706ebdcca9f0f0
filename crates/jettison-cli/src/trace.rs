//! `jettison trace`: follows a probe at each level through the hops whose admin pages it is given.

use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use jettison::client::CallBody;
use jettison::policy::{Policy, parse_address, parse_duration};
use jettison::{Level, Sighting, wire};

use crate::proxy::Outbound;
use crate::target;

const LARGEST_PAGE: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Where the four probes go, as GET requests
    url: Uri,
    /// A hop's admin address, or the URL where its admin pages are mounted; repeat it in the order of the calls
    #[arg(long, required = true, value_name = "ADDR")]
    admin: Vec<String>,
    /// The time that each probe is given
    #[arg(long, default_value = "5s", value_parser = parse_duration)]
    timeout: Duration,
    /// A header for the probes, such as "authorization: Bearer ..."
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    tokio::runtime::LocalRuntime::new()?.block_on(trace(&args))
}

async fn trace(args: &Args) -> anyhow::Result<()> {
    let mut headers = target::headers(&args.headers)?;
    wire::shorten_timeouts(&mut headers, args.timeout);
    let first_probe = SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as u64;
    let mut losses = Vec::new();
    for (probe, level) in (first_probe..).zip(Level::ALL) {
        wire::write_level(&mut headers, level);
        headers.insert(wire::PROBE, probe.into());
        let sent = get(&args.url, headers.clone(), args.timeout * 2).await;
        println!("{level} probe: {}", sent.context("cannot send the probe")?.0);
        let mut before = Hop { name: "this command", level, has_deadline: true };
        for (position, name) in args.admin.iter().enumerate() {
            let sightings = sightings(name, args.timeout).await.with_context(|| format!("--admin {name}"))?;
            let seen = sightings.into_iter().find(|sighting| sighting.probe == probe);
            println!("  {name:32}{}", seen.as_ref().map_or_else(|| "not seen".into(), describe));
            let loss = before.loss(name, seen.as_ref(), position == 0);
            losses.extend(loss.filter(|loss| !losses.contains(loss)));
            let Some(seen) = seen else { break };
            before = Hop { name, level: seen.level, has_deadline: seen.left_ms.is_some() };
        }
    }
    if losses.is_empty() {
        println!("Every hop was told what the one before it decided.");
        return Ok(());
    }
    bail!(losses.join("\n"))
}

/// What a hop passes on.
struct Hop<'a> {
    name: &'a str,
    level: Level,
    has_deadline: bool,
}

impl Hop<'_> {
    /// What went missing between this hop and the next. The edge is expected not to trust its callers.
    fn loss(&self, next: &str, seen: Option<&Sighting>, is_edge: bool) -> Option<String> {
        let name = self.name;
        let Some(seen) = seen else {
            return Some(format!("lost after {name}: it drops the headers, or did not call {next}"));
        };
        let lost = match (seen.claimed.is_none(), self.has_deadline && seen.claimed_ms.is_none()) {
            (true, true) => "the level and the time left",
            (true, false) => "the level",
            (false, true) => "the time left",
            _ if !is_edge && !seen.trusted && (self.has_deadline || seen.level < self.level) => {
                return Some(format!(
                    "lost at {next}: it does not trust {name}; add that address to `trust`"
                ));
            }
            _ => return None,
        };
        Some(format!("lost after {name}: {lost} did not reach {next}"))
    }
}

fn describe(seen: &Sighting) -> String {
    let time = seen.left_ms.map_or_else(|| "no deadline".into(), |ms| format!("{ms} ms left"));
    format!("{:16}{time}{}", seen.level, if seen.trusted { "" } else { " (caller not trusted)" })
}

async fn sightings(admin: &str, timeout: Duration) -> anyhow::Result<Vec<Sighting>> {
    let base = match parse_address(admin) {
        Ok(address) => format!("http://{address}"),
        Err(_) if admin.contains("://") => admin.trim_end_matches('/').to_owned(),
        Err(_) => format!("http://{}", admin.trim_end_matches('/')),
    };
    match get(&format!("{base}/trace").parse()?, HeaderMap::new(), timeout).await? {
        (StatusCode::OK, page) => {
            serde_json::from_slice(&page).context("/trace is not Jettison's admin page")
        }
        (status, _) => bail!("/trace answered {status}; is this the admin address?"),
    }
}

/// The body is empty if it is too long or breaks off.
async fn get(url: &Uri, headers: HeaderMap, timeout: Duration) -> anyhow::Result<(StatusCode, Bytes)> {
    let origin = target::origin(url)?;
    let server = Outbound::new(&Policy { upstream: Some(origin.parse()?), ..Policy::default() })?;
    let mut request = Request::get(url).body(CallBody::default())?;
    *request.headers_mut() = headers;
    let exchange = async {
        let (head, body) =
            server.send(request).await.map_err(|failure| anyhow!("{origin}: {failure:?}"))?.into_parts();
        let page = Limited::new(body, LARGEST_PAGE).collect().await;
        Ok((head.status, page.map(|page| page.to_bytes()).unwrap_or_default()))
    };
    tokio::time::timeout(timeout, exchange)
        .await
        .with_context(|| format!("{origin} did not answer in time"))?
}

//! `jettison trace`: follows a probe at each level through the hops whose admin pages it is given.

use std::collections::HashSet;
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
    /// Where the probes go, as GET requests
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
    let first_probe = SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as u64;
    let (mut losses, mut shortest_cut) = (Vec::new(), None::<u64>);
    for (number, level) in (first_probe..).zip(Level::ALL) {
        let hops = probe(args, number, level, args.timeout).await?;
        losses.extend(hops.windows(2).filter_map(|pair| pair[0].loss(&pair[1])));
        shortest_cut = hops.windows(2).filter_map(|pair| pair[0].cut(&pair[1])).chain(shortest_cut).min();
    }
    // A hop that passes on less time may have spent it, may cap it, or may always give that much. Only in the
    // last case does it still do so when it has less.
    if let Some(millis) = shortest_cut.filter(|_| losses.is_empty()) {
        let number = first_probe + Level::ALL.len() as u64;
        let hops = probe(args, number, Level::Critical, Duration::from_millis(millis) / 2).await?;
        losses.extend(hops.windows(2).filter_map(|pair| pair[0].fresh_timeout(&pair[1])));
    }
    if losses.is_empty() {
        println!("Every hop was told what the one before it decided.");
        return Ok(());
    }
    let mut told = HashSet::new();
    losses.retain(|loss| told.insert(loss.clone()));
    bail!(losses.join("\n"))
}

/// Sends one probe and prints its way. The hops end with the first that did not see it.
async fn probe(args: &Args, probe: u64, level: Level, time: Duration) -> anyhow::Result<Vec<Hop<'_>>> {
    let mut headers = target::headers(&args.headers)?;
    wire::shorten_timeouts(&mut headers, time);
    wire::write_level(&mut headers, level);
    headers.insert(wire::PROBE, probe.into());
    let (status, _) = get(&args.url, headers, args.timeout * 2).await.context("cannot send the probe")?;
    let millis = (time.as_millis() as u64).max(1);
    println!("{level} probe with {millis} ms: {status}");
    let sent =
        Sighting { probe, trusted: true, claimed: None, level, claimed_ms: None, left_ms: Some(millis) };
    let mut hops = vec![Hop { name: "this command", seen: Some(sent), is_edge: false }];
    for (position, name) in args.admin.iter().enumerate() {
        let sightings = sightings(name, args.timeout).await.with_context(|| format!("--admin {name}"))?;
        let seen = sightings.into_iter().find(|sighting| sighting.probe == probe);
        println!("  {name:32}{}", seen.as_ref().map_or_else(|| "not seen".into(), describe));
        hops.push(Hop { name, seen, is_edge: position == 0 });
        if seen.is_none() {
            break;
        }
    }
    Ok(hops)
}

struct Hop<'a> {
    name: &'a str,
    seen: Option<Sighting>,
    /// The edge is expected not to trust its callers.
    is_edge: bool,
}

impl Hop<'_> {
    /// What went missing or was changed between this hop and the next.
    fn loss(&self, next: &Self) -> Option<String> {
        let (name, to, passed) = (self.name, next.name, self.seen?);
        let Some(seen) = next.seen else {
            return Some(format!("lost after {name}: it drops the headers, or did not call {to}"));
        };
        let has_deadline = passed.left_ms.is_some();
        let lost = match (seen.claimed, has_deadline && seen.claimed_ms.is_none()) {
            (None, true) => "the level and the time left",
            (None, false) => "the level",
            (Some(claimed), _) if claimed != passed.level => {
                return Some(format!("lost after {name}: it tells {to} {claimed} in place of its own level"));
            }
            (_, true) => "the time left",
            _ if !next.is_edge && !seen.trusted && (has_deadline || seen.level < passed.level) => {
                return Some(format!("lost at {to}: it does not trust {name}; add that address to `trust`"));
            }
            _ => return self.fresh_timeout(next),
        };
        Some(format!("lost after {name}: {lost} did not reach {to}"))
    }

    /// The milliseconds that this hop had left, and those that it gave the next.
    fn times(&self, next: &Self) -> Option<(u64, u64)> {
        self.seen?.left_ms.zip(next.seen?.claimed_ms)
    }

    /// Timeouts are rounded to whole milliseconds on their way.
    fn fresh_timeout(&self, next: &Self) -> Option<String> {
        self.times(next).filter(|(had, gave)| *gave > had + 1).map(|_| {
            format!("lost after {}: it gives {} a fresh timeout, not the time left", self.name, next.name)
        })
    }

    /// The milliseconds that the next hop was given, if that is clearly less than this one had.
    fn cut(&self, next: &Self) -> Option<u64> {
        self.times(next).filter(|(had, gave)| *gave < had - had / 20).map(|(_, gave)| gave)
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

//! Open-loop traffic: tasks start on schedule whatever the server does, and are timed from then.

use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Uri};
use indicatif::{ProgressBar, ProgressStyle};
use jettison::Policy;
use jettison::policy::UpstreamTls;
use jettison_sim::{Due, Ending, LiveScorer, Report, Scenario, Schedule};
use tokio::runtime::LocalRuntime;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::call::{Caller, Outcome};
use crate::proxy::{Outbound, raise_descriptor_limit};
use crate::target;

/// Each open task may hold a connection, and one address has about 28,000 ports to open them from.
const MOST_OPEN: usize = 20_000;
/// Further causes are counted together.
const MOST_CAUSES: usize = 20;

/// Where the traffic goes, and what every request carries.
#[derive(Default)]
pub struct Target {
    /// Its path serves the streams that have none.
    pub url: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub tls: UpstreamTls,
}

/// What came of the traffic.
pub struct Sent {
    pub report: Report,
    /// Why tasks were not served, the part before `score_from` included.
    pub causes: BTreeMap<String, u64>,
    /// Ctrl-C ended it early. Tasks that were open then are not counted.
    pub interrupted: bool,
}

/// Sends the scenario's traffic, with a progress bar on a terminal, until it ends or Ctrl-C comes.
pub fn send(target: &Target, scenario: &Scenario, seed: u64) -> anyhow::Result<Sent> {
    LocalRuntime::new()?.block_on(async {
        let upstream = Some(target::origin(&target.url)?.parse()?);
        let transport = Policy { upstream, upstream_tls: target.tls.clone(), ..Policy::default() };
        let server = Rc::new(Outbound::new(&transport)?);
        let caller = |stream| Caller::new(server.clone(), target, scenario, stream).map(Rc::new);
        let callers = scenario.streams.iter().map(caller).collect::<anyhow::Result<Vec<_>>>()?;
        let mut ledger = Ledger::new(scenario)?;
        let interrupted = tokio::select! {
            biased;
            _ = tokio::signal::ctrl_c() => true,
            sent = run(&callers, Schedule::new(scenario, seed), &mut ledger) => sent.map(|()| false)?,
        };
        ledger.progress.finish_and_clear();
        Ok(Sent { report: ledger.scorer.report(), causes: ledger.causes, interrupted })
    })
}

async fn run(callers: &[Rc<Caller>], schedule: Schedule<'_>, ledger: &mut Ledger<'_>) -> anyhow::Result<()> {
    let most_open = MOST_OPEN.min(raise_descriptor_limit() / 4 * 3);
    let (mut open, began) = (JoinSet::new(), Instant::now());
    for due in schedule {
        let start = began + Duration::from_secs_f64(due.second);
        let mut turn = pin!(sleep_until(start));
        loop {
            tokio::select! {
                biased;
                Some(ended) = open.join_next() => ledger.record(ended?),
                () = &mut turn => break,
            }
        }
        if open.len() >= most_open {
            let cause = format!("not sent: the drill had {most_open} open already");
            let lag = start.elapsed();
            ledger.record(Ended { due, outcome: Outcome::lost(Ending::Failed, cause), lag, latency: lag });
            continue;
        }
        let caller = callers[due.stream].clone();
        open.spawn_local(async move {
            // Taken here, since on a busy machine a spawned task waits its turn.
            let lag = start.elapsed();
            Ended { due, outcome: caller.task(start, due.cohort).await, lag, latency: start.elapsed() }
        });
    }
    while let Some(ended) = open.join_next().await {
        ledger.record(ended?);
    }
    Ok(())
}

struct Ended {
    due: Due,
    outcome: Outcome,
    lag: Duration,
    latency: Duration,
}

struct Ledger<'a> {
    scorer: LiveScorer<'a>,
    causes: BTreeMap<String, u64>,
    progress: ProgressBar,
    served: u64,
    ended: u64,
}

impl<'a> Ledger<'a> {
    fn new(scenario: &'a Scenario) -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("{bar:40} {percent:>3}%  {msg}")?;
        let progress = ProgressBar::new((scenario.seconds * 10.0) as u64).with_style(style);
        Ok(Self { scorer: LiveScorer::new(scenario), causes: BTreeMap::new(), progress, served: 0, ended: 0 })
    }

    fn record(&mut self, Ended { due, outcome: Outcome { ending, cause }, lag, latency }: Ended) {
        self.scorer.note_lag(lag.as_secs_f64());
        self.scorer.record(due, ending, latency.as_secs_f64());
        self.ended += 1;
        match cause {
            None => self.served += 1,
            Some(cause) if self.causes.len() < MOST_CAUSES || self.causes.contains_key(&cause) => {
                *self.causes.entry(cause).or_default() += 1;
            }
            Some(_) => *self.causes.entry("other".into()).or_default() += 1,
        }
        let tenths = ((due.second + latency.as_secs_f64()) * 10.0) as u64;
        if tenths > self.progress.position() {
            self.progress.set_position(tenths);
            self.progress.set_message(format!("{} of {} served", self.served, self.ended));
        }
    }
}

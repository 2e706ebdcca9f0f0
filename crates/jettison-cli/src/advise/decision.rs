//! The questions, in order. The first yes decides.

use serde::Serialize;

use super::Args;
use super::answers::{Buffer, FullPolicy, Lasts, yes_or_no};
use super::interview::Interview;
use crate::scenarios::positive;

/// From a minute on, an overload is no burst of seconds.
const BURST_SECONDS: f64 = 60.0;
/// Few callers wait longer than this.
pub const PATIENCE_SECONDS: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    CircuitBreaker,
    Buffer,
    Backpressure,
    AdmissionControl,
    LoadShedding,
}

/// The rates, in items a second, and how long they hold.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub arrival: f64,
    pub service: f64,
    pub seconds: Option<f64>,
}

impl Load {
    pub fn excess(&self) -> f64 {
        (self.arrival - self.service).max(0.0)
    }

    /// What a buffer must hold to lose nothing. `None` if no size would do.
    pub fn backlog(&self) -> Option<f64> {
        // Less a hair, so that 0.1 × 30 is 3 items and not 4.
        let items = |seconds: f64| (self.excess() * seconds * (1.0 - 1e-12)).ceil();
        self.seconds.map(items).or((self.excess() == 0.0).then_some(0.0))
    }

    /// How long the last item of the backlog waits.
    pub fn longest_wait(&self) -> Option<f64> {
        self.backlog().map(|items| items / self.service)
    }

    /// With no lasting excess, all that is left to absorb is bursts.
    fn is_burst(&self) -> bool {
        self.excess() == 0.0 || self.seconds.is_some_and(|seconds| seconds < BURST_SECONDS)
    }
}

#[derive(Debug)]
pub struct Decision {
    pub response: Response,
    /// Always known, unless one dependency is failing.
    pub load: Option<Load>,
    /// `None` where there was nobody to ask, as for `buffers`.
    pub shared_workers: Option<bool>,
    pub buffers: Option<Vec<Buffer>>,
}

pub fn walk(args: &Args, interview: &mut Interview) -> anyhow::Result<Decision> {
    let question = "Is one dependency failing, and not the whole system? [yes/no]";
    let (response, load) = if interview.ask(args.one_dependency, "--one-dependency", question, yes_or_no)? {
        (Response::CircuitBreaker, load(args, &mut Interview::absent()).ok())
    } else {
        let load = load(args, interview)?;
        (response_to(load, args, interview)?, Some(load))
    };
    // These two change the details and not the response, so without a terminal they stay open.
    let question = "Do several flows or tenants share the same workers? [yes/no]";
    let shared_workers = match interview.is_possible() {
        true => Some(interview.ask(args.shared_workers, "--shared-workers", question, yes_or_no)?),
        false => args.shared_workers,
    };
    Ok(Decision { response, load, shared_workers, buffers: buffers(args, interview)? })
}

fn load(args: &Args, interview: &mut Interview) -> anyhow::Result<Load> {
    let arrival = "How many items a second arrive during the overload?";
    let service = "How many a second can the service finish?";
    Ok(Load {
        arrival: interview.ask(args.arrival, "--arrival", arrival, positive)?,
        service: interview.ask(args.service, "--service", service, positive)?,
        seconds: interview
            .ask(args.lasts, "--lasts", "How long does it last? [3s, 2h, forever]", Lasts::parse)?
            .0,
    })
}

fn response_to(load: Load, args: &Args, interview: &mut Interview) -> anyhow::Result<Response> {
    let can_wait = "Can the source slow down and keep its work, as a log or a queue can? [yes/no]";
    let can_refuse = "Can work be refused before any of it is done? [yes/no]";
    Ok(if load.is_burst() {
        Response::Buffer
    } else if interview.ask(args.source_can_wait, "--source-can-wait", can_wait, yes_or_no)? {
        Response::Backpressure
    } else if interview.ask(args.can_refuse, "--can-refuse", can_refuse, yes_or_no)? {
        Response::AdmissionControl
    } else {
        Response::LoadShedding
    })
}

fn buffers(args: &Args, interview: &mut Interview) -> anyhow::Result<Option<Vec<Buffer>>> {
    if !args.buffers.is_empty() {
        return Ok(Some(args.buffers.iter().filter_map(|listed| listed.0.clone()).collect()));
    }
    if !interview.is_possible() {
        return Ok(None);
    }
    let mut buffers = Vec::new();
    loop {
        let which = if buffers.is_empty() { "a" } else { "another" };
        let question =
            format!("Name {which} queue, channel or pool where work waits today, or press Enter to finish:");
        let name: String = interview.ask(None, "--buffer", &question, |name| Ok(name.into()))?;
        if name.is_empty() || name.eq_ignore_ascii_case("none") {
            return Ok(Some(buffers));
        }
        let question = format!("What does it do when full? [{}]", FullPolicy::CHOICES);
        buffers
            .push(Buffer { name, when_full: interview.ask(None, "--buffer", &question, FullPolicy::parse)? });
    }
}

//! What a decision means: what it gives up, the arithmetic, and what to do.

use jettison_page::words::{duration, number, percent};
use serde::Serialize;

use super::answers::{Buffer, FullPolicy};
use super::decision::{Decision, Load, PATIENCE_SECONDS, Response};
use super::snippets;

#[derive(Debug, Serialize)]
pub struct Advice {
    pub response: Response,
    pub summary: String,
    pub gives_up: &'static str,
    pub arithmetic: Vec<String>,
    /// What a buffer would have to hold to lose nothing.
    pub buffer_items: Option<u128>,
    pub steps: Vec<&'static str>,
    pub shared_workers: Option<bool>,
    pub buffers: Vec<BufferNote>,
    /// What was not answered, and still needs an answer.
    pub open_questions: Vec<&'static str>,
    /// A whole configuration file.
    pub config: Option<String>,
    /// A whole program.
    pub rust: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct BufferNote {
    pub name: String,
    pub when_full: FullPolicy,
    pub must_change: bool,
    pub note: String,
}

impl Advice {
    pub fn of(decision: &Decision) -> Self {
        let Decision { response, load, shared_workers, ref buffers } = *decision;
        let mut steps = steps(response).to_vec();
        steps.extend((shared_workers == Some(true)).then_some(
            "Flows share workers, so one can starve the others. Give each a floor of slots and leave the rest as \
             a shared pool, which wastes less than a fixed partition. The floors in the configuration are \
             examples: set each to the flow's usual rate times its latency.",
        ));
        let open_questions = [
            shared_workers.is_none().then_some(
                "Do several flows or tenants share the same workers? Then each needs a floor, with the rest as a \
                 shared pool. Answer with --shared-workers.",
            ),
            buffers.is_none().then_some(
                "What does each buffer that you have do when it is full? \"Unbounded\" and \"don't know\" both \
                 mean that the outage will decide. Answer with --buffer NAME=POLICY.",
            ),
        ];
        Self {
            response,
            summary: summary(response, load),
            gives_up: gives_up(response),
            arithmetic: arithmetic(response, load),
            buffer_items: load.and_then(|load| load.backlog()).map(|items| items as u128),
            steps,
            shared_workers,
            buffers: buffers.iter().flatten().map(|buffer| BufferNote::of(buffer, response, load)).collect(),
            open_questions: open_questions.into_iter().flatten().collect(),
            config: snippets::config(decision),
            rust: snippets::rust(decision),
        }
    }
}

fn summary(response: Response, load: Option<Load>) -> String {
    match (response, load.and_then(|load| load.backlog())) {
        (Response::CircuitBreaker, _) => {
            "Use a circuit breaker. One dependency is failing, so stop calling it and keep the rest working.".into()
        }
        (Response::Buffer, Some(items)) if items > 0.0 => match load.and_then(|load| load.longest_wait()) {
            Some(wait) if wait > PATIENCE_SECONDS => format!(
                "Use a buffer of {} items, for work that can wait {}. Few callers wait that long, so the \
                 configuration queues requests for {PATIENCE_SECONDS} s and refuses the rest.",
                number(items),
                duration(wait)
            ),
            _ => format!("Use a buffer of {} items. The burst ends soon enough to be waited out.", number(items)),
        },
        (Response::Buffer, _) => {
            "These rates are no overload. Use a small bounded buffer, for the bursts that an average hides.".into()
        }
        (Response::Backpressure, _) => {
            "Use backpressure. The overload is sustained and the source can wait, so make it wait.".into()
        }
        (Response::AdmissionControl, _) => {
            "Use admission control. The overload is sustained and the source cannot wait, so refuse the excess at \
             the door, where that costs least."
                .into()
        }
        (Response::LoadShedding, _) => {
            "Use load shedding. The overload is sustained, and the work can be neither held back nor refused, so \
             drop what is worth least."
                .into()
        }
    }
}

fn gives_up(response: Response) -> &'static str {
    match response {
        Response::CircuitBreaker => {
            "That dependency's real answers while the breaker is open, even for calls that would have worked."
        }
        Response::Buffer => "Latency and memory while the burst lasts. It adds no capacity.",
        Response::Backpressure => {
            "Speed. Nothing is lost, but everything upstream slows to this service's pace."
        }
        Response::AdmissionControl => {
            "The refused requests, the lowest level first. Those admitted stay fast."
        }
        Response::LoadShedding => "Work that was accepted, and whatever was already spent on it.",
    }
}

fn steps(response: Response) -> &'static [&'static str] {
    match response {
        Response::CircuitBreaker => &[
            "Send the calls through the port below, or through ClientLayer in Rust.",
            "Choose a fallback that users can live with, and a timeout just above a healthy call's slowest.",
            "Recovery is jittered: the breaker stays open for a random time and then lets trial calls through, so \
             that instances do not all return at once.",
        ],
        Response::Buffer => &[
            "Size it in seconds, for the longest burst that you expect, and decide what happens when it is full.",
            "For requests, the gate's queue is the buffer: use the configuration. A caller's deadline replaces \
             max_wait. For events and jobs, use the Rust buffer.",
        ],
        Response::Backpressure => &[
            "Bound every buffer between the source and the service, and make each block. One that is unbounded \
             or drops hides the signal from all before it.",
            "Read from the source only when there is room, and acknowledge only after handling.",
            "Check that the source can keep the backlog, and that nothing urgent waits behind it.",
        ],
        Response::AdmissionControl => &[
            "Give the routes levels, so that the least valuable are refused first. The limit finds itself.",
            "Callers need a clear signal: they get 503 or UNAVAILABLE, with Retry-After and jettison-refused. Make \
             sure that they back off, and do not retry at once.",
        ],
        Response::LoadShedding => &[
            "Make deadlines travel first, with request-timeout-ms or Item::with_deadline. Without them, nothing \
             knows which work is already worthless.",
            "Then drop in this order: expired or superseded work; the lowest level; the tenant furthest over its \
             share; retries, new tasks and expensive work; and among equals, a recorded sample.",
        ],
    }
}

fn arithmetic(response: Response, load: Option<Load>) -> Vec<String> {
    let Some(load) = load else {
        let line = "Each call to a dependency that hangs holds a worker until it times out, so calls a second × \
                    timeout workers are stuck. Give --arrival, --service and --lasts for figures.";
        return vec![line.into()];
    };
    let [arrival, service, excess] = [load.arrival, load.service, load.excess()].map(number);
    if response == Response::CircuitBreaker {
        let (timeout, stuck) = (snippets::CALL_TIMEOUT, number(load.arrival * snippets::CALL_TIMEOUT));
        return vec![format!(
            "With no breaker, {arrival} calls a second × {timeout} s of timeout hold {stuck} workers."
        )];
    }
    let mut lines = Vec::new();
    if load.excess() == 0.0 {
        let busy = percent(load.arrival / load.service);
        lines.push(format!(
            "{arrival} arrive and {service} can be finished each second, so the service is {busy} busy."
        ));
        lines.push("Waits grow steeply above about 80%, and at 100% a backlog never clears.".into());
        return lines;
    }
    lines.push(format!("The excess is {arrival} − {service} = {excess} a second."));
    if let (Some(seconds), Some(items), Some(wait)) = (load.seconds, load.backlog(), load.longest_wait()) {
        let verb = if response == Response::Buffer { "needs" } else { "would need" };
        lines.push(format!(
            "A buffer {verb} {} items: {excess} a second × {}.",
            number(items),
            duration(seconds)
        ));
        lines.push(format!("The last of them waits {} ÷ {service} = {}.", number(items), duration(wait)));
    }
    lines.push(format!(
        "A buffer of C items lasts C ÷ {excess} seconds, so against sustained overload none is big enough."
    ));
    let share = percent(load.excess() / load.arrival);
    lines.extend(match response {
        Response::Backpressure => {
            Some(format!("The source slows by {share}, and keeps that backlog itself."))
        }
        Response::AdmissionControl => {
            Some(format!("{share} of arrivals are refused. Protected work must fit in the rest."))
        }
        Response::LoadShedding => {
            Some(format!("{share} of the work is dropped. Protected work must fit in the rest."))
        }
        _ => None,
    });
    lines
}

impl BufferNote {
    fn of(Buffer { name, when_full }: &Buffer, response: Response, load: Option<Load>) -> Self {
        let growth = load.filter(|load| load.excess() > 0.0);
        let growth =
            growth.map(|load| format!(" It grows by {} items a minute.", number(load.excess() * 60.0)));
        let (must_change, note) = match (when_full, response) {
            (FullPolicy::Unbounded, _) => (
                true,
                format!(
                    "It is unbounded, so its full-policy is to run out of memory and lose everything.{} Give it a bound.",
                    growth.unwrap_or_default()
                ),
            ),
            (FullPolicy::DontKnow, _) => {
                (true, "You don't know what it does when full. Find out, and until then assume that it is unbounded.".into())
            }
            (FullPolicy::Block, Response::AdmissionControl | Response::LoadShedding) => {
                (true, "It blocks a source that cannot wait, which only moves the backlog upstream.".into())
            }
            (FullPolicy::Block, _) => (false, "It loses nothing, and slows whatever feeds it.".into()),
            (FullPolicy::Fail, _) => (false, "The sender is told, and must decide what becomes of the item.".into()),
            (_, Response::Backpressure) => (true, "It drops work, so the source is never slowed. Make it block.".into()),
            (FullPolicy::DropNewest, _) => (false, "It keeps the stalest work, whatever that is worth.".into()),
            (FullPolicy::DropOldest, _) => (false, "It keeps the freshest work, whatever that is worth.".into()),
            (FullPolicy::Sample, _) => (false, "Totals stay right if you count each survivor's weight.".into()),
            (FullPolicy::Shed, _) => (false, "It drops the least valuable, if items carry levels and deadlines.".into()),
        };
        Self { name: name.clone(), when_full: *when_full, must_change, note }
    }
}

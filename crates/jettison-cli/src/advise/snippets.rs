//! Whole configuration files and programs that carry the advice out.

use jettison::policy::LimitPolicy;

use super::decision::{Decision, Load, PATIENCE_SECONDS, Response};

/// Seconds that the example gives a call to a dependency.
pub const CALL_TIMEOUT: f64 = 2.0;
/// Real bursts are not as even as the arithmetic's.
const MARGIN: f64 = 1.5;
const LARGEST_QUEUE: f64 = 1e9;

const ADDRESSES: &str = "listen = \"127.0.0.1:8080\"\nupstream = \"http://127.0.0.1:3000\"\n";
const TRUST: &str =
    "trust = [\"10.0.0.0/16\"]  # your own services, whose levels and deadlines are believed\n";
/// Each route's path, its level, and its bulkhead with that one's floor.
const ROUTES: [(&str, &str, &str, u32); 2] =
    [("/checkout/{*rest}", "critical_plus", "checkout", 4), ("/reports/{*rest}", "sheddable", "reports", 1)];

pub fn config(decision: &Decision) -> Option<String> {
    let has_floors = decision.shared_workers == Some(true);
    let (settings, has_levels) = match decision.response {
        Response::CircuitBreaker => (dependency(), false),
        Response::Buffer => (queue(decision.load?), false),
        Response::Backpressure if has_floors => (String::new(), false),
        Response::Backpressure => return None,
        Response::AdmissionControl => (String::new(), true),
        Response::LoadShedding => (TRUST.into(), true),
    };
    let mut text = format!("{ADDRESSES}{settings}");
    for (path, level, group, floor) in ROUTES.into_iter().filter(|_| has_levels || has_floors) {
        text += &format!("\n[[routes]]\npath = \"{path}\"\n");
        if has_levels {
            text += &format!("criticality = \"{level}\"\n");
        }
        if decision.response == Response::LoadShedding {
            text += "timeout = \"2s\"  # the deadline of callers that send none\n";
        }
        if has_floors {
            text += &format!("bulkhead = \"{group}\"\n\n[bulkheads.{group}]\nfloor = {floor}\n");
        }
    }
    Some(text)
}

fn dependency() -> String {
    format!(
        "\n[[dependencies]]\n\
         name = \"partner\"\n\
         listen = \"127.0.0.1:9001\"  # the service calls this port in place of the partner\n\
         upstream = \"https://api.partner.example\"\n\
         timeout = \"{CALL_TIMEOUT}s\"\n\
         fallback = {{ content_type = \"application/json\", body = \"[]\" }}\n"
    )
}

fn queue(load: Load) -> String {
    let wait = (load.longest_wait().unwrap_or(0.0) * MARGIN).ceil().clamp(1.0, PATIENCE_SECONDS);
    let items = (wait * load.service).ceil().min(LARGEST_QUEUE);
    // The usual queue is long enough for most bursts, and the wait bounds it anyway.
    let limit = match items > LimitPolicy::default().queue.into() {
        true => format!("\n[limit]\nqueue = {items}\n"),
        false => String::new(),
    };
    format!(
        "{limit}\n[levels.critical]  # the level of unlabelled requests\n\
         max_wait = \"{wait}s\"  # the longest wait, with a margin, as far as callers will wait\n\
         may_wait = \"{wait}s\"  # so that such a burst raises no alert\n"
    )
}

pub fn rust(decision: &Decision) -> Option<String> {
    let load = decision.load?;
    let program = match decision.response {
        Response::Buffer => include_str!("programs/buffer.rs"),
        Response::Backpressure => include_str!("programs/backpressure.rs"),
        Response::LoadShedding => include_str!("programs/shedding.rs"),
        Response::CircuitBreaker | Response::AdmissionControl => return None,
    };
    let bound = match (decision.response, load.seconds, load.backlog()) {
        (Response::Buffer, Some(seconds), Some(1.0..LARGEST_QUEUE)) => format!(
            "Bound::Seconds {{\n    burst: std::time::Duration::from_millis({}),\n    \
             arrival_rate: {:?},\n    service_rate: {:?},\n}};",
            (seconds * 1e3).ceil(),
            load.arrival,
            load.service
        ),
        (Response::Buffer, _, Some(LARGEST_QUEUE..)) => {
            format!("Bound::Items({LARGEST_QUEUE}); // as many as memory could hold")
        }
        _ => format!("Bound::Items({}); // a second of work", load.service.ceil().min(LARGEST_QUEUE)),
    };
    Some(program.replace("Bound::Items(800);", &bound))
}

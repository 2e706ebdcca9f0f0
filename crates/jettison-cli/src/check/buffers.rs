//! Every place where a request can wait or take memory, in the order that it meets them.

use indicatif::HumanCount;
use jettison::Allowance;
use jettison::policy::{LevelPolicy, Policy};

use crate::proxy::bounds;

/// Each buffer's name, its bound, and what happens when it is full.
pub fn of(policy: &Policy) -> Vec<[String; 3]> {
    let Policy { connections, limit, .. } = policy;
    let count = |number: u32| HumanCount(number.into()).to_string();
    let size = |bytes: usize| format!("{} KiB", bytes / 1024);
    let slots = if limit.min == limit.max {
        count(limit.max)
    } else {
        format!("found, from {} to {}", count(limit.min), count(limit.max))
    };
    let mut rows = vec![
        row(
            "Listen backlog",
            format!("{} or somaxconn", count(bounds::BACKLOG)),
            "the kernel drops new SYNs",
        ),
        row(
            "Connections",
            format!("{} or 3/4 of ulimit -n", count(connections.max)),
            "idle ones are closed; else newcomers wait",
        ),
        row("Handover to a thread", format!("{} connections", bounds::HANDOVER_QUEUE), "accepting pauses"),
        row("Request head", format!("{} bytes, 100 fields", count(connections.max_header_bytes)), "431"),
        row(
            "HTTP/2 streams",
            format!("{} a connection", count(connections.max_streams)),
            "the caller waits, or gets REFUSED_STREAM",
        ),
        row("HTTP/2 request body", size(bounds::REQUEST_WINDOW as usize) + " a stream", "the caller pauses"),
        row(
            "Health checks",
            format!("{} at once, {} a second", Allowance::AT_ONCE, Allowance::PER_SECOND),
            "they queue like other requests",
        ),
        row("Queue", format!("{} requests", count(limit.queue)), "the least valuable is refused with 503"),
    ];
    rows.extend(policy.levels.iter().map(|(level, settings)| {
        let usual = format!(
            "{}s or {} service times",
            LevelPolicy::usual_wait_seconds(level),
            LevelPolicy::WAIT_IN_SERVICE_TIMES
        );
        let wait = settings.max_wait.map_or(usual, |wait| format!("{wait:?}"));
        row(&format!("  wait of {level}"), wait, "503; a deadline replaces this bound")
    }));
    let groups = policy.bulkheads.iter().map(|(name, group)| ("bulkhead", name, group.ceiling));
    let tenants = policy.tenants.named.iter().map(|(name, tenant)| ("tenant", name, tenant.ceiling));
    rows.push(row("Slots", slots, "requests wait in the queue"));
    rows.extend(groups.chain(tenants).filter_map(|(kind, name, ceiling)| {
        Some(row(&format!("  of {kind} {}", name.escape_debug()), count(ceiling?), "its requests wait"))
    }));
    rows.extend([
        row("Long-lived streams", count(limit.streams), "new ones get 503, lower levels sooner"),
        row("Idle upstream connections", format!("{} a thread", bounds::MAX_IDLE), "the oldest is closed"),
        row("HTTP/2 copy for resending", size(bounds::REPLAY_BYTES) + " a request", "it is not sent again"),
        row("Body in transit", size(bounds::BUFFER_BYTES) + " each way", "reading pauses"),
        row(
            "HTTP/2 response body",
            size(bounds::RESPONSE_WINDOW as usize) + " a stream",
            "the upstream pauses",
        ),
    ]);
    rows
}

fn row(name: &str, bound: String, when_full: &str) -> [String; 3] {
    [name.into(), bound, when_full.into()]
}

//! More work than the last hop can do. Checkouts are half its capacity, and the rest are reports.

use std::time::Duration;

use jettison::Level;
use jettison::client::CallCounts;
use tokio::time::sleep;
use tower::BoxError;

use super::load::{self, Reply};
use crate::shop::{CAPACITY, Setup, Shop, WORKERS};

const OVERLOAD_SECONDS: u32 = 25;
const RECOVERY_SECONDS: u32 = 15;

async fn offer(times: u32, seconds: u32) -> Result<(Vec<Reply>, Vec<Reply>), BoxError> {
    let checkouts = load::offer("/checkout", CAPACITY / 2, seconds);
    tokio::try_join!(checkouts, load::offer("/report", times * CAPACITY - CAPACITY / 2, seconds))
}

fn gates(setup: Setup) -> &'static str {
    if setup == Setup::LastGateOnly { "last gate only" } else { "all gates" }
}

/// What reached the last hop, and where the rest stopped.
fn flow(shop: &Shop, setup: Setup) -> String {
    let calls = shop.calls.snapshot();
    let last = |count: fn(&CallCounts) -> u64| -> f64 {
        calls["127.0.0.1:4003"].levels.iter().map(|(_, counts)| count(counts) as f64).sum()
    };
    let (sent, retries) = (last(|counts| counts.sent), last(|counts| counts.retries));
    let held =
        |level| calls.values().map(|to| to.levels[level].throttled + to.levels[level].breaker).sum::<u64>();
    let shed = |gate: &jettison::ServerLayer| gate.snapshot().report.totals[Level::SheddablePlus].shed;
    let shed = match setup {
        Setup::LastGateOnly => String::new(),
        _ => format!(", and the earlier gates shed {}", shop.gates.iter().map(shed).sum::<u64>()),
    };
    format!(
        "{:.2} times capacity reaches the last hop, and retries add {:.1}%; callers hold back {} checkouts and {} reports{shed}",
        (sent + retries) / f64::from(CAPACITY * OVERLOAD_SECONDS),
        100.0 * retries / sent,
        held(Level::Critical),
        held(Level::SheddablePlus),
    )
}

pub async fn three_times(shop: &Shop, setup: Setup) -> Result<(), BoxError> {
    let gates = gates(setup);
    let (checkouts, reports) = offer(3, OVERLOAD_SECONDS).await?;
    let (checkouts, reports) = (load::served(&checkouts), load::served(&reports));
    println!(
        "| 3 times capacity, {gates} | {checkouts} checkouts and {reports} reports served; {} |",
        flow(shop, setup)
    );
    Ok(())
}

pub async fn ten_times(shop: &Shop, setup: Setup) -> Result<(), BoxError> {
    let gates = gates(setup);
    let (replies, flow) = tokio::join!(offer(10, OVERLOAD_SECONDS + RECOVERY_SECONDS), async {
        sleep(Duration::from_secs(OVERLOAD_SECONDS.into())).await;
        shop.store_workers.add_permits(19 * WORKERS as usize);
        flow(shop, setup)
    });
    let (checkouts, reports) = replies?;
    println!("| 10 times capacity, {gates} | {} checkouts served; {flow} |", load::served(&checkouts));
    let lost = checkouts.iter().chain(&reports).filter(|reply| !reply.is_served);
    let last_loss = lost.map(|reply| reply.sent - f64::from(OVERLOAD_SECONDS)).fold(0.0, f64::max);
    println!(
        "| Capacity then rises 20 times | The last loss is after {last_loss:.1} s of {RECOVERY_SECONDS} |"
    );
    Ok(())
}

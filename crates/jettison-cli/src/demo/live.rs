//! `jettison demo --dashboard`: an incident that repeats until Ctrl-C, to be watched in a browser.

use std::net::SocketAddr;

use jettison::Level;
use jettison_sim::{Scenario, Steps, Stream};
use tokio::runtime::Runtime;

use super::{LOOPBACK, SEED, policy_for, service};
use crate::drill::traffic::{self, Target};
use crate::print;
use crate::proxy::{DEFAULT_ADMIN, Proxy};

/// The second at which each phase starts, and what happens in it.
const PHASES: [(f64, &str); 4] = [
    (0.0, "an ordinary day"),
    (10.0, "best-effort traffic surges to three times capacity, and is shed as agreed"),
    (60.0, "one tenant's protected traffic alone exceeds capacity"),
    (80.0, "calm returns, and the verdict clears once its window has passed"),
];
const CYCLE: f64 = 150.0;
/// Level, tenant, path, and requests a second in each phase. A stream with no level is unlabelled.
const TRAFFIC: [(Option<Level>, &str, &str, [f64; 4]); 6] = [
    (Some(Level::CriticalPlus), "acme", "/checkout", [20.0, 25.0, 25.0, 20.0]),
    (Some(Level::Critical), "acme", "/products/42", [25.0, 35.0, 35.0, 25.0]),
    (Some(Level::Critical), "globex", "/search", [15.0, 25.0, 220.0, 15.0]),
    (None, "initech", "/orders/1017", [5.0, 5.0, 5.0, 5.0]),
    (Some(Level::SheddablePlus), "initech", "/reports", [25.0, 150.0, 25.0, 25.0]),
    (Some(Level::Sheddable), "crawler", "/suggest", [30.0, 360.0, 60.0, 30.0]),
];

/// Serves the dashboard on `admin`, or else on the usual address or any that is free.
pub fn run(admin: Option<SocketAddr>) -> anyhow::Result<()> {
    let runtime = Runtime::new()?;
    let proxy = Proxy::start(&policy_for(runtime.block_on(service::start(LOOPBACK))?)?)?;
    let admin = match admin {
        Some(address) => proxy.open_admin(address)?,
        None => proxy.open_admin(DEFAULT_ADMIN).or_else(|_| proxy.open_admin(LOOPBACK))?,
    };
    let phases = PHASES.map(|(second, what)| format!("  from {second:>2} s  {what}\n")).concat();
    print(&format!("Open http://{admin}/\n\nThis repeats every {CYCLE} s, until Ctrl-C:\n{phases}\n"))?;

    let target = Target { url: format!("http://{}/", proxy.address()).parse()?, ..Target::default() };
    let scenario = Scenario::new(CYCLE, TRAFFIC.map(stream).into());
    while !traffic::send(&target, &scenario, SEED)?.interrupted {}
    Ok(())
}

fn stream((level, tenant, path, rates): (Option<Level>, &str, &str, [f64; 4])) -> Stream {
    let changes = PHASES.iter().zip(rates).skip(1);
    let rate =
        changes.fold(Steps::constant(rates[0]), |steps, (&(second, _), rate)| steps.then(second, rate));
    Stream {
        label: level.map(Into::into),
        tenant: tenant.into(),
        path: Some(path.into()),
        ..Stream::new(level.unwrap_or_default(), rate)
    }
}

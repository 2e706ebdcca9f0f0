//! `jettison proxy`: the server layer in front of a service in any language.
//!
//! A request passes through `listener`, `worker`, `connection`, perhaps `http2`, `exchange`, the library's
//! layer, `forward` and `upstream`, in that order.

mod admin;
mod alarm;
mod caller;
mod connection;
mod dependencies;
mod exchange;
mod failure;
mod forward;
mod headers;
mod http2;
mod listener;
mod log;
mod ration;
mod reload;
mod roster;
mod server;
mod settings;
mod source;
mod tls;
mod transport;
mod tunnel;
mod upload;
mod upstream;
mod worker;

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub use self::dependencies::Outbound;
pub use self::failure::Failure;
pub use self::listener::raise_descriptor_limit;
use self::reload::Reloader;
use self::server::Grace;
pub use self::server::Proxy;
pub use self::settings::Settings;
pub use self::source::Args;

/// The fixed bounds that `jettison check` lists.
pub mod bounds {
    pub use super::http2::REQUEST_WINDOW;
    pub use super::listener::BACKLOG;
    pub use super::transport::BUFFER_BYTES;
    pub use super::upstream::{MAX_IDLE, REPLAY_BYTES, RESPONSE_WINDOW};
    pub use super::worker::HANDOVER_QUEUE;
}

pub const DEFAULT_ADMIN: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 9901));
const FILE_CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Runs the proxy until it is told to stop.
pub fn run(args: Args) -> anyhow::Result<()> {
    log::start()?;
    // Huge pages would make the untouched part of every connection's buffers resident.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    // Before anything listens, so that an early signal cannot kill a proxy that looks ready.
    let mut signals = Signals::new()?;
    let policy =
        args.policy().map_err(|error| error.downcast_ref().map(crate::check::render).unwrap_or(error))?;
    let mut reloader = Reloader::new(&args, &policy);
    let proxy = Proxy::start(&policy)?;
    if policy.admin.is_none()
        && let Err(error) = proxy.open_admin(DEFAULT_ADMIN)
    {
        tracing::warn!(
            error = format!("{error:#}"),
            "running without admin pages: choose an address with --admin"
        );
    }
    tracing::info!(address = %proxy.address(), shadow = policy.shadow, "started");
    loop {
        match signals.wait(FILE_CHECK_INTERVAL) {
            None => reloader.check(&proxy),
            Some(Order::Reload) => reloader.reload(&proxy),
            Some(Order::Terminate) => break proxy.drain(Grace::Given, |pause| signals.stops_within(pause)),
            Some(Order::Interrupt) => break proxy.drain(Grace::Skipped, |pause| signals.stops_within(pause)),
        }
    }
    Ok(())
}

enum Order {
    Reload,
    Terminate,
    Interrupt,
}

struct Signals {
    hangup: Signal,
    terminate: Signal,
    interrupt: Signal,
    runtime: Runtime,
}

impl Signals {
    fn new() -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let _inside = runtime.enter();
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            runtime,
        })
    }

    fn wait(&mut self, time: Duration) -> Option<Order> {
        self.runtime.block_on(async {
            tokio::select! {
                _ = self.hangup.recv() => Some(Order::Reload),
                _ = self.terminate.recv() => Some(Order::Terminate),
                _ = self.interrupt.recv() => Some(Order::Interrupt),
                () = tokio::time::sleep(time) => None,
            }
        })
    }

    /// Waits out `pause`, unless Ctrl-C comes first. Supervisors may repeat SIGTERM, so that is ignored.
    fn stops_within(&mut self, pause: Duration) -> bool {
        matches!(self.wait(pause), Some(Order::Interrupt))
    }
}

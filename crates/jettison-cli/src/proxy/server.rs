//! A running proxy: starting it, giving it a new policy, and stopping it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Context;
use jettison::policy::Policy;
use jettison::{Admin, ServerLayer};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::connection::Door;
use super::dependencies::Dependencies;
use super::listener::Accepted;
use super::roster::Roster;
use super::settings::Settings;
use super::worker::Workers;
use super::{admin, listener};

/// The most time that a new connection has to send its first request's head.
const FIRST_REQUEST_TIME: Duration = Duration::from_secs(30);
/// A connection that is used within this time is closed by its response, which races with no request.
const DRAIN_IDLE_TIME: Duration = Duration::from_secs(1);
/// How long a closing listener waits for handshakes under way, and the most it spends on its backlog.
const HANDSHAKE_TIME: Duration = Duration::from_millis(100);
const BACKLOG_TIME: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const DRAIN_SWEEP_INTERVAL: Duration = Duration::from_millis(50);

/// Whether load balancers are given time to notice a shutdown.
#[derive(PartialEq, Eq)]
pub enum Grace {
    Given,
    Skipped,
}

/// What all workers share.
pub struct Shared {
    pub layer: ServerLayer,
    pub callers: Arc<Roster>,
    pub draining: AtomicBool,
}

/// A proxy on threads of its own. Dropping it stops it at once. Its methods block, so use it from outside
/// any async runtime.
pub struct Proxy {
    address: SocketAddr,
    /// The addresses that were asked for, which a reload cannot change.
    addresses: [Option<SocketAddr>; 4],
    descriptors: usize,
    shared: Arc<Shared>,
    settings: watch::Sender<Arc<Settings>>,
    admin: Admin,
    dependencies: Dependencies,
    doors: JoinSet<()>,
    closing: watch::Sender<()>,
    /// Accepts, sweeps and serves the admin pages, apart from the workers so that load does not delay them.
    control: Runtime,
    workers: Arc<Workers>,
}

impl Proxy {
    /// Binds the policy's addresses, any of which may have port 0, and starts serving.
    pub fn start(policy: &Policy) -> anyhow::Result<Self> {
        let listen =
            policy.listen.context("nothing to listen on: give --listen ADDR, or `listen` in the file")?;
        let settings = Settings::new(policy)?;
        let descriptors = listener::raise_descriptor_limit();
        let control = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("control")
            .enable_all()
            .build()?;
        let shared = Arc::new(Shared {
            layer: ServerLayer::from_policy(policy).forwarding(),
            callers: Roster::new(settings.max_connections(descriptors)),
            draining: AtomicBool::new(false),
        });
        let settings = watch::Sender::new(Arc::new(settings));
        let dependencies = Dependencies::start(policy)?;
        let mut proxy = Self {
            address: listen,
            addresses: addresses(policy),
            descriptors,
            admin: admin::pages(&shared, &dependencies, control.handle()),
            workers: Arc::new(Workers::start(&shared, &settings).context("cannot start the worker threads")?),
            dependencies,
            doors: JoinSet::new(),
            closing: watch::Sender::new(()),
            shared,
            settings,
            control,
        };
        proxy.control.spawn(sweep(proxy.shared.clone(), proxy.settings.subscribe()));
        proxy.address = proxy.open_door("listen", listen, Door::Public)?;
        if let Some(address) = policy.internal_listen {
            proxy.open_door("internal_listen", address, Door::Internal)?;
        }
        if let Some(address) = policy.probes {
            proxy.open_pages("probes", address, proxy.admin.probes_only())?;
        }
        if let Some(address) = policy.admin {
            proxy.open_admin(address)?;
        }
        Ok(proxy)
    }

    /// Where it accepts requests.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves the admin pages on `address`, and says where that turned out to be.
    pub fn open_admin(&self, address: SocketAddr) -> anyhow::Result<SocketAddr> {
        self.open_pages("admin", address, self.admin.clone())
    }

    /// Applies all of `policy` except its addresses, or on an error none of it.
    pub fn reload(&self, policy: &Policy) -> anyhow::Result<()> {
        let settings = Settings::new(policy)?;
        self.dependencies.reload(policy)?;
        if addresses(policy) != self.addresses {
            tracing::warn!("listen, internal_listen, admin and probes change only on a restart");
        }
        self.shared.layer.reload(policy);
        self.shared.callers.set_limit(settings.max_connections(self.descriptors));
        self.settings.send_replace(Arc::new(settings));
        Ok(())
    }

    /// Reports unready, keeps accepting for the grace period, and then lets open requests finish.
    /// `pause` must wait for the time it is given, and returns true to cut the drain short.
    pub fn drain(mut self, grace: Grace, mut pause: impl FnMut(Duration) -> bool) {
        let mut shutdown = self.settings.borrow().shutdown;
        if grace == Grace::Skipped {
            shutdown.grace = Duration::ZERO;
        }
        let callers = &self.shared.callers;
        tracing::info!(grace = ?shutdown.grace, drain = ?shutdown.drain, "shutting down");
        self.admin.set_ready(false);
        self.shared.draining.store(true, Relaxed);
        let start = Instant::now();
        while start.elapsed() < shutdown.grace.saturating_add(shutdown.drain) {
            if start.elapsed() >= shutdown.grace {
                self.closing.send_replace(());
                while self.doors.try_join_next().is_some() {}
                if self.doors.is_empty() && callers.open() == 0 {
                    break;
                }
                callers.finish_multiplexed();
                callers.dismiss_idle(DRAIN_IDLE_TIME, DRAIN_IDLE_TIME);
            }
            if pause(DRAIN_SWEEP_INTERVAL) {
                break;
            }
        }
        tracing::info!(connections_cut = callers.open(), "stopped");
    }

    fn bind(&self, key: &str, address: SocketAddr) -> anyhow::Result<(TcpListener, SocketAddr)> {
        let _runtime = self.control.enter();
        let listener =
            listener::bind(address).with_context(|| format!("cannot listen on {address} ({key})"))?;
        let address = listener.local_addr()?;
        tracing::info!(key, %address, "listening");
        Ok((listener, address))
    }

    fn open_door(&mut self, key: &str, address: SocketAddr, door: Door) -> anyhow::Result<SocketAddr> {
        let (listener, address) = self.bind(key, address)?;
        let accepting = keep_door(
            listener,
            door,
            self.shared.callers.clone(),
            self.workers.clone(),
            self.closing.subscribe(),
        );
        self.doors.spawn_on(accepting, self.control.handle());
        Ok(address)
    }

    fn open_pages(&self, key: &str, address: SocketAddr, pages: Admin) -> anyhow::Result<SocketAddr> {
        let (listener, address) = self.bind(key, address)?;
        self.control.spawn(admin::serve(listener, pages, self.shared.callers.clone()));
        Ok(address)
    }
}

fn addresses(policy: &Policy) -> [Option<SocketAddr>; 4] {
    [policy.listen, policy.internal_listen, policy.admin, policy.probes]
}

/// Hands connections to the workers until told to close, and then those that are already in the backlog.
async fn keep_door(
    listener: TcpListener,
    door: Door,
    callers: Arc<Roster>,
    workers: Arc<Workers>,
    mut closing: watch::Receiver<()>,
) {
    let admit = async |arrival| workers.assign(door, Accepted::enrol(arrival, &callers).await).await;
    loop {
        tokio::select! {
            arrival = listener::accept(&listener, &callers) => admit(arrival).await,
            _ = closing.changed() => break,
        }
    }
    if let Err(error) = listener::stop_handshakes(&listener) {
        tracing::warn!(%error, "connections that arrive as the listener closes may be reset");
    }
    let until = Instant::now() + BACKLOG_TIME;
    while Instant::now() < until
        && let Ok(arrival) = timeout(HANDSHAKE_TIME, listener::accept(&listener, &callers)).await
    {
        admit(arrival).await;
    }
}

async fn sweep(shared: Arc<Shared>, settings: watch::Receiver<Arc<Settings>>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let idle_timeout = settings.borrow().connections.idle_timeout;
        shared.callers.dismiss_idle(idle_timeout, idle_timeout.min(FIRST_REQUEST_TIME));
    }
}

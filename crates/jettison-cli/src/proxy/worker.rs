//! One thread per core, each with its own runtime and upstream connections. Only the gate is shared.

use std::cell::{Cell, Ref, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_local;
use tokio::time::MissedTickBehavior;

use super::alarm;
use super::connection::{self, Door};
use super::listener::Accepted;
use super::server::Shared;
use super::settings::Settings;
use super::upstream::Upstream;

/// Connections on their way to a worker. When it is full, newcomers wait in the kernel's backlog.
pub const HANDOVER_QUEUE: usize = 1024;

/// With more connections than this in the process, idle ones give up their buffers between requests.
const CROWD: usize = 512;

/// How many tasks a busy worker runs before it looks for new input. At tokio's default of 61, reads and writes
/// of different requests interleave, which wakes the programs on either side more often. Far more would let one
/// busy connection delay the others.
const TASKS_BETWEEN_POLLS: u32 = 256;

const TIDY_INTERVAL: Duration = Duration::from_secs(1);

/// The last part is held while the connection is open, so that its count is the worker's load.
type Handover = (Door, Accepted<std::net::TcpStream>, Arc<()>);

pub struct Worker {
    pub shared: Arc<Shared>,
    settings: RefCell<Arc<Settings>>,
    upstream: RefCell<Rc<Upstream>>,
    stopped: Cell<bool>,
}

impl Worker {
    pub fn settings(&self) -> Ref<'_, Arc<Settings>> {
        self.settings.borrow()
    }

    pub fn upstream(&self) -> Ref<'_, Rc<Upstream>> {
        self.upstream.borrow()
    }

    pub fn is_crowded(&self) -> bool {
        self.shared.callers.open() > CROWD
    }

    /// Whether callers should be sent away after their answer: to another instance, or to let others in.
    pub fn sheds_connections(&self) -> bool {
        self.shared.draining.load(Relaxed) || self.shared.callers.is_contended()
    }

    /// Starts a task, unless the runtime is being torn down. Destructors may call this.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        if !self.stopped.get() {
            spawn_local(task);
        }
    }

    fn adopt(&self, settings: Arc<Settings>) {
        if !self.upstream().target().is_same(&settings.target) {
            // Requests under way keep the old pool alive until they end.
            self.upstream
                .replace(Rc::new(Upstream::new(settings.target.clone(), self.shared.callers.clone())));
        }
        self.settings.replace(settings);
    }
}

async fn work(
    shared: Arc<Shared>,
    mut updates: watch::Receiver<Arc<Settings>>,
    mut queue: mpsc::Receiver<Handover>,
) {
    let settings = updates.borrow_and_update().clone();
    let worker = Rc::new(Worker {
        upstream: RefCell::new(Rc::new(Upstream::new(settings.target.clone(), shared.callers.clone()))),
        settings: RefCell::new(settings),
        shared,
        stopped: Cell::new(false),
    });
    let mut tidy = tokio::time::interval(TIDY_INTERVAL);
    let mut ticks = tokio::time::interval(alarm::TICK);
    // Catching up after a stall would ring alarms that had just been set.
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            Ok(()) = updates.changed() => worker.adopt(updates.borrow_and_update().clone()),
            _ = ticks.tick() => alarm::tick(),
            _ = tidy.tick() => worker.upstream().tidy(),
            handover = queue.recv() => {
                let Some((door, accepted, load)) = handover else { break };
                let worker = worker.clone();
                spawn_local(async move {
                    connection::serve(worker, door, accepted).await;
                    drop(load);
                });
            }
        }
    }
    worker.stopped.set(true);
}

/// The worker threads. They stop, dropping their connections, when this is dropped.
pub struct Workers {
    queues: Vec<(mpsc::Sender<Handover>, Arc<()>)>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    pub fn start(shared: &Arc<Shared>, settings: &watch::Sender<Arc<Settings>>) -> io::Result<Self> {
        let mut workers = Self { queues: Vec::new(), threads: Vec::new() };
        for number in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            let (queue, handovers) = mpsc::channel(HANDOVER_QUEUE);
            let (shared, updates) = (shared.clone(), settings.subscribe());
            let (report, started) = std::sync::mpsc::sync_channel(1);
            let thread = std::thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
                match Builder::new_current_thread()
                    .enable_all()
                    .event_interval(TASKS_BETWEEN_POLLS)
                    .build_local(LocalOptions::default())
                {
                    Ok(runtime) => {
                        drop(report);
                        runtime.block_on(work(shared, updates, handovers));
                        runtime.shutdown_background();
                    }
                    Err(error) => drop(report.send(error)),
                }
            })?;
            workers.queues.push((queue, Arc::new(())));
            workers.threads.push(thread);
            if let Ok(error) = started.recv() {
                return Err(error);
            }
        }
        Ok(workers)
    }

    /// Gives a connection to the worker that has fewest.
    pub async fn assign(&self, door: Door, accepted: Accepted) {
        let Accepted { stream, peer, member } = accepted;
        let least_loaded = self.queues.iter().min_by_key(|(_, load)| Arc::strong_count(load));
        if let (Some((queue, load)), Ok(stream)) = (least_loaded, stream.into_std()) {
            // A worker's queue closes only when this is dropped.
            let _ = queue.send((door, Accepted { stream, peer, member }, load.clone())).await;
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.queues.clear();
        for thread in self.threads.drain(..) {
            // A panic has already been printed.
            let _ = thread.join();
        }
    }
}

/// Runs hyper's HTTP/2 tasks on the worker that owns the connection.
#[derive(Clone, Copy)]
pub struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, task: F) {
        spawn_local(task);
    }
}

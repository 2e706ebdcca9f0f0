//! Looking at a layer, off the request path: on demand, and once a second while there are pages to serve.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use jettison_core::PerLevel;
use jettison_core::monitor::{Backlog, Calls, Monitor, Outside, Verdict};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::handle::Handles;
use super::names::Names;
use super::shared::Shared;
use super::{RequestCounts, ServerLayer, Snapshot};
use crate::buffer::Sender;
use crate::{ClientLayer, clock};

const PERIOD: Duration = Duration::from_secs(1);
/// Of clients, and of backlogs. Further ones are logged and left out.
const MOST_WATCHED: usize = 64;

type BacklogSource = Arc<dyn Fn() -> Option<Backlog> + Send + Sync>;

pub(super) struct Watch {
    pub(super) names: Names,
    windows: Mutex<Box<(Monitor, Calls)>>,
    clients: Mutex<Vec<ClientLayer>>,
    backlogs: Mutex<Vec<BacklogSource>>,
    has_task: AtomicBool,
}

impl ServerLayer {
    /// Shows `client`'s destinations in this layer's snapshot, metrics and dashboard. Call it once for each
    /// client, and for at most 64.
    pub fn watch_client(&self, client: &ClientLayer) {
        add(&self.shared.watch.clients, client.clone());
    }

    /// Shows a buffer under `name` for as long as it exists. This does not keep it open.
    pub fn watch_buffer<T: Send + 'static>(&self, name: &str, buffer: &Sender<T>) {
        let (name, observer) = (name.to_owned(), buffer.observer());
        self.watch_backlog(move || Some(Backlog::of_buffer(&name, observer()?)));
    }

    /// Shows any other queue or pool, until `read` gives `None`. It is called for every snapshot, so it must
    /// be quick. There may be 64 of these and buffers together; a name that repeats gets a number.
    pub fn watch_backlog(&self, read: impl Fn() -> Option<Backlog> + Send + Sync + 'static) {
        add(&self.shared.watch.backlogs, Arc::new(read));
    }

    /// Makes sure that a task looks once a second, if there is a runtime for it.
    pub(crate) fn keep_watch(&self) {
        if let Ok(runtime) = Handle::try_current()
            && !self.shared.watch.has_task.swap(true, Relaxed)
        {
            runtime.spawn(Task(Arc::downgrade(&self.shared)).run());
        }
    }
}

fn add<T>(list: &Mutex<Vec<T>>, item: T) {
    let mut list = list.lock();
    if list.len() < MOST_WATCHED {
        list.push(item);
    } else {
        tracing::warn!(
            "a layer watches at most {MOST_WATCHED} clients and as many buffers, so one is left out"
        );
    }
}

impl Watch {
    pub(super) fn new() -> Self {
        Self {
            names: Names::default(),
            windows: Mutex::new(Box::new((Monitor::new(clock::now(), fastrand::u64(..)), Calls::default()))),
            clients: Mutex::default(),
            backlogs: Mutex::default(),
            has_task: AtomicBool::new(false),
        }
    }

    /// Users' code runs under no lock of ours.
    fn read_backlogs(&self) -> Vec<Backlog> {
        let sources = self.backlogs.lock().clone();
        let forget = |ended| self.backlogs.lock().retain(|source| !Arc::ptr_eq(source, ended));
        let read = |source| {
            let backlog = BacklogSource::as_ref(source)();
            backlog.is_none().then(|| forget(source));
            backlog
        };
        sources.iter().filter_map(read).collect()
    }
}

impl Shared {
    pub(super) fn look(&self) -> Snapshot {
        let (settings, watched) = (self.settings.load_full(), self.watch.read_backlogs());
        let (policy, shadow) = (&settings.policy, self.is_shadow(&settings));

        // Everything is read under this lock, so that the windows see counts only rise.
        let mut windows = self.watch.windows.lock();
        let ((monitor, calls), now) = (&mut **windows, clock::now());
        let requests =
            PerLevel::from_fn(|level| RequestCounts::of(self.counters.iter().map(|own| &own[level])));
        let streams = self.seats.lock().snapshot();
        let outside = PerLevel::from_fn(|level| Outside {
            held_back: requests[level].held_back,
            streams_refused: streams.refused[level],
            would_refuse: requests[level].would_refuse,
            shadow,
        });
        let (gate, record) = self.gate.take_record(now);
        monitor.observe(now, policy, &gate, &record, &outside);
        let report = monitor.report(policy, &gate, &mut self.watch.names.lookup());
        let queue = monitor.queue(policy, &gate);
        let destinations = distinct(self.watch.clients.lock().iter().flat_map(ClientLayer::snapshot));
        let (dependencies, dependencies_unlisted) = calls.observe(now, policy.budget_window, destinations);
        drop(windows);

        let when_full = "New ones are refused, lower levels sooner";
        let seats = Backlog::new("streams", "streams", streams.open.into(), streams.bound.into(), when_full);
        let mut buffers = Vec::<Backlog>::new();
        for mut backlog in [queue, seats].into_iter().chain(watched) {
            backlog.name = free_name(&backlog.name, |name| buffers.iter().any(|other| other.name == name));
            buffers.push(backlog);
        }
        Snapshot {
            verdict: Verdict::of(&report, shadow, &gate, &dependencies, &buffers),
            shadow,
            gate,
            streams,
            requests,
            health_checks: self.health_checks.load(Relaxed),
            report,
            dependencies,
            dependencies_unlisted,
            buffers,
        }
    }
}

fn distinct<T>(named: impl Iterator<Item = (String, T)>) -> BTreeMap<String, T> {
    let mut all = BTreeMap::new();
    for (name, value) in named {
        all.insert(free_name(&name, |name| all.contains_key(name)), value);
    }
    all
}

/// Two things of one name would be one series twice, which fails a whole scrape.
fn free_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let (mut free, mut number) = (name.to_owned(), 1);
    while is_taken(&free) {
        number += 1;
        free = format!("{name} ({number})");
    }
    free
}

/// Runs while the layer exists. If its runtime shuts down first, the next request for a page starts another.
struct Task(Weak<Handles>);

impl Task {
    async fn run(self) {
        while self.0.upgrade().map(|shared| shared.look()).is_some() {
            tokio::time::sleep(PERIOD).await;
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(shared) = self.0.upgrade() {
            shared.watch.has_task.store(false, Relaxed);
        }
    }
}

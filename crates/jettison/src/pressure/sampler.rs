//! The sources that a user turns on, and the thread that reads them.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::{fmt, io, thread};

use jettison_core::pressure::{CpuUse, Gauges, Readings, Strain};

use super::cgroup::{Cgroups, Cpu, Memory};
use super::{Senses, probe};
use crate::Gate;

/// Sources of pressure besides scheduling delay, which a gate heeds by default.
///
/// ```
/// # fn main() -> std::io::Result<()> {
/// # let pool_wait = || std::time::Duration::ZERO;
/// let layer = jettison::ServerLayer::new();
/// let _watching = jettison::Pressure::new()
///     .signal(move || pool_wait().as_secs_f64() / 0.25)
///     .watch(layer.gate())?;
/// # Ok(())
/// # }
/// ```
#[derive(Default)]
#[must_use = "nothing is sampled before `watch`"]
pub struct Pressure {
    cpu: bool,
    memory: bool,
    signals: Vec<Box<dyn FnMut() -> f64 + Send>>,
}

/// Keeps the sources of a [`Pressure`] in force until it is dropped.
#[derive(Debug)]
#[must_use = "sampling stops when this is dropped"]
pub struct Watching {
    _stop: SyncSender<()>,
}

impl Pressure {
    /// No sources yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// CPU use against the container's limit. It counts only together with throttling or scheduling delay,
    /// and only against best-effort levels.
    pub fn cpu(mut self) -> Self {
        self.cpu = true;
        self
    }

    /// Memory against the container's limit, leaving out file cache. Refusals start at 90%, and reach
    /// protected levels at 98%. With no limit it has no effect.
    pub fn memory(mut self) -> Self {
        self.memory = true;
        self
    }

    /// A utilisation of your own, from 0 to 1, read ten times a second. Levels are refused from 0.80, 0.85,
    /// 0.90 and 0.95, the lowest first. It must not block, and must fall when no work is admitted.
    pub fn signal(mut self, read: impl FnMut() -> f64 + Send + 'static) -> Self {
        self.signals.push(Box::new(read));
        self
    }

    /// Starts a thread that samples the sources for `gate`.
    ///
    /// # Errors
    ///
    /// If CPU or memory was asked for and the process's cgroup cannot be read, or no thread can be started.
    pub fn watch(mut self, gate: &Gate) -> io::Result<Watching> {
        let mut cpu = self.cpu.then(|| Cpu::find(&Cgroups::own()?)).transpose()?;
        let memory = self.memory.then(|| Memory::find(&Cgroups::own()?)).transpose()?;
        let (stop, stopped) = mpsc::sync_channel(0);
        let outlet = Outlet::new(gate.senses().clone());
        thread::Builder::new().name("jettison-pressure".to_owned()).spawn(move || {
            let mut gauges = Gauges::default();
            while stopped.recv_timeout(Gauges::PERIOD) == Err(RecvTimeoutError::Timeout) {
                let used = cpu.as_mut().and_then(|cpu| cpu.read(std::time::Instant::now()));
                let strain = gauges.on_sample(Readings {
                    cpu: used.map(|cpu| CpuUse { held_up: cpu.held_up || probe::any_is_behind(), ..cpu }),
                    memory: memory.as_ref().and_then(Memory::read),
                    own: self.signals.iter_mut().map(|read| read()).reduce(f64::max),
                });
                outlet.publish(strain);
            }
        })?;
        Ok(Watching { _stop: stop })
    }
}

impl fmt::Debug for Pressure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pressure")
            .field("cpu", &self.cpu)
            .field("memory", &self.memory)
            .finish_non_exhaustive()
    }
}

/// A sampler's place in a gate. Its last reading goes with it, even if a signal panics.
struct Outlet {
    senses: Arc<Senses>,
    key: usize,
}

impl Outlet {
    fn new(senses: Arc<Senses>) -> Self {
        Self { key: senses.update(|sampled| sampled.insert(None)), senses }
    }

    fn publish(&self, strain: Option<Strain>) {
        self.senses.update(|sampled| sampled[self.key] = strain);
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.senses.update(|sampled| sampled.remove(self.key));
    }
}

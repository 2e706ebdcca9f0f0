//! The core's gate, made safe to share and to wait on.

mod admit;
mod fleet;
mod lane;
#[cfg(all(test, jettison_loom))]
mod races;
mod shared;
mod slot;
mod timer;

use std::fmt;
use std::sync::Arc;

use jettison_core::pressure::Strain;
use jettison_core::{Arrival, GateSnapshot, Level, Policy, Refusal, Time, Work};
use thread_local::ThreadLocal;

pub use self::admit::Admit;
use self::lane::Lane;
use self::shared::{Shared, Waiter};
pub use self::slot::Slot;
use crate::clock;
use crate::pressure::Senses;

/// Admits any async work at the rate that it can be done, and refuses the least valuable first.
///
/// Clones share one limit and one queue, across threads and across runtimes. Waiting needs a tokio
/// runtime with its timer enabled.
///
/// ```
/// use jettison::{Gate, Level, Outcome, Work};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), jettison::Refusal> {
/// let gate = Gate::new();
/// let slot = gate.admit(Work { level: Level::SheddablePlus, ..Work::default() }).await?;
/// // ... the work ...
/// slot.finish(Outcome::Served);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Gate {
    shared: Arc<Shared>,
    lanes: Arc<ThreadLocal<Arc<Lane>>>,
    senses: Arc<Senses>,
    #[cfg(feature = "redis")]
    fleet: Arc<crate::fleet::Link>,
}

impl Gate {
    /// A gate that finds its limit by itself.
    pub fn new() -> Self {
        Self::from_policy(&Policy::default())
    }

    /// A gate with the policy's bounds and waits.
    pub fn from_policy(policy: &Policy) -> Self {
        let seed = if cfg!(jettison_loom) { 0 } else { fastrand::u64(..) };
        let gate = Self::around(Arc::new(Shared::new(jettison_core::Gate::new(policy, seed))));
        gate.senses.configure(policy);
        gate.join_fleet(policy);
        gate
    }

    pub(crate) fn senses(&self) -> &Arc<Senses> {
        &self.senses
    }

    /// Asks for a slot. The work joins the queue now, not when the future is first polled, and leaves it
    /// when the future is dropped.
    #[inline]
    pub fn admit(&self, work: Work) -> Admit {
        self.admit_at(clock::now(), &work)
    }

    #[inline]
    pub(crate) fn admit_at(&self, now: Time, work: &Work) -> Admit {
        let (strain, lane) = (self.senses.strain(now), self.lane());
        if strain.is_none() && lane.lease().admit(now, work) {
            return Admit::decided(Ok(Slot::leased(lane, work.level)));
        }
        self.decide(lane, strain, now, work)
    }

    #[inline]
    fn lane(&self) -> Arc<Lane> {
        self.lanes.get_or(|| Lane::open(&self.shared)).clone()
    }

    fn decide(&self, lane: Arc<Lane>, strain: Option<Strain>, now: Time, work: &Work) -> Admit {
        self.shared.update(|state| {
            let mut lease = lane.lease();
            state.core.recall(&mut lease);
            let mut key = 0;
            let waiter = || {
                key = state.waiters.insert(Waiter::Waiting(None));
                key
            };
            let (arrival, strained) = match strain {
                None => (state.core.arrive(now, work, waiter), false),
                Some(strain) => {
                    (state.core.arrive_under(strain, now, work, waiter), strain.degrades(work.level))
                }
            };
            state.core.lend(&mut lease);
            drop(lease);
            match arrival {
                Arrival::Admitted(permit) => {
                    let degrade = strained | state.core.should_degrade_admitted(&permit);
                    Admit::decided(Ok(Slot::new(lane, state.permits.insert(permit), degrade)))
                }
                Arrival::Refused(refusal) => Admit::decided(Err(refusal)),
                Arrival::Waiting(ticket) => Admit::waiting(lane, ticket, key, strained),
            }
        })
    }

    /// Admits at once whatever the load, and says whether [`admit`](Self::admit) would have refused.
    pub fn force(&self, work: Work) -> (Slot, Option<Refusal>) {
        let now = clock::now();
        let (strain, lane) = (self.senses.strain(now), self.lane());
        self.shared.update(|state| {
            let pressed = strain.and_then(|strain| state.core.judge_strain(strain, now, &work));
            let (permit, refusal) = state.core.force(now, &work);
            (Slot::new(lane, state.permits.insert(permit), false), pressed.or(refusal))
        })
    }

    /// Takes a slot again, without waiting, for work that gave its own back while it was stalled.
    pub(crate) fn resume(&self, now: Time, work: &Work) -> Slot {
        let key = self.shared.update(|state| state.permits.insert(state.core.resume(now, work)));
        Slot::new(self.lane(), key, false)
    }

    /// Whether work of this level should get the cheap answer. Turns true before refusals start.
    pub fn should_degrade(&self, level: Level) -> bool {
        self.senses.strain(clock::now()).is_some_and(|strain| strain.degrades(level))
            || self.shared.read(|state| state.core.should_degrade(level))
    }

    /// Applies a new policy and keeps what was learned.
    pub fn reload(&self, policy: &Policy) {
        let now = clock::now();
        self.senses.configure(policy);
        self.shared.update(|state| state.core.reconfigure(now, policy));
        self.join_fleet(policy);
    }

    /// The limit, the queue and the counts so far.
    pub fn snapshot(&self) -> GateSnapshot {
        let now = clock::now();
        self.shared.update(|state| {
            state.recall_leases();
            state.core.snapshot(now)
        })
    }

    /// A snapshot, with what has happened since this was last called.
    pub(crate) fn take_record(&self, now: Time) -> (GateSnapshot, Box<jettison_core::monitor::Record>) {
        self.shared.update(|state| {
            state.recall_leases();
            (state.core.snapshot(now), state.core.take_record())
        })
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").finish_non_exhaustive()
    }
}

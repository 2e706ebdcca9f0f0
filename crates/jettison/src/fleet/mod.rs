//! The exchange with the fleet, on a thread of its own: no request waits for the store, and a busy
//! runtime cannot delay the exchange.

mod store;

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use jettison_core::Policy;
use jettison_core::fleet::{FleetState, Member, Tally};
use parking_lot::Mutex;
use redis::RedisResult;

use self::store::Store;
use crate::{Gate, clock};

/// Between attempts on a store that fails, each of which may cost it a handshake.
const RETRY: Duration = Duration::from_millis(200);

/// The policy that the thread follows, once there is a thread. It ends when this is dropped.
#[derive(Default)]
pub(crate) struct Link(Mutex<Option<Arc<Policy>>>);

impl Link {
    /// Starts the exchange with the first policy that has a store, and passes later policies on to it.
    pub(crate) fn configure(self: &Arc<Self>, policy: &Policy, gate: Gate) {
        let mut current = self.0.lock();
        if current.is_none() && policy.fleet.store.is_none() {
            return;
        }
        let policy = Arc::new(policy.clone());
        if current.replace(policy.clone()).is_some() {
            return;
        }
        let link = Arc::downgrade(self);
        let run = move || Exchange::new(policy, gate).run(&link);
        if let Err(error) = thread::Builder::new().name("jettison-fleet".into()).spawn(run) {
            tracing::error!(%error, "cannot start the fleet's thread; quotas are kept in this process");
            *current = None;
        }
    }
}

struct Exchange {
    gate: Gate,
    policy: Arc<Policy>,
    member: Member,
    store: Store,
    /// What was last logged, so that each change is logged once.
    state: FleetState,
    is_failing: bool,
}

impl Exchange {
    fn new(policy: Arc<Policy>, gate: Gate) -> Self {
        let (member, store) = (Member::new(&policy, fastrand::u64(..)), Store::new(&policy.fleet));
        Self { gate, policy, member, store, state: FleetState::Alone, is_failing: false }
    }

    fn run(mut self, link: &Weak<Link>) {
        while let Some(policy) = link.upgrade().and_then(|link| link.0.lock().clone()) {
            if !Arc::ptr_eq(&policy, &self.policy) {
                self.reconfigure(policy);
            }
            if let Some(tally) = self.gate.take_tally() {
                let result = self.exchange(&tally);
                let state = self.gate.follow(&mut self.member);
                self.log(result, state);
            }
            thread::sleep(self.member.pause().max(if self.is_failing { RETRY } else { Duration::ZERO }));
        }
    }

    fn reconfigure(&mut self, policy: Arc<Policy>) {
        self.member.reconfigure(clock::now(), &policy);
        if policy.fleet != self.policy.fleet {
            (self.store, self.is_failing) = (Store::new(&policy.fleet), false);
        }
        self.policy = policy;
    }

    fn exchange(&mut self, tally: &Tally) -> RedisResult<()> {
        let (id, lease) = (self.member.id(), self.member.lease());
        let answer = self.store.exchange(id, lease, &self.member.report(clock::now(), tally))?;
        match self.member.hear(clock::now(), &answer) {
            Some(post) => self.store.post(id, self.member.lease(), &post),
            None => Ok(()),
        }
    }

    fn log(&mut self, result: RedisResult<()>, state: Option<FleetState>) {
        let was_failing = std::mem::replace(&mut self.is_failing, result.is_err());
        if let Some(error) = result.err().filter(|_| !was_failing) {
            // The system calls a socket's timeout "temporarily unavailable".
            let error =
                if error.is_timeout() { "it did not answer in time".into() } else { error.to_string() };
            tracing::warn!(%error, "the exchange with the quota store failed; requests do not wait for it");
        }
        let Some(state) = state.filter(|&state| state != self.state) else { return };
        self.state = state;
        match state {
            FleetState::Sharing => tracing::info!("sharing quotas with the fleet"),
            FleetState::Holding => tracing::warn!("no news from the quota store; enforcing the last shares"),
            _ => {}
        }
    }
}

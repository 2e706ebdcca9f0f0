//! One destination's state, as threads share it.
//!
//! While the destination is healthy a call takes no lock: it reads the core's [`Leeway`], which changes about a
//! hundred times a second, and counts itself in its own thread's [`Counters`]. Whoever takes the lock first
//! hands those counts to the core.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use jettison_core::client::{self, Attempt, BreakerState, Call, Leeway, Next, Reply, Tally};
use jettison_core::policy::CallPolicy;
use jettison_core::{Level, PerLevel, Refusal, Time};
use parking_lot::Mutex;

pub(super) struct Destination {
    name: Box<str>,
    state: Mutex<State>,
    posted: Posted,
}

struct State {
    core: client::Destination,
    threads: Vec<(Arc<Counters>, Totals)>,
    was_open: bool,
}

/// One thread's share of the leeway, on cache lines that the lock does not disturb.
#[derive(Default)]
#[repr(align(128))]
struct Posted {
    until: AtomicU64,
    exceptions: AtomicU64,
    calls: AtomicU32,
    /// The bound that it was granted under. Layers with different settings may share the destination.
    max_in_flight: AtomicU32,
    is_forgotten: AtomicBool,
}

/// What the calls that one thread started did under leeways. The counts wrap around.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Counters {
    sent: PerLevel<AtomicU32>,
    answered: PerLevel<AtomicU32>,
    /// Calls whose endings the core was told of directly.
    reported: AtomicU32,
    streams: AtomicU32,
}

/// What the core has been told of a thread's counters.
#[derive(Default)]
struct Totals {
    sent: PerLevel<u32>,
    answered: PerLevel<u32>,
    streams: u32,
}

impl Destination {
    pub(super) fn new(name: &str) -> Self {
        let core = client::Destination::new(CallPolicy::default(), fastrand::u64(..));
        let state = Mutex::new(State { core, threads: Vec::new(), was_open: false });
        Self { name: name.into(), state, posted: Posted::default() }
    }

    /// Counters for the calling thread. Its share comes out of the others', so the leeway is withdrawn.
    pub(super) fn join(&self, now: Time) -> Arc<Counters> {
        let (counters, mut state) = (Arc::<Counters>::default(), self.state.lock());
        self.posted.until.store(0, Relaxed);
        state.collect(now);
        state.threads.push((counters.clone(), Totals::default()));
        counters
    }

    /// Starts an attempt. `route` gives the call's route, which is worked out only if the core is asked.
    #[inline]
    pub(super) fn begin(
        &self,
        now: Time,
        call: &mut Call,
        (policy, counters): (&CallPolicy, &Counters),
        route: impl FnOnce() -> u64,
    ) -> Result<Attempt, Refusal> {
        if self.posted.max_in_flight.load(Relaxed) == policy.max_in_flight
            && let Some(attempt) = self.leeway().begin(now, call, counters.in_flight())
        {
            counters.sent[call.label.unwrap_or_default()].fetch_add(1, Release);
            return Ok(attempt);
        }
        call.route = route();
        self.decide(now, policy, None, |core| core.begin(now, call))
    }

    /// Ends an attempt that was begun with these counters. `now` too is needed only if the core is asked.
    #[inline]
    pub(super) fn end(
        &self,
        now: impl FnOnce() -> Time,
        (attempt, reply): (Attempt, Reply),
        call: &mut Call,
        (policy, counters): (&CallPolicy, &Counters),
        route: impl FnOnce() -> u64,
    ) -> Next {
        if attempt.is_tallied() {
            if matches!(reply, Reply::Answered) && self.leeway().covers(call) {
                counters.answered[call.label.unwrap_or_default()].fetch_add(1, Release);
                return Next::Done;
            }
            call.route = route();
        }
        let (now, ending) = (now(), attempt.is_tallied().then_some(counters));
        self.decide(now, policy, ending, |core| core.end(now, attempt, call, reply))
    }

    /// Asks the core, and renews or withdraws the leeway. `ending` holds the counts of a call that this ends.
    #[cold]
    pub(super) fn decide<T>(
        &self,
        now: Time,
        policy: &CallPolicy,
        ending: Option<&Counters>,
        ask: impl FnOnce(&mut client::Destination) -> T,
    ) -> T {
        let mut state = self.state.lock();
        if ending.is_some() || self.posted.until.load(Relaxed) != 0 || state.core.awaits_tally() {
            state.collect(now);
        }
        ending.into_iter().for_each(|counters| _ = counters.reported.fetch_add(1, Relaxed));
        state.core.reconfigure(*policy);
        let answer = ask(&mut state.core);
        let leeway = state.core.leeway(now);
        self.post(Leeway { calls: leeway.calls / state.threads.len().max(1) as u32, ..leeway }, policy);

        let is_open = state.core.breaker(now) != BreakerState::Closed;
        let was_open = std::mem::replace(&mut state.was_open, is_open);
        drop(state);
        match (was_open, is_open) {
            (false, true) => tracing::warn!(dependency = self.name, "breaker opened"),
            (true, false) => tracing::info!(dependency = self.name, "breaker closed"),
            _ => {}
        }
        answer
    }

    /// Looks at the core, with every count handed in.
    pub(super) fn read<T>(&self, now: Time, look: impl FnOnce(&client::Destination) -> T) -> T {
        let mut state = self.state.lock();
        state.collect(now);
        look(&state.core)
    }

    /// Tells the threads that still know this destination to look it up again.
    pub(super) fn forget(&self) {
        self.posted.is_forgotten.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn is_forgotten(&self) -> bool {
        self.posted.is_forgotten.load(Relaxed)
    }

    #[inline]
    fn leeway(&self) -> Leeway {
        let Posted { until, exceptions, calls, .. } = &self.posted;
        Leeway {
            until: Time::from_nanos(until.load(Acquire)),
            calls: calls.load(Relaxed),
            exceptions: exceptions.load(Relaxed),
        }
    }

    fn post(&self, leeway: Leeway, policy: &CallPolicy) {
        let Posted { until, exceptions, calls, max_in_flight, .. } = &self.posted;
        // A store of the same value would still take the line from every core.
        if self.leeway() != leeway || max_in_flight.load(Relaxed) != policy.max_in_flight {
            exceptions.store(leeway.exceptions, Relaxed);
            calls.store(leeway.calls, Relaxed);
            max_in_flight.store(policy.max_in_flight, Relaxed);
            until.store(leeway.until.as_nanos(), Release);
        }
    }
}

impl State {
    fn collect(&mut self, now: Time) {
        let mut tally = Tally::default();
        self.threads.retain_mut(|(counters, told)| {
            let is_in_use = Arc::get_mut(counters).is_none();
            let news = |counter: &AtomicU32, told: &mut u32| {
                let total = counter.load(Acquire);
                total.wrapping_sub(std::mem::replace(told, total))
            };
            for level in Level::ALL {
                // In this order, so that no call is seen answered and not sent.
                tally.answered[level] += news(&counters.answered[level], &mut told.answered[level]);
                tally.sent[level] += news(&counters.sent[level], &mut told.sent[level]);
            }
            tally.streams += news(&counters.streams, &mut told.streams).cast_signed();
            is_in_use
        });
        self.core.tally(now, &tally);
    }
}

impl Counters {
    #[inline]
    fn in_flight(&self) -> u32 {
        let unanswered =
            |level| self.sent[level].load(Relaxed).wrapping_sub(self.answered[level].load(Relaxed));
        let others = self.streams.load(Relaxed).wrapping_sub(self.reported.load(Relaxed));
        Level::ALL.map(unanswered).into_iter().fold(others, u32::wrapping_add)
    }

    pub(super) fn begin_stream(&self) {
        self.streams.fetch_add(1, Release);
    }

    pub(super) fn end_stream(&self) {
        self.streams.fetch_sub(1, Release);
    }
}

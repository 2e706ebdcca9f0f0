//! Moves callers, gates and the service through virtual time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use jettison_core::{Arrival, Gate, Outcome, Permit, Policy, Ticket, Time, Work};
use slab::Slab;

use crate::score::{Report, Scorer, Task};
use crate::service::{Mark, Service};
use crate::{Due, Ending, Scenario, Schedule, Stream};

/// The limit is noted this many times in the scored part of a run.
const LIMIT_NOTES: f64 = 100.0;

/// Runs `scenario` behind gates that follow `policy`, or unprotected with `None`.
pub fn simulate(scenario: &Scenario, policy: Option<&Policy>, seed: u64) -> Report {
    if let Some(chain) = &scenario.chain {
        return crate::chain::simulate(scenario, chain, policy, seed);
    }
    let mut random = fastrand::Rng::with_seed(seed);
    let arrivals = Schedule::from_random(scenario, random.fork());
    let gates = policy.map(|policy| (0..scenario.gates).map(|_| Gate::new(policy, random.u64(..))).collect());
    let mut run = Run {
        scenario,
        routes: scenario.streams.iter().map(|stream| scenario.route(stream).unwrap_or_default()).collect(),
        work: scenario.work(),
        epoch: Time::from_nanos(1_000_000_000_000_000),
        now: 0.0,
        events: BinaryHeap::new(),
        tasks: Slab::new(),
        calls: Slab::new(),
        serial: 0,
        gates: gates.unwrap_or_default(),
        service: Service::new(scenario),
        scorer: Scorer::new(scenario),
        arrivals,
        random,
    };
    run.schedule(scenario.score_from, Event::NoteLimit);
    run.run();
    run.scorer.report()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Retry { task: usize },
    Answer { call: usize, accepted: bool },
    GiveUp { call: usize, serial: u64 },
    NoteLimit,
}

#[derive(Debug)]
struct Call {
    /// `None` once its caller has left.
    task: Option<usize>,
    serial: u64,
    gate: usize,
    cost: f64,
    ticket: Option<Ticket>,
    permit: Option<Permit>,
}

struct Run<'a> {
    scenario: &'a Scenario,
    routes: Vec<(usize, f64)>,
    work: Vec<Work>,
    epoch: Time,
    now: f64,
    /// Seconds are never negative, so their bits sort as they do.
    events: BinaryHeap<Reverse<(u64, Event)>>,
    tasks: Slab<Task>,
    calls: Slab<Call>,
    serial: u64,
    gates: Vec<Gate<usize>>,
    service: Service<'a>,
    scorer: Scorer<'a>,
    /// It draws apart from `random`, so that every policy meets the same arrivals.
    arrivals: Schedule<'a>,
    random: fastrand::Rng,
}

impl Run<'_> {
    fn run(&mut self) {
        while self.now < self.scenario.seconds || !self.tasks.is_empty() {
            let event_at = self.events.peek().map_or(f64::INFINITY, |Reverse((at, _))| f64::from_bits(*at));
            let service_at = self.service.next_event();
            let wakes = self.gates.iter().enumerate().filter_map(|(at, gate)| Some((gate.next_wake()?, at)));
            let wake = wakes.min();
            let wake_at = wake.map_or(f64::INFINITY, |(wake, _)| wake.seconds_since(self.epoch) + 1e-7);
            let arrival_at = self.arrivals.next_second();
            let next = event_at.min(arrival_at).min(service_at).min(wake_at);
            if next.is_infinite() {
                break;
            }
            self.now = self.now.max(next);
            if service_at == next {
                self.step_service();
            } else if let Some((_, gate)) = wake.filter(|_| wake_at == next) {
                self.with_gate(gate, |gate, now| gate.on_timer(now));
            } else if arrival_at == next {
                self.arrive();
            } else if let Some(Reverse((_, event))) = self.events.pop() {
                self.handle(event);
            }
        }
        for task in self.tasks.drain() {
            self.scorer.record(&task, task.deadline, Ending::TimedOut);
        }
    }

    fn schedule(&mut self, at: f64, event: Event) {
        self.events.push(Reverse((at.to_bits(), event)));
    }

    fn arrive(&mut self) {
        let Some(Due { stream, cohort, .. }) = self.arrivals.next() else { return };
        let expected = self.mean_cost(stream) * f64::from(self.scenario.streams[stream].calls);
        let task = self.tasks.insert(Task { stream, start: self.now, expected, cohort, ..Task::default() });
        self.attempt(task);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Retry { task } => self.attempt(task),
            Event::Answer { call, accepted } => self.answer(call, accepted),
            Event::GiveUp { call, serial } => self.give_up(call, serial),
            Event::NoteLimit => {
                let now = self.epoch.plus_seconds(self.now);
                self.scorer.note_limit(self.now, self.gates.iter().map(|gate| gate.snapshot(now)));
                let next = self.now + (self.scenario.seconds - self.scenario.score_from) / LIMIT_NOTES;
                if next < self.scenario.seconds {
                    self.schedule(next, Event::NoteLimit);
                }
            }
        }
    }

    fn attempt(&mut self, task: usize) {
        let state = &mut self.tasks[task];
        state.deadline = self.now + self.scenario.streams[state.stream].timeout_ms / 1e3;
        (state.calls_done, state.cost) = (0, 0.0);
        self.call(task);
    }

    fn call(&mut self, task: usize) {
        let Task { stream: index, deadline, cohort, .. } = self.tasks[task];
        let stream = &self.scenario.streams[index];
        let gate = if self.gates.len() > 1 { self.random.usize(..self.gates.len()) } else { 0 };
        self.serial += 1;
        let serial = self.serial;
        let call =
            self.calls.insert(Call { task: Some(task), serial, gate, cost: 0.0, ticket: None, permit: None });
        // Otherwise the gate answers in time, and a late answer from the service is noticed when it comes.
        if stream.retries > 0 || !stream.deadline {
            self.schedule(deadline, Event::GiveUp { call, serial });
        }
        if self.gates.is_empty() {
            return self.start(call, None);
        }
        let now = self.epoch.plus_seconds(self.now);
        let deadline = stream.route.deadline(now, stream.deadline.then(|| self.epoch.plus_seconds(deadline)));
        let work = Work { deadline, cohort: Some(cohort), ..self.work[index] };
        match self.gates[gate].arrive(now, &work, || call) {
            Arrival::Admitted(permit) => self.start(call, Some(permit)),
            Arrival::Waiting(ticket) => self.calls[call].ticket = Some(ticket),
            Arrival::Refused(refusal) => self.end_call(call, refusal.reason.into()),
        }
        self.drain(gate);
    }

    fn with_gate(&mut self, gate: usize, action: impl FnOnce(&mut Gate<usize>, Time)) {
        action(&mut self.gates[gate], self.epoch.plus_seconds(self.now));
        self.drain(gate);
    }

    fn drain(&mut self, gate: usize) {
        while let Some((call, decision)) = self.gates[gate].pop_decision() {
            match decision {
                Ok(permit) => self.start(call, Some(permit)),
                Err(refusal) => self.end_call(call, refusal.reason.into()),
            }
        }
    }

    fn mean_cost(&self, stream: usize) -> f64 {
        self.routes[stream].1 * self.scenario.slowdown.as_ref().map_or(1.0, |steps| steps.at(self.now))
    }

    fn start(&mut self, call: usize, permit: Option<Permit>) {
        let mean = self.calls[call].task.map_or(0.0, |task| self.mean_cost(self.tasks[task].stream));
        let cost = self.scenario.draw_cost(mean, &mut self.random);
        let state = &mut self.calls[call];
        (state.cost, state.ticket, state.permit) = (cost, None, permit);
        if !self.service.submit(self.now, call, cost) {
            self.schedule(self.now + self.delay(), Event::Answer { call, accepted: false });
        }
    }

    fn delay(&self) -> f64 {
        self.scenario.delay_ms.as_ref().map_or(0.0, |steps| steps.at(self.now) / 1e3)
    }

    fn step_service(&mut self) {
        match self.service.step() {
            Some((call, Mark::Done)) if self.delay() == 0.0 => self.answer(call, true),
            Some((call, Mark::Done)) => {
                self.schedule(self.now + self.delay(), Event::Answer { call, accepted: true })
            }
            Some((call, Mark::FirstChunks)) => {
                let Call { gate, permit: Some(permit), .. } = &mut self.calls[call] else { return };
                self.gates[*gate].observe(self.epoch.plus_seconds(self.now), permit);
                self.drain(self.calls[call].gate);
            }
            None => {}
        }
    }

    fn answer(&mut self, call: usize, accepted: bool) {
        if let Some(permit) = self.calls[call].permit.take() {
            let outcome = if accepted { Outcome::Served } else { Outcome::Overloaded };
            self.with_gate(self.calls[call].gate, |gate, now| gate.finish(now, permit, outcome));
        }
        self.end_call(call, if accepted { Ending::Served } else { Ending::Failed });
    }

    fn give_up(&mut self, call: usize, serial: u64) {
        let Some(state) = self.calls.get_mut(call).filter(|state| state.serial == serial) else { return };
        let task = state.task.take();
        if let Some(ticket) = state.ticket {
            let gate = self.calls.remove(call).gate;
            self.with_gate(gate, |gate, now| _ = gate.cancel(now, ticket));
        }
        if let Some(task) = task {
            self.end_attempt(task, Ending::TimedOut);
        }
    }

    fn end_call(&mut self, call: usize, ending: Ending) {
        let Call { task: Some(task), cost, .. } = self.calls.remove(call) else { return };
        let state = &mut self.tasks[task];
        state.cost += cost;
        state.calls_done += 1;
        if self.now > state.deadline {
            self.end_attempt(task, Ending::TimedOut);
        } else if ending == Ending::Served && state.calls_done < self.scenario.streams[state.stream].calls {
            self.call(task);
        } else {
            self.end_attempt(task, ending);
        }
    }

    fn end_attempt(&mut self, task: usize, ending: Ending) {
        let state = &mut self.tasks[task];
        if ending != Ending::Served && state.retries < self.scenario.streams[state.stream].retries {
            state.retries += 1;
            return self.schedule(self.now + Stream::RETRY_PAUSE, Event::Retry { task });
        }
        let task = self.tasks.remove(task);
        self.scorer.record(&task, self.now.min(task.deadline), ending);
    }
}

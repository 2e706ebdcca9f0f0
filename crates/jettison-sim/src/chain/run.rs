//! Moves tasks down the chain and their answers back up, on virtual time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use jettison_core::client::{Advice, Attempt, Call, Cause, Destination, Job, JobCall, Next, Reply, Step};
use jettison_core::policy::CallPolicy;
use jettison_core::{Arrival, Gate, Level, Outcome, Permit, Policy, Refusal, Time, Work};
use slab::Slab;

use super::Chain;
use crate::schedule::Timetable;
use crate::score::{Report, Scorer, Task};
use crate::service::{Mark, Service};
use crate::{Ending, Figure, Scenario};

const EPOCH: Time = Time::from_nanos(1_000_000_000_000_000);

pub(crate) fn simulate(scenario: &Scenario, chain: &Chain, policy: Option<&Policy>, seed: u64) -> Report {
    let mut random = fastrand::Rng::with_seed(seed);
    let jobs = chain.jobs.iter().map(|job| JobRun {
        job: Job::new(EPOCH, EPOCH.plus_seconds(job.deadline), job.calls.into(), job.ceiling),
        unstarted: job.calls - job.at_once.min(job.calls),
        undone: job.calls,
        rose: false,
        steps: (0..job.at_once).map(|_| Step::default()).collect(),
    });
    let mut run = Run {
        scenario,
        now: 0.0,
        events: BinaryHeap::new(),
        clients: (1..chain.hops).map(|_| Destination::new(CallPolicy::default(), random.u64(..))).collect(),
        gate: policy.map(|policy| Gate::new(policy, random.u64(..))),
        service: Service::new(scenario),
        jobs: jobs.collect(),
        trips: BTreeMap::new(),
        serial: 0,
        requests: Slab::new(),
        reached: [0.0; 2],
        reached_work: 0.0,
        protected_held: 0.0,
        scorer: Scorer::new(scenario),
        work: scenario.work(),
        timetable: Timetable::new(scenario),
        traffic: random.fork(),
        random,
    };
    (0..scenario.streams.len()).for_each(|stream| run.plan_arrival(stream));
    for (index, job) in chain.jobs.iter().enumerate() {
        for worker in 0..job.at_once.min(job.calls) as usize {
            run.schedule(0.0, Event::JobTurn(Worker { job: index, worker }));
        }
    }
    run.run();
    run.report()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Arrive(usize),
    JobTurn(Worker),
    Retry(u64),
    Expire(u64),
}

/// One of the tasks that make a job's calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Worker {
    job: usize,
    worker: usize,
}

struct JobRun {
    job: Job,
    unstarted: u32,
    undone: u32,
    rose: bool,
    /// What each of its workers is at.
    steps: Vec<Step>,
}

/// A task on its way.
struct Trip {
    task: Task,
    job: Option<(Worker, JobCall)>,
    /// What each hop's call starts as.
    fresh: Call,
    /// The calls under way, from the first hop on. The last has no attempt while it pauses.
    calls: Vec<(Call, Option<Attempt>)>,
}

struct Run<'a> {
    scenario: &'a Scenario,
    now: f64,
    events: BinaryHeap<Reverse<(u64, Event)>>,
    clients: Vec<Destination>,
    gate: Option<Gate<u64>>,
    service: Service<'a>,
    jobs: Vec<JobRun>,
    trips: BTreeMap<u64, Trip>,
    serial: u64,
    /// What the service is working on, and for which trip.
    requests: Slab<(u64, Option<Permit>)>,
    /// First attempts and retries that reached the last hop while it was scored.
    reached: [f64; 2],
    reached_work: f64,
    protected_held: f64,
    scorer: Scorer<'a>,
    work: Vec<Work>,
    timetable: Timetable<'a>,
    traffic: fastrand::Rng,
    random: fastrand::Rng,
}

impl Run<'_> {
    fn time(&self) -> Time {
        EPOCH.plus_seconds(self.now)
    }

    fn is_scored(&self) -> bool {
        (self.scenario.score_from..self.scenario.seconds).contains(&self.now)
    }

    fn schedule(&mut self, at: f64, event: Event) {
        self.events.push(Reverse((at.to_bits(), event)));
    }

    fn run(&mut self) {
        while let Some(&Reverse((at, event))) = self.events.peek() {
            let wake = self.gate.as_ref().and_then(Gate::next_wake);
            let wake_at = wake.map_or(f64::INFINITY, |wake| wake.seconds_since(EPOCH) + 1e-7);
            let service_at = self.service.next_event();
            let next = f64::from_bits(at).min(service_at).min(wake_at);
            self.now = self.now.max(next);
            let now = self.time();
            if next == service_at {
                if let Some((request, Mark::Done)) = self.service.step() {
                    self.answer(request, Outcome::Served, Reply::Answered);
                }
            } else if next == wake_at {
                self.gate.iter_mut().for_each(|gate| gate.on_timer(now));
            } else {
                self.events.pop();
                self.handle(event);
            }
            while let Some((trip, decision)) = self.gate.as_mut().and_then(Gate::pop_decision) {
                self.decided(trip, decision.map(Some));
            }
        }
    }

    fn plan_arrival(&mut self, stream: usize) {
        if let Some(at) = self.timetable.next(stream, &mut self.traffic) {
            self.schedule(at, Event::Arrive(stream));
        }
    }

    fn handle(&mut self, event: Event) {
        let now = self.time();
        match event {
            Event::Arrive(index) => {
                self.plan_arrival(index);
                let stream = &self.scenario.streams[index];
                self.set_out(index, stream.level, stream.timeout_ms / 1e3, None);
            }
            Event::JobTurn(worker) => self.take_turn(worker),
            Event::Retry(id) => self.send(id),
            Event::Expire(id) => {
                let Some(mut trip) = self.trips.remove(&id) else { return };
                let reply = if trip.job.is_some() { Reply::TimedOut } else { Reply::OutOfTime };
                for (client, (mut call, attempt)) in self.clients.iter_mut().zip(trip.calls.drain(..)) {
                    attempt.into_iter().for_each(|attempt| _ = client.end(now, attempt, &mut call, reply));
                }
                self.finish(trip, reply);
            }
        }
    }

    fn take_turn(&mut self, worker: Worker) {
        let now = self.time();
        let JobRun { job, steps, rose, .. } = &mut self.jobs[worker.job];
        let pause = match job.rest(now, &steps[worker.worker]).map_or_else(|| Ok(job.begin(now)), Err) {
            Err(pause) | Ok(Err(Refusal { retry_after: Some(pause), .. })) => pause,
            Ok(Err(_)) => return,
            Ok(Ok(call)) => {
                *rose |= call.level > Level::SheddablePlus;
                let patience = CallPolicy::default().timeout.as_secs_f64();
                return self.set_out(0, call.level, patience, Some((worker, call)));
            }
        };
        self.schedule(self.now + pause.min(Job::LONGEST_SLEEP).as_secs_f64() + 1e-6, Event::JobTurn(worker));
    }

    /// A job's calls cost what the first stream's do.
    fn set_out(&mut self, stream: usize, level: Level, patience: f64, job: Option<(Worker, JobCall)>) {
        let (_, mean) = self.scenario.route(&self.scenario.streams[stream]).unwrap_or_default();
        let expected = mean * self.scenario.slowdown.as_ref().map_or(1.0, |steps| steps.at(self.now));
        let (deadline, cohort) = (self.now + patience, self.traffic.u64(..));
        let task = Task { stream, cohort, start: self.now, deadline, expected, ..Task::default() };
        let told = job.is_none().then(|| EPOCH.plus_seconds(deadline));
        let fresh = Call {
            label: Some(level),
            deadline: told,
            idempotent: true,
            repeatable: true,
            ..Call::default()
        };
        let calls = vec![(Call { repeatable: job.is_none(), ..fresh }, None)];
        self.serial += 1;
        self.trips.insert(self.serial, Trip { task, job, fresh, calls });
        self.schedule(deadline, Event::Expire(self.serial));
        self.send(self.serial);
    }

    /// Makes the next attempt at a trip's innermost call.
    fn send(&mut self, id: u64) {
        let (now, scored) = (self.time(), f64::from(self.is_scored()));
        let Some(trip) = self.trips.get_mut(&id) else { return };
        let hop = trip.calls.len() - 1;
        let call = trip.calls[hop].0;
        let level = call.label.unwrap_or_default();
        let Ok(attempt) = self.clients[hop].begin(now, &call) else {
            self.protected_held += scored * f64::from(level.is_protected());
            trip.calls.pop();
            return self.reply(id, Reply::Relayed(Cause::Overload));
        };
        trip.calls[hop].1 = Some(attempt);
        if hop + 1 < self.clients.len() {
            trip.calls.push((trip.fresh, None));
            return self.send(id);
        }
        self.reached[usize::from(trip.calls.iter().any(|(call, _)| call.attempts > 0))] += scored;
        self.reached_work += scored * trip.task.expected;
        let work = Work {
            level,
            deadline: self.scenario.streams[trip.task.stream].route.deadline(now, call.deadline),
            cohort: Some(trip.task.cohort),
            attempt: call.attempts,
            ..self.work[trip.task.stream]
        };
        match self.gate.as_mut().map(|gate| gate.arrive(now, &work, || id)) {
            None => self.decided(id, Ok(None)),
            Some(Arrival::Admitted(permit)) => self.decided(id, Ok(Some(permit))),
            Some(Arrival::Refused(refusal)) => self.decided(id, Err(refusal)),
            Some(Arrival::Waiting(_)) => {}
        }
    }

    fn decided(&mut self, id: u64, decision: Result<Option<Permit>, Refusal>) {
        let permit = match decision {
            Ok(permit) => permit,
            Err(refusal) => return self.reply(id, Reply::Refused(refusal)),
        };
        let request = self.requests.insert((id, permit));
        let Some(Trip { task, .. }) = self.trips.get_mut(&id) else {
            return self.answer(request, Outcome::Abandoned, Reply::Abandoned);
        };
        task.cost = self.scenario.draw_cost(task.expected, &mut self.random);
        if !self.service.submit(self.now, request, task.cost) {
            self.answer(request, Outcome::Overloaded, Reply::Unavailable(Advice::None));
        }
    }

    fn answer(&mut self, request: usize, outcome: Outcome, reply: Reply) {
        let ((id, permit), now) = (self.requests.remove(request), self.time());
        if let Some((gate, permit)) = self.gate.as_mut().zip(permit) {
            gate.finish(now, permit, outcome);
        }
        self.reply(id, reply);
    }

    /// Passes a reply up the chain, until a hop retries or the task ends.
    fn reply(&mut self, id: u64, mut reply: Reply) {
        let now = self.time();
        let Some(mut trip) = self.trips.remove(&id) else { return };
        while let Some((mut call, Some(attempt))) = trip.calls.pop() {
            match self.clients[trip.calls.len()].end(now, attempt, &mut call, reply) {
                Next::Retry(pause) => {
                    trip.calls.push((call, None));
                    self.trips.insert(id, trip);
                    return self.schedule(self.now + pause.as_secs_f64(), Event::Retry(id));
                }
                Next::GiveUp if !trip.calls.is_empty() => {
                    reply = Reply::Relayed(reply.setback().map_or(Cause::Failure, |setback| setback.cause));
                }
                Next::GiveUp | Next::Done => {}
            }
        }
        self.finish(trip, reply);
    }

    fn finish(&mut self, trip: Trip, reply: Reply) {
        let ending = match reply {
            Reply::Answered => Ending::Served,
            Reply::TimedOut | Reply::OutOfTime => Ending::TimedOut,
            _ => Ending::Refused,
        };
        let Some((worker, call)) = trip.job else { return self.scorer.record(&trip.task, self.now, ending) };
        let now = self.time();
        let run = &mut self.jobs[worker.job];
        let step = &mut run.steps[worker.worker];
        run.undone -= u32::from(ending == Ending::Served);
        if !run.job.end(now, call, step, reply.setback()) {
            let Some(unstarted) = run.unstarted.checked_sub(1) else { return };
            (run.unstarted, *step) = (unstarted, Step::default());
        }
        self.schedule(self.now, Event::JobTurn(worker));
    }

    fn report(mut self) -> Report {
        let Scenario { score_from, seconds, workers, .. } = self.scenario;
        let jobs = |count: fn(&&JobRun) -> bool| {
            (!self.jobs.is_empty()).then(|| self.jobs.iter().filter(count).count() as f64)
        };
        self.scorer.more_figures = vec![
            (Figure::RetryLoad, (self.reached[0] > 0.0).then(|| 100.0 * self.reached[1] / self.reached[0])),
            (
                Figure::ReachingX,
                workers.as_ref().map(|workers| self.reached_work / workers.total(*score_from, *seconds)),
            ),
            (Figure::ProtectedHeld, Some(self.protected_held)),
            (Figure::JobsLate, jobs(|job| job.undone > 0)),
            (Figure::JobsRisen, jobs(|job| job.rose)),
        ];
        self.scorer.report()
    }
}

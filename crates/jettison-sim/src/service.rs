//! A modelled service. Like most real ones, it finishes work whose caller has left.
//!
//! Everything that runs does so at one speed, which depends on how many run. So one clock of progress and
//! a heap of finishing marks cover a worker pool, shared workers, a batch and a service with no limit.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::Scenario;

/// What the service has done for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mark {
    FirstChunks,
    Done,
}

#[derive(Debug)]
pub(crate) struct Service<'a> {
    scenario: &'a Scenario,
    now: f64,
    workers: f64,
    next_change: f64,
    /// Seconds of work that anything running since the start would have had.
    progress: f64,
    running: usize,
    /// Progress is never negative, so its bits sort as it does.
    marks: BinaryHeap<Reverse<(u64, Mark, usize)>>,
    waiting: VecDeque<(usize, f64)>,
}

impl<'a> Service<'a> {
    pub(crate) fn new(scenario: &'a Scenario) -> Self {
        let (marks, waiting) = (BinaryHeap::new(), VecDeque::new());
        let mut service = Self {
            scenario,
            now: 0.0,
            workers: 0.0,
            next_change: 0.0,
            progress: 0.0,
            running: 0,
            marks,
            waiting,
        };
        service.advance(0.0);
        service
    }

    /// Takes a call that needs `cost` seconds of work, unless the backlog is full.
    pub(crate) fn submit(&mut self, now: f64, call: usize, cost: f64) -> bool {
        self.advance(now);
        let full = !self.has_room() && self.scenario.backlog.is_some_and(|most| self.waiting.len() >= most);
        if !full {
            self.waiting.push_back((call, cost));
            self.fill();
        }
        !full
    }

    pub(crate) fn next_event(&self) -> f64 {
        self.next_mark().min(self.next_change)
    }

    /// Moves to the next event, and gives the mark reached if it was one.
    pub(crate) fn step(&mut self) -> Option<(usize, Mark)> {
        let is_mark = self.next_mark() <= self.next_change;
        self.advance(self.next_event());
        let Reverse((_, mark, call)) = is_mark.then(|| self.marks.pop())??;
        if mark == Mark::Done {
            self.running -= 1;
            self.fill();
        }
        Some((call, mark))
    }

    fn next_mark(&self) -> f64 {
        let left =
            self.marks.peek().map(|Reverse((at, ..))| (f64::from_bits(*at) - self.progress).max(1e-12));
        left.map_or(f64::INFINITY, |left| self.now + left / self.speed())
    }

    fn speed(&self) -> f64 {
        let crowd = self.running as f64 / self.workers;
        match (self.scenario.contention, self.scenario.batch_slowdown) {
            _ if self.workers < 1.0 => 0.0,
            (Some(waste), _) if crowd > 1.0 => 1.0 / crowd / (1.0 + waste * (crowd - 1.0)),
            (_, Some(slowdown)) => 1.0 / (1.0 + (slowdown - 1.0) * crowd),
            _ => 1.0,
        }
    }

    fn has_room(&self) -> bool {
        self.scenario.contention.is_some() || (self.running as f64) < self.workers
    }

    fn advance(&mut self, now: f64) {
        self.progress += (now - self.now) * self.speed();
        self.now = now;
        if now >= self.next_change {
            let steps = self.scenario.workers.as_ref();
            self.workers = steps.map_or(f64::INFINITY, |steps| steps.at(now).floor());
            self.next_change = steps.map_or(f64::INFINITY, |steps| steps.next_change(now));
            self.fill();
        }
    }

    fn fill(&mut self) {
        while self.has_room()
            && let Some((call, cost)) = self.waiting.pop_front()
        {
            self.running += 1;
            if let Some(first) =
                self.scenario.first_chunks_ms.map(|ms| ms / 1e3).filter(|&first| first < cost)
            {
                self.marks.push(Reverse(((self.progress + first).to_bits(), Mark::FirstChunks, call)));
            }
            self.marks.push(Reverse(((self.progress + cost).to_bits(), Mark::Done, call)));
        }
    }
}

//! The self-finding limit on work in flight.
//!
//! Time is cut into rounds, each under one value of the limit. [`round`] turns a round's latencies into a
//! stretch with its error, [`baseline`] holds what they are compared with, and [`search`] picks the next
//! limit. This file runs the rounds.

mod baseline;
mod round;
mod routes;
mod search;

use baseline::{Baseline, Reading};
use round::{Progress, Round, Sample};
pub use search::LimitReason;
use search::{Lesson, Search, Situation, Verdict};

use crate::average::Average;
use crate::policy::LimitPolicy;
use crate::{Outcome, Time, Work};

/// Small enough that a small service survives the first round, and two or three steps from a large one.
const INITIAL: f32 = 16.0;
/// Fewer ended requests than this are an anecdote.
const FEWEST_SAMPLES: u32 = 6;
/// Seconds. Shorter rounds would measure the scheduler's hiccups, and cost more than they tell.
const SHORTEST_ROUND: f64 = 0.02;
/// Baselines are refreshed after this many rounds' time at first, and three times as many after each agreement.
const FIRST_REFRESH: f64 = 3.0;
/// A refresh costs a third of the goodput for a round or two, so this keeps its cost near 1.5%.
const RAREST_REFRESH: f64 = 32.0;

/// Follows one request from admission to its latency sample.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag {
    class: u16,
    index: u16,
    round: u32,
}

/// The gate's state, as far as the limit needs it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    pub(crate) in_flight: u32,
    pub(crate) waiting: u32,
    /// Protected work that would otherwise be served is near the end of its wait.
    pub(crate) pressed: bool,
    /// A higher level depends on idle workers, so even a brief overshoot hurts.
    pub(crate) delicate: bool,
}

#[derive(Debug)]
pub(crate) struct Limit {
    slots: u32,
    /// Kept with its fraction, so that small steps add up.
    exact: f32,
    bounds: LimitPolicy,
    reason: LimitReason,
    search: Search,
    baseline: Baseline,
    latency: Average<64>,
    round: Round,
    /// A refresh is compared with this one, so its stragglers are still followed.
    previous: Round,
    round_began: Time,
    /// The most in flight or waiting in this round, if the limit held anything back.
    wanted: Option<u32>,
    /// Samples that have ended since the last review.
    news: usize,
    earliest_review: Time,
    latest_review: Time,
    /// Seconds that an exact reading takes while saturated.
    round_seconds: Average<8>,
    refresh_gap: f64,
    refresh_at: Option<Time>,
}

impl Limit {
    pub(crate) fn new(bounds: LimitPolicy) -> Self {
        let mut limit = Self {
            slots: 0,
            exact: 0.0,
            bounds,
            reason: LimitReason::Initial,
            search: Search::new(),
            baseline: Baseline::new(),
            latency: Average::default(),
            round: Round { id: 1, ..Round::default() },
            previous: Round::default(),
            round_began: Time::ZERO,
            wanted: None,
            news: 0,
            earliest_review: Time::ZERO,
            latest_review: Time::NEVER,
            round_seconds: Average::default(),
            refresh_gap: FIRST_REFRESH,
            refresh_at: None,
        };
        limit.set(INITIAL, LimitReason::Initial);
        limit
    }

    #[inline]
    pub(crate) fn slots(&self) -> u32 {
        self.slots
    }

    /// The policy's upper bound, which nothing may exceed.
    pub(crate) fn most_slots(&self) -> u32 {
        self.bounds.max
    }

    pub(crate) fn reason(&self) -> LimitReason {
        self.reason
    }

    pub(crate) fn is_fixed(&self) -> bool {
        self.bounds.min >= self.bounds.max
    }

    /// Whether today's limit says little about the service's capacity.
    pub(crate) fn is_unsettled(&self) -> bool {
        self.search.is_unsettled() && !self.is_fixed() && self.slots < self.bounds.max
    }

    /// Mean seconds that a request takes, once one has been served.
    pub(crate) fn latency(&self) -> Option<f64> {
        self.latency.get()
    }

    /// Mean seconds that requests like `work` take.
    pub(crate) fn latency_of(&self, work: &Work) -> Option<f64> {
        let routes = &self.baseline.routes;
        routes.find(class_key(work)).and_then(|class| routes.0[class].latency.get())
    }

    pub(crate) fn set_bounds(&mut self, now: Time, bounds: LimitPolicy) {
        let before = self.slots;
        self.bounds = bounds;
        self.set(self.exact, LimitReason::Configured);
        if self.slots != before {
            self.search = Search::new();
            self.next_round(now);
        }
    }

    fn set(&mut self, limit: f32, reason: LimitReason) {
        self.exact = limit.min(self.bounds.max as f32).max(self.bounds.min.max(1) as f32);
        let slots = self.exact.round() as u32;
        if slots != self.slots {
            let bounded = (self.exact - limit).abs() >= 1.0;
            (self.slots, self.reason) = (slots, if bounded { LimitReason::Configured } else { reason });
        }
    }

    /// Starts to follow a request that has just been admitted.
    pub(crate) fn follow(&mut self, now: Time, work: &Work, in_flight: u32, waiting: u32) -> Tag {
        let class = self.baseline.routes.find_or_add(now, class_key(work)) as u16;
        // Those that fill a raised limit from the bottom, or slip in above a cut one, do not test it.
        let filling = waiting.min(self.slots.saturating_sub(in_flight)) > self.slots / 4;
        if filling || in_flight > self.slots || self.round.is_full() || self.is_fixed() {
            return Tag { class, index: u16::MAX, round: 0 };
        }
        if self.round.samples.is_empty() {
            self.round_began = now;
        }
        let index = self.round.samples.len() as u16;
        let progress = Progress::Running;
        self.round.samples.push(Sample {
            started: now,
            class,
            log_in_flight: (in_flight as f32).ln(),
            progress,
        });
        Tag { class, index, round: self.round.id }
    }

    pub(crate) fn record(&mut self, tag: Tag, seconds: f64, outcome: Outcome) {
        if outcome == Outcome::Served {
            self.latency.add(seconds);
            self.baseline.routes.0[usize::from(tag.class)].latency.add(seconds);
        }
        let round = if tag.round == self.round.id { &mut self.round } else { &mut self.previous };
        if let Some(sample) = round.samples.get_mut(usize::from(tag.index)).filter(|_| tag.round == round.id)
        {
            sample.progress = match outcome {
                Outcome::Served => Progress::Served(round::log_seconds(seconds)),
                Outcome::Abandoned => Progress::Dropped(round::log_seconds(seconds)),
                Outcome::Overloaded => Progress::Overloaded,
                Outcome::Unmeasured => Progress::Unmeasured,
            };
            self.news += 1;
        }
    }

    /// Notes that the limit held work back.
    pub(crate) fn note_bound(&mut self, now: Time, wanted: u32) {
        if self.wanted.is_none() && !self.is_fixed() {
            let samples = self.round.current();
            let in_flight = samples.iter().map(|sample| sample.log_in_flight).sum::<f32>();
            if self.baseline.is_known() && in_flight < samples.len() as f32 * (self.exact / 2.2).ln() {
                // These were admitted far below the limit, and would only water down what comes now.
                self.next_round(now);
            }
            self.latest_review = self.latest_review.min(now.plus_seconds(self.review_gap(now, now)));
        }
        self.wanted = self.wanted.max(Some(wanted));
    }

    /// When to review even if no request ends, since a stall is evidence too.
    #[inline]
    pub(crate) fn next_review(&self) -> Time {
        self.latest_review
    }

    #[inline]
    pub(crate) fn is_due(&self, now: Time) -> bool {
        now >= self.latest_review || now >= self.earliest_review && self.news > self.round.samples.len() / 8
    }

    fn review_gap(&self, now: Time, since: Time) -> f64 {
        (self.latency().unwrap_or(0.0).max(now.seconds_since(since)) / 8.0).max(SHORTEST_ROUND / 4.0)
    }

    /// Moves the limit if the round has shown enough.
    pub(crate) fn review(&mut self, now: Time, demand: Demand) {
        self.news = 0;
        if demand.waiting > 0 {
            self.wanted = self.wanted.max(Some(demand.in_flight + demand.waiting));
        }
        if !self.is_fixed() {
            self.weigh(now, demand);
        }
        self.earliest_review = now.plus_seconds(SHORTEST_ROUND / 4.0);
        self.latest_review = match self.wanted {
            Some(_) if !self.is_fixed() => {
                let refresh = self.refresh_at.filter(|&at| at > now).unwrap_or(Time::NEVER);
                now.plus_seconds(self.review_gap(now, self.round_began)).min(refresh)
            }
            _ => Time::NEVER,
        };
    }

    fn weigh(&mut self, now: Time, demand: Demand) {
        let routine = self.search.probe.is_some_and(|probe| probe.routine);
        if routine
            && (demand.pressed && self.refresh_gap > FIRST_REFRESH
                || self.wanted.is_none() && demand.in_flight < self.slots / 2)
        {
            let resume = self.search.abandon_probe().unwrap_or(self.exact);
            self.set(resume, LimitReason::RoomToGrow);
            return self.next_round(now);
        }
        if self.refresh_if_due(now, demand) {
            return;
        }
        let age = now.seconds_since(self.round_began);
        if age < SHORTEST_ROUND || self.round.current().len() < FEWEST_SAMPLES as usize {
            return;
        }
        let Some(reading) = self.read_round(now) else { return };
        let latency = self.latency().unwrap_or(age);
        let exhausted = self.round.is_full() && reading.running < 0.2;
        // Good news takes ended requests. Bad news can come from ages alone, except about a probe.
        let most_running = if self.baseline.is_known() { 0.85 } else { 0.55 };
        let mature =
            reading.ended >= FEWEST_SAMPLES && age >= 0.8 * latency && reading.running <= most_running;
        if !mature && (self.search.probe.is_some() || !reading.has_jumped(self.baseline.error())) {
            if exhausted {
                self.next_round(now);
            }
            return;
        }
        if self.wanted.is_none() && self.search.probe.is_none() && (exhausted || reading.is_exact()) {
            if self.is_new_normal(now, &reading) {
                let verdict =
                    Verdict { limit: self.exact, reason: self.reason, lesson: Lesson::Replace(reading) };
                return self.apply(now, &reading, verdict);
            }
        }
        let situation = Situation {
            limit: self.slots as f32,
            wanted: self.wanted.map(|wanted| wanted as f32),
            in_flight: demand.in_flight as f32,
            exhausted,
            delicate: demand.delicate,
            baseline_error: self.baseline.error(),
            latency: latency as f32,
        };
        if let Some(verdict) = self.search.judge(&reading, &situation) {
            if self.wanted.is_some() && (exhausted || reading.is_exact()) {
                self.round_seconds.add(age);
            }
            self.apply(now, &reading, verdict);
        }
    }

    /// Whether latency has left its baseline, yet is the same with few in flight as with many.
    fn is_new_normal(&self, now: Time, reading: &Reading) -> bool {
        if reading.stretch.abs() < 0.25 || !self.baseline.is_known() {
            return false;
        }
        let mut samples = self.round.current().to_vec();
        samples.sort_by(|a, b| a.log_in_flight.total_cmp(&b.log_in_flight));
        let (few, many) = samples.split_at(samples.len() / 2);
        let (few, many) = (self.baseline.read(few, now), self.baseline.read(many, now));
        let contrast = (many.in_flight / few.in_flight).ln();
        many.in_flight < 1.5 || many.stretch - few.stretch + many.error.hypot(few.error) < contrast / 2.0
    }

    /// Reads the round, leaving out any start that differs from the rest. `None` if it cannot be read yet.
    fn read_round(&mut self, now: Time) -> Option<Reading> {
        let mut reading = self.baseline.read(self.round.current(), now);
        if reading.known < 0.3 || !self.baseline.is_known() {
            // New routes carry the traffic. Take them as they are: probes correct a wrong first baseline.
            let samples = self.round.current();
            let served = samples.iter().filter(|sample| matches!(sample.progress, Progress::Served(_)));
            if served.count() < FEWEST_SAMPLES as usize && !(self.round.is_full() && reading.running < 0.2) {
                return Some(reading).filter(|reading| reading.ended >= FEWEST_SAMPLES);
            }
            self.baseline.meet_classes(samples, 0.0, now);
            if self.baseline.is_known() {
                self.baseline.doubt(1.0);
            }
            reading = self.baseline.read(samples, now);
        }
        while self.round.current().len() >= 2 * FEWEST_SAMPLES as usize {
            let (early, late) = self.round.current().split_at(self.round.current().len() / 2);
            let half = early.len();
            let (early, late) = (self.baseline.read(early, now), self.baseline.read(late, now));
            if (late.stretch - early.stretch).abs() < (3.0 * late.error.hypot(early.error)).max(0.3) {
                break;
            }
            if !self.baseline.is_known() && early.stretch < late.stretch {
                // The first requests met an empty service, so they are the better baseline.
                self.baseline.compare_classes(self.round.current(), &reading, now);
                self.baseline.refine(&early);
            }
            self.round.first += half;
            reading = self.baseline.read(self.round.current(), now);
        }
        Some(reading)
    }

    fn apply(&mut self, now: Time, reading: &Reading, verdict: Verdict) {
        let samples = self.round.current();
        self.baseline.meet_classes(samples, reading.latency_shift(), now);
        if reading.stretch < search::JUMP || !matches!(verdict.lesson, Lesson::None) {
            self.baseline.compare_classes(samples, reading, now);
        }
        match verdict.lesson {
            Lesson::None => {}
            Lesson::Refine => self.baseline.doubt(0.01),
            Lesson::Confirm => {
                self.baseline.doubt(0.06);
                self.refresh_gap = RAREST_REFRESH.min(3.0 * self.refresh_gap);
            }
            Lesson::Replace(_) => {
                self.baseline.doubt(10.0);
                self.refresh_gap = FIRST_REFRESH;
                self.refresh_at = None;
            }
        }
        let first = !self.baseline.is_known();
        match verdict.lesson {
            Lesson::None if !first => {}
            Lesson::Replace(with) => self.baseline.refine(&with),
            _ => self.baseline.refine(reading),
        }
        if first {
            // Taken before the spread was known, and perhaps with a queue.
            self.baseline.doubt(reading.error);
        }
        let fraction =
            if verdict.reason == LimitReason::Probing { 0.0 } else { self.exact - self.slots as f32 };
        let small = (verdict.limit - self.slots as f32).abs() < 1.0;
        self.set(verdict.limit + if small { fraction } else { 0.0 }, verdict.reason);
        self.plan_refresh(now, reading);
        self.next_round(now);
    }

    /// While saturated the service never shows its unqueued latency, so a probe must fetch it now and then.
    fn plan_refresh(&mut self, now: Time, reading: &Reading) {
        let saturated = self.wanted.is_some() && reading.in_flight > 0.6 * self.exact;
        if !saturated || self.search.probe.is_some() {
            self.refresh_at = None;
        } else if let (None, Some(round)) = (self.refresh_at, self.round_seconds.get()) {
            // On a beat that every instance shares, so that gates before one bottleneck probe together.
            let beat = (((round * self.refresh_gap * 1e9) as u64).max(1)).next_power_of_two();
            self.refresh_at = Some(Time::from_nanos(((now.as_nanos() + beat / 4) / beat + 1) * beat));
        }
    }

    fn refresh_if_due(&mut self, now: Time, demand: Demand) -> bool {
        if self.refresh_at.take_if(|at| now >= *at).is_none() {
            return false;
        }
        let reading = self.baseline.read(self.previous.current(), now);
        let steady = !self.search.is_unsettled() && reading.ended >= FEWEST_SAMPLES;
        if !steady
            || demand.pressed && self.refresh_gap > FIRST_REFRESH
            || self.wanted.is_none()
            || self.slots <= self.bounds.min
        {
            return false;
        }
        let verdict = self.search.start_probe(&reading, self.exact, true);
        self.set(verdict.limit, verdict.reason);
        self.next_round(now);
        self.wanted = Some(demand.in_flight + demand.waiting);
        true
    }

    fn next_round(&mut self, now: Time) {
        std::mem::swap(&mut self.round, &mut self.previous);
        self.round.id = self.previous.id.wrapping_add(1);
        self.round.samples.clear();
        (self.round.first, self.round_began, self.wanted) = (0, now, None);
    }
}

/// A lower limit admits a different mix of levels, and levels may differ in cost on one route.
fn class_key(work: &Work) -> u64 {
    work.route ^ u64::from(work.level.is_protected())
}

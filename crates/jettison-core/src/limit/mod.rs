//! The self-finding limit on work in flight.
//!
//! Time is cut into rounds, each under one value of the limit. [`round`] turns a round's latencies into a
//! stretch with its error, [`baseline`] holds what they are compared with, and [`search`] picks the next
//! limit. This file runs the rounds.

mod baseline;
mod fit;
mod probe;
mod refresh;
mod round;
mod routes;
mod search;
mod verdict;

use baseline::{Baseline, Reading};
use probe::Probe;
use refresh::Refresh;
use round::{Progress, Round, Sample};
use routes::class_key;
use search::Search;
pub use verdict::LimitReason;
use verdict::{JUMP, Lesson, Situation, Verdict};

use crate::average::Average;
use crate::policy::LimitPolicy;
use crate::{Outcome, Time, Work};

/// Small enough that a small service survives the first round, and two or three steps from a large one.
const INITIAL: f32 = 16.0;
/// Fewer ended requests than this are an anecdote.
const FEWEST_SAMPLES: u32 = 6;
/// Seconds. Shorter rounds would measure the scheduler's hiccups, and cost more than they tell.
const SHORTEST_ROUND: f64 = 0.02;

/// Follows one request from admission to its latency sample.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag {
    class: u16,
    sample: Option<u32>,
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
    /// Whether the round has lost the samples from before a jump.
    trimmed: bool,
    /// The most in flight or waiting in this round, if the limit held anything back.
    wanted: Option<u32>,
    /// Samples that have ended since the last review.
    news: usize,
    earliest_review: Time,
    latest_review: Time,
    refresh: Refresh,
    delicate: bool,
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
            round: Round::default(),
            trimmed: false,
            previous: Round::default(),
            round_began: Time::ZERO,
            wanted: None,
            news: 0,
            earliest_review: Time::ZERO,
            latest_review: Time::NEVER,
            refresh: Refresh::new(),
            delicate: false,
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

    /// How many times its route's mean the slowest request in a hundred takes.
    pub(crate) fn tail(&self) -> f64 {
        self.baseline.tail().into()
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
            return Tag { class, sample: None };
        }
        if self.round.samples.is_empty() {
            self.round_began = now;
        }
        let sample = Some(self.round.end());
        let progress = Progress::Running;
        self.round.samples.push(Sample {
            started: now,
            class,
            log_in_flight: (in_flight as f32).ln(),
            progress,
        });
        Tag { class, sample }
    }

    pub(crate) fn record(&mut self, tag: Tag, seconds: f64, outcome: Outcome) {
        if outcome == Outcome::Served {
            self.latency.add(seconds);
            self.baseline.routes.0[usize::from(tag.class)].latency.add(seconds);
        }
        if let Some(number) = tag.sample
            && let Some(sample) = self.round.get_mut(number).or(self.previous.get_mut(number))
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
            let samples = &self.round.samples;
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
        (self.news, self.delicate) = (0, demand.delicate);
        if demand.waiting > 0 {
            self.wanted = self.wanted.max(Some(demand.in_flight + demand.waiting));
        }
        if !self.is_fixed() {
            self.weigh(now, demand);
        }
        self.earliest_review = now.plus_seconds(SHORTEST_ROUND / 4.0);
        self.latest_review = match self.wanted {
            Some(_) if !self.is_fixed() => {
                let refresh = self.refresh.due().filter(|&at| at > now).unwrap_or(Time::NEVER);
                now.plus_seconds(self.review_gap(now, self.round_began)).min(refresh)
            }
            _ => Time::NEVER,
        };
    }

    fn weigh(&mut self, now: Time, demand: Demand) {
        let routine = self.search.probe.is_some_and(|probe| probe.routine);
        if routine
            && (demand.pressed && self.refresh.is_trusting()
                || self.wanted.is_none() && demand.in_flight < self.slots / 2)
        {
            let resume = self.search.probe.take().map_or(self.exact, |probe| probe.resume);
            self.set(resume, LimitReason::RoomToGrow);
            return self.next_round(now);
        }
        if self.refresh_if_due(now, demand) {
            return;
        }
        let age = now.seconds_since(self.round_began);
        if age < SHORTEST_ROUND || self.round.samples.len() < FEWEST_SAMPLES as usize {
            return;
        }
        let Some(reading) = self.read_round(now) else { return };
        let latency = self.latency().unwrap_or(age);
        let exhausted = self.round.is_full() && reading.running < 0.2;
        // Good news takes ended requests. Bad news can come from ages alone, except about a probe.
        let mature = reading.ended >= FEWEST_SAMPLES
            && age >= 0.7 * latency
            && (self.baseline.is_known() || reading.running <= 0.55);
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
                return self.apply(now, &reading, verdict, false);
            }
        }
        let situation = Situation {
            limit: self.slots as f32,
            least: self.bounds.min.max(1) as f32,
            wanted: self.wanted.map(|wanted| wanted as f32),
            in_flight: demand.in_flight as f32,
            exhausted,
            delicate: demand.delicate,
            baseline_error: self.baseline.error(),
            latency: latency as f32,
        };
        let probed = self.search.probe.is_some();
        if let Some(verdict) = self.search.judge(&reading, &situation) {
            if self.wanted.is_some() && (exhausted || reading.is_exact()) {
                self.refresh.note_round(age);
            }
            self.apply(now, &reading, verdict, probed);
        }
    }

    /// Whether latency has left its baseline, yet is the same with few in flight as with many.
    fn is_new_normal(&self, now: Time, reading: &Reading) -> bool {
        if reading.stretch.abs() < 0.25 || !self.baseline.is_known() {
            return false;
        }
        let mut samples = self.round.samples.to_vec();
        samples.sort_by(|a, b| a.log_in_flight.total_cmp(&b.log_in_flight));
        let (few, many) = samples.split_at(samples.len() / 2);
        let (few, many) = (self.baseline.read(few, now), self.baseline.read(many, now));
        let contrast = (many.in_flight / few.in_flight).ln();
        many.in_flight < 1.5 || many.stretch - few.stretch + many.error.hypot(few.error) < contrast / 2.0
    }

    /// Reads the round, leaving out any start that differs from the rest. `None` if it cannot be read yet.
    fn read_round(&mut self, now: Time) -> Option<Reading> {
        let mut reading = self.baseline.read(&self.round.samples, now);
        if reading.known < 0.3 || !self.baseline.is_known() {
            // New routes carry the traffic. Take them as they are: probes correct a wrong first baseline.
            let samples = &self.round.samples;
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
        if !self.trimmed
            && self.wanted.is_some()
            && self.search.is_steady()
            && reading.has_jumped(self.baseline.error())
        {
            // Whatever was still prompt came before the jump, and would hide its size.
            let prompt = |sample: &Sample| {
                self.baseline.value(sample, now).is_some_and(|value| value.served && value.latency < JUMP)
            };
            let stale = self.round.samples.iter().rposition(prompt).map_or(0, |last| last + 1);
            // Nor do those count that came while the number in flight was still rising to the limit.
            let full = (0.9 * self.exact).ln();
            let rising = self.round.samples.iter().position(|sample| sample.log_in_flight >= full);
            self.round.drop_first(stale.max(rising.unwrap_or(0)));
            self.trimmed = true;
            reading = self.baseline.read(&self.round.samples, now);
        }
        while self.baseline.is_known() && self.round.samples.len() >= 2 * FEWEST_SAMPLES as usize {
            let half = self.round.samples.len() / 2;
            let (early, late) = self.round.samples.split_at(half);
            let (early, late) = (self.baseline.read(early, now), self.baseline.read(late, now));
            let differs =
                (late.stretch - early.stretch).abs() > (3.0 * late.error.hypot(early.error)).max(0.3);
            if !differs || late.ended < 3 && !late.mostly_late {
                break;
            }
            self.round.drop_first(half);
            reading = late;
        }
        Some(reading)
    }

    fn apply(&mut self, now: Time, reading: &Reading, verdict: Verdict, probed: bool) {
        let samples = &self.round.samples;
        let queued = matches!(verdict.lesson, Lesson::None);
        if reading.stretch < JUMP || !queued {
            self.baseline.meet_classes(samples, reading.latency_shift(), now);
            self.baseline.compare_classes(samples, queued, now);
        }
        let first = !self.baseline.is_known();
        let agreed = reading.stretch.abs() < 1.8 * reading.error.max(0.08) && self.baseline.error() < 0.12;
        match verdict.lesson {
            Lesson::None if !first => {}
            Lesson::None | Lesson::Refine => self.baseline.refine(reading, 0.01),
            Lesson::Confirm => self.baseline.refine(reading, if agreed { 0.025 } else { 0.06 }),
            Lesson::Replace(with) => self.baseline.refine(&with, 10.0),
        }
        if probed || matches!(verdict.lesson, Lesson::Replace(_)) {
            self.refresh.end(now, agreed && matches!(verdict.lesson, Lesson::Confirm));
        }
        if first {
            // Taken before the spread was known, and perhaps with a queue.
            self.baseline.doubt(reading.error);
        }
        let fraction =
            if verdict.reason == LimitReason::Probing { 0.0 } else { self.exact - self.slots as f32 };
        let small = (verdict.limit - self.slots as f32).abs() < 1.0;
        self.set(verdict.limit + if small { fraction } else { 0.0 }, verdict.reason);
        let saturated = self.wanted.is_some() && reading.in_flight > 0.6 * self.exact;
        if saturated
            && self.search.probe.is_none()
            && (reading.stretch < JUMP || self.refresh.due().is_some())
        {
            self.refresh.plan(now, self.delicate);
        } else {
            self.refresh.cancel();
        }
        self.next_round(now);
    }

    fn refresh_if_due(&mut self, now: Time, demand: Demand) -> bool {
        if !self.refresh.take_if_due(now) {
            return false;
        }
        let reading = self.baseline.read(&self.previous.samples, now);
        let steady = !self.search.is_unsettled() && reading.ended >= FEWEST_SAMPLES && reading.stretch < JUMP;
        if !steady
            || demand.pressed && self.refresh.is_trusting()
            || self.wanted.is_none()
            || self.slots <= self.bounds.min
        {
            return false;
        }
        self.refresh.begin(now);
        let verdict = self.search.start_probe(Probe::routine(&reading, self.exact));
        self.set(verdict.limit, verdict.reason);
        self.next_round(now);
        self.wanted = Some(demand.in_flight + demand.waiting);
        true
    }

    fn next_round(&mut self, now: Time) {
        std::mem::swap(&mut self.round, &mut self.previous);
        self.round.first = self.previous.end();
        self.round.samples.clear();
        (self.trimmed, self.round_began, self.wanted) = (false, now, None);
    }
}

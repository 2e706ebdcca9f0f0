//! The self-finding limit on work in flight.
//!
//! Time is cut into rounds, each under one value of the limit. [`fit`] turns a round's latencies into a
//! stretch with its error, [`baseline`] holds what they are compared with, and [`search`] picks the next
//! limit. This file follows requests into the rounds, and [`review`] ends them.

mod baseline;
mod ceiling;
mod company;
mod fit;
mod pace;
mod probe;
mod refresh;
mod relief;
mod review;
mod round;
mod routes;
mod scouts;
mod search;
mod verdict;

use baseline::Baseline;
use company::Company;
use refresh::Refresh;
use relief::Relief;
use round::{Progress, Round, Sample};
use routes::class_key;
use scouts::Scouts;
use search::Search;
pub use verdict::LimitReason;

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
    recorded: bool,
    is_scout: bool,
    sample: Option<u32>,
}

/// The gate's state, as far as the limit needs it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    pub(crate) in_flight: u32,
    pub(crate) waiting: u32,
    /// Protected requests in flight or waiting.
    pub(crate) protected: u32,
    pub(crate) protected_waiting: u32,
    /// Protected work that would otherwise be served is near the end of its wait.
    pub(crate) pressed: bool,
    /// A higher level depends on idle workers, so even a brief overshoot hurts.
    pub(crate) delicate: bool,
    /// Overload is sustained at some level.
    pub(crate) overloaded: bool,
    pub(crate) refuses_protected: bool,
    /// Counts since the gate was made.
    pub(crate) arrived: u64,
    pub(crate) protected_arrived: u64,
    pub(crate) admitted: u64,
}

#[derive(Debug)]
pub(crate) struct Limit {
    slots: u32,
    /// Protected work may go beyond the limit up to this, while other gates share the service.
    protected_slots: u32,
    /// Kept with its fraction, so that small steps add up.
    exact: f32,
    bounds: LimitPolicy,
    reason: LimitReason,
    /// The slots before they last changed.
    pub(crate) before: Option<u32>,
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
    company: Company,
    relief: Relief,
    scouts: Scouts,
    /// Protected requests in flight or waiting, at recent reviews.
    protected: Average<16>,
    /// Until then the service is known to answer overload with refusals of its own.
    replies_until: Time,
}

impl Limit {
    pub(crate) fn new(bounds: LimitPolicy) -> Self {
        let mut limit = Self {
            slots: 0,
            protected_slots: 0,
            exact: 0.0,
            bounds,
            reason: LimitReason::Initial,
            before: None,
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
            company: Company::default(),
            relief: Relief::default(),
            scouts: Scouts::default(),
            protected: Average::default(),
            replies_until: Time::ZERO,
        };
        limit.set(INITIAL, LimitReason::Initial);
        limit
    }

    #[inline]
    pub(crate) fn slots(&self) -> u32 {
        self.slots
    }

    #[inline]
    pub(crate) fn protected_slots(&self) -> u32 {
        self.protected_slots
    }

    /// The limit to which a probe will return, if one is under way.
    pub(crate) fn before_probe(&self) -> Option<u32> {
        self.search.probe.map(|probe| self.slots.max(probe.resume as u32))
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
        (self.bounds, self.protected_slots) = (bounds, 0);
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
            self.before = (self.slots > 0).then_some(self.slots);
            let bounded = (self.exact - limit).abs() >= 1.0;
            (self.slots, self.reason) = (slots, if bounded { LimitReason::Configured } else { reason });
        }
    }

    /// Whether `work` should be admitted above the limit, to see if a silent service can still answer.
    /// If so, [`follow`](Self::follow) must come next.
    pub(crate) fn send_scout(&mut self, now: Time, work: &Work, in_flight: u32) -> bool {
        in_flight < self.bounds.max
            && !self.is_fixed()
            && self.scouts.is_blocked(now, self.latency().unwrap_or(0.0))
            && self.scouts.send(self.baseline.routes.find_or_add(now, class_key(work)) as u16)
    }

    /// Starts to follow a request that has just been admitted.
    pub(crate) fn follow(&mut self, now: Time, work: &Work, in_flight: u32, waiting: u32) -> Tag {
        let class = self.baseline.routes.find_or_add(now, class_key(work)) as u16;
        // Those that fill a raised limit from the bottom, or slip in above a cut one, do not test it.
        let filling = waiting.min(self.slots.saturating_sub(in_flight)) > self.slots / 4;
        let is_scout = self.scouts.note_admitted(now);
        if filling
            || in_flight > self.slots.max(self.protected_slots) && !is_scout
            || self.round.is_full()
            || self.is_fixed()
        {
            return Tag { class, recorded: false, is_scout, sample: None };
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
        Tag { class, recorded: false, is_scout, sample }
    }

    /// Notes how long a served request held its slot, which for a stream is more than its latency.
    pub(crate) fn record_cost(&mut self, tag: Tag, seconds: f64) {
        self.baseline.routes.0[usize::from(tag.class)].latency.add(seconds);
    }

    /// Takes the sample of a stream that is the work.
    pub(crate) fn record_stream(&mut self, tag: &mut Tag, seconds: f64) {
        self.baseline.routes.0[usize::from(tag.class)].is_stream = true;
        self.record(tag, seconds, Outcome::Served);
    }

    /// Takes a request's latency sample. Only the first call for a tag counts.
    pub(crate) fn record(&mut self, tag: &mut Tag, seconds: f64, outcome: Outcome) {
        if std::mem::replace(&mut tag.recorded, true) {
            return;
        }
        if tag.is_scout {
            self.scouts.note_return(tag.class);
        }
        if outcome == Outcome::Served {
            self.latency.add(seconds);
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
        // Each review reads the whole round again, so it is seldom made while nothing is held back.
        // A full round takes no more samples, so no news will ever come to end it.
        let part = if self.wanted.is_some() { 8 } else { 2 };
        let has_news = self.news > self.round.samples.len() / part || self.round.is_full();
        now >= self.latest_review || now >= self.earliest_review && has_news
    }

    fn review_gap(&self, now: Time, since: Time) -> f64 {
        (self.latency().unwrap_or(0.0).max(now.seconds_since(since)) / 8.0).max(SHORTEST_ROUND / 4.0)
    }

    /// Moves the limit if the round has shown enough.
    pub(crate) fn review(&mut self, now: Time, demand: Demand) {
        self.news = 0;
        self.protected.add(demand.protected.into());
        if demand.waiting > 0 {
            self.wanted = self.wanted.max(Some(demand.in_flight + demand.waiting));
        }
        if !self.is_fixed() {
            self.weigh(now, demand);
        }
        self.review_protected_slots(now, &demand);
        self.earliest_review = now.plus_seconds(SHORTEST_ROUND / 4.0);
        self.latest_review = match self.wanted {
            Some(_) if !self.is_fixed() => {
                let probes = self.company.beat().into_iter().chain(self.refresh.due()).filter(|&at| at > now);
                probes.fold(now.plus_seconds(self.review_gap(now, self.round_began)), Time::min)
            }
            _ => Time::NEVER,
        };
    }

    fn review_protected_slots(&mut self, now: Time, demand: &Demand) {
        if let Some(latency) = self.latency() {
            let is_refreshing = self.search.probe.is_some_and(|probe| probe.routine);
            let is_testing = self.search.probe.is_some()
                && !demand.overloaded
                && now.seconds_since(self.round_began) < 4.0 * latency;
            let (limit, is_shared) = (self.slots, self.company.is_in_charge());
            self.relief.review(
                now,
                demand,
                relief::Setting { limit, latency, is_refreshing, is_testing, is_shared },
            );
        }
        let shared = if demand.refuses_protected { 0 } else { self.company.protected_slots() };
        let is_strict = demand.delicate || now < self.replies_until;
        self.protected_slots =
            if is_strict { 0 } else { shared.max(self.relief.slots()).min(self.bounds.max) };
    }

    fn next_round(&mut self, now: Time) {
        std::mem::swap(&mut self.round, &mut self.previous);
        self.round.first = self.previous.end();
        self.round.samples.clear();
        (self.trimmed, self.round_began, self.wanted) = (false, now, None);
    }
}

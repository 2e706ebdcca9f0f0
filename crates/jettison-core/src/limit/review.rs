//! Ending a round: reading it, reaching a verdict and learning from that.

use super::baseline::Reading;
use super::probe::Probe;
use super::round::{Progress, Sample};
use super::verdict::{CALM, JUMP, Lesson, LimitReason, Situation, Verdict};
use super::{Demand, FEWEST_SAMPLES, INITIAL, Limit, SHORTEST_ROUND};
use crate::Time;

/// Overload replies beyond the usual share by this much mean that the service's own bound is near.
const NOTABLE_REPLIES: f32 = 0.03;
/// Seconds for which that is remembered.
const REPLIES_MEMORY: f64 = 60.0;
/// Seconds for which unmeasured requests may hold their slots, on average, and still count as brisk.
const BRISK_HOLD: f32 = 0.25;

impl Limit {
    pub(super) fn weigh(&mut self, now: Time, demand: Demand) {
        let routine = self.search.probe.is_some_and(|probe| probe.routine) && !self.company.is_in_charge();
        let needless = demand.waiting == 0 && demand.in_flight < self.slots / 2;
        if routine && (needless || demand.pressed && self.refresh.is_trusting()) {
            let resume = self.search.probe.take().map_or(self.exact, |probe| probe.resume);
            self.set(resume, LimitReason::RoomToGrow);
            return self.next_round(now);
        }
        let age = now.seconds_since(self.round_began);
        if self.refresh_if_due(now, demand)
            || age < SHORTEST_ROUND
            || self.round.samples.len() < FEWEST_SAMPLES as usize
        {
            return;
        }
        let reading = self.read_round(now);
        let latency = self.latency().unwrap_or(age);
        let exhausted = self.round.is_full() && (reading.running < 0.2 || age > 50.0 * latency);
        // Good news takes ended requests. Bad news can come from ages alone, except about a probe.
        let known = self.baseline.is_known();
        let mature =
            reading.ended >= FEWEST_SAMPLES && age >= 0.7 * latency && (known || reading.running <= 0.55);
        if !mature && (self.search.probe.is_some() || !known || !reading.has_jumped(self.baseline.error())) {
            return self.pass_if_silent(now, &reading);
        }
        if reading.extra_replies - 2.0 * reading.reply_error > NOTABLE_REPLIES {
            self.replies_until = now.plus_seconds(REPLIES_MEMORY);
            // A service that refuses at once keeps few in flight, so the limit would never bind by itself.
            self.wanted.get_or_insert(demand.in_flight);
        }
        let at = Situation {
            limit: self.slots as f32,
            least: self.bounds.min.max(1) as f32,
            wanted: self.wanted.map(|wanted| wanted as f32),
            in_flight: demand.in_flight as f32,
            work_waits: demand.waiting > 0,
            protected: self.protected.get().unwrap_or(0.0) as f32,
            exhausted,
            demand,
            headroom: demand.delicate,
            delicate: demand.delicate || now < self.replies_until,
            baseline_error: self.baseline.error(),
            level: self.baseline.level,
            spread: self.baseline.spread,
            latency: latency as f32,
        };
        self.settle_reference(now);
        let probed = self.search.probe.is_some();
        if let Some(verdict) = self.judge(now, &reading, &at) {
            if at.wanted.is_some() && (at.is_exact(&reading) || self.refresh.is_untimed()) {
                self.refresh.note_round(age * f64::from(reading.error / 0.07).powi(2).max(1.0));
            }
            self.learn(now, &reading, verdict.lesson, probed);
            self.apply(now, &reading, verdict, &at);
        }
    }

    /// The first requests to show a jump were admitted as it began, and understate it. By the end of the
    /// probe the later ones have finished too.
    fn settle_reference(&mut self, now: Time) {
        if let Some(probe) =
            self.search.probe.as_mut().filter(|probe| !probe.routine && probe.before.stretch > JUMP)
        {
            let later = self.baseline.read(&self.previous.samples[self.previous.samples.len() / 2..], now);
            if later.ended >= FEWEST_SAMPLES
                && later.stretch - later.error > probe.before.stretch + probe.before.error
            {
                probe.before = later;
            }
        }
    }

    /// Ends a round that has nothing to say, as when every answer is an error or every upload is slow.
    fn pass_if_silent(&mut self, now: Time, reading: &Reading) {
        let ended = self.round.samples.len() as f32 * (1.0 - reading.running);
        // Slots that turn over quickly are no sign of a queue in the service. Slow failures may be.
        let brisk =
            ended >= 32.0 && now.seconds_since(self.round_began) as f32 * self.exact < BRISK_HOLD * ended;
        if reading.ended < FEWEST_SAMPLES
            && (brisk
                && !self.round.samples.iter().any(|sample| matches!(sample.progress, Progress::Served(_)))
                || self.round.is_full() && reading.running < 0.2)
        {
            if let Some(wanted) = self.wanted {
                let raised =
                    (self.exact * if brisk { 1.5 } else { 1.1 }).min(1.25 * wanted as f32).max(self.exact);
                let limit = self.search.probe.take().map_or(raised, |probe| probe.resume);
                self.set(limit, LimitReason::RoomToGrow);
            }
            self.next_round(now);
        }
    }

    fn judge(&mut self, now: Time, reading: &Reading, at: &Situation) -> Option<Verdict> {
        let unhurried = at.wanted.is_none() && self.search.probe.is_none() && !self.company.is_in_charge();
        if unhurried && at.is_exact(reading) && self.is_new_normal(now, reading) {
            return Some(Verdict { limit: at.limit, reason: self.reason, lesson: Lesson::Replace(*reading) });
        }
        if let Some(probe) = self.doubt_first_round(now, reading, at) {
            return Some(self.search.start_probe(probe));
        }
        if !self.company.is_in_charge() {
            let held = self.search.probe.map_or(at.limit, |probe| probe.resume);
            let verdict = self.company.check(now, self.search.judge(reading, at)?, held, reading, at);
            if self.company.is_in_charge() {
                self.search.stand_down();
            }
            return Some(verdict);
        }
        let verdict = match self.search.probe {
            Some(probe) => self.company.judge_probe(now, &probe, reading, at)?,
            None => self.company.judge(reading, at)?,
        };
        self.search.stand_down();
        Some(verdict)
    }

    /// Readings of the samples that met the fewest in flight, and of the rest.
    fn split_by_in_flight(&self, now: Time, few: usize) -> (Reading, Reading) {
        let mut samples = self.round.samples.clone();
        samples.sort_by(|a, b| a.log_in_flight.total_cmp(&b.log_in_flight));
        let (few, many) = samples.split_at(few);
        (self.baseline.read(few, now), self.baseline.read(many, now))
    }

    /// Whether latency has left its baseline, yet is the same with few in flight as with many.
    fn is_new_normal(&self, now: Time, reading: &Reading) -> bool {
        if reading.stretch.abs() < 0.25 || !self.baseline.is_known() {
            return false;
        }
        let (few, many) = self.split_by_in_flight(now, self.round.samples.len() / 2);
        let contrast = (many.in_flight / few.in_flight).ln();
        many.in_flight < 1.5 || many.stretch - few.stretch + many.error.hypot(few.error) < contrast / 2.0
    }

    /// The very first requests met an empty service. If they were clearly quicker than the rest, the first
    /// baseline includes a queue: this gate's, which a probe shows, or others', which takes a trial.
    fn doubt_first_round(&mut self, now: Time, all: &Reading, at: &Situation) -> Option<Probe> {
        let wanted = at.wanted.filter(|_| !self.baseline.is_known() && self.exact == INITIAL)?;
        let [(fewest, wider_gap), (_, gap)] = [4, 5].map(|count| {
            let (few, many) = self.split_by_in_flight(now, count);
            (few, if few.ended as usize + 1 >= count { many.stretch - few.stretch } else { 0.0 })
        });
        if wider_gap > (1.5 * fewest.error).max(0.5) {
            self.company.suspect_baseline(at.level + fewest.stretch);
        }
        let is_queued = wanted > 2.0 * at.limit && gap > (1.3 * all.spread()).max(0.7);
        is_queued.then(|| Probe::after_jump(&all.first_round(at.limit, all.error), at.limit, None))
    }

    /// Reads the round, leaving out any start that differs from the rest.
    fn read_round(&mut self, now: Time) -> Reading {
        let mut reading = self.baseline.read(&self.round.samples, now);
        if reading.known < 0.3 || !self.baseline.is_known() {
            let served =
                self.round.samples.iter().filter(|sample| matches!(sample.progress, Progress::Served(_)));
            if served.count() < FEWEST_SAMPLES as usize {
                return reading;
            }
            // New routes carry the traffic. Take them as they are: probes correct a wrong first baseline.
            self.baseline.start_afresh(&self.round.samples, now);
            return self.baseline.read(&self.round.samples, now);
        }
        if !self.trimmed
            && self.wanted.is_some()
            && self.search.is_steady(self.exact)
            && reading.has_jumped(self.baseline.error())
        {
            self.drop_before_jump(now);
            reading = self.baseline.read(&self.round.samples, now);
        }
        while self.round.samples.len() >= 2 * FEWEST_SAMPLES as usize {
            let half = self.round.samples.len() / 2;
            let (early, late) = self.round.samples.split_at(half);
            let late = self.baseline.read(late, now);
            let differs = |early: Reading| {
                (late.stretch - early.stretch).abs() > (3.0 * late.error.hypot(early.error)).max(0.3)
            };
            if late.ended < 3 && !late.mostly_late || !differs(self.baseline.read(early, now)) {
                break;
            }
            self.round.drop_first(half);
            reading = late;
        }
        reading
    }

    /// Whatever was still prompt, or came while the number in flight was rising, would hide the jump's size.
    fn drop_before_jump(&mut self, now: Time) {
        let prompt = |sample: &Sample| {
            self.baseline.value(sample, now).is_some_and(|value| value.served && value.latency < JUMP)
        };
        let stale = self.round.samples.iter().rposition(prompt).map_or(0, |last| last + 1);
        let full = (0.9 * self.exact).ln();
        let rising = self.round.samples.iter().position(|sample| sample.log_in_flight >= full);
        self.round.drop_first(stale.max(rising.unwrap_or(0)));
        self.trimmed = true;
    }

    fn learn(&mut self, now: Time, reading: &Reading, lesson: Lesson, probed: bool) {
        let queued = matches!(lesson, Lesson::None);
        if reading.stretch < JUMP || !queued {
            // Slow classes outlast a round that quick ones settle, and are first seen whole a round later.
            if reading.stretch < CALM && self.baseline.is_known() {
                self.baseline.meet_classes(&self.previous.samples, 0.0, now);
            }
            self.baseline.meet_classes(&self.round.samples, reading.latency_shift(), now);
            self.baseline.compare_classes(&self.round.samples, queued, now);
        }
        let agreed = reading.stretch.abs() < 1.8 * reading.error.max(0.08) && self.baseline.error() < 0.12;
        match lesson {
            _ if !self.baseline.is_known() => self.baseline.begin(reading),
            Lesson::None => {}
            Lesson::Refine => self.baseline.refine(reading, 0.01),
            Lesson::Confirm => self.baseline.refine(reading, if agreed { 0.025 } else { 0.06 }),
            Lesson::Replace(new) => self.baseline.refine(&new, 10.0),
        }
        if probed || matches!(lesson, Lesson::Replace(_)) {
            self.refresh.end(now, agreed && matches!(lesson, Lesson::Confirm));
        }
    }

    fn apply(&mut self, now: Time, reading: &Reading, verdict: Verdict, at: &Situation) {
        let small = (verdict.limit - at.limit).abs() < 1.0 && self.search.probe.is_none();
        self.set(verdict.limit + if small { self.exact - at.limit } else { 0.0 }, verdict.reason);
        let saturated = at.wanted.is_some() && reading.in_flight > 0.6 * self.exact;
        self.company.note(now, reading, at, self.baseline.level);
        if saturated
            && !self.company.is_in_charge()
            && self.search.probe.is_none()
            && (reading.stretch < JUMP || self.refresh.due().is_some())
        {
            self.refresh.plan(now, at.delicate);
        } else {
            self.refresh.cancel();
        }
        self.next_round(now);
    }

    fn refresh_if_due(&mut self, now: Time, demand: Demand) -> bool {
        let resume = self.search.probe.map_or(self.exact, |probe| probe.resume);
        let joint = self.company.begin_if_due(now, demand.overloaded);
        if joint.is_none() && !self.refresh.take_if_due(now) {
            return false;
        }
        let reading = self.baseline.read(&self.previous.samples, now);
        let mut probe = Probe::routine(&reading, resume);
        if let Some(depth) = joint {
            // Any fewer, and the reading would come long after the others have resumed.
            probe.limit = (resume.min(demand.in_flight as f32) / depth).round().max(resume.min(3.0));
        } else {
            let steady =
                !self.search.is_unsettled() && reading.ended >= FEWEST_SAMPLES && reading.stretch < JUMP;
            let harmful = demand.pressed && self.refresh.is_trusting();
            if !steady || harmful || self.wanted.is_none() || self.slots <= self.bounds.min.max(2) {
                return false;
            }
            self.refresh.begin(now);
        }
        self.refresh.cancel();
        let verdict = self.search.start_probe(probe);
        self.set(verdict.limit, verdict.reason);
        self.next_round(now);
        self.wanted = Some(demand.in_flight + demand.waiting);
        true
    }
}

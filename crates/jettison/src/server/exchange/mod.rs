//! A request from its start until it needs neither slot nor seat.
//!
//! A short call holds its slot until the response's head, so a client that reads slowly holds nothing. A
//! gRPC call holds it until its status, and a stream that is the work until its end. An exchange that
//! stalls on its client, or stays silent like a stream, trades its slot for a seat; the sweeper sees to that.

mod held;
mod stopwatch;

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jettison_core::{Evidence, Outcome, Shape, StreamHint, Time, Work};

pub(super) use self::held::{Followed, Held, Link};
use self::stopwatch::Stopwatch;
use super::handle::Handle;
use super::messages::Messages;
use super::places::{HealthPass, Seat};
use super::start::{Entry, Kind};
use super::verdict::{Head, Rest};
use crate::wire::Protocol;
use crate::{Slot, clock};

/// The sample of a stream that is the work covers the time to its first chunk and the next seven gaps.
const SAMPLED_CHUNKS: u32 = 8;
/// A wait on the client that is shorter than this is scheduling, and spoils no sample.
const NEGLIGIBLE_WAIT: Duration = Duration::from_millis(1);

pub(super) struct Exchange {
    shared: Arc<Handle>,
    work: Work,
    /// A key that the service has yet to accept.
    pub(super) unproven: Option<u64>,
    kind: Kind,
    slot: Option<Slot>,
    seat: Option<Arc<Seat>>,
    health: Option<HealthPass>,
    /// When the work started, and then when an ordinary body did.
    started: Time,
    /// When silence costs the exchange its slot.
    patient_until: Time,
    upload: Stopwatch,
    download: Stopwatch,
    /// It gave up its slot while it waited for the request's body.
    paused: bool,
    /// The sweeper has it on its list.
    watched: bool,
    /// What follows the response's head, once there is one.
    rest: Option<Rest>,
    chunks: u32,
    messages: Messages,
}

impl Exchange {
    #[inline]
    pub(super) fn begin(
        shared: Arc<Handle>,
        now: Time,
        work: Work,
        kind: Kind,
        entry: Entry,
        mut seat: Option<Arc<Seat>>,
    ) -> Self {
        let patience = kind.shape.patience(kind.hint).filter(|_| !kind.is_work);
        let (slot, health) = match entry {
            Entry::Slot(slot) if patience == Some(Duration::ZERO) => {
                slot.finish_at(now, Outcome::Unmeasured);
                seat.get_or_insert_with(|| Arc::new(Seat::take(&shared, work.tenant)));
                (None, None)
            }
            Entry::Slot(slot) => (Some(slot), None),
            Entry::Health(pass) => (None, Some(pass)),
        };
        Self {
            shared,
            work,
            unproven: None,
            kind,
            slot,
            seat,
            health,
            started: now,
            patient_until: patience.map_or(Time::NEVER, |patience| now + patience),
            upload: Stopwatch::default(),
            download: Stopwatch::default(),
            paused: false,
            watched: false,
            rest: None,
            chunks: 0,
            messages: Messages::default(),
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        self.kind.is_work || self.slot.is_none()
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.work.deadline
    }

    /// The service is waiting for the client to send more.
    pub(super) fn on_upload_wait(&mut self, now: Time) {
        // Work that is already producing its answer is not held up by an open request body.
        if !(self.kind.is_work && self.rest.is_some()) {
            self.upload.start(now);
        }
    }

    pub(super) fn on_upload_data(&mut self, now: Time) {
        self.upload.stop(now);
    }

    /// The service has read all that it will. If it had given up its slot, its work counts again.
    pub(super) fn on_upload_end(&mut self, now: Time) {
        self.upload.stop(now);
        if std::mem::take(&mut self.paused) && self.rest.is_none() {
            self.slot = Some(self.shared.gate.resume(now, &self.work));
            self.seat.take_if(|_| !self.kind.needs_seat());
            self.patient_until = self.patient_until + (now - self.started);
            (self.started, self.upload) = (now, Stopwatch::default());
        }
    }

    /// Only a success shows that the service accepts the request's key. A redirect may lead to a sign-in.
    #[inline]
    fn judge_key(&mut self, status: StatusCode, head: &Head) {
        if self.unproven.is_none() {
            return;
        }
        if head.outcome != Outcome::Served || !matches!(status.as_u16(), 101 | 200..=299 | 304) {
            self.unproven = None;
        } else if head.rest != Rest::Messages {
            self.vouch();
        }
    }

    fn vouch(&mut self) {
        if let Some(key) = self.unproven.take() {
            self.shared.vouched.insert(key);
        }
    }

    /// When the head came. Where nothing would use that, the start stands in, which saves a clock read.
    #[inline]
    fn time_of(&self, head: &Head) -> Time {
        let is_whole = head.rest == Rest::Nothing || head.rest == Rest::SmallBody && !self.kind.is_work;
        let is_untimed = is_whole && self.slot.as_ref().is_some_and(Slot::is_leased);
        if is_untimed { self.started } else { clock::now() }
    }

    /// Returns whether the body must be followed.
    #[inline]
    fn on_head(&mut self, now: Time, Head { outcome, rest }: Head) -> bool {
        self.rest = Some(rest);
        if self.health.take().is_some() {
            return false;
        }
        match rest {
            Rest::Tunnel => {
                self.become_stream(now, Evidence::StreamHead);
                return false;
            }
            _ if rest == Rest::Nothing || outcome != Outcome::Served => {
                self.on_end(now, outcome);
                return false;
            }
            _ if self.kind.is_work => {
                self.upload.stop(now);
                self.download.start(now);
            }
            Rest::Messages => {
                self.download.start(now);
                if self.kind.shape == Shape::Unknown {
                    self.expect_end_soon(now);
                }
            }
            Rest::Events => self.become_stream(now, Evidence::StreamHead),
            Rest::OpenBody => {
                self.release(now, outcome);
                self.become_stream(now, Evidence::PlainHead);
                self.started = now;
            }
            Rest::Nothing | Rest::SmallBody => {
                self.on_end(now, outcome);
                return false;
            }
        }
        true
    }

    /// The client's side asked for more of the response, so any wait from here on is the service's.
    pub(super) fn on_read(&mut self, now: Time) {
        self.download.stop(now);
    }

    pub(super) fn on_chunk(&mut self, now: Time, chunk: &[u8]) {
        // A gRPC call's status comes last, but a rejected one sends no message.
        self.vouch();
        if self.kind.is_work {
            self.chunks = self.chunks.saturating_add(1);
            if self.chunks >= SAMPLED_CHUNKS {
                self.sample_work(now);
            }
        } else if self.rest == Some(Rest::Messages) {
            self.messages.read(chunk);
            self.expect_end_soon(now);
            if self.messages.several() && now - self.started >= Shape::LONG {
                self.become_stream(now, Evidence::LastingMessages);
            }
        }
        self.download.start(now);
    }

    #[inline]
    pub(super) fn on_end(&mut self, now: Time, outcome: Outcome) {
        let lasted = now - self.started >= Shape::LONG;
        let evidence = match (outcome, self.rest) {
            (Outcome::Overloaded, _) => Some(Evidence::Overload),
            (Outcome::Unmeasured | Outcome::Abandoned, _) | (_, Some(Rest::Events)) => None,
            _ if self.messages.several() && lasted => Some(Evidence::LastingMessages),
            _ if self.messages.several() => Some(Evidence::QuickMessages),
            _ if self.kind.protocol == Protocol::Grpc => Some(Evidence::OneMessage),
            (_, Some(Rest::OpenBody)) if lasted => Some(Evidence::LongAnswer),
            _ => Some(Evidence::ShortAnswer),
        };
        if let Some(evidence) = evidence {
            self.learn(evidence);
        }
        self.release(now, outcome);
        (self.seat, self.paused) = (None, false);
    }

    /// Trades the slot for a seat if the time has come. Returns whether to look again.
    pub(super) fn on_sweep(&mut self, now: Time) -> bool {
        if self.slot.is_some() {
            let stall = if self.kind.is_work { Shape::WORK_STALL } else { Shape::STALL };
            if self.client_wait(now) >= stall && (self.upload.is_running() || self.download.is_running()) {
                self.paused = true;
                self.trade_slot_for_seat(now);
            } else if now >= self.patient_until {
                self.become_stream(now, Evidence::Silence(self.kind.hint));
            }
        }
        self.watched = self.may_stall();
        self.watched
    }

    /// Whether time alone could cost the exchange its slot.
    #[inline]
    fn may_stall(&self) -> bool {
        let is_timed =
            self.patient_until != Time::NEVER || self.upload.is_running() || self.download.is_running();
        self.slot.is_some() && is_timed
    }

    /// A unary call's status comes on the heels of its message.
    fn expect_end_soon(&mut self, now: Time) {
        if matches!(self.kind.shape, Shape::Unknown | Shape::Short) {
            self.patient_until = self.patient_until.min(now + Shape::STALL);
        }
    }

    fn sample_work(&mut self, now: Time) {
        let is_sample = self.chunks == SAMPLED_CHUNKS && !self.client_was_slow(now);
        if let Some(slot) = self.slot.as_mut().filter(|_| is_sample) {
            slot.observe();
        }
    }

    fn become_stream(&mut self, now: Time, evidence: Evidence) {
        self.learn(evidence);
        self.trade_slot_for_seat(now);
    }

    fn trade_slot_for_seat(&mut self, now: Time) {
        self.release(now, Outcome::Unmeasured);
        self.seat.get_or_insert_with(|| Arc::new(Seat::take(&self.shared, self.work.tenant)));
    }

    #[inline]
    fn learn(&self, evidence: Evidence) {
        self.shared.shapes.learn(self.work.route, evidence);
    }

    #[inline]
    fn release(&mut self, now: Time, outcome: Outcome) {
        let Some(slot) = self.slot.take() else { return };
        let outcome = match outcome {
            Outcome::Served | Outcome::Overloaded if self.client_was_slow(now) => Outcome::Unmeasured,
            // Its sample was taken, or passed over, at that chunk; its whole length is no sample.
            Outcome::Served if self.chunks >= SAMPLED_CHUNKS => Outcome::Unmeasured,
            Outcome::Served if self.messages.several() => Outcome::Unmeasured,
            Outcome::Overloaded if self.ran_into_deadline(now) => Outcome::Abandoned,
            outcome => outcome,
        };
        slot.finish_at(now, outcome);
    }

    #[inline]
    fn client_wait(&self, now: Time) -> Duration {
        self.upload.total(now).max(self.download.total(now))
    }

    #[inline]
    fn client_was_slow(&self, now: Time) -> bool {
        let waited = self.client_wait(now);
        waited > NEGLIGIBLE_WAIT && waited > (now - self.started) / 4
    }

    /// A service that honours a deadline gives up a little before it, to leave time for its answer.
    fn ran_into_deadline(&self, now: Time) -> bool {
        let margin = |deadline: Time| ((deadline - self.started) / 5).max(2 * NEGLIGIBLE_WAIT);
        self.work.deadline.is_some_and(|deadline| deadline - now <= margin(deadline))
    }
}

impl Drop for Exchange {
    #[inline]
    fn drop(&mut self) {
        // Silent gRPC streams are often cancelled, so there only a missed deadline casts doubt.
        if self.seat.is_some()
            && self.rest.is_none()
            && (self.kind.hint == StreamHint::Asked || self.ran_into_deadline(clock::now()))
        {
            self.learn(Evidence::NeverAnswered);
        }
    }
}

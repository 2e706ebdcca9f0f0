//! One call through its attempts, whatever sends them.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{Extensions, HeaderMap, Method, Response};
use jettison_core::client::{Attempt, Call, Next, Reply, SHORTEST_STALL, Setback};
use jettison_core::{Level, Reason, Refusal, Time};

use super::alarm::Alarm;
use super::body::Upload;
use super::labels::{self, Stated};
use super::link::{Link, Streaming};
use super::{Trail, verdict};
use crate::clock;
use crate::wire::{self, Protocol};

/// Dropping it gives back the attempt that is under way.
pub(super) struct Calling {
    link: Arc<Link>,
    call: Call,
    stated: Stated,
    /// The latest reading of the clock.
    now: Time,
    /// Time has passed since that reading.
    has_waited: bool,
    attempt: Option<Attempt>,
    was_tallied: bool,
    alarm: Option<Alarm>,
    /// When to look whether the destination has stalled.
    look_at: Time,
    upload: Option<Arc<Upload>>,
    is_read_only: bool,
    may_have_worked: bool,
    gave_up: Option<Setback>,
}

impl Calling {
    #[inline]
    pub(super) fn new(
        link: Arc<Link>,
        method: &Method,
        headers: &HeaderMap,
        extensions: &Extensions,
    ) -> Self {
        let now = clock::now();
        let (call, stated) = labels::read(&link.settings, now, method, headers, extensions);
        Self {
            link,
            call,
            stated,
            now,
            has_waited: false,
            attempt: None,
            was_tallied: false,
            alarm: None,
            look_at: Time::NEVER,
            upload: None,
            is_read_only: method.is_safe(),
            may_have_worked: false,
            gave_up: None,
        }
    }

    /// A streamed body cannot be sent again, and the time spent waiting for it is not the destination's.
    pub(super) fn follow(&mut self, upload: Arc<Upload>) {
        (self.upload, self.call.repeatable) = (Some(upload), false);
    }

    pub(super) fn level(&self) -> Level {
        self.call.label.unwrap_or_default()
    }

    /// Whether a copy of the request is needed.
    #[inline]
    pub(super) fn may_repeat(&self) -> bool {
        self.call.repeatable && self.call.attempts + 1 < self.link.settings.calls.attempts
    }

    /// Starts an attempt, and labels `headers`, which must be as the caller gave them.
    #[inline]
    pub(super) fn begin(
        &mut self,
        headers: &mut HeaderMap,
        route: impl FnOnce() -> u64,
    ) -> Result<(), Refusal> {
        if std::mem::take(&mut self.has_waited) {
            self.now = clock::now();
        }
        let attempt = self.attempt.insert(self.link.begin(self.now, &mut self.call, route)?);
        (self.was_tallied, self.look_at) = (attempt.is_tallied(), self.now + SHORTEST_STALL);
        self.stated.write(self.now, &self.call, self.link.is_own, attempt.held_back(), headers);
        Ok(())
    }

    /// Awaits `work` until the deadline or the timeout.
    #[inline]
    pub(super) fn in_time<F: Future>(
        &mut self,
        mut work: Pin<&mut F>,
    ) -> impl Future<Output = Result<F::Output, Reply>> {
        poll_fn(move |cx| match work.as_mut().poll(cx) {
            Poll::Ready(output) => {
                self.alarm.take().into_iter().for_each(Alarm::put_back);
                Poll::Ready(Ok(output))
            }
            Poll::Pending => self.poll_lapse(cx).map(Err),
        })
    }

    #[inline]
    fn poll_lapse(&mut self, cx: &mut Context<'_>) -> Poll<Reply> {
        self.has_waited = true;
        let (limit, lapse) = self.limit();
        loop {
            let next = limit.min(self.look_at);
            ready!(self.alarm.get_or_insert_with(|| Alarm::take(next)).poll_until(next, cx));
            if next == limit {
                return Poll::Ready(lapse);
            }
            self.look_for_stall();
        }
    }

    /// Requests that wait for a stalled destination would fill the gate, so theirs is told.
    #[cold]
    fn look_for_stall(&mut self) {
        let now = clock::now();
        let from = self.link.stalled_from(now);
        if from <= now {
            Trail { is_stalled: true, ..Trail::default() }.report();
        }
        self.look_at = if from <= now { Time::NEVER } else { from };
    }

    /// When waiting ends, and as what. It moves for as long as an upload does.
    #[inline]
    fn limit(&self) -> (Time, Reply) {
        let since = self.upload.as_ref().map_or(self.now, |upload| upload.idle_since().max(self.now));
        let timeout = since + self.link.settings.calls.timeout;
        match self.call.deadline {
            Some(deadline) if deadline <= timeout => (deadline, Reply::OutOfTime),
            _ => (timeout, Reply::TimedOut),
        }
    }

    /// Ends the attempt, and gives the pause before the next if there is to be one.
    #[inline]
    pub(super) fn end(&mut self, reply: Reply, route: impl FnOnce() -> u64) -> Option<Duration> {
        self.may_have_worked |= !reply.did_no_work();
        match self.give_back(reply, route)? {
            Next::Retry(pause) => return Some(pause),
            Next::GiveUp => self.gave_up = reply.setback(),
            Next::Done => {}
        }
        self.leave_trail();
        None
    }

    #[inline]
    fn give_back(&mut self, mut reply: Reply, route: impl FnOnce() -> u64) -> Option<Next> {
        let mut attempt = self.attempt.take()?;
        if let Some(upload) = &self.upload {
            attempt.upload_took_until(upload.idle_since());
            if upload.has_failed() && reply != Reply::Answered {
                reply = Reply::Abandoned;
            }
        }
        Some(self.link.end(attempt, &mut self.call, reply, route))
    }

    pub(super) async fn pause(&mut self, pause: Duration) {
        self.has_waited = true;
        tokio::time::sleep(pause).await;
    }

    /// Keeps the last answer in flight while its body arrives.
    pub(super) fn stream(&self) -> Streaming {
        Streaming::begin(self.link.clone(), self.was_tallied)
    }

    /// Makes the last answer's headers true of the whole call.
    #[inline]
    pub(super) fn conclude(&self, headers: &mut HeaderMap) {
        if let Some(setback) = self.gave_up {
            verdict::forbid_retry(headers, setback.cause);
        }
        if self.may_have_worked && (self.gave_up.is_some() || self.call.attempts > 1) {
            headers.remove(wire::REFUSED);
        }
    }

    /// The answer to a call that was held back.
    #[cold]
    pub(super) fn held_back(&mut self, refusal: Refusal) -> Response<Option<Bytes>> {
        self.gave_up = Reply::Refused(refusal).setback();
        self.leave_trail();
        let protocol = self.stated.protocol;
        // A success would say that a change was made.
        let fallback = self.link.settings.fallback.as_ref().filter(|fallback| {
            protocol == Protocol::Http
                && refusal.reason != Reason::Deadline
                && (self.is_read_only || fallback.status.as_u16() >= 400)
        });
        let mut response = match fallback {
            Some(fallback) => fallback.in_place_of(&refusal),
            None => wire::refusal_response(&refusal, protocol),
        };
        self.conclude(response.headers_mut());
        response.extensions_mut().insert(refusal);
        response
    }

    /// The answer to a call that got none in time.
    #[cold]
    pub(super) fn unanswered(&self) -> Response<Option<Bytes>> {
        let mut response =
            wire::refusal_response(&Refusal::new(Reason::Deadline, self.level()), self.stated.protocol);
        response.headers_mut().remove(wire::REFUSED);
        self.conclude(response.headers_mut());
        response
    }

    #[inline]
    fn leave_trail(&self) {
        let changed = self.may_have_worked && !self.call.idempotent;
        if self.gave_up.is_some() || changed {
            Trail { gave_up: self.gave_up, changed, ..Trail::default() }.report();
        }
    }
}

impl Drop for Calling {
    #[inline]
    fn drop(&mut self) {
        let route = self.call.route;
        self.give_back(Reply::Abandoned, || route);
    }
}

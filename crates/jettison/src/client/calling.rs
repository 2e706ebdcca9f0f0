//! One call through its attempts, whatever sends them.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::{Extensions, HeaderMap, Method, Response};
use jettison_core::client::{Attempt, Call, Next, Reply};
use jettison_core::{Level, Reason, Refusal, Time};

use super::{Settings, Trail, destinations, labels, verdict};
use crate::clock;
use crate::wire::{self, Protocol};

/// Dropping it gives back the attempt that is under way.
pub(super) struct Calling<'a> {
    settings: &'a Settings,
    destination: destinations::Shared,
    call: Call,
    protocol: Protocol,
    /// The latest reading of the clock.
    now: Time,
    attempt: Option<Attempt>,
    is_streamed: bool,
    may_have_worked: bool,
    gave_up: bool,
}

impl<'a> Calling<'a> {
    #[inline]
    pub(super) fn new(
        settings: &'a Settings,
        destination: &str,
        method: &Method,
        headers: &mut HeaderMap,
        extensions: &Extensions,
    ) -> Self {
        let now = clock::now();
        let (call, protocol) = labels::label(settings, now, destination, method, headers, extensions);
        Self {
            settings,
            destination: settings.destinations.get(destination),
            call,
            protocol,
            now,
            attempt: None,
            is_streamed: false,
            may_have_worked: false,
            gave_up: false,
        }
    }

    /// A streamed body cannot be sent again, and the time that it takes is not the destination's.
    pub(super) fn set_streamed(&mut self) {
        (self.is_streamed, self.call.repeatable) = (true, false);
    }

    pub(super) fn level(&self) -> Level {
        self.call.level
    }

    /// Whether a copy of the request is needed.
    pub(super) fn may_repeat(&self) -> bool {
        self.call.repeatable && self.call.attempts + 1 < self.settings.calls.attempts
    }

    /// Starts an attempt and stamps its headers.
    #[inline]
    pub(super) fn begin(&mut self, headers: &mut HeaderMap) -> Result<(), Refusal> {
        let mut destination = self.destination.lock();
        // Layers with different settings may share the destination, as after a reload.
        destination.reconfigure(self.settings.calls);
        let held_back = self.attempt.insert(destination.begin(self.now, &self.call)?).held_back();
        drop(destination);
        if held_back > 0 {
            wire::set(headers, wire::HELD_BACK, held_back.into());
        } else if self.call.attempts > 0 {
            headers.remove(wire::HELD_BACK);
        }
        labels::stamp(self.now, &self.call, self.protocol, headers);
        Ok(())
    }

    /// Awaits `work` until the deadline or the timeout. The timer is set only if it has to wait.
    pub(super) async fn in_time<F: Future>(&mut self, mut work: Pin<&mut F>) -> Result<F::Output, Reply> {
        let timeout = if self.is_streamed { Time::NEVER } else { self.now + self.settings.calls.timeout };
        let (limit, lapse) = match self.call.deadline {
            Some(deadline) if deadline <= timeout => (deadline, Reply::OutOfTime),
            _ => (timeout, Reply::TimedOut),
        };
        let mut timer = pin!(None);
        let result = poll_fn(|cx| {
            if let Poll::Ready(output) = work.as_mut().poll(cx) {
                return Poll::Ready(Ok(output));
            }
            if timer.is_none() {
                timer.set(Some(tokio::time::sleep_until(clock::instant(limit))));
            }
            timer.as_mut().as_pin_mut().map_or(Poll::Pending, |timer| timer.poll(cx)).map(|()| Err(lapse))
        })
        .await;
        self.now = clock::now();
        result
    }

    /// Ends the attempt, and gives the pause before the next if there is to be one.
    #[inline]
    pub(super) fn end(&mut self, reply: Reply) -> Option<Duration> {
        let attempt = self.attempt.take()?;
        self.may_have_worked |= !reply.did_no_work();
        match self.destination.lock().end(self.now, attempt, &mut self.call, reply) {
            Next::Retry(pause) => return Some(pause),
            next => self.gave_up = next == Next::GiveUp,
        }
        self.leave_trail(reply.is_passing());
        None
    }

    pub(super) async fn pause(&mut self, pause: Duration) {
        tokio::time::sleep(pause).await;
        self.now = clock::now();
    }

    /// Makes the last answer's headers true of the whole call.
    #[inline]
    pub(super) fn conclude(&self, headers: &mut HeaderMap) {
        if self.gave_up {
            verdict::forbid_retry(headers);
            if self.may_have_worked {
                headers.remove(wire::REFUSED);
            }
        }
    }

    /// The answer to a call that was held back.
    pub(super) fn held_back(&mut self, refusal: Refusal) -> Response<Option<Bytes>> {
        self.gave_up = true;
        self.leave_trail(true);
        let has_fallback = self.protocol == Protocol::Http && refusal.reason != Reason::Deadline;
        let mut response = match self.settings.fallback.as_ref().filter(|_| has_fallback) {
            Some(fallback) => fallback.in_place_of(&refusal),
            None => wire::refusal_response(&refusal, self.protocol),
        };
        self.conclude(response.headers_mut());
        response.extensions_mut().insert(refusal);
        response
    }

    /// The answer to a call that got none in time.
    pub(super) fn unanswered(&self) -> Response<Option<Bytes>> {
        let mut response =
            wire::refusal_response(&Refusal::new(Reason::Deadline, self.call.level), self.protocol);
        self.conclude(response.headers_mut());
        response
    }

    #[inline]
    fn leave_trail(&self, is_passing: bool) {
        let changed = self.may_have_worked && !self.call.idempotent;
        if self.gave_up || changed {
            Trail {
                gave_up: self.gave_up,
                may_pass: self.gave_up && is_passing,
                changed,
                ..Trail::default()
            }
            .report();
        }
    }
}

impl Drop for Calling<'_> {
    fn drop(&mut self) {
        if let Some(attempt) = self.attempt.take() {
            self.destination.lock().end(clock::now(), attempt, &mut self.call, Reply::Abandoned);
        }
    }
}

//! Up to the gate, and the two ways out of it: into the inner service, or back to the caller.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use jettison_core::{Refusal, Shape, StreamHint, Time};
use tower::Service;

use super::exchange::{Exchange, Held};
use super::handle::Handle;
use super::labels::Labels;
use super::places::{HealthPass, Seat, StreamSeat};
use super::service::Connection;
use super::shared::Shared;
use super::{Mode, RequestBody, ResponseFuture};
use crate::routes::FallbackResponse;
use crate::wire::{self, Protocol};
use crate::{Admit, Id, Slot, context};

/// Everything about a request that is settled before it waits.
pub(super) struct Plan {
    pub(super) shared: Arc<Handle>,
    pub(super) mode: Mode,
    pub(super) labels: Labels,
    pub(super) kind: Kind,
    pub(super) seat: Option<Arc<Seat>>,
}

/// What sort of exchange a request is expected to be.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kind {
    pub(super) protocol: Protocol,
    pub(super) hint: StreamHint,
    pub(super) shape: Shape,
    pub(super) is_connect: bool,
    /// Its route has `streaming = "work"`.
    pub(super) is_work: bool,
}

/// What lets a request in.
pub(super) enum Entry {
    Slot(Slot),
    Health(HealthPass),
}

impl Kind {
    pub(super) fn needs_seat(self) -> bool {
        !self.is_work && self.shape.needs_seat(self.hint)
    }
}

impl Plan {
    /// A pass that lets a health check by the gate, while the allowance lasts.
    pub(super) fn health_pass(&self, now: Time) -> Option<HealthPass> {
        let may_have_one = self.kind.hint != StreamHint::Asked;
        may_have_one.then(|| HealthPass::request(&self.shared, now, self.labels.work.tenant)).flatten()
    }

    /// Asks for a seat if one is needed, and then for a slot. `Err` is the wait for the decision.
    #[inline]
    pub(super) fn enter(&mut self, now: Time) -> Result<Result<Slot, Refusal>, Admit> {
        match self.request_seat() {
            Ok(()) => self.shared.gate.admit_at(now, &self.labels.work).at_once(),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// Takes what [`enter`](Self::enter) asks for whatever the load, and counts what it would have refused.
    pub(super) fn enter_in_shadow(&mut self) -> Slot {
        let work = self.labels.work;
        let no_seat = self.request_seat().is_err();
        if no_seat {
            self.seat = Some(Arc::new(Seat::take(&self.shared, work.tenant)));
        }
        let (slot, refusal) = self.shared.gate.force(work);
        if no_seat || refusal.is_some() {
            self.shared.counters(work.level).would_refuse.fetch_add(1, Relaxed);
        }
        slot
    }

    #[inline]
    fn request_seat(&mut self) -> Result<(), Refusal> {
        if self.kind.needs_seat() {
            self.seat = Some(Arc::new(Seat::request(&self.shared, &self.labels.work)?));
        }
        Ok(())
    }

    /// Calls `inner`, which must be ready.
    #[inline]
    pub(super) fn start<S, B>(
        self,
        now: Time,
        entry: Entry,
        mut request: Request<B>,
        inner: &mut S,
        connection: Option<&Connection>,
    ) -> ResponseFuture<S, B>
    where
        S: Service<Request<RequestBody<B>>>,
        B: Body,
    {
        let Self { shared, mode, mut labels, kind, seat } = self;
        if matches!(&entry, Entry::Slot(slot) if slot.should_degrade()) {
            labels.context.degrade = true;
            shared.counters(labels.work.level).degraded.fetch_add(1, Relaxed);
        }
        labels.write(now, request.headers_mut());
        if let Some(seat) = seat.as_ref().filter(|_| kind.hint == StreamHint::Asked) {
            request.extensions_mut().insert(StreamSeat(seat.clone()));
        }
        let mut context = if mode.forwarding {
            labels.write_for_next_hop(request.headers_mut(), connection.map(|known| &known.tenant));
            None
        } else {
            // The handler's own calls then share a cohort, and so succeed or fail together.
            labels.context.cohort.get_or_insert_with(Id::random);
            Some(labels.context)
        };

        let mut exchange = Exchange::begin(shared, now, labels.work, kind, entry, seat);
        exchange.unproven = labels.unproven;
        let (held, upload) = Held::new(exchange, !request.body().is_end_stream());
        let request = request.map(|body| RequestBody::new(body, upload));
        let future = context::within(&mut context, || inner.call(request));
        ResponseFuture::running(future, held, context)
    }
}

/// The answer to a refused request: its route's fallback if it has one, which gRPC cannot read.
pub(super) fn refuse(
    shared: &Shared,
    refusal: &Refusal,
    protocol: Protocol,
    fallback: Option<&FallbackResponse>,
) -> Response<Option<Bytes>> {
    let Some(fallback) = fallback.filter(|_| protocol == Protocol::Http) else {
        return wire::refusal_response(refusal, protocol);
    };
    shared.counters(refusal.level).fallbacks.fetch_add(1, Relaxed);
    fallback.in_place_of(refusal)
}

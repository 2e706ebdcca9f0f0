//! Who owns an exchange: first the response's future, then perhaps its body. The request's body and the
//! sweeper have weak links only, so dropping the owner gives everything back.

use std::sync::{Arc, Weak};

use http::Response;
use http_body::Body;
use jettison_core::{Outcome, Time};
use parking_lot::Mutex;

use super::Exchange;
use crate::clock;
use crate::server::verdict::{Head, Rest};
use crate::server::{ResponseBody, StreamSeat};

#[expect(clippy::large_enum_variant, reason = "a short call without a body allocates nothing")]
pub(in crate::server) enum Held {
    Alone(Exchange),
    Followed(Followed),
    Gone,
}

/// An exchange that others can reach.
#[derive(Clone)]
pub(in crate::server) struct Followed(Arc<Mutex<Exchange>>);

/// Reaches an exchange for as long as it lasts.
pub(in crate::server) struct Link(Weak<Mutex<Exchange>>);

impl Held {
    /// Also returns the link for the request's body, if there is one to follow.
    #[inline]
    pub(in crate::server) fn new(exchange: Exchange, has_body: bool) -> (Self, Option<Link>) {
        let follows_upload = has_body && exchange.slot.is_some();
        if !follows_upload && !exchange.may_stall() {
            return (Self::Alone(exchange), None);
        }
        let followed = Followed::new(exchange);
        let link = follows_upload.then(|| followed.link());
        (Self::Followed(followed), link)
    }

    pub(in crate::server) fn read<T>(&self, look: impl FnOnce(&Exchange) -> T) -> T {
        match self {
            Self::Alone(exchange) => look(exchange),
            Self::Followed(followed) => look(&followed.0.lock()),
            Self::Gone => unreachable!("the exchange is not used after its answer"),
        }
    }

    /// The handler waits for a dependency that answers nobody, so it leaves its slot to other requests.
    #[cold]
    pub(in crate::server) fn on_stalled_call(&mut self) {
        let give_way = |exchange: &mut Exchange| {
            if exchange.slot.is_some() {
                exchange.trade_slot_for_seat(clock::now());
            }
        };
        match self {
            Self::Alone(exchange) => give_way(exchange),
            Self::Followed(followed) => followed.update(give_way),
            Self::Gone => {}
        }
    }

    /// Hands the inner service's result to the exchange, and the exchange to the body if it must follow it.
    #[inline]
    pub(in crate::server) fn answer<R: Body, E>(
        &mut self,
        mut result: Result<Response<R>, E>,
    ) -> Result<Response<ResponseBody<R>>, E> {
        let mut settle = |exchange: &mut Exchange| {
            let Ok(response) = &mut result else {
                exchange.on_end(clock::now(), Outcome::Unmeasured);
                return false;
            };
            let head = Head::read(response, exchange.kind);
            exchange.judge_key(response.status(), &head);
            let is_tunnel = head.rest == Rest::Tunnel;
            let follow = exchange.on_head(exchange.time_of(&head), head);
            if let Some(seat) = exchange.seat.take_if(|_| is_tunnel) {
                response.extensions_mut().insert(StreamSeat(seat));
            }
            follow
        };
        let follow = match self {
            Self::Alone(exchange) => settle(exchange),
            Self::Followed(followed) => followed.update(settle),
            Self::Gone => false,
        };
        let followed = follow.then(|| self.take_followed()).flatten();
        result.map(|response| response.map(|body| ResponseBody::relayed(body, followed)))
    }

    fn take_followed(&mut self) -> Option<Followed> {
        match std::mem::replace(self, Self::Gone) {
            Self::Alone(exchange) => Some(Followed::new(exchange)),
            Self::Followed(followed) => Some(followed),
            Self::Gone => None,
        }
    }
}

impl Followed {
    fn new(exchange: Exchange) -> Self {
        let may_stall = exchange.may_stall();
        let followed = Self(Arc::new(Mutex::new(exchange)));
        if may_stall {
            followed.update(|_| ());
        }
        followed
    }

    /// Changes the exchange, and puts it on the sweeper's list if it could now stall.
    pub(in crate::server) fn update<T>(&self, change: impl FnOnce(&mut Exchange) -> T) -> T {
        let mut exchange = self.0.lock();
        let result = change(&mut exchange);
        if !exchange.watched && exchange.may_stall() {
            exchange.watched = true;
            exchange.shared.sweeper.watch(self.link());
        }
        result
    }

    pub(in crate::server) fn holds_slot(&self) -> bool {
        self.0.lock().slot.is_some()
    }

    fn link(&self) -> Link {
        Link(Arc::downgrade(&self.0))
    }
}

impl Link {
    /// Tells the exchange of an event that happens now, if it is still there.
    pub(in crate::server) fn report<T>(&self, event: impl FnOnce(&mut Exchange, Time) -> T) -> Option<T> {
        let followed = Followed(self.0.upgrade()?);
        let now = clock::now();
        Some(followed.update(|exchange| event(exchange, now)))
    }
}

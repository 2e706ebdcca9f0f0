use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use pin_project_lite::pin_project;
use tower::Service;

use super::exchange::Held;
use super::service::Connection;
use super::start::{Entry, Plan, refuse};
use super::{RequestBody, ResponseBody};
use crate::routes::FallbackResponse;
use crate::wire::Protocol;
use crate::{Admit, Context, clock, context};

pin_project! {
    /// The answer from a [`Server`](super::Server).
    ///
    /// It owns the request's place in the queue and then its slot, and dropping it gives them back. To
    /// count work that goes on after its caller has left, keep polling it.
    pub struct ResponseFuture<S, B>
    where
        S: Service<Request<RequestBody<B>>>,
    {
        #[pin]
        state: State<Waiting<S, B>, S::Future, S::Error>,
    }
}

pin_project! {
    #[project = StateProjection]
    #[project_replace = OwnedState]
    enum State<W, F, E> {
        // Boxed, so that requests that never wait have a small future.
        Waiting { waiting: Box<W> },
        Running { #[pin] future: F, held: Held, context: Option<Context> },
        Decided { answer: Result<Response<Option<Bytes>>, E> },
        Done,
    }
}

/// A request that waits for a slot, or for the inner service to be ready.
pub(super) struct Waiting<S, B> {
    pub(super) inner: S,
    pub(super) request: Request<B>,
    pub(super) plan: Plan,
    pub(super) turn: Turn,
    pub(super) connection: Option<Arc<Connection>>,
}

pub(super) enum Turn {
    Awaited(Admit, Option<FallbackResponse>),
    Come(Entry),
}

impl<S: Service<Request<RequestBody<B>>>, B> ResponseFuture<S, B> {
    pub(super) fn waiting(waiting: Waiting<S, B>) -> Self {
        Self { state: State::Waiting { waiting: Box::new(waiting) } }
    }

    #[inline]
    pub(super) fn running(future: S::Future, held: Held, context: Option<Context>) -> Self {
        Self { state: State::Running { future, held, context } }
    }

    pub(super) fn refused(response: Response<Option<Bytes>>) -> Self {
        Self { state: State::Decided { answer: Ok(response) } }
    }

    pub(super) fn failed(error: S::Error) -> Self {
        Self { state: State::Decided { answer: Err(error) } }
    }

    /// Whether the inner service has been called and has not yet answered.
    pub fn is_started(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }

    /// Whether the started request is a stream, or has stalled and holds no slot. Such work should be
    /// closed, not awaited, when its caller leaves.
    pub fn is_stream(&self) -> bool {
        matches!(&self.state, State::Running { held, .. } if held.read(|exchange| exchange.is_stream()))
    }

    /// The deadline of the started request, whether or not its caller is trusted.
    pub fn deadline(&self) -> Option<Instant> {
        let State::Running { held, .. } = &self.state else { return None };
        held.read(|exchange| exchange.deadline()).map(|deadline| clock::instant(deadline).into_std())
    }
}

impl<S, B, R> Future for ResponseFuture<S, B>
where
    S: Service<Request<RequestBody<B>>, Response = Response<R>>,
    B: Body,
    R: Body,
{
    type Output = Result<Response<ResponseBody<R>>, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            match state.as_mut().project() {
                StateProjection::Running { future, held, context } => {
                    let Poll::Ready(mut result) = context::within(context, || future.poll(cx)) else {
                        if context.as_ref().is_some_and(|context| context.trail.is_stalled) {
                            held.on_stalled_call();
                        }
                        return Poll::Pending;
                    };
                    if let (Some(context), Ok(response)) = (&context, &mut result) {
                        context.trail.mark(response);
                    }
                    let mut answer = held.answer(result);
                    if let Ok(response) = &mut answer {
                        pass_to_body(context, response);
                    }
                    state.set(State::Done);
                    return Poll::Ready(answer);
                }
                StateProjection::Waiting { waiting } => {
                    if let Err(answer) = ready!(waiting.poll_turn(cx)) {
                        state.set(State::Decided { answer });
                        continue;
                    }
                }
                StateProjection::Decided { .. } | StateProjection::Done => {}
            }
            match state.as_mut().project_replace(State::Done) {
                OwnedState::Waiting { waiting } => state.set(waiting.start().state),
                OwnedState::Decided { answer } => {
                    return Poll::Ready(answer.map(|response| response.map(ResponseBody::own)));
                }
                _ => panic!("`ResponseFuture` polled after it completed"),
            }
        }
    }
}

/// A gRPC deadline covers the whole call. In HTTP the head has met it, and a stream may go on for hours.
#[inline]
fn pass_to_body<R>(context: &mut Option<Context>, response: &mut Response<ResponseBody<R>>) {
    if response.body().is_followed()
        && let Some(context) = context.take()
    {
        let deadline = context.deadline.filter(|_| Protocol::of(response.headers()) == Protocol::Grpc);
        response.body_mut().inherit(context.with_deadline(deadline));
    }
}

type Answer<E> = Result<Response<Option<Bytes>>, E>;

impl<S: Service<Request<RequestBody<B>>>, B: Body> Waiting<S, B> {
    /// Ready with `Ok` when the request can start, and otherwise with what its caller gets.
    fn poll_turn(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), Answer<S::Error>>> {
        if let Turn::Awaited(admit, fallback) = &mut self.turn {
            let Plan { shared, kind, .. } = &self.plan;
            match ready!(Pin::new(admit).poll(cx)) {
                Ok(slot) => self.turn = Turn::Come(Entry::Slot(slot)),
                Err(refusal) => {
                    return Poll::Ready(Err(Ok(refuse(shared, &refusal, kind.protocol, fallback.as_ref()))));
                }
            }
        }
        self.inner.poll_ready(cx).map_err(Err)
    }

    fn start(self) -> ResponseFuture<S, B> {
        let Self { mut inner, request, mut plan, turn, connection } = self;
        // Those ahead of it in the queue may have shown that its class streams.
        plan.kind.shape = plan.shared.shapes.get(plan.labels.work.route);
        let Turn::Come(entry) = turn else { unreachable!("`poll_turn` was ready") };
        plan.start(clock::now(), entry, request, &mut inner, connection.as_deref())
    }
}

impl<S: Service<Request<RequestBody<B>>>, B> fmt::Debug for ResponseFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").field("started", &self.is_started()).finish_non_exhaustive()
    }
}

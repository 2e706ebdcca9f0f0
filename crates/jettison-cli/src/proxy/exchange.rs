//! One request and its response, outside the gate.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, Request, Response, StatusCode, Version};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{Either, Full};
use hyper::upgrade::OnUpgrade;
use jettison::wire::Protocol;
use jettison::{ResponseBody, ResponseFuture};
use tokio::time::{Sleep, sleep_until, timeout};
use tower::Service;

use super::alarm::{Alarm, Tick};
use super::connection::Busy;
use super::failure::{BoxError, Failure};
use super::forward::{Forward, Forwarded};
use super::headers;
use super::log::rarely;
use super::tunnel::Tunnel;
use super::upload::{Arriving, Progress, Upload};

/// How long work whose caller has left keeps its slot, if the upstream does not answer.
const ORPHAN_TIME: Duration = Duration::from_secs(60);

type Gated = ResponseFuture<Forward, Upload>;
type Content = Either<ResponseBody<Forwarded>, Full<Bytes>>;

pub struct Exchange {
    busy: Option<Busy>,
    /// `Err` holds the answer to a request that is not fit to forward.
    gated: Option<Result<Gated, Failure>>,
    protocol: Protocol,
    http1: bool,
    /// A deadline may interrupt it: its method promises to change nothing, and this is not shadow mode.
    interruptible: bool,
    /// The upstream speaks HTTP/2, which tells it when to stop.
    cancellable: bool,
    upgrade: Option<OnUpgrade>,
    deadline: Option<Pin<Box<Sleep>>>,
    /// When the upstream was first waited for.
    started: Option<Tick>,
    upload: Option<Progress>,
    silence: Alarm,
}

impl Exchange {
    pub fn start(busy: Busy, request: Request<Arriving>) -> Self {
        let mut request = Upload::wrap(request, &busy);
        let received = headers::receive_request(&mut request);
        let upgrade = request.extensions_mut().remove().filter(|_| request.headers().contains_key(UPGRADE));
        let cancellable = busy.worker.upstream().prefers_http2(&request);
        Self {
            protocol: Protocol::of(request.headers()),
            http1: request.version() < Version::HTTP_2,
            interruptible: request.method().is_safe() && !busy.worker.settings().shadow,
            cancellable,
            upgrade,
            deadline: None,
            started: None,
            upload: request.body().progress(),
            silence: Alarm::default(),
            gated: Some(received.map(|()| busy.service.borrow_mut().call(request))),
            busy: Some(busy),
        }
    }

    fn poll_response(&mut self, cx: &mut Context<'_>) -> Poll<Result<Response<Content>, Failure>> {
        if let Some(Err(failure)) = self.gated.take_if(|gated| gated.is_err()) {
            return Poll::Ready(Err(failure));
        }
        let Some(Ok(gated)) = &mut self.gated else { panic!("an exchange was polled after it ended") };
        if let Poll::Ready(Ok(response)) = Pin::new(&mut *gated).poll(cx) {
            self.gated = None;
            return Poll::Ready(Ok(response.map(Either::Left)));
        }
        // While the request waits, the gate watches its deadline.
        if !gated.is_started() {
            return Poll::Pending;
        }
        let deadline = gated.deadline();
        if let Some(deadline) = deadline.filter(|_| self.interruptible)
            && self
                .deadline
                .get_or_insert_with(|| Box::pin(sleep_until(deadline.into())))
                .as_mut()
                .poll(cx)
                .is_ready()
        {
            self.let_go();
        } else {
            ready!(self.poll_silence(cx, deadline));
            rarely!(warn, "the upstream gave no answer within connections.response_timeout");
            self.gated = None;
        }
        Poll::Ready(Err(Failure::TimedOut))
    }

    /// Ready when the upstream has taken and sent nothing for so long that it will not answer.
    fn poll_silence(&mut self, cx: &Context<'_>, deadline: Option<Instant>) -> Poll<()> {
        let (Some(Ok(gated)), Some(busy)) = (&self.gated, &self.busy) else { return Poll::Pending };
        let patience = busy.worker.settings().connections.response_timeout;
        let started = *self.started.get_or_insert_with(Tick::now);
        let uploaded = self.upload.as_ref().map(|progress| progress.get().unwrap_or_else(Tick::now));
        ready!(self.silence.poll_at(cx, uploaded.unwrap_or(started).max(started).after(patience)));
        // A gRPC stream may send its head only with its first message.
        let may_be_silent = self.protocol == Protocol::Grpc && gated.is_stream();
        if may_be_silent || deadline.is_some_and(|deadline| deadline > Instant::now()) {
            return self.silence.poll_at(cx, Tick::now().after(Duration::from_secs(1)));
        }
        Poll::Ready(())
    }

    /// Stops waiting for the answer. An HTTP/1 upstream works on regardless, so its slot stays counted.
    fn let_go(&mut self) {
        if let (Some(Ok(gated)), Some(busy)) = (self.gated.take(), &self.busy)
            && gated.is_started()
            && !gated.is_stream()
            && !self.cancellable
        {
            busy.worker.spawn(async { drop(timeout(ORPHAN_TIME, gated).await) });
        }
    }

    fn open_tunnel(
        &mut self,
        mut response: Response<Content>,
        busy: &Busy,
    ) -> Result<Response<Content>, Failure> {
        let caller =
            self.upgrade.take().ok_or_else(|| Failure::Broken("it switched protocols unasked".into()))?;
        busy.tunnel.set(Some(Tunnel::new(caller, &mut response)));
        Ok(response)
    }
}

impl Future for Exchange {
    type Output = Result<Response<Reply>, Infallible>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let answer = ready!(this.poll_response(cx));
        this.silence.reset();
        let busy = this.busy.take().expect("only this takes it");
        let answer = match answer {
            Ok(response) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                this.open_tunnel(response, &busy)
            }
            answer => answer,
        };
        let mut response =
            answer.unwrap_or_else(|failure| failure.into_response(this.protocol).map(Either::Right));
        if this.http1 && response.status() != StatusCode::SWITCHING_PROTOCOLS && busy.should_close() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Poll::Ready(Ok(response.map(|content| Reply { content, busy, silence: Alarm::default() })))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.let_go();
    }
}

/// A response's body, which keeps its connection busy until it has been sent.
pub struct Reply {
    content: Content,
    busy: Busy,
    silence: Alarm,
}

impl Reply {
    /// Whether the rest must follow. A stream may rightly be silent for any length of time.
    fn is_owed(&self) -> bool {
        self.content.size_hint().exact().is_some()
            || matches!(&self.content, Either::Left(body) if body.holds_slot())
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let poll = Pin::new(&mut self.content).poll_frame(cx);
        if poll.is_ready() || !self.is_owed() {
            self.silence.reset();
        } else {
            let patience = self.busy.worker.settings().connections.response_timeout;
            ready!(self.silence.poll_after(cx, patience));
            rarely!(warn, "the upstream left a body unfinished for connections.response_timeout");
            return Poll::Ready(Some(Err("the upstream stopped sending".into())));
        }
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.content.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.content.size_hint()
    }
}

//! Serving a caller over HTTP/2.
//!
//! This uses h2, the library under hyper, because hyper does not show when a response is waiting for a window.

use std::error::Error;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use h2::server::{Builder, SendResponse};
use h2::{Reason, RecvStream, SendStream};
use http::header::{CONTENT_LENGTH, DATE};
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use http_body::{Body, Frame, SizeHint};
use http_body_util::Either;
use tokio::task::spawn_local;

use super::alarm::Alarm;
use super::caller::CallerIo;
use super::connection::{Busy, Connection};
use super::exchange::{Exchange, Reply};
use super::failure::BoxError;
use super::transport::LARGEST_WINDOW;

/// How much of a request's body may wait here while the request waits for a slot.
pub const REQUEST_WINDOW: u32 = 128 * 1024;

/// The most that a stream has queued for the socket, or claims of its connection's window, at once.
const SEND_BYTES: usize = 64 * 1024;

/// A body's end is queued without waiting for a window if it is this small, since the exchange is then over.
const SMALL_END: usize = 16 * 1024;

/// Ends with `Err` on a fault of the caller's, which has been told.
pub async fn serve(connection: &Rc<Connection>, io: CallerIo) -> Result<(), h2::Error> {
    let limits = connection.worker.settings().connections;
    connection.activity.set_multiplexed();
    let handshake = Builder::new()
        .max_concurrent_streams(limits.max_streams)
        .max_header_list_size(limits.max_header_bytes)
        .initial_window_size(REQUEST_WINDOW)
        // Room for every stream, so that the bodies of waiting requests cannot stall admitted ones.
        .initial_connection_window_size(REQUEST_WINDOW.saturating_mul(limits.max_streams).min(LARGEST_WINDOW))
        .max_send_buffer_size(SEND_BYTES)
        .handshake(io);
    let mut http = Box::pin(handshake).await?;
    let mut finishing = false;
    poll_fn(|cx| {
        if !finishing && connection.activity.must_finish() {
            finishing = true;
            http.graceful_shutdown();
        }
        while let Some((request, respond)) = ready!(http.poll_accept(cx)).transpose()? {
            spawn_local(start(connection, request, respond));
        }
        Poll::Ready(Ok(()))
    })
    .await
}

/// Dropping a stream before its end resets it with `CANCEL`.
fn start(
    connection: &Rc<Connection>,
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
) -> impl Future<Output = Option<()>> + use<> {
    let is_head = request.method() == Method::HEAD;
    // h2 has checked the length, and holds the caller to it.
    let left = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let request = request.map(|stream| Either::Right(Received { stream, left }));
    let mut exchange = Exchange::start(Busy::new(connection), request);
    let patience = connection.worker.settings().connections.idle_timeout;
    let mut sending = None;
    poll_fn(move |cx| {
        let sending = match &mut sending {
            Some(sending) => sending,
            None => {
                let Poll::Ready(Ok(response)) = Pin::new(&mut exchange).poll(cx) else {
                    return respond.poll_reset(cx).map(|_| None);
                };
                let Some((stream, body)) = send_head(&mut respond, response, is_head) else {
                    return Poll::Ready(None);
                };
                sending.insert(Sending {
                    stream,
                    body,
                    chunk: Bytes::new(),
                    stall: Alarm::default(),
                    patience,
                })
            }
        };
        sending.poll(cx).map(Result::ok)
    })
}

/// Returns the stream and the body, if there is one to send.
fn send_head(
    respond: &mut SendResponse<Bytes>,
    response: Response<Reply>,
    is_head: bool,
) -> Option<(SendStream<Bytes>, Reply)> {
    let (mut head, body) = response.into_parts();
    detach(&mut head.headers);
    head.headers.entry(DATE).or_insert_with(|| {
        HeaderValue::try_from(httpdate::fmt_http_date(SystemTime::now())).expect("a date is ASCII")
    });
    if let Some(length) = body.size_hint().exact().filter(|_| !body.is_end_stream()) {
        head.headers.entry(CONTENT_LENGTH).or_insert_with(|| length.into());
    }
    let ends = is_head || body.is_end_stream();
    let stream = respond.send_response(Response::from_parts(head, ()), ends).ok()?;
    (!ends).then_some((stream, body))
}

/// Copies each value out of the buffer that it was read into. The connection's compression table keeps dozens of
/// values, and each would keep a whole buffer alive.
fn detach(fields: &mut HeaderMap) {
    for value in fields.values_mut().filter(|value| !value.is_sensitive()) {
        *value = HeaderValue::from_bytes(value.as_bytes()).expect("it was a value before");
    }
}

/// A response's body on its way to the caller.
struct Sending {
    stream: SendStream<Bytes>,
    body: Reply,
    /// Read from the body, and waiting for room.
    chunk: Bytes,
    stall: Alarm,
    patience: Duration,
}

impl Sending {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), h2::Error>> {
        loop {
            if self.chunk.is_empty() {
                let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx) else {
                    return self.stream.poll_reset(cx).map_ok(drop);
                };
                match frame.map(|frame| frame.map(Frame::into_data)) {
                    Some(Ok(Ok(chunk))) => self.chunk = chunk,
                    Some(Ok(Err(trailers))) => {
                        let mut trailers = trailers.into_trailers().unwrap_or_default();
                        detach(&mut trailers);
                        return Poll::Ready(self.stream.send_trailers(trailers));
                    }
                    Some(Err(error)) => {
                        self.stream.send_reset(reset_reason(&error));
                        return Poll::Ready(Ok(()));
                    }
                    None => return Poll::Ready(self.stream.send_data(Bytes::new(), true)),
                }
            }
            if self.body.is_end_stream() && self.chunk.len() <= SMALL_END {
                return Poll::Ready(self.stream.send_data(std::mem::take(&mut self.chunk), true));
            }
            if !self.chunk.is_empty() {
                let room = ready!(self.poll_room(cx))?.min(self.chunk.len());
                let ends = room == self.chunk.len() && self.body.is_end_stream();
                self.stream.send_data(self.chunk.split_to(room), ends)?;
                if ends {
                    return Poll::Ready(Ok(()));
                }
            }
        }
    }

    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, h2::Error>> {
        self.stream.reserve_capacity(self.chunk.len().min(SEND_BYTES));
        while self.stream.capacity() == 0 {
            match self.stream.poll_capacity(cx) {
                Poll::Ready(Some(Ok(_))) => {}
                Poll::Pending if self.stall.poll_after(cx, self.patience).is_pending() => {
                    return Poll::Pending;
                }
                _ => {
                    self.stream.send_reset(Reason::CANCEL);
                    return Poll::Ready(Err(Reason::CANCEL.into()));
                }
            }
        }
        self.stall.reset();
        Poll::Ready(Ok(self.stream.capacity()))
    }
}

/// The upstream's own reason for breaking off, unless it would say that all is well or that nothing was done.
fn reset_reason(error: &BoxError) -> Reason {
    let error: &dyn Error = &**error;
    std::iter::successors(Some(error), |&error| error.source())
        .find_map(|error| error.downcast_ref::<h2::Error>()?.reason())
        .filter(|&reason| reason != Reason::NO_ERROR && reason != Reason::REFUSED_STREAM)
        .unwrap_or(Reason::INTERNAL_ERROR)
}

/// A request's body, which opens its window as it is read.
pub struct Received {
    stream: RecvStream,
    left: Option<u64>,
}

impl Body for Received {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        let Some(chunk) = ready!(self.stream.poll_data(cx)).transpose()? else {
            return self
                .stream
                .poll_trailers(cx)
                .map(|trailers| Some(trailers.transpose()?.map(Frame::trailers)));
        };
        self.stream.flow_control().release_capacity(chunk.len())?;
        self.left = self.left.map(|left| left.saturating_sub(chunk.len() as u64));
        Poll::Ready(Some(Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn detached_fields_let_go_of_their_read_buffer() {
        let buffer = Bytes::from(b"date: today".to_vec());
        let value = HeaderValue::from_maybe_shared(buffer.slice(6..)).unwrap();
        let mut fields = HeaderMap::from_iter([(DATE, value)]);
        assert!(!buffer.is_unique());
        detach(&mut fields);
        assert!(buffer.is_unique() && fields[DATE] == "today");
    }
}

//! A pool of HTTP/1.1 connections.
//!
//! An upstream may close an idle connection just as a request is written to it, and nothing then shows
//! whether the request was read. A safe request without a body is simply sent again. Any other avoids the
//! race: it takes only a connection that is far younger than idle ones are known to get, and whose socket
//! is seen to be open at the last moment.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use http::header::{CONTENT_LENGTH, COOKIE, HOST, TRANSFER_ENCODING};
use http::{HeaderValue, Request, Response, Uri, Version};
use http_body::Body;
use http_body_util::{Either, Empty};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::spawn_local;

use super::dial::{Dialer, in_time};
use super::life::KnownLife;
use super::spare::Spare;
use super::{Admitted, Download, Upstream};
use crate::proxy::failure::Failure;
use crate::proxy::headers;
use crate::proxy::ration::Ration;
use crate::proxy::transport::{BUFFER_BYTES, Transport};

/// When the pool is full, the connection that has been idle for longest is closed.
pub const MAX_IDLE: usize = 1024;
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// hyper's default of 100 would turn a response with many cookies into a 502.
const MAX_FIELDS: usize = 256;

type Outgoing = Either<Admitted, Empty<bytes::Bytes>>;

struct Connection {
    sender: SendRequest<Outgoing>,
    check_open: Arc<AtomicBool>,
    spare: Spare,
}

#[derive(Default)]
pub struct Pool {
    /// Oldest first, each with the time at which it fell idle.
    idle: RefCell<VecDeque<(Connection, Instant)>>,
    known_life: KnownLife,
}

/// Queues the request on a pooled connection at once, so that the future need not carry it.
pub fn send(
    upstream: Rc<Upstream>,
    request: Request<Admitted>,
) -> impl Future<Output = Result<Response<Download>, Failure>> {
    let repeatable = request.method().is_safe() && request.body().is_end_stream();
    let request = as_http1(request, &upstream.target().authority);
    let pooled = if repeatable { upstream.http1.newest() } else { upstream.http1.surely_open() };
    let attempt = match pooled {
        Some(mut connection) => {
            if repeatable {
                connection.spare.copy(&request);
            }
            Ok((connection.sender.try_send_request(request), connection))
        }
        None => Err(Box::new(request)),
    };
    async move {
        let pool = &upstream.http1;
        let request = match attempt {
            Ok((sending, connection)) => match sending.await {
                Ok(response) => return Ok(pool.lend(connection, response)),
                Err(mut error) => {
                    pool.known_life.forget();
                    let may_repeat = repeatable && !error.error().is_parse();
                    let spare =
                        || may_repeat.then(|| connection.spare.restore(Either::Right(Empty::new())))?;
                    Box::new(error.take_message().or_else(spare).ok_or_else(|| error.into_error())?)
                }
            },
            Err(unsent) => unsent,
        };
        Box::pin(pool.send_on_new_connection(&upstream.dialer, *request)).await
    }
}

impl Pool {
    async fn send_on_new_connection(
        self: &Rc<Self>,
        dialer: &Dialer,
        request: Request<Outgoing>,
    ) -> Result<Response<Download>, Failure> {
        let check_open = Arc::new(AtomicBool::new(false));
        let io = Checked {
            transport: in_time(dialer.for_http1()).await?,
            check_open: check_open.clone(),
            ration: Ration::default(),
        };
        let (mut sender, driver) = Builder::new()
            .max_buf_size(BUFFER_BYTES)
            .max_headers(MAX_FIELDS)
            .handshake(TokioIo::new(io))
            .await?;
        spawn_local(driver.with_upgrades());
        let response = sender.send_request(request).await?;
        Ok(self.lend(Connection { sender, check_open, spare: Spare::default() }, response))
    }

    fn newest(&self) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop_back()).map(|(connection, _)| connection).find(|c| c.sender.is_ready())
    }

    fn surely_open(&self) -> Option<Connection> {
        let now = Instant::now();
        self.learn_life(now);
        let (connection, _) =
            self.idle.borrow_mut().pop_back_if(|(_, since)| self.known_life.allows(now - *since))?;
        connection.check_open.store(true, Relaxed);
        Some(connection)
    }

    /// Drops the oldest connections if they have closed, and learns from the oldest that has not.
    fn learn_life(&self, now: Instant) {
        let mut idle = self.idle.borrow_mut();
        while idle.pop_front_if(|(connection, _)| !connection.sender.is_ready()).is_some() {
            self.known_life.forget();
        }
        if let Some((_, since)) = idle.front() {
            self.known_life.learn(now - *since);
        }
    }

    pub fn tidy(&self) {
        let now = Instant::now();
        self.learn_life(now);
        self.idle.borrow_mut().retain(|(c, since)| c.sender.is_ready() && now - *since < IDLE_TIMEOUT);
    }

    fn lend(self: &Rc<Self>, connection: Connection, response: Response<Incoming>) -> Response<Download> {
        response
            .map(|body| Download::new(body, super::Lease::Http1(Lease { pool: self.clone(), connection })))
    }
}

/// A connection that is carrying a response. Dropping this closes it.
pub struct Lease {
    pool: Rc<Pool>,
    connection: Connection,
}

impl Lease {
    /// Keeps the connection, unless it is closing or still sending the request's body.
    pub fn give_back(self) {
        if self.connection.sender.is_ready() {
            let mut idle = self.pool.idle.borrow_mut();
            if idle.len() == MAX_IDLE {
                idle.pop_front();
            }
            idle.push_back((self.connection, Instant::now()));
        }
    }
}

fn as_http1(mut request: Request<Admitted>, authority: &HeaderValue) -> Request<Outgoing> {
    if request.uri().authority().is_some() {
        *request.uri_mut() = request.uri().path_and_query().cloned().map_or_else(Uri::default, Uri::from);
    }
    match std::mem::replace(request.version_mut(), Version::HTTP_11) {
        Version::HTTP_2 => headers::fold(request.headers_mut(), COOKIE, b"; ", None),
        Version::HTTP_10 => _ = request.headers_mut().entry(HOST).or_insert_with(|| authority.clone()),
        _ => {}
    }
    if request.body().size_hint().exact().is_none() {
        // Left to itself, hyper takes a GET of unknown length to have no body.
        request.headers_mut().remove(CONTENT_LENGTH);
        request.headers_mut().insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    request.map(Either::Left)
}

/// A transport that can ask the kernel, and not tokio's last poll, whether it is still open. hyper reads
/// before it takes a request from its queue, and hands the request back unsent if that read fails.
struct Checked {
    transport: Transport,
    ration: Ration,
    check_open: Arc<AtomicBool>,
}

impl AsyncRead for Checked {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.check_open.load(Relaxed) {
            self.check_open.store(false, Relaxed);
            if !self.transport.is_quiet() {
                return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
            }
        }
        let Self { transport, ration, .. } = &mut *self;
        ration.poll_read(transport, cx, buf)
    }
}

impl AsyncWrite for Checked {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(cx)
    }
}

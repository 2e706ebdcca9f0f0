//! A pool of HTTP/2 connections, which grows when the open ones have no streams to spare.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use http::header::HOST;
use http::uri::{PathAndQuery, Scheme};
use http::{Request, Response, Uri, Version, request};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use jettison::policy::UpstreamProtocol;
use tokio::sync::Mutex;
use tokio::task::spawn_local;

use super::dial::{Dialer, Target, in_time};
use super::life::KnownLife;
use super::tape::Tape;
use super::{Admitted, Download, Lease};
use crate::proxy::failure::Failure;
use crate::proxy::transport::{BUFFER_BYTES, LARGEST_WINDOW};
use crate::proxy::worker::LocalExecutor;

/// How much of a response may wait here for a slow caller.
pub const RESPONSE_WINDOW: u32 = 256 * 1024;

/// What RFC 9113 asks servers to allow. Assumed until the upstream's settings arrive.
const USUAL_STREAMS: usize = 100;

/// How often a request is offered to an upstream that keeps saying it did not start on it.
const MAX_ATTEMPTS: usize = 4;

/// No upstream closes a connection that has been idle for less than this.
const SHORTEST_LIFE: Duration = Duration::from_millis(20);

/// Each clone outside the pool stands for one open stream.
pub type Connection = Rc<Shared>;

pub struct Shared {
    sender: RefCell<SendRequest<Tape>>,
    max_streams: Rc<Cell<usize>>,
    last_busy: Cell<Instant>,
}

#[derive(Default)]
pub struct Pool {
    open: RefCell<Vec<Connection>>,
    dialing: Mutex<()>,
    known_life: KnownLife,
}

impl Pool {
    /// A connection with a stream to spare. `None` if the upstream chose HTTP/1.1.
    pub async fn connection(&self, dialer: &Dialer) -> Result<Option<Connection>, Failure> {
        match self.with_room() {
            Some(connection) => Ok(Some(connection)),
            None => Box::pin(in_time(self.grow(dialer))).await,
        }
    }

    pub async fn send(
        &self,
        dialer: &Dialer,
        mut connection: Connection,
        request: Request<Admitted>,
    ) -> Result<Response<Download>, Failure> {
        let (mut head, body) = request.into_parts();
        as_http2(&mut head, &dialer.target)?;
        let tape = Tape::new(body);
        let mut attempts = 1;
        loop {
            let request = Request::from_parts(head.clone(), tape.play());
            let sending = connection.sender.borrow_mut().try_send_request(request);
            let error = match sending.await {
                Ok(response) => {
                    tape.stop_recording();
                    connection.last_busy.set(Instant::now());
                    return Ok(response.map(|body| Download::new(body, Lease::Http2 { _stream: connection })));
                }
                Err(error) => error,
            };
            if tape.has_failed() {
                return Err(Failure::Upload);
            }
            let unprocessed = error.message().is_some() || was_declined(error.error());
            let failure = Failure::Broken(error.into_error().into());
            if unprocessed {
                self.open.borrow_mut().retain(|other| !Rc::ptr_eq(other, &connection));
            }
            if !unprocessed || attempts == MAX_ATTEMPTS || !tape.rewind() {
                return Err(failure);
            }
            attempts += 1;
            connection = self.connection(dialer).await?.ok_or(failure)?;
        }
    }

    /// Drops the idle connections that have closed, or that the upstream may be about to close.
    fn close_aging(&self) {
        self.open.borrow_mut().retain(|connection| {
            if Rc::strong_count(connection) > 1 {
                return true;
            }
            if !connection.sender.borrow().is_ready() {
                self.known_life.forget();
                return false;
            }
            let idle = connection.last_busy.get().elapsed();
            self.known_life.learn(idle.max(SHORTEST_LIFE));
            self.known_life.allows(idle)
        });
    }

    fn with_room(&self) -> Option<Connection> {
        self.close_aging();
        let has_room = |connection: &&Connection| {
            Rc::strong_count(connection) <= connection.max_streams.get()
                && connection.sender.borrow().is_ready()
        };
        self.open.borrow().iter().find(has_room).cloned()
    }

    async fn grow(&self, dialer: &Dialer) -> io::Result<Option<Connection>> {
        let _one_at_a_time = self.dialing.lock().await;
        if let Some(connection) = self.with_room() {
            return Ok(Some(connection));
        }
        let transport = dialer.for_http2().await?;
        let target = &dialer.target;
        if target.is_tls() && target.protocol == UpstreamProtocol::Auto && !transport.negotiated_http2() {
            return Ok(None);
        }
        let (sender, mut driver) = Builder::new(LocalExecutor)
            .initial_stream_window_size(RESPONSE_WINDOW)
            // So that streams with slow callers cannot stall the rest.
            .initial_connection_window_size(LARGEST_WINDOW)
            .initial_max_send_streams(USUAL_STREAMS)
            .max_send_buf_size(BUFFER_BYTES)
            .max_header_list_size(BUFFER_BYTES as u32)
            .handshake(TokioIo::new(transport))
            .await
            .map_err(io::Error::other)?;
        let max_streams = Rc::new(Cell::new(USUAL_STREAMS));
        let connection = Rc::new(Shared {
            sender: RefCell::new(sender),
            max_streams: max_streams.clone(),
            last_busy: Cell::new(Instant::now()),
        });
        spawn_local(poll_fn(move |cx| {
            max_streams.set(driver.current_max_send_streams());
            Pin::new(&mut driver).poll(cx)
        }));
        self.open.borrow_mut().push(connection.clone());
        Ok(Some(connection))
    }

    /// Keeps the connections that are in use, and one more.
    pub fn tidy(&self) {
        let mut first = true;
        self.open.borrow_mut().retain(|connection| {
            if Rc::strong_count(connection) > 1 {
                connection.last_busy.set(Instant::now());
            }
            connection.sender.borrow().is_ready()
                && (std::mem::take(&mut first) || Rc::strong_count(connection) > 1)
        });
    }
}

/// Whether the upstream promised that it did nothing with the request (RFC 9113, section 8.7).
fn was_declined(error: &hyper::Error) -> bool {
    error.source().and_then(|source| source.downcast_ref::<h2::Error>()).is_some_and(|error| {
        // h2 gives a GOAWAY error only to streams above the last one that the peer accepted.
        error.is_remote()
            && (error.reason() == Some(h2::Reason::REFUSED_STREAM)
                || (error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR)))
    })
}

fn as_http2(head: &mut request::Parts, target: &Target) -> Result<(), Failure> {
    let host = head.headers.remove(HOST).filter(|host| !host.is_empty());
    head.version = Version::HTTP_2;
    head.extensions.clear();
    head.uri = Uri::builder()
        .scheme(if target.is_tls() { Scheme::HTTPS } else { Scheme::HTTP })
        .authority(host.as_ref().unwrap_or(&target.authority).as_bytes())
        .path_and_query(head.uri.path_and_query().cloned().unwrap_or_else(|| PathAndQuery::from_static("/")))
        .build()
        .map_err(|_| Failure::BadRequest("the Host field is invalid"))?;
    Ok(())
}

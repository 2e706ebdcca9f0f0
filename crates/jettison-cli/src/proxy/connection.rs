//! Serving one caller's connection: TLS, then HTTP/1 or HTTP/2, and perhaps a tunnel.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::net::IpAddr;
use std::ops::Deref;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use http::Request;
use http_body_util::Either;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use jettison::{Peer, Server};
use tokio::net::TcpStream;
use tower::Layer;

use super::caller::CallerIo;
use super::exchange::Exchange;
use super::forward::Forward;
use super::http2;
use super::listener::Accepted;
use super::log::rarely;
use super::roster::Activity;
use super::transport::{BUFFER_BYTES, Transport};
use super::tunnel::Tunnel;
use super::worker::Worker;

/// Which address a connection came in by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Door {
    Public,
    Internal,
}

/// What the exchanges on one connection share.
pub struct Connection {
    pub worker: Rc<Worker>,
    pub service: RefCell<Server<Forward>>,
    pub tunnel: Cell<Option<Tunnel>>,
    pub activity: Arc<Activity>,
    /// A request has arrived since hyper last took over the socket.
    served: Cell<bool>,
    input_abandoned: Cell<bool>,
}

impl Connection {
    /// A request's body will not be read, so no request can follow it.
    pub fn abandon_input(&self) {
        self.input_abandoned.set(true);
    }

    /// Whether the response now being sent should be the last.
    pub fn should_close(&self) -> bool {
        self.input_abandoned.get() || self.activity.must_finish() || self.worker.sheds_connections()
    }
}

/// Keeps a connection from counting as idle.
pub struct Busy(Rc<Connection>);

impl Busy {
    pub fn new(connection: &Rc<Connection>) -> Self {
        connection.activity.begin_exchange();
        connection.served.set(true);
        Self(connection.clone())
    }
}

impl Clone for Busy {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Deref for Busy {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.activity.end_exchange();
    }
}

pub async fn serve(worker: Rc<Worker>, door: Door, accepted: Accepted<std::net::TcpStream>) {
    let Accepted { stream, peer, member } = accepted;
    let Ok(tcp) = TcpStream::from_std(stream) else { return };
    let serving = pin!(converse(worker, door, tcp, peer.ip().to_canonical(), member.activity.clone()));
    member.supervise(serving).await;
}

// The stages are boxed so that an idle connection's task stays small.
async fn converse(worker: Rc<Worker>, door: Door, tcp: TcpStream, address: IpAddr, activity: Arc<Activity>) {
    let tls = worker.settings().tls.clone().filter(|_| door == Door::Public);
    let transport = match &tls {
        None => Transport::Plain(tcp),
        Some(_) if tcp.readable().await.is_err() => return,
        Some(tls) => match Box::pin(tls.accept(tcp)).await {
            Ok(stream) => Transport::Tls(Box::new(stream.into())),
            Err(error) => return rarely!(info, %error, "a caller's TLS handshake failed"),
        },
    };
    let mut io = CallerIo::new(transport, activity.clone());
    let Some(speaks_http2) = io.speaks_http2().await else { return };

    let peer = if door == Door::Internal { Peer::internal(address) } else { Peer::new(address) };
    let forward = Forward::new(worker.clone(), address, door, tls.is_some());
    let connection = Rc::new(Connection {
        service: RefCell::new(worker.shared.layer.layer(forward).for_peer(peer)),
        worker,
        tunnel: Cell::new(None),
        activity,
        served: Cell::new(false),
        input_abandoned: Cell::new(false),
    });
    if speaks_http2 {
        return drop(Box::pin(http2::serve(&connection, io)).await);
    }
    while let Some(resting) = Box::pin(serve_http1(&connection, io)).await {
        io = resting;
        if !io.has_input().await {
            return;
        }
    }
}

/// Serves requests until the connection ends, or until it falls idle on a crowded worker. It then hands back
/// the bare socket, which frees hyper's buffers.
async fn serve_http1(connection: &Rc<Connection>, io: CallerIo) -> Option<CallerIo> {
    let max_head = connection.worker.settings().connections.max_header_bytes as usize;
    let service =
        service_fn(|request: Request<_>| Exchange::start(Busy::new(connection), request.map(Either::Left)));
    let mut http = http1::Builder::new()
        .max_header_size(max_head)
        .max_buf_size(BUFFER_BYTES.max(max_head))
        .serve_connection(TokioIo::new(io), service)
        .with_upgrades();
    connection.served.set(false);
    let ended = poll_fn(|cx| match Pin::new(&mut http).poll(cx) {
        Poll::Ready(result) => Poll::Ready(Some(result)),
        Poll::Pending if may_rest(connection) => Poll::Ready(None),
        Poll::Pending => Poll::Pending,
    })
    .await;

    let Some(http1::Parts { io, read_buf, .. }) = http.into_parts() else {
        let _busy = Busy::new(connection);
        Box::pin(connection.tunnel.take()?.run()).await;
        return None;
    };
    let mut io = io.into_inner();
    let Some(result) = ended else {
        io.unread(&read_buf);
        return Some(io);
    };
    drop(read_buf);
    if connection.input_abandoned.get() || result.is_err_and(|error| error.is_parse()) {
        io.linger().await;
    }
    None
}

fn may_rest(connection: &Connection) -> bool {
    connection.worker.is_crowded()
        && connection.served.get()
        && connection.activity.is_idle()
        && !connection.input_abandoned.get()
}

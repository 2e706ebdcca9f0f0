//! Serving the library's admin pages on an address of their own.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use jettison::Admin;
use jettison::monitor::Backlog;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::task::{JoinError, spawn_blocking};
use tower::Service;

use super::dependencies::Dependencies;
use super::listener::{self, Accepted};
use super::roster::Roster;
use super::server::Shared;

/// When this many are open, the oldest is closed.
const MAX_CONNECTIONS: usize = 64;

/// The pages for a proxy, with its connections and dependencies. Their history is kept on `runtime`.
pub fn pages(Shared { layer, callers, .. }: &Shared, dependencies: &Dependencies, runtime: &Handle) -> Admin {
    dependencies.layers().for_each(|client| layer.watch_client(&client));
    let callers = callers.clone();
    layer.watch_backlog(move || {
        let (open, most) = (callers.open() as u64, callers.limit() as u64);
        Some(Backlog::new(
            "connections",
            "connections",
            open,
            most,
            "Idle ones are closed; else newcomers wait",
        ))
    });
    let _inside = runtime.enter();
    Admin::new(layer)
}

pub async fn serve(listener: TcpListener, pages: Admin, callers: Arc<Roster>) {
    let visitors = Roster::new(MAX_CONNECTIONS);
    let turn = Arc::new(Mutex::new(()));
    loop {
        let arrival = listener::accept(&listener, &callers).await;
        let Accepted { stream, member, .. } = Accepted::enrol(arrival, &visitors).await;
        let (pages, turn) = (pages.clone(), turn.clone());
        let service = service_fn(move |request| answer(pages.clone(), turn.clone(), request.map(drop)));
        // With a timer, hyper closes a connection that has sent no request for 30 s.
        let http =
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move { member.supervise(pin!(async { drop(http.await) })).await });
    }
}

/// Draws one page at a time on another thread, since this one also accepts connections and answers probes.
async fn answer(
    mut pages: Admin,
    turn: Arc<Mutex<()>>,
    request: Request<()>,
) -> Result<Response<Full<Bytes>>, JoinError> {
    let Ok(response) = if request.uri().path() == "/ready" {
        pages.call(request).into_inner()
    } else {
        let turn = turn.lock_owned().await;
        spawn_blocking(move || {
            let _turn = turn;
            pages.call(request).into_inner()
        })
        .await?
    };
    Ok(response)
}

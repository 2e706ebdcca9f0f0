//! Serving the library's admin pages on an address of their own.

use std::pin::pin;
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use jettison::Admin;
use jettison::monitor::Backlog;
use tokio::net::TcpListener;
use tokio::runtime::Handle;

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
    loop {
        let arrival = listener::accept(&listener, &callers).await;
        let Accepted { stream, member, .. } = Accepted::enrol(arrival, &visitors).await;
        // With a timer, hyper closes a connection that has sent no request for 30 s.
        let http = http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(pages.clone()));
        tokio::spawn(async move { member.supervise(pin!(async { drop(http.await) })).await });
    }
}

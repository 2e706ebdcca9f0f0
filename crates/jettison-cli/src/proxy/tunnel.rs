//! Relaying bytes both ways after an upgrade, as for WebSocket.

use std::io;
use std::pin::pin;
use std::time::Duration;

use http::Response;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use jettison::StreamSeat;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy, split};
use tokio::time::timeout;

/// How long one direction may run on after the other has ended.
const HALF_OPEN_TIME: Duration = Duration::from_secs(30);

pub struct Tunnel {
    caller: OnUpgrade,
    upstream: OnUpgrade,
    /// Counts the tunnel against the bound on streams.
    _seat: Option<StreamSeat>,
}

impl Tunnel {
    pub fn new<B>(caller: OnUpgrade, response: &mut Response<B>) -> Self {
        Self { caller, _seat: response.extensions_mut().remove(), upstream: hyper::upgrade::on(response) }
    }

    pub async fn run(mut self) {
        let (Ok(caller), Ok(upstream)) = ((&mut self.caller).await, (&mut self.upstream).await) else {
            return;
        };
        let (from_caller, to_caller) = split(TokioIo::new(caller));
        let (from_upstream, to_upstream) = split(TokioIo::new(upstream));
        let mut up = pin!(relay(from_caller, to_upstream));
        let mut down = pin!(relay(from_upstream, to_caller));
        tokio::select! {
            ended = &mut up => if ended.is_ok() { drop(timeout(HALF_OPEN_TIME, down).await) },
            ended = &mut down => if ended.is_ok() { drop(timeout(HALF_OPEN_TIME, up).await) },
        }
    }
}

async fn relay(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    copy(&mut from, &mut to).await?;
    to.shutdown().await
}

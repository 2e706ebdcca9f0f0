//! A caller's side of a connection: bytes read ahead of hyper, and whether the caller keeps reading.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::ration::Ration;
use super::roster::Activity;
use super::transport::Transport;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n";

/// How long a caller that is still sending gets to notice its answer.
const LINGER: Duration = Duration::from_secs(2);

pub struct CallerIo {
    transport: Transport,
    read_ahead: Bytes,
    ration: Ration,
    activity: Arc<Activity>,
}

impl CallerIo {
    pub fn new(transport: Transport, activity: Arc<Activity>) -> Self {
        Self { transport, read_ahead: Bytes::new(), ration: Ration::default(), activity }
    }

    /// Puts back bytes that were read and not used.
    pub fn unread(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.read_ahead = [bytes, &self.read_ahead].concat().into();
        }
    }

    /// Waits, holding no buffer, until there is something to read. False if the caller has gone.
    pub async fn has_input(&mut self) -> bool {
        !self.read_ahead.is_empty() || self.read_more().await
    }

    /// Whether the connection opens as HTTP/2. `None` if the caller left before that was clear.
    pub async fn speaks_http2(&mut self) -> Option<bool> {
        while HTTP2_PREFACE.starts_with(&self.read_ahead) {
            self.read_more().await.then_some(())?;
        }
        Some(self.read_ahead.starts_with(HTTP2_PREFACE))
    }

    /// Discards input for a while. Closing with input unread sends a reset, which can destroy the answer.
    pub async fn linger(mut self) {
        let discard = async {
            while self.read_more().await {
                self.read_ahead.clear();
            }
        };
        let _ = tokio::time::timeout(LINGER, discard).await;
    }

    async fn read_more(&mut self) -> bool {
        poll_fn(|cx| {
            let mut space = [MaybeUninit::uninit(); 8192];
            let mut buf = ReadBuf::uninit(&mut space);
            let result = ready!(Pin::new(&mut self.transport).poll_read(cx, &mut buf));
            self.read_ahead = [&self.read_ahead, buf.filled()].concat().into();
            Poll::Ready(result.is_ok() && !buf.filled().is_empty())
        })
        .await
    }

    fn write<T>(&mut self, write: impl FnOnce(Pin<&mut Transport>) -> Poll<T>) -> Poll<T> {
        let poll = write(Pin::new(&mut self.transport));
        self.activity.set_blocked(poll.is_pending());
        poll
    }
}

impl AsyncRead for CallerIo {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if this.read_ahead.is_empty() {
            return this.ration.poll_read(&mut this.transport, cx, buf);
        }
        let count = this.read_ahead.len().min(buf.remaining());
        buf.put_slice(&this.read_ahead[..count]);
        this.read_ahead.advance(count);
        if this.read_ahead.is_empty() {
            // Frees the allocation.
            this.read_ahead = Bytes::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for CallerIo {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.get_mut().write(|transport| transport.poll_write(cx, buf))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().write(|transport| transport.poll_write_vectored(cx, parts))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().write(|transport| transport.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().write(|transport| transport.poll_shutdown(cx))
    }
}

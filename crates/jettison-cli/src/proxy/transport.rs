//! A TCP connection, with or without TLS, on either side of the proxy.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send, sockopt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;

/// Up to this size, copying the parts together and calling `send` costs less than `writev`.
const SMALL_WRITE: usize = 1024;

/// The most that one connection or stream buffers in one direction. When it is full, reading pauses.
pub const BUFFER_BYTES: usize = 256 * 1024;

/// The largest flow-control window that HTTP/2 allows.
pub const LARGEST_WINDOW: u32 = (1 << 31) - 1;

/// After this much silence, TCP checks that the peer is still there. Nothing else ends a dead stream.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// Sets the options that every connection needs. Accepted sockets inherit them from their listener.
pub fn tune(socket: &impl AsFd) -> io::Result<()> {
    sockopt::set_tcp_nodelay(socket, true)?;
    sockopt::set_socket_keepalive(socket, true)?;
    sockopt::set_tcp_keepidle(socket, KEEPALIVE)?;
    Ok(sockopt::set_tcp_keepintvl(socket, KEEPALIVE / 3)?)
}

pub enum Transport {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

impl Transport {
    /// Whether the socket is open with nothing to read, at this instant.
    pub fn is_quiet(&self) -> bool {
        let tcp = match self {
            Self::Plain(tcp) => tcp,
            Self::Tls(tls) => tls.get_ref().0,
        };
        matches!(recv(tcp, &mut [0; 1], RecvFlags::PEEK), Err(Errno::WOULDBLOCK))
    }

    /// Whether the TLS handshake chose HTTP/2.
    pub fn negotiated_http2(&self) -> bool {
        matches!(self, Self::Tls(tls) if tls.get_ref().1.alpn_protocol() == Some(b"h2"))
    }
}

impl AsyncRead for Transport {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Plain(tcp) => Pin::new(tcp).poll_read(cx, buf),
            Self::Tls(tls) => Pin::new(tls).poll_read(cx, buf),
        }
    }
}

/// A socket nearly always has room, so this asks the kernel first, and the runtime only in order to wait.
fn poll_send(tcp: &mut TcpStream, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
    match send(&*tcp, buf, SendFlags::empty()) {
        Err(Errno::WOULDBLOCK) => Pin::new(tcp).poll_write(cx, buf),
        sent => Poll::Ready(Ok(sent?)),
    }
}

impl AsyncWrite for Transport {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        match self.get_mut() {
            Self::Plain(tcp) => poll_send(tcp, cx, buf),
            Self::Tls(tls) => Pin::new(tls).poll_write(cx, buf),
        }
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match (self.get_mut(), parts) {
            (Self::Tls(tls), _) => Pin::new(tls).poll_write_vectored(cx, parts),
            (Self::Plain(tcp), [only]) => poll_send(tcp, cx, only),
            (Self::Plain(tcp), _) if parts.iter().map(|part| part.len()).sum::<usize>() <= SMALL_WRITE => {
                let mut space = [MaybeUninit::uninit(); SMALL_WRITE];
                let mut joined = ReadBuf::uninit(&mut space);
                for part in parts {
                    joined.put_slice(part);
                }
                poll_send(tcp, cx, joined.filled())
            }
            (Self::Plain(tcp), _) => Pin::new(tcp).poll_write_vectored(cx, parts),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Plain(_) => Poll::Ready(Ok(())),
            Self::Tls(tls) => Pin::new(tls).poll_flush(cx),
        }
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Plain(tcp) => Pin::new(tcp).poll_shutdown(cx),
            Self::Tls(tls) => Pin::new(tls).poll_shutdown(cx),
        }
    }
}

//! Listening sockets, and accepting from them within the limits on connections and descriptors.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::log::rarely;
use super::roster::{Member, Roster};
use super::transport;

/// The kernel lowers this to `net.core.somaxconn`.
pub const BACKLOG: u32 = 65_535;

/// How long dismissed connections get to close before the next attempt.
pub const EVICTION_PAUSE: Duration = Duration::from_millis(5);

/// Used where the system sets no hard limit on descriptors.
const PLENTY_OF_DESCRIPTORS: u64 = 1 << 20;

/// Binds without `SO_REUSEPORT`, which would let a second proxy silently take half of the traffic.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    transport::tune(&socket)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Lets no new handshake begin, so that the backlog can be emptied: closing a listener resets whatever is
/// still in it. A caller's repeated SYN then finds the port closed, which is safe to retry elsewhere.
#[cfg(target_os = "linux")]
pub fn stop_handshakes(listener: &TcpListener) -> io::Result<()> {
    use socket2::{SockFilter, SockRef};
    const TCP_FLAGS_OFFSET: u32 = 13;
    const SYN: u32 = 0x02;
    const LOAD_BYTE: u16 = 0x30;
    const JUMP_IF_SET: u16 = 0x45;
    const KEEP_BYTES: u16 = 0x06;
    SockRef::from(listener).attach_filter(&[
        SockFilter::new(LOAD_BYTE, 0, 0, TCP_FLAGS_OFFSET),
        SockFilter::new(JUMP_IF_SET, 0, 1, SYN),
        SockFilter::new(KEEP_BYTES, 0, 0, 0),
        SockFilter::new(KEEP_BYTES, 0, 0, u32::MAX),
    ])
}

#[cfg(not(target_os = "linux"))]
pub fn stop_handshakes(_: &TcpListener) -> io::Result<()> {
    Ok(())
}

/// Raises the limit on open files as far as allowed, and returns it.
pub fn raise_descriptor_limit() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(PLENTY_OF_DESCRIPTORS);
    let limit = match setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }) {
        Ok(()) => wanted,
        Err(_) => current.unwrap_or(wanted),
    };
    usize::try_from(limit).unwrap_or(usize::MAX)
}

pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// A connection that has a place on the roster.
pub struct Accepted<S = TcpStream> {
    pub stream: S,
    pub peer: SocketAddr,
    pub member: Member,
}

impl Accepted {
    /// Evicts idle connections while `roster` is full. Meanwhile newcomers wait in the kernel's backlog.
    pub async fn enrol((stream, peer): (TcpStream, SocketAddr), roster: &Arc<Roster>) -> Self {
        while roster.is_full() {
            rarely!(warn, open = roster.open(), "too many connections: closing those idle for longest");
            roster.evict();
            tokio::time::sleep(EVICTION_PAUSE).await;
        }
        Self { stream, peer, member: roster.enrol() }
    }
}

/// Takes the next connection. When descriptors run out, idle `callers` give theirs up.
pub async fn accept(listener: &TcpListener, callers: &Roster) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(arrival) => return arrival,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                rarely!(warn, %error, "cannot accept a connection");
                if is_out_of_descriptors(&error) {
                    callers.evict();
                }
                tokio::time::sleep(EVICTION_PAUSE).await;
            }
        }
    }
}

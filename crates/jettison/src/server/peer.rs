//! Who is calling, and whether to believe them.

use std::net::{IpAddr, SocketAddr};

use http::{Extensions, HeaderMap};
use jettison_core::Policy;
use jettison_core::policy::Network;

/// The other end of a connection.
///
/// Give it to [`Server::for_peer`](super::Server::for_peer), or put it in each request's extensions. With
/// the `axum` and `tonic` features the layer also reads those servers' connection info. Callers whose
/// address is not known are untrusted, and are all one tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    address: IpAddr,
    internal: bool,
}

impl Peer {
    /// A peer that is trusted only if the policy's `trust` holds its address.
    pub fn new(address: IpAddr) -> Self {
        Self { address: address.to_canonical(), internal: false }
    }

    /// A peer that came by a listener for your own services, and so is trusted.
    pub fn internal(address: IpAddr) -> Self {
        Self { internal: true, ..Self::new(address) }
    }

    /// The peer's address.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    pub(super) fn of(extensions: &Extensions) -> Option<Self> {
        if let Some(peer) = extensions.get::<Self>() {
            return Some(*peer);
        }
        #[cfg(feature = "axum")]
        if let Some(info) = extensions.get::<axum::extract::ConnectInfo<SocketAddr>>() {
            return Some(Self::new(info.ip()));
        }
        // Tonic adds this for TLS connections too.
        #[cfg(feature = "tonic")]
        if let Some(info) = extensions.get::<tonic::transport::server::TcpConnectInfo>() {
            return info.remote_addr().map(|address| Self::new(address.ip()));
        }
        None
    }
}

/// Where a request came from, once load balancers are seen through.
#[derive(Clone, Copy, Debug)]
pub(super) struct Caller {
    pub(super) address: Option<IpAddr>,
    pub(super) trusted: bool,
}

impl Caller {
    #[inline]
    pub(super) fn identify(peer: Option<Peer>, internal: bool, policy: &Policy, headers: &HeaderMap) -> Self {
        let Some(peer) = peer else { return Self { address: None, trusted: internal } };
        let proxies = policy.proxies.as_deref().unwrap_or_default();
        if holds(proxies, peer.address) {
            return Self { address: Some(relayed_for(peer.address, proxies, headers)), trusted: false };
        }
        Self {
            address: Some(peer.address),
            trusted: internal || peer.internal || holds(&policy.trust, peer.address),
        }
    }
}

fn holds(networks: &[Network], address: IpAddr) -> bool {
    networks.iter().any(|network| network.contains(address))
}

/// Reads `X-Forwarded-For` from the right for as long as each entry was written by one of `proxies`.
fn relayed_for(mut address: IpAddr, proxies: &[Network], headers: &HeaderMap) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").into_iter().rev();
    let entries = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    for earlier in entries.map_while(parse_entry) {
        address = earlier;
        if !holds(proxies, address) {
            break;
        }
    }
    address
}

/// Some load balancers add the port, or brackets.
fn parse_entry(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry.trim_ascii()).ok()?;
    let bare = text.trim_matches(['[', ']']).parse().ok();
    bare.or_else(|| text.parse::<SocketAddr>().ok().map(|address| address.ip()))
}

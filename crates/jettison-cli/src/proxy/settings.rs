//! The part of a policy that the transport needs, with its files read.

use std::net::IpAddr;
use std::sync::Arc;

use jettison::policy::{ConnectionPolicy, Network, Policy, ShutdownPolicy};
use tokio_rustls::TlsAcceptor;

use super::tls;
use super::upstream::Target;

pub struct Settings {
    pub target: Arc<Target>,
    pub tls: Option<TlsAcceptor>,
    pub connections: ConnectionPolicy,
    pub shutdown: ShutdownPolicy,
    pub shadow: bool,
    /// Whose `X-Forwarded-*` is passed on. `None` is everyone's.
    relays: Option<Vec<Network>>,
}

impl Settings {
    pub fn new(policy: &Policy) -> anyhow::Result<Self> {
        Ok(Self {
            target: Arc::new(Target::new(policy)?),
            tls: policy.tls.as_ref().map(|files| tls::acceptor(&files.cert, &files.key)).transpose()?,
            connections: policy.connections,
            shutdown: policy.shutdown,
            shadow: policy.shadow,
            relays: policy.proxies.as_ref().map(|proxies| [&proxies[..], &policy.trust].concat()),
        })
    }

    pub fn may_relay(&self, address: IpAddr) -> bool {
        self.relays.as_ref().is_none_or(|relays| relays.iter().any(|network| network.contains(address)))
    }

    /// The limit on callers' connections, which leaves a quarter of the descriptors for everything else.
    pub fn max_connections(&self, descriptors: usize) -> usize {
        (self.connections.max as usize).min(descriptors / 4 * 3)
    }
}

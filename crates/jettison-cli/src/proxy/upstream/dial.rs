//! Opening a connection to the upstream.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use http::HeaderValue;
use jettison::policy::{Policy, UpstreamProtocol};
use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use super::redial::Redial;
use crate::proxy::failure::Failure;
use crate::proxy::listener::{EVICTION_PAUSE, is_out_of_descriptors};
use crate::proxy::log::rarely;
use crate::proxy::roster::Roster;
use crate::proxy::tls::{self, ALPN_HTTP1, ALPN_HTTP2};
use crate::proxy::transport::{self, Transport};

/// Covers the name lookup, TCP and TLS.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a name's addresses are used before it is looked up again.
const ADDRESS_LIFETIME: Duration = Duration::from_secs(5);

/// How long a lookup may take when the last addresses can stand in for it.
const REFRESH_TIMEOUT: Duration = Duration::from_millis(500);

/// Where the upstream is, and how to speak to it.
pub struct Target {
    host: String,
    port: u16,
    /// For requests that name no host.
    pub authority: HeaderValue,
    pub protocol: UpstreamProtocol,
    tls: Option<Tls>,
}

struct Tls {
    name: ServerName<'static>,
    http1: TlsConnector,
    http2: TlsConnector,
}

impl Target {
    pub fn new(policy: &Policy) -> anyhow::Result<Self> {
        let url = policy
            .upstream
            .as_ref()
            .context("no upstream: give --upstream URL, or `upstream` in the file")?;
        let tls = url.is_tls().then(|| Tls::new(policy, url.host())).transpose()?;
        Ok(Self {
            host: url.host().to_owned(),
            port: url.port(),
            authority: url.authority().to_string().try_into().context("the upstream's host is invalid")?,
            protocol: policy.upstream_protocol,
            tls,
        })
    }

    pub fn is_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Whether open connections to `self` will do for `other`. Over TLS, the authorities may have changed.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.host, self.port, self.protocol) == (&other.host, other.port, other.protocol)
            && !self.is_tls()
            && !other.is_tls()
    }
}

impl Tls {
    fn new(policy: &Policy, host: &str) -> anyhow::Result<Self> {
        let name = policy.upstream_tls.server_name.as_deref().unwrap_or(host);
        let config = tls::verifier(policy.upstream_tls.ca.as_deref())?;
        let offering = |protocols: &[&[u8]]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
            TlsConnector::from(Arc::new(config))
        };
        Ok(Self {
            name: name.to_owned().try_into().with_context(|| format!("{name:?} is not a TLS server name"))?,
            http1: offering(&[ALPN_HTTP1]),
            http2: match policy.upstream_protocol {
                UpstreamProtocol::Http2 => offering(&[ALPN_HTTP2]),
                _ => offering(&[ALPN_HTTP2, ALPN_HTTP1]),
            },
        })
    }
}

pub struct Dialer {
    pub target: Arc<Target>,
    callers: Arc<Roster>,
    redial: Redial,
    resolved: Mutex<Option<(Instant, Vec<SocketAddr>)>>,
}

impl Dialer {
    pub fn new(target: Arc<Target>, callers: Arc<Roster>) -> Self {
        Self { target, callers, redial: Redial::default(), resolved: Mutex::new(None) }
    }

    pub async fn for_http1(&self) -> io::Result<Transport> {
        self.dial(|tls| &tls.http1).await
    }

    pub async fn for_http2(&self) -> io::Result<Transport> {
        self.dial(|tls| &tls.http2).await
    }

    async fn dial(&self, connector: fn(&Tls) -> &TlsConnector) -> io::Result<Transport> {
        let tcp = loop {
            match self.connect().await {
                Err(error) if is_out_of_descriptors(&error) => {
                    rarely!(warn, "out of file descriptors: closing the connections idle for longest");
                    self.callers.evict();
                    sleep(EVICTION_PAUSE).await;
                }
                connected => break connected?,
            }
        };
        transport::tune(&tcp)?;
        let Some(tls) = &self.target.tls else { return Ok(Transport::Plain(tcp)) };
        Ok(Transport::Tls(Box::new(connector(tls).connect(tls.name.clone(), tcp).await?.into())))
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        let addresses = self.addresses().await?;
        // An address that never answers must leave time for the others.
        let share = CONNECT_TIMEOUT / addresses.len().clamp(1, 4) as u32;
        let mut failure = io::Error::other("the upstream's name has no address");
        for (position, address) in addresses.iter().enumerate() {
            match within(share, self.redial.connect(*address)).await {
                Ok(tcp) => {
                    if position > 0
                        && let Some((_, known)) = &mut *self.resolved.lock().await
                    {
                        known.sort_by_key(|other| other != address);
                    }
                    return Ok(tcp);
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        let mut resolved = self.resolved.lock().await;
        if let Some((at, addresses)) = &*resolved
            && at.elapsed() < ADDRESS_LIFETIME
        {
            return Ok(addresses.clone());
        }
        let patience = if resolved.is_some() { REFRESH_TIMEOUT } else { CONNECT_TIMEOUT };
        let lookup = lookup_host((self.target.host.as_str(), self.target.port));
        let addresses = match within(patience, lookup).await {
            Ok(found) => found.collect(),
            // A resolver that is down says nothing about the upstream.
            Err(error) => resolved.take().ok_or(error)?.1,
        };
        Ok(resolved.insert((Instant::now(), addresses)).1.clone())
    }
}

/// Bounds the whole of getting a connection.
pub async fn in_time<T>(connecting: impl Future<Output = io::Result<T>>) -> Result<T, Failure> {
    within(CONNECT_TIMEOUT, connecting).await.map_err(Failure::Unreachable)
}

async fn within<T>(limit: Duration, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limit, step).await?
}

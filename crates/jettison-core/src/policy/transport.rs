//! Settings that only the proxy reads: TLS, connections and shutdown.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::value;

/// The protocol spoken to the upstream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UpstreamProtocol {
    /// HTTP/2 for gRPC. Other requests use what TLS negotiates, or HTTP/1.1 in cleartext.
    #[default]
    Auto,
    /// Always HTTP/1.1.
    Http1,
    /// Always HTTP/2, with prior knowledge in cleartext.
    Http2,
}

/// How an `https` upstream is verified. It always is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpstreamTls {
    /// A PEM file of the authorities to believe. Default: the system's.
    pub ca: Option<PathBuf>,
    /// The name that the certificate must hold. Default: the host in `upstream`.
    pub server_name: Option<String>,
}

/// The proxy's own certificate.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListenerTls {
    /// A PEM file with the certificate, followed by its chain.
    pub cert: PathBuf,
    /// A PEM file with the private key.
    pub key: PathBuf,
}

/// Bounds on the proxy's connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConnectionPolicy {
    /// How many may be open. Default 100,000, or fewer if the process may not open that many files.
    #[schemars(range(min = 1))]
    pub max: u32,
    /// The most bytes in a request's head. Default 65,536.
    #[schemars(range(min = ConnectionPolicy::SMALLEST_HEAD))]
    pub max_header_bytes: u32,
    /// How many requests one HTTP/2 connection may have open. Default 256.
    #[schemars(range(min = 1))]
    pub max_streams: u32,
    /// How long a connection with no request stays open. Keep it above the idle time of the load balancer
    /// in front. Default 75 s.
    #[serde(deserialize_with = "value::duration")]
    #[schemars(with = "String")]
    pub idle_timeout: Duration,
    /// How long the upstream may stay silent when it owes an answer, unless the request's deadline is later.
    /// Streams are exempt. Default 15 min, which is above the longest usual long polls.
    #[serde(deserialize_with = "value::duration")]
    #[schemars(with = "String")]
    pub response_timeout: Duration,
}

impl ConnectionPolicy {
    /// RFC 9112 asks for request lines of 8,000 bytes, and hyper's read buffer cannot be smaller.
    pub(super) const SMALLEST_HEAD: u32 = 8192;
}

impl Default for ConnectionPolicy {
    fn default() -> Self {
        Self {
            max: 100_000,
            max_header_bytes: 65_536,
            max_streams: 256,
            idle_timeout: Duration::from_secs(75),
            response_timeout: Duration::from_secs(15 * 60),
        }
    }
}

/// What the proxy does after SIGTERM. The defaults fit in the 30 s that Kubernetes allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ShutdownPolicy {
    /// How long it keeps accepting, while load balancers notice that it is not ready. Default 2 s.
    #[serde(deserialize_with = "value::duration")]
    #[schemars(with = "String")]
    pub grace: Duration,
    /// How long it then waits for requests under way. Default 25 s.
    #[serde(deserialize_with = "value::duration")]
    #[schemars(with = "String")]
    pub drain: Duration,
}

impl Default for ShutdownPolicy {
    fn default() -> Self {
        Self { grace: Duration::from_secs(2), drain: Duration::from_secs(25) }
    }
}

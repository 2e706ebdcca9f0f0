//! What the operator decides. One type feeds the builder, the TOML file and the simulator.
//!
//! ```
//! use jettison_core::Level;
//! use jettison_core::policy::{LimitPolicy, Policy, Route};
//!
//! let policy = Policy {
//!     limit: LimitPolicy::fixed(20),
//!     routes: vec![Route::path("/reports/{*rest}").criticality(Level::Sheddable)],
//!     ..Policy::default()
//! };
//! assert!(policy.validate().is_empty());
//! ```

mod address;
mod dependency;
mod levels;
mod limit;
mod pattern;
mod pressure;
mod quota;
mod route;
mod tenants;
mod transport;
mod validate;
mod value;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::address::{Network, Upstream, parse_address};
pub use self::dependency::{CallPolicy, Dependency};
pub use self::levels::{LevelName, LevelPolicy};
pub use self::limit::LimitPolicy;
pub use self::pattern::Segment;
pub use self::pressure::PressurePolicy;
pub use self::quota::Quota;
pub use self::route::{Fallback, KeySource, Route, Streaming};
pub(crate) use self::tenants::tenant_keys;
pub use self::tenants::{Bulkhead, FleetPolicy, KeyHash, NamedTenant, TenantPolicy};
pub use self::transport::{ConnectionPolicy, ListenerTls, ShutdownPolicy, UpstreamProtocol, UpstreamTls};
pub use self::validate::{Mistake, Step};
pub use self::value::{InvalidValue, Secret, parse_duration};
use crate::{Level, PerLevel, same_name};

const USUAL_HEALTH_PATHS: [&str; 12] = [
    "/health",
    "/healthz",
    "/healthcheck",
    "/live",
    "/livez",
    "/ready",
    "/readyz",
    "/ping",
    "/actuator/health",
    "/actuator/health/liveness",
    "/actuator/health/readiness",
    "/grpc.health.v1.Health/Check",
];

/// Everything that can be configured. The default needs no tuning.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Where the proxy accepts requests, such as `0.0.0.0:8080`. The proxy needs it.
    #[serde(deserialize_with = "address::optional")]
    #[schemars(with = "Option<address::Address>")]
    pub listen: Option<SocketAddr>,
    /// A second address, on which every caller is trusted. Default none.
    #[serde(deserialize_with = "address::optional")]
    #[schemars(with = "Option<address::Address>")]
    pub internal_listen: Option<SocketAddr>,
    /// Where the admin pages are served. A bare port means loopback. Default `127.0.0.1:9901`, if free.
    #[serde(deserialize_with = "address::optional")]
    #[schemars(with = "Option<address::Address>")]
    pub admin: Option<SocketAddr>,
    /// An address that serves only probes and metrics, for the kubelet and Prometheus. Default none.
    #[serde(deserialize_with = "address::optional")]
    #[schemars(with = "Option<address::Address>")]
    pub probes: Option<SocketAddr>,
    /// The service behind the proxy, such as `http://127.0.0.1:3000`. The proxy needs it.
    pub upstream: Option<Upstream>,
    /// The protocol spoken to the upstream. Default `auto`.
    pub upstream_protocol: UpstreamProtocol,
    /// How an `https` upstream is verified.
    pub upstream_tls: UpstreamTls,
    /// Serves TLS on `listen`. Default none: cleartext.
    pub tls: Option<ListenerTls>,
    /// Callers whose labels are believed. Default none, not even loopback.
    pub trust: Vec<Network>,
    /// Load balancers whose `X-Forwarded-For` is believed. Left out, `X-Forwarded-*` is passed on and not
    /// believed. An empty list says that nothing stands in front, so callers' `X-Forwarded-*` is replaced.
    pub proxies: Option<Vec<Network>>,
    /// Forwards everything, and only counts what would have been refused. Default false.
    pub shadow: bool,
    /// The level of a request that has neither a label nor a route with a level. Default `critical`.
    pub default_criticality: LevelName,
    /// Paths that are answered during overload, through a small allowance. Default: the usual ones, such
    /// as `/healthz`, and gRPC's health check.
    pub health_paths: Vec<String>,
    /// Bounds on the number of requests in flight.
    pub limit: LimitPolicy,
    /// What counts as pressure on this process.
    pub pressure: PressurePolicy,
    /// Settings for each level.
    #[serde(deserialize_with = "levels::table")]
    #[schemars(with = "levels::LevelTable")]
    pub levels: PerLevel<LevelPolicy>,
    /// The time over which `may_lose` and `may_wait` are judged, from 10 s to 15 min. Default `1m`.
    #[serde(deserialize_with = "value::duration")]
    #[schemars(with = "String")]
    pub budget_window: Duration,
    /// Settings for some requests. The route with the most specific path applies. Default none.
    pub routes: Vec<Route>,
    /// Who the tenants are, and what each may use.
    pub tenants: TenantPolicy,
    /// Slots kept for groups of routes, which name their group in `bulkhead`. Default none.
    pub bulkheads: BTreeMap<String, Bulkhead>,
    /// How instances share quotas.
    pub fleet: FleetPolicy,
    /// What the service calls through the proxy. Default none.
    pub dependencies: Vec<Dependency>,
    /// Bounds on callers' connections to the proxy.
    pub connections: ConnectionPolicy,
    /// What the proxy does after SIGTERM.
    pub shutdown: ShutdownPolicy,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            listen: None,
            internal_listen: None,
            admin: None,
            probes: None,
            upstream: None,
            upstream_protocol: UpstreamProtocol::default(),
            upstream_tls: UpstreamTls::default(),
            tls: None,
            trust: Vec::new(),
            proxies: None,
            shadow: false,
            default_criticality: LevelName::default(),
            health_paths: USUAL_HEALTH_PATHS.map(String::from).into(),
            limit: LimitPolicy::default(),
            pressure: PressurePolicy::default(),
            levels: PerLevel::default(),
            budget_window: Duration::from_secs(60),
            routes: Vec::new(),
            tenants: TenantPolicy::default(),
            bulkheads: BTreeMap::new(),
            fleet: FleetPolicy::default(),
            dependencies: Vec::new(),
            connections: ConnectionPolicy::default(),
            shutdown: ShutdownPolicy::default(),
        }
    }
}

impl Policy {
    /// The level with this standard name or user's name, in any letter case and with `-` or `_`.
    pub fn level_named(&self, name: &[u8]) -> Option<Level> {
        let is_called = |level: &Level| {
            self.levels[*level].name.as_ref().is_some_and(|own| same_name(own.as_bytes(), name))
        };
        Level::from_name(name).or_else(|| Level::ALL.into_iter().find(is_called))
    }

    /// The level that `name` stands for.
    pub fn resolve(&self, name: &LevelName) -> Option<Level> {
        self.level_named(name.as_str().as_bytes())
    }

    /// The level of a request that has neither a label nor a route with a level.
    pub fn default_level(&self) -> Level {
        self.resolve(&self.default_criticality).unwrap_or_default()
    }

    /// The level of an unlabelled request on `route`, and the highest that an untrusted caller can claim.
    pub fn level_of(&self, route: &Route) -> Level {
        route.criticality.as_ref().and_then(|name| self.resolve(name)).unwrap_or_else(|| self.default_level())
    }
}

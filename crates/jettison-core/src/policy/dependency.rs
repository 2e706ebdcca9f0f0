//! Outgoing calls.

use std::net::SocketAddr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fallback, Upstream, UpstreamProtocol, UpstreamTls, address, value};

/// How calls to one destination are made. The default needs no tuning.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallPolicy {
    /// How long one attempt waits for the head of its answer. Default 30 s.
    pub timeout: Duration,
    /// The most attempts at one call, from 1 to 3. Default 3.
    pub attempts: u8,
    /// The most calls in flight. Default 1,024.
    pub max_in_flight: u32,
    /// How many calls are sent for each one that an overloaded destination accepts. Default 2.
    pub throttle_ratio: f64,
}

impl CallPolicy {
    /// No call is attempted more often.
    pub const MOST_ATTEMPTS: u8 = 3;
    /// With less, a throttle that has closed takes minutes to open, or never does.
    pub const LEAST_THROTTLE_RATIO: f64 = 1.1;
}

impl Default for CallPolicy {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            attempts: Self::MOST_ATTEMPTS,
            max_in_flight: 1024,
            throttle_ratio: 2.0,
        }
    }
}

/// Something that the service calls through the proxy, which adds the throttle, retries and breaker.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dependency {
    /// What it is called in logs. A reload keeps the state of a dependency whose name stays the same.
    pub name: String,
    /// Where the service sends its calls. Every caller is trusted, so keep it on loopback.
    #[serde(deserialize_with = "address::required")]
    #[schemars(with = "address::Address")]
    pub listen: SocketAddr,
    /// Where the calls go, such as `https://api.partner.example`.
    pub upstream: Upstream,
    /// The protocol spoken to it. Default `auto`.
    #[serde(default)]
    pub upstream_protocol: UpstreamProtocol,
    /// How it is verified, if it is `https`.
    #[serde(default)]
    pub upstream_tls: UpstreamTls,
    /// Whether it is one of your own services, and so is told the tenant and cohort. Default false.
    #[serde(default)]
    pub own: bool,
    /// How long one attempt waits for the head of its answer. Default 30 s.
    #[serde(default, deserialize_with = "value::optional_duration")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// The most attempts at one call. Default 3.
    #[schemars(range(min = 1, max = CallPolicy::MOST_ATTEMPTS))]
    pub attempts: Option<u8>,
    /// The most calls in flight. Default 1,024.
    #[schemars(range(min = 1))]
    pub max_in_flight: Option<u32>,
    /// How many calls are sent for each one that it accepts while it is overloaded. Default 2.
    #[schemars(range(min = CallPolicy::LEAST_THROTTLE_RATIO))]
    pub throttle_ratio: Option<f64>,
    /// The answer to a call that the breaker or the throttle holds back. Default none: a 503 at once.
    pub fallback: Option<Fallback>,
}

impl Dependency {
    /// Its settings, with the defaults filled in.
    pub fn calls(&self) -> CallPolicy {
        let usual = CallPolicy::default();
        CallPolicy {
            timeout: self.timeout.unwrap_or(usual.timeout),
            attempts: self.attempts.unwrap_or(usual.attempts),
            max_in_flight: self.max_in_flight.unwrap_or(usual.max_in_flight),
            throttle_ratio: self.throttle_ratio.unwrap_or(usual.throttle_ratio),
        }
    }
}

//! The caller's side: labels that travel on, a throttle, retries, a breaker, and batch jobs.
//!
//! A call is labelled (`labels`), given to its destination's state (`destinations`), and attempted until
//! the core says to stop (`calling`). `verdict` reads each answer.

mod body;
mod calling;
mod destinations;
mod job;
mod labels;
#[cfg(feature = "reqwest")]
mod middleware;
mod scope;
mod service;
mod verdict;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jettison_core::Policy;
pub use jettison_core::client::{Advice, BreakerState, CallCounts, DestinationSnapshot, Reply};
use jettison_core::policy::{CallPolicy, Dependency, Fallback};

pub use self::body::CallBody;
use self::destinations::Destinations;
pub use self::job::Job;
pub use self::labels::Idempotent;
pub(crate) use self::scope::Trail;
pub use self::scope::{at_level, spawn, with_timeout};
pub use self::service::Client;
#[cfg(feature = "tonic")]
pub use self::service::GrpcChannel;
pub(crate) use self::verdict::forbid_retry_of_error;
use crate::routes::FallbackResponse;

/// Makes outgoing calls carry the current [`Context`](crate::Context), and keeps them from making an
/// overload worse.
///
/// ```
/// # use http_body_util::Full;
/// # use hyper_util::{client::legacy::Client, rt::TokioExecutor};
/// # use tower::Layer;
/// let hyper = Client::builder(TokioExecutor::new()).build_http::<jettison::client::CallBody<Full<bytes::Bytes>>>();
/// let client = jettison::ClientLayer::new().own("*.internal").layer(hyper);
/// ```
///
/// Make one and clone it: clones share what is known about each destination. A call that is held back gets
/// a response, not an error, with the [`Refusal`](crate::Refusal) in its extensions.
#[derive(Clone, Default)]
pub struct ClientLayer(Arc<Settings>);

#[derive(Clone, Default)]
struct Settings {
    calls: CallPolicy,
    own: Vec<String>,
    fallback: Option<FallbackResponse>,
    /// Knows the user's names for levels.
    names: Option<Arc<Policy>>,
    destinations: Arc<Destinations>,
}

impl ClientLayer {
    /// A layer that needs no tuning, and tells no destination the tenant or cohort.
    pub fn new() -> Self {
        Self::default()
    }

    /// Marks destinations as your own, so that they are told the tenant and cohort. `pattern` is a host,
    /// a `host:port` as it is written in URLs, `*.suffix`, or `*`. A tonic channel does not show its
    /// host, so only `*` matches it.
    #[must_use]
    pub fn own(self, pattern: &str) -> Self {
        self.with(|settings| settings.own.push(pattern.trim().to_owned()))
    }

    /// Sets the timeout and the bounds. Values out of range are moved to the nearest that is allowed.
    #[must_use]
    pub fn policy(self, mut calls: CallPolicy) -> Self {
        calls.attempts = calls.attempts.clamp(1, CallPolicy::MOST_ATTEMPTS);
        calls.throttle_ratio = calls.throttle_ratio.max(CallPolicy::LEAST_THROTTLE_RATIO);
        self.with(|settings| settings.calls = calls)
    }

    /// Answers HTTP calls that the breaker or the throttle holds back with `fallback`, in place of a 503.
    /// One whose status or media type cannot be sent is ignored.
    #[must_use]
    pub fn fallback(self, fallback: &Fallback) -> Self {
        self.with(|settings| settings.fallback = FallbackResponse::new(fallback))
    }

    /// A layer with all the settings of one of `policy`'s dependencies, which keeps what this one learned.
    #[must_use]
    pub fn for_dependency(&self, policy: &Policy, dependency: &Dependency) -> Self {
        Self(Arc::new(Settings {
            calls: dependency.calls(),
            own: dependency.own.then(|| "*".to_owned()).into_iter().collect(),
            fallback: dependency.fallback.as_ref().and_then(FallbackResponse::new),
            names: Some(Arc::new(policy.clone())),
            destinations: self.0.destinations.clone(),
        }))
    }

    /// Each destination's state and counts, by host and port. A channel that shows no host is `#1`, `#2`...
    pub fn snapshot(&self) -> BTreeMap<String, DestinationSnapshot> {
        self.0.destinations.snapshot()
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl fmt::Debug for ClientLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientLayer").field("policy", &self.0.calls).finish_non_exhaustive()
    }
}

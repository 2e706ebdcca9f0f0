//! The caller's side: labels that travel on, a throttle, retries, a breaker, and batch jobs.
//!
//! A call finds its thread's `link` to the `destination`, is labelled (`labels`), and is attempted until the
//! core says to stop (`calling`). `verdict` reads each answer.

mod alarm;
mod answer;
mod body;
mod calling;
mod destination;
mod job;
mod labels;
mod link;
#[cfg(feature = "reqwest")]
mod middleware;
mod scope;
mod service;
mod spare;
mod table;
mod verdict;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jettison_core::Policy;
pub use jettison_core::client::{Advice, BreakerState, CallCounts, Cause, DestinationSnapshot, Reply};
use jettison_core::policy::{CallPolicy, Dependency, Fallback};

pub use self::answer::AnswerBody;
pub use self::body::CallBody;
pub use self::job::Job;
pub use self::labels::Idempotent;
use self::link::{Link, Links};
pub(crate) use self::scope::Trail;
pub use self::scope::{at_level, spawn, with_timeout};
pub use self::service::Client;
#[cfg(feature = "tonic")]
pub use self::service::GrpcChannel;
use self::table::Table;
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
pub struct ClientLayer(Arc<Shared>);

#[derive(Default)]
struct Shared {
    settings: Arc<Settings>,
    table: Arc<Table>,
    links: Links,
}

#[derive(Clone, Default)]
struct Settings {
    calls: CallPolicy,
    own: Vec<String>,
    fallback: Option<FallbackResponse>,
    /// Knows the user's names for levels.
    names: Option<Arc<Policy>>,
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
    /// A call that would change something gets it only if its status is an error. One whose status or media
    /// type cannot be sent is ignored.
    #[must_use]
    pub fn fallback(self, fallback: &Fallback) -> Self {
        self.with(|settings| settings.fallback = FallbackResponse::new(fallback))
    }

    /// A layer with all the settings of one of `policy`'s dependencies, which keeps what this one learned.
    #[must_use]
    pub fn for_dependency(&self, policy: &Policy, dependency: &Dependency) -> Self {
        self.with_settings(Settings {
            calls: dependency.calls(),
            own: dependency.own.then(|| "*".to_owned()).into_iter().collect(),
            fallback: dependency.fallback.as_ref().and_then(FallbackResponse::new),
            names: Some(Arc::new(policy.clone())),
        })
    }

    /// Each destination's state and counts, by host and port. A channel that shows no host is `#1`, `#2`...
    pub fn snapshot(&self) -> BTreeMap<String, DestinationSnapshot> {
        self.0.table.snapshot()
    }

    fn with(self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::clone(&self.0.settings);
        change(&mut settings);
        self.with_settings(settings)
    }

    fn with_settings(&self, settings: Settings) -> Self {
        Self(Arc::new(Shared {
            settings: settings.into(),
            table: self.0.table.clone(),
            links: Links::default(),
        }))
    }

    #[inline]
    fn link(&self, authority: &str) -> Arc<Link> {
        self.0.links.to(authority, &self.0.settings, &self.0.table)
    }
}

impl fmt::Debug for ClientLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientLayer").field("policy", &self.0.settings.calls).finish_non_exhaustive()
    }
}

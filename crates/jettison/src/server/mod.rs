//! The server layer. A request is labelled (`labels`), admitted or refused (`service`, `future`), and
//! then followed until it needs no slot or seat (`exchange`).

mod body;
mod exchange;
mod future;
mod handle;
mod labels;
mod messages;
mod names;
mod peer;
mod places;
mod service;
mod shared;
mod sightings;
mod snapshot;
mod start;
mod sweeper;
mod tenant;
mod verdict;
mod watch;

use std::fmt;
use std::sync::Arc;

use http::{Extensions, HeaderMap, Uri};
use jettison_core::Policy;

pub use self::body::{RequestBody, ResponseBody};
pub use self::future::ResponseFuture;
use self::handle::Handles;
pub use self::labels::Cost;
pub use self::peer::Peer;
pub use self::places::StreamSeat;
pub use self::service::Server;
use self::shared::Shared;
pub use self::sightings::Sighting;
pub use self::snapshot::{RequestCounts, Snapshot};
use crate::{Gate, Id};

/// Protects a tower service from overload.
///
/// ```
/// # use axum::{Router, routing::get};
/// let app: Router = Router::new().route("/", get(|| async { "hello" })).layer(jettison::ServerLayer::new());
/// ```
///
/// Every clone, and every service made from one, shares one limit. A refusal is a response, not an error.
/// Put the layer outside middleware that queues or does real work. The inner service receives a
/// [`RequestBody`], through which the layer sees time spent waiting on the client.
#[derive(Clone)]
pub struct ServerLayer {
    shared: Arc<Handles>,
    mode: Mode,
}

/// What may differ between clones of one layer.
#[derive(Clone, Copy, Debug, Default)]
struct Mode {
    forwarding: bool,
    internal: bool,
}

impl ServerLayer {
    /// A layer that needs no tuning and trusts no caller.
    pub fn new() -> Self {
        Self::from_policy(&Policy::default())
    }

    /// A layer with the policy's routes, trust and bounds. What [`Policy::validate`] objects to is logged.
    pub fn from_policy(policy: &Policy) -> Self {
        Self { shared: Arc::new(Handles::new(Shared::new(policy))), mode: Mode::default() }
    }

    /// Trusts every caller except the policy's `proxies`, as `internal_listen` does in the proxy. Use it
    /// only on a listener that nothing but your own services can reach. Other clones are not affected.
    #[must_use]
    pub fn internal(mut self) -> Self {
        self.mode.internal = true;
        self
    }

    /// For a service that forwards requests: the tenant and cohort are written into headers, and no
    /// [`Context`](crate::Context) is made. Other clones are not affected.
    #[must_use]
    pub fn forwarding(mut self) -> Self {
        self.mode.forwarding = true;
        self
    }

    /// Refuses nothing and counts what would have been refused, whatever the policy's `shadow` says.
    /// This applies to every clone.
    #[must_use]
    pub fn shadow(self, shadow: bool) -> Self {
        self.shared.set_shadow(shadow);
        self
    }

    /// Names each request's tenant, such as from what your authentication left in the extensions. Its answer
    /// is believed, so it must not be a secret or the caller's to choose. Where it gives `None`, the policy's
    /// `[tenants] from` applies, and a trusted caller's `jettison-tenant` comes before both. This applies to
    /// every clone.
    #[must_use]
    pub fn tenant_from(
        self,
        name: impl Fn(&Uri, &HeaderMap, &Extensions) -> Option<Id> + Send + Sync + 'static,
    ) -> Self {
        self.shared.set_tenant_function(Arc::new(name));
        self
    }

    /// Applies a new policy. Requests under way go on, and what was learned is kept.
    pub fn reload(&self, policy: &Policy) {
        self.shared.reload(policy);
    }

    /// The policy in force.
    pub fn policy(&self) -> Policy {
        self.shared.settings.load().policy.clone()
    }

    /// The present state, the counts so far, and the recent past. It goes over the whole window, so it is
    /// not for every request.
    pub fn snapshot(&self) -> Snapshot {
        self.shared.look()
    }

    pub(crate) fn sightings(&self) -> Vec<Sighting> {
        self.shared.sightings.latest()
    }

    /// The layer's gate, for other work that uses the same capacity.
    pub fn gate(&self) -> &Gate {
        &self.shared.gate
    }
}

impl<S> tower::Layer<S> for ServerLayer {
    type Service = Server<S>;

    fn layer(&self, inner: S) -> Server<S> {
        Server::new(inner, self.clone())
    }
}

impl Default for ServerLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ServerLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerLayer").field("mode", &self.mode).finish_non_exhaustive()
    }
}

//! Finds the route that a request belongs to, and its route class.
//!
//! The most specific route applies. An exact host beats a wildcard, which beats none. Then paths are
//! compared from the left: a literal beats `{name}`, which beats `{*rest}`. Then more headers win, then a
//! stated method, then the earlier route.
//!
//! ```
//! use http::Request;
//! use jettison::routes::Routes;
//!
//! let policy = jettison::policy_file::parse("routes = [{ path = '/suggest', criticality = 'sheddable' }]")?;
//! let routes = Routes::new(&policy);
//! let request = Request::get("/checkout/../suggest?q=a").body(())?;
//! let found = routes.find(request.method(), request.uri(), request.headers());
//! assert_eq!(found.route.level.name(), "sheddable");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod conditions;
mod key;
mod name;
mod normalise;
mod shape;
#[cfg(test)]
mod tests;
mod tree;

use std::fmt;
use std::hash::BuildHasher;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashSet;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use jettison_core::policy::{Bulkhead, Fallback, Route, Streaming};
use jettison_core::{Level, Policy};

use self::conditions::Head;
pub use self::key::KeyReader;
use self::tree::Hosts;

/// A policy's routes, compiled so that finding one takes about the same time however many there are.
pub struct Routes {
    hosts: Hosts,
    routes: Vec<RoutePolicy>,
    unmatched: RoutePolicy,
    health_paths: HashSet<Box<[u8]>>,
}

/// What applies to one request.
#[derive(Clone, Copy, Debug)]
pub struct Found<'a> {
    /// The matching route's settings, or the defaults if none matches.
    pub route: &'a RoutePolicy,
    /// The route class: the method and the route's path or, with no such path, the shape of the request's.
    pub class: u64,
    /// Whether it is a health check: a GET, a HEAD or a gRPC call on one of the `health_paths`.
    pub health: bool,
}

/// One route's settings, ready for use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RoutePolicy {
    /// Its position in the policy's routes. `None` for requests that match no route.
    pub index: Option<usize>,
    /// Its conditions in words, for reports. Different for every route.
    pub label: String,
    /// The level of an unlabelled request, and the highest that an untrusted caller can claim.
    pub level: Level,
    /// The deadline, unless the caller's is shorter.
    pub timeout: Option<Duration>,
    /// The worker time that a request is expected to take.
    pub cost: Option<Duration>,
    /// Reads the key by which a newer request replaces a waiting one.
    pub supersede_by: Option<KeyReader>,
    /// Whether the slot is held to the end of the response's body.
    pub stream_is_work: bool,
    /// Its group of routes, as the gate knows it.
    pub bulkhead: Option<u32>,
    /// The answer to give in place of a refusal.
    pub fallback: Option<FallbackResponse>,
    /// Made from the conditions and not the position, so that a reload keeps what was learned.
    identity: u64,
    /// Without a `path` the route covers work of many kinds, which the requests' shapes tell apart.
    classed_by_shape: bool,
}

/// An answer given in place of a refusal.
#[derive(Clone)]
pub struct FallbackResponse {
    /// Its status.
    pub status: StatusCode,
    /// Its `Content-Type`.
    pub content_type: HeaderValue,
    /// Its body.
    pub body: Bytes,
}

/// The class that a request would have at a server with no routes.
pub(crate) fn shape_of(method: &Method, path: &str) -> u64 {
    shape::class(0, method, Some(path.as_bytes().split(|byte| *byte == b'/')))
}

impl Routes {
    /// Compiles the policy's routes. Whatever [`Policy::validate`] objects to is left out.
    pub fn new(policy: &Policy) -> Self {
        let mut hosts = Hosts::default();
        let mut labels = HashSet::default();
        let mut routes = Vec::with_capacity(policy.routes.len());
        for (index, route) in policy.routes.iter().enumerate() {
            hosts.insert(index, route);
            let mut compiled = RoutePolicy::new(policy, route, Some(index));
            if !labels.insert(compiled.label.clone()) {
                compiled.label = format!("{} #{}", compiled.label, index + 1);
            }
            routes.push(compiled);
        }
        let unmatched =
            RoutePolicy { label: "other".into(), ..RoutePolicy::new(policy, &Route::default(), None) };
        let health_paths =
            policy.health_paths.iter().map(|path| without_end_slash(path.trim()).into()).collect();
        Self { hosts, routes, unmatched, health_paths }
    }

    /// The route at `index` in the policy's routes.
    pub fn get(&self, index: usize) -> Option<&RoutePolicy> {
        self.routes.get(index)
    }

    /// Finds what applies to a request. It allocates only if the path has to be normalised.
    #[inline]
    pub fn find(&self, method: &Method, uri: &Uri, headers: &HeaderMap) -> Found<'_> {
        let head = Head { method, uri, headers };
        let path = uri.path();
        if !normalise::is_plain(path) {
            return self.find_normalised(&head, path);
        }
        let found = self.find_by(&head, normalise::split(path));
        Found { health: self.health_paths.contains(without_end_slash(path)) && is_probe(&head), ..found }
    }

    /// Servers disagree on what some paths mean, so such a path gets the lower level of the two readings.
    #[cold]
    fn find_normalised(&self, head: &Head<'_>, path: &str) -> Found<'_> {
        let [strict, lax] = [normalise::strictly(path), normalise::laxly(path)]
            .map(|segments| self.find_by(head, segments.iter().map(Vec::as_slice)));
        let rank = |found: &Found<'_>| (found.route.level, found.route.index.is_none());
        if rank(&lax) < rank(&strict) { lax } else { strict }
    }

    #[inline]
    fn find_by<'p>(&self, head: &Head<'_>, segments: impl Iterator<Item = &'p [u8]> + Clone) -> Found<'_> {
        let index = if self.routes.is_empty() { None } else { self.hosts.find(head, segments.clone()) };
        let route = index.map_or(&self.unmatched, |index| &self.routes[index]);
        let class = shape::class(route.identity, head.method, route.classed_by_shape.then_some(segments));
        Found { route, class, health: false }
    }
}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.routes).finish()
    }
}

impl RoutePolicy {
    fn new(policy: &Policy, route: &Route, index: Option<usize>) -> Self {
        let conditions = (route.segments().ok(), &route.host, &route.method, &route.header);
        Self {
            index,
            label: route.to_string(),
            level: policy.level_of(route),
            timeout: route.timeout,
            cost: route.cost,
            supersede_by: route.supersede_by.as_ref().map(KeyReader::new),
            stream_is_work: route.streaming == Some(Streaming::Work),
            bulkhead: route.bulkhead.as_deref().map(Bulkhead::key),
            fallback: route.fallback.as_ref().and_then(FallbackResponse::new),
            identity: shape::HASHER.hash_one(conditions),
            classed_by_shape: route.path.is_none(),
        }
    }
}

impl FallbackResponse {
    pub(crate) fn new(fallback: &Fallback) -> Option<Self> {
        Some(Self {
            status: StatusCode::from_u16(fallback.status).ok().filter(|status| !status.is_informational())?,
            content_type: fallback.content_type.trim().parse().ok()?,
            body: Bytes::copy_from_slice(fallback.body.expose().as_bytes()),
        })
    }
}

impl fmt::Debug for FallbackResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FallbackResponse").field("status", &self.status).finish_non_exhaustive()
    }
}

fn without_end_slash(path: &str) -> &[u8] {
    path.strip_suffix('/').unwrap_or(path).as_bytes()
}

fn is_probe(head: &Head<'_>) -> bool {
    let is_grpc = |value: &HeaderValue| value.as_bytes().starts_with(b"application/grpc");
    matches!(*head.method, Method::GET | Method::HEAD) || head.headers.get(CONTENT_TYPE).is_some_and(is_grpc)
}

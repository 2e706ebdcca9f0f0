//! Finds the mistakes that types cannot rule out. No message repeats a value, which may be a secret.

use std::collections::hash_map::{Entry, HashMap};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use super::address::is_host;
use super::pattern::path_segments;
use super::value::is_token;
use super::{CallPolicy, ConnectionPolicy, Dependency, Fallback, LevelName, Policy, Route, Segment};
use crate::Level;

/// One step from the top of a policy towards a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// A key of a table.
    Key(String),
    /// A position in a list, from 0.
    Index(usize),
}

impl From<&str> for Step {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl From<usize> for Step {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

/// Something wrong in a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    /// The way to the value at fault.
    pub at: Vec<Step>,
    /// What is wrong with it.
    pub message: String,
    /// The words that would have been right there, if there is a fixed set of them.
    pub choices: Vec<String>,
}

impl Mistake {
    /// A mistake in the value that `at` leads to.
    pub fn new(at: Vec<Step>, message: impl ToString) -> Self {
        Self { at, message: message.to_string(), choices: Vec::new() }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.at.iter().enumerate() {
            match step {
                Step::Key(key) => {
                    write!(f, "{}{}", if position == 0 { "" } else { "." }, key.escape_debug())?
                }
                Step::Index(index) => write!(f, "[{index}]")?,
            }
        }
        write!(f, ": {}", self.message)
    }
}

impl std::error::Error for Mistake {}

macro_rules! at {
    ($($step:expr),+) => { vec![$(Step::from($step)),+] };
}

mod tenants;

impl Policy {
    /// Every mistake in the policy; none if it is fit for use. Loading a file does this for you.
    #[must_use]
    pub fn validate(&self) -> Vec<Mistake> {
        let mut review = Review { policy: self, mistakes: Vec::new() };
        review.addresses();
        review.bounds();
        review.levels();
        review.health_paths();
        for (index, route) in self.routes.iter().enumerate() {
            review.conditions(index, route);
            review.settings(index, route);
        }
        review.repeated_routes();
        for (index, dependency) in self.dependencies.iter().enumerate() {
            review.dependency(index, dependency);
        }
        review.tenants();
        review.bulkheads();
        review.fleet();
        review.mistakes
    }
}

struct Review<'a> {
    policy: &'a Policy,
    mistakes: Vec<Mistake>,
}

impl Review<'_> {
    fn report(&mut self, at: Vec<Step>, message: impl ToString) {
        self.mistakes.push(Mistake::new(at, message));
    }

    fn require(&mut self, holds: bool, at: Vec<Step>, message: impl ToString) {
        if !holds {
            self.report(at, message);
        }
    }

    fn addresses(&mut self) {
        let Policy { listen, internal_listen, admin, probes, upstream, upstream_tls, .. } = self.policy;
        let listeners =
            [("listen", listen), ("internal_listen", internal_listen), ("admin", admin), ("probes", probes)];
        let target = upstream.as_ref().and_then(|upstream| super::parse_address(&upstream.authority()).ok());
        for (position, (key, address)) in listeners.iter().enumerate() {
            let Some(address) = **address else { continue };
            let earlier = listeners[..position].iter().find(|(_, a)| a.is_some_and(|a| collide(a, address)));
            if let Some((other, _)) = earlier {
                self.report(at![*key], format!("this address is already taken by `{other}`"));
            }
            if target.is_some_and(|to| to == address || (to.ip().is_loopback() && collide(to, address))) {
                self.report(at!["upstream"], format!("this is the proxy's own `{key}` address"));
            }
        }
        let unused = *upstream_tls != Default::default() && upstream.as_ref().is_some_and(|u| !u.is_tls());
        self.require(
            !unused,
            at!["upstream_tls"],
            "this has no effect unless `upstream` starts with https://",
        );
        let named = upstream_tls.server_name.as_deref().is_none_or(is_host);
        self.require(named, at!["upstream_tls", "server_name"], "expected a host name, without a port");
    }

    fn bounds(&mut self) {
        let Policy { limit, connections, .. } = self.policy;
        let key = if limit.max == 0 && limit.min == 0 { "fixed" } else { "min" };
        self.require(limit.min >= 1, at!["limit", key], "must be at least 1");
        let message = "must be at least `min`, which is 1 by default";
        self.require(limit.max >= limit.min, at!["limit", "max"], message);
        for (value, least, table, key) in [
            (limit.streams, 1, "limit", "streams"),
            (connections.max, 1, "connections", "max"),
            (connections.max_streams, 1, "connections", "max_streams"),
            (
                connections.max_header_bytes,
                ConnectionPolicy::SMALLEST_HEAD,
                "connections",
                "max_header_bytes",
            ),
        ] {
            self.require(value >= least, at![table, key], format!("must be at least {least}"));
        }
        self.positive(Some(connections.idle_timeout), at!["connections", "idle_timeout"]);
        self.positive(Some(connections.response_timeout), at!["connections", "response_timeout"]);
    }

    fn positive(&mut self, duration: Option<Duration>, at: Vec<Step>) {
        self.require(duration != Some(Duration::ZERO), at, "must be longer than zero");
    }

    fn levels(&mut self) {
        let is_window = (10.0..=900.0).contains(&self.policy.budget_window.as_secs_f64());
        self.require(is_window, at!["budget_window"], "must be from 10s to 15m");
        for (level, settings) in self.policy.levels.iter() {
            let is_share = settings.may_lose.is_none_or(|share| (0.0..=1.0).contains(&share));
            self.require(is_share, at!["levels", level.name(), "may_lose"], "must be from 0% to 100%");
            let Some(name) = &settings.name else { continue };
            let at = at!["levels", level.name(), "name"];
            if !is_token(name) {
                self.report(at, "a level's name travels in headers, so use letters, digits, `-` and `_`");
            } else if let Some(other) = self.policy.level_named(name.as_bytes()).filter(|l| *l != level) {
                self.report(at, format!("this name already means `{other}`"));
            }
        }
        self.level_name(&self.policy.default_criticality, at!["default_criticality"]);
    }

    fn level_name(&mut self, name: &LevelName, at: Vec<Step>) {
        if self.policy.resolve(name).is_none() {
            let own = self.policy.levels.iter().filter_map(|(_, settings)| settings.name.clone());
            let choices =
                Level::ALL.iter().map(Level::to_string).chain(own.filter(|name| is_token(name))).collect();
            self.mistakes.push(Mistake { at, message: "unknown level".into(), choices });
        }
    }

    fn health_paths(&mut self) {
        for (index, path) in self.policy.health_paths.iter().enumerate() {
            let at = at!["health_paths", index];
            match path_segments(path.trim()) {
                Ok(segments) => {
                    let exact = segments.iter().all(|segment| matches!(segment, Segment::Literal(_)));
                    self.require(exact, at, "a health path is matched exactly, so it cannot hold `{name}`");
                }
                Err(invalid) => self.report(at, invalid),
            }
        }
    }

    fn conditions(&mut self, index: usize, route: &Route) {
        if let Err(invalid) = route.segments() {
            self.report(at!["routes", index, if route.grpc.is_some() { "grpc" } else { "path" }], invalid);
        }
        for (position, method) in route.method.iter().enumerate() {
            let at = at!["routes", index, "method", position];
            let message = "expected a method such as \"GET\", or a list such as [\"GET\", \"POST\"]";
            self.require(is_method(method.trim()), at, message);
        }
        if let Some(host) = route.host.as_deref().map(str::trim) {
            let message =
                "expected a host without a scheme or port, such as \"example.com\" or \"*.example.com\"";
            self.require(
                is_host(host.strip_prefix("*.").unwrap_or(host)),
                at!["routes", index, "host"],
                message,
            );
        }
        for (name, value) in &route.header {
            let at = at!["routes", index, "header", name.as_str()];
            self.require(is_token(name), at.clone(), "this is not a header's name");
            self.require(is_field_value(value.expose()), at, "a header's value is one line, and not empty");
        }
    }

    fn settings(&mut self, index: usize, route: &Route) {
        if let Some(name) = &route.criticality {
            self.level_name(name, at!["routes", index, "criticality"]);
        }
        self.positive(route.timeout, at!["routes", index, "timeout"]);
        self.positive(route.cost, at!["routes", index, "cost"]);
        let Some(fallback) = &route.fallback else { return };
        self.fallback("routes", index, fallback);
        let message = "a gRPC client cannot read a fallback";
        self.require(route.grpc.is_none(), at!["routes", index, "fallback"], message);
    }

    fn dependency(&mut self, index: usize, dependency: &Dependency) {
        let at = |key| at!["dependencies", index, key];
        let Policy { listen, internal_listen, admin, probes, dependencies, .. } = self.policy;
        let earlier = &dependencies[..index];
        self.require(is_token(&dependency.name), at("name"), "use letters, digits, `-` and `_`");
        let is_new = earlier.iter().all(|other| other.name != dependency.name);
        self.require(is_new, at("name"), "another dependency has this name");
        let own = [*listen, *internal_listen, *admin, *probes].into_iter().flatten();
        let is_free = own
            .chain(earlier.iter().map(|other| other.listen))
            .all(|taken| !collide(taken, dependency.listen));
        self.require(is_free, at("listen"), "this address is already taken");
        let is_loop = super::parse_address(&dependency.upstream.authority()) == Ok(dependency.listen);
        self.require(!is_loop, at("upstream"), "this is the dependency's own `listen` address");
        let calls = dependency.calls();
        self.positive(Some(calls.timeout), at("timeout"));
        let is_allowed = (1..=CallPolicy::MOST_ATTEMPTS).contains(&calls.attempts);
        self.require(is_allowed, at("attempts"), "must be from 1 to 3");
        self.require(calls.max_in_flight >= 1, at("max_in_flight"), "must be at least 1");
        let is_enough = calls.throttle_ratio >= CallPolicy::LEAST_THROTTLE_RATIO;
        self.require(is_enough, at("throttle_ratio"), "must be at least 1.1");
        dependency.fallback.iter().for_each(|fallback| self.fallback("dependencies", index, fallback));
    }

    fn fallback(&mut self, table: &str, index: usize, Fallback { status, content_type, body }: &Fallback) {
        let at = |key| at![table, index, "fallback", key];
        self.require((200..=599).contains(status), at("status"), "expected a status from 200 to 599");
        let is_media_type = is_field_value(content_type) && content_type.contains('/');
        self.require(
            is_media_type,
            at("content_type"),
            "expected a media type, such as \"application/json\"",
        );
        let allowed = body.expose().is_empty() || !matches!(status, 204 | 205 | 304);
        self.require(allowed, at("body"), "a response with this status has no body");
    }

    fn repeated_routes(&mut self) {
        let mut seen = HashMap::new();
        for (index, route) in self.policy.routes.iter().enumerate() {
            let Ok(segments) = route.segments() else { continue };
            let methods: BTreeSet<_> = route.method.iter().map(|m| m.trim().to_ascii_uppercase()).collect();
            let headers: BTreeMap<_, _> =
                route.header.iter().map(|(k, v)| (k.to_ascii_lowercase(), v)).collect();
            let host = route.host.as_ref().map(|host| host.trim().to_ascii_lowercase());
            match seen.entry((segments, methods, host, headers)) {
                Entry::Vacant(entry) => drop(entry.insert(index)),
                Entry::Occupied(first) => self.report(
                    at!["routes", index],
                    format!("this route never applies: route {} has the same conditions", first.get() + 1),
                ),
            }
        }
    }
}

/// Whether two listeners would ask for the same port. Port 0 asks for any free one.
fn collide(a: SocketAddr, b: SocketAddr) -> bool {
    let covers = |a: SocketAddr, b: SocketAddr| a.ip().is_unspecified() && a.is_ipv4() == b.is_ipv4();
    a.port() == b.port() && a.port() != 0 && (a.ip() == b.ip() || covers(a, b) || covers(b, a))
}

/// Narrower than a token, so that `GET|POST` and `*` are caught. Every registered method fits.
fn is_method(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
}

fn is_field_value(text: &str) -> bool {
    let text = text.trim();
    !text.is_empty() && !text.contains(char::is_control)
}

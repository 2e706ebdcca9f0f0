use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::LevelName;
use super::value::{self, InvalidValue, Secret, is_token, written_as_text};

/// Settings for the requests that meet every condition given: `path` or `grpc`, `method`, `host`, `header`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Route {
    /// A path, in which `{id}` stands for one segment and a final `{*rest}` for any number. Default any.
    pub path: Option<String>,
    /// A gRPC method (`shop.Cart/Add`) or service (`shop.Cart`), in place of `path`.
    pub grpc: Option<String>,
    /// A method, or a list of them. `GET` covers `HEAD`. Default any.
    #[serde(deserialize_with = "methods")]
    #[schemars(with = "Methods")]
    pub method: Vec<String>,
    /// A host name without a port, or `*.example.com` for every name under it. Default any.
    pub host: Option<String>,
    /// Headers that must have these values; `*` stands for any value. Default none.
    pub header: BTreeMap<String, Secret>,
    /// The level of unlabelled requests, and the highest that an untrusted caller can claim. Default:
    /// `default_criticality`.
    pub criticality: Option<LevelName>,
    /// The deadline, unless the caller's is shorter. Default none.
    #[serde(deserialize_with = "value::optional_duration")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// The worker time that a request is expected to take. Default: learned.
    #[serde(deserialize_with = "value::optional_duration")]
    #[schemars(with = "Option<String>")]
    pub cost: Option<Duration>,
    /// A newer request replaces a waiting one of the same tenant that has the same key. Default none.
    pub supersede_by: Option<KeySource>,
    /// `work` if producing the response's body is the work. Default: the work ends with the response's head.
    pub streaming: Option<Streaming>,
    /// The group, under `[bulkheads]`, whose slots it uses. Default none.
    pub bulkhead: Option<String>,
    /// An answer to give in place of a refusal. Default none.
    pub fallback: Option<Fallback>,
}

impl Route {
    /// A route for the paths that match `pattern`, such as `/users/{id}/{*rest}`.
    pub fn path(pattern: impl Into<String>) -> Self {
        Self { path: Some(pattern.into()), ..Self::default() }
    }

    /// A route for a gRPC method (`shop.Cart/Add`) or service (`shop.Cart`).
    pub fn grpc(name: impl Into<String>) -> Self {
        Self { grpc: Some(name.into()), ..Self::default() }
    }

    /// Adds a method that the route is for.
    #[must_use]
    pub fn method(mut self, method: impl AsRef<str>) -> Self {
        self.method.push(method.as_ref().to_owned());
        self
    }

    /// Sets the level, by a [`Level`](crate::Level) or by your own name for it.
    #[must_use]
    pub fn criticality(self, level: impl Into<LevelName>) -> Self {
        Self { criticality: Some(level.into()), ..self }
    }

    /// Sets the deadline.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}

/// The route's conditions, for reports. Headers' values are left out, since they may be secret.
impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.method.is_empty() {
            write!(f, "{} ", self.method.join(",").to_ascii_uppercase())?;
        }
        let path = self.path.as_deref().or(self.grpc.as_deref()).unwrap_or("/{*rest}");
        let slash = if self.host.is_some() && !path.starts_with('/') { "/" } else { "" };
        write!(f, "{}{slash}{path}", self.host.as_deref().unwrap_or_default())?;
        self.header.keys().try_for_each(|name| write!(f, " [{name}]"))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a method such as \"GET\", or a list of them")]
enum Methods {
    One(String),
    Several(Vec<String>),
}

fn methods<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(match Methods::deserialize(deserializer)? {
        Methods::One(method) => vec![method],
        Methods::Several(methods) => methods,
    })
}

/// What a streamed response means for the gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Streaming {
    /// The stream is the work, as in token generation: it holds its slot to the body's end.
    Work,
}

/// An answer given in place of a refusal.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fallback {
    /// The HTTP status. Default 200.
    #[schemars(range(min = 200, max = 599))]
    pub status: u16,
    /// The body's media type. Default `text/plain; charset=utf-8`.
    pub content_type: String,
    /// The body. Default empty.
    pub body: Secret,
}

impl Default for Fallback {
    fn default() -> Self {
        Self { status: 200, content_type: "text/plain; charset=utf-8".into(), body: Secret::default() }
    }
}

/// Where in a request a key is found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum KeySource {
    /// `address`: the caller's IP address.
    #[default]
    Address,
    /// `header:NAME`: a request header.
    Header(String),
    /// `cookie:NAME`: a cookie.
    Cookie(String),
    /// `query:NAME`: a parameter of the query string.
    Query(String),
}

impl FromStr for KeySource {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match text.split_once(':').map(|(kind, name)| (kind.trim(), name.trim())) {
            None if text == "address" => Ok(Self::Address),
            Some(("header", name)) if is_token(name) => Ok(Self::Header(name.to_ascii_lowercase())),
            Some(("cookie", name)) if is_token(name) => Ok(Self::Cookie(name.to_owned())),
            Some(("query", name)) if is_token(name) => Ok(Self::Query(name.to_owned())),
            _ => {
                Err(InvalidValue("expected \"header:NAME\", \"cookie:NAME\", \"query:NAME\" or \"address\""))
            }
        }
    }
}

written_as_text!(KeySource, "header:x-customer", "cookie:session", "query:user", "address");

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use super::value::{InvalidValue, Secret, written_as_text};
use super::{KeySource, Quota};
use crate::{address_key, stable_hash};

/// A header whose name holds one of these is taken to carry a credential.
const CREDENTIAL_WORDS: [&str; 8] =
    ["auth", "cookie", "credential", "key", "pass", "secret", "session", "token"];

/// Who the tenants are, and what each may use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TenantPolicy {
    /// What names a request's tenant. Use a credential, or a value that callers cannot choose, such as a
    /// header set by the gateway that signs users in. Default `address`.
    pub from: KeySource,
    /// Whether the value of `from` is a credential, which is then known only by its hash. Default: true
    /// for cookies, for names such as `authorization` and `x-api-key`, and if any tenant has `key_sha256`.
    pub credential: Option<bool>,
    /// What each tenant may use over all levels. The lowest levels are refused first. Default unlimited.
    pub quota: Option<Quota>,
    /// What each tenant may use at one level, within `quota`. Default unlimited.
    pub level_quota: BTreeMap<String, Quota>,
    /// Tenants with settings of their own. Default none.
    pub named: BTreeMap<String, NamedTenant>,
}

impl TenantPolicy {
    /// Whether the value of `from` must be kept out of everything but its own place in the request.
    pub fn is_credential(&self) -> bool {
        let looks_like_one = match &self.from {
            KeySource::Address => return false,
            KeySource::Cookie(_) => true,
            KeySource::Header(name) | KeySource::Query(name) => {
                CREDENTIAL_WORDS.iter().any(|word| name.to_ascii_lowercase().contains(word))
            }
        };
        let has_hashes = self.named.values().any(|tenant| !tenant.key_sha256.is_empty());
        self.credential.unwrap_or(looks_like_one || has_hashes)
    }
}

/// One tenant's settings. Its name is the value of `from` or of a trusted `jettison-tenant`, or an address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NamedTenant {
    /// The SHA-256 of each credential that belongs to it. Default none.
    pub key_sha256: Vec<KeyHash>,
    /// What it may use over all levels. Default: the `quota` of `[tenants]`.
    pub quota: Option<Quota>,
    /// What it may use at one level, within `quota`. Default: the `level_quota` of `[tenants]`.
    pub level_quota: Option<BTreeMap<String, Quota>>,
    /// Slots that are kept for it. Default 0.
    pub floor: u32,
    /// The most slots that it may hold. Default: no bound.
    #[schemars(range(min = 1))]
    pub ceiling: Option<u32>,
}

/// The values of [`Work::tenant`](crate::Work::tenant) that a name stands for: its text and, if it is an
/// address, that address or its /64.
pub(crate) fn tenant_keys(name: &str) -> impl Iterator<Item = u64> {
    std::iter::once(stable_hash(name.as_bytes())).chain(address_in(name).map(address_key))
}

pub(super) fn address_in(name: &str) -> Option<IpAddr> {
    name.strip_suffix("/64").unwrap_or(name).parse::<IpAddr>().ok().map(|address| address.to_canonical())
}

/// The SHA-256 of a credential, written as 64 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyHash(pub [u8; 32]);

impl FromStr for KeyHash {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let digits: Option<Vec<_>> = text.chars().map(|digit| digit.to_digit(16)).collect();
        let digits = digits.filter(|digits| digits.len() == 64).ok_or(InvalidValue(
            "expected the key's hash, not the key: 64 hexadecimal digits from `printf %s \"$KEY\" | sha256sum`",
        ))?;
        Ok(Self(std::array::from_fn(|byte| (digits[2 * byte] << 4 | digits[2 * byte + 1]) as u8)))
    }
}

written_as_text!(KeyHash, "2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b");

/// The slots of a group of routes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bulkhead {
    /// Slots that are kept for the group. Default 0.
    pub floor: u32,
    /// The most slots that it may hold. Default: no bound.
    #[schemars(range(min = 1))]
    pub ceiling: Option<u32>,
}

impl Bulkhead {
    /// The value of [`Work::bulkhead`](crate::Work::bulkhead) for the group with this name.
    pub fn key(name: &str) -> u32 {
        (stable_hash(name.as_bytes()) >> 32) as u32
    }
}

/// How instances share quotas.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FleetPolicy {
    /// A Redis or Valkey server, or any node of a cluster: `redis://[USER:PASSWORD@]HOST[:PORT][/DB]`, or
    /// `rediss://` for TLS. Default none: quotas are kept in this process.
    pub store: Option<Secret>,
    /// Instances with the same name share their quotas. Give each service its own. Default `default`.
    pub name: String,
    /// A PEM file of the authorities that sign the store's certificate. Default: the system's.
    pub ca: Option<PathBuf>,
}

impl Default for FleetPolicy {
    fn default() -> Self {
        Self { store: None, name: "default".into(), ca: None }
    }
}

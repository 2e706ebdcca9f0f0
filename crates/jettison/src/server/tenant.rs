//! Whose request it is, when no trusted caller has said so.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use http::{Extensions, HeaderMap, HeaderValue, Request, Uri};
use jettison_core::policy::{KeyHash, KeySource, TenantPolicy};
use jettison_core::stable_hash;
use sha2::{Digest, Sha256};

use crate::Id;
use crate::routes::KeyReader;

pub(super) type TenantFunction = Arc<dyn Fn(&Uri, &HeaderMap, &Extensions) -> Option<Id> + Send + Sync>;

/// Finds a request's tenant, as `[tenants]` or the user's function says.
pub(super) struct Tenants {
    pub(super) function: Option<TenantFunction>,
    reader: KeyReader,
    keys: Keys,
}

enum Keys {
    /// The key is the tenant's name. These are the named ones.
    Names(HashSet<u64>),
    /// The key is a secret, and only its hash goes any further.
    Credentials { named: HashMap<KeyHash, Id>, has_scheme: bool },
}

/// The tenant that a request presents itself as.
pub(super) struct Presented {
    pub(super) id: Id,
    /// The caller may have made it up.
    pub(super) needs_vouching: bool,
}

impl Tenants {
    pub(super) fn new(policy: &TenantPolicy, function: Option<TenantFunction>) -> Self {
        let keys = if policy.is_credential() {
            let named = policy.named.iter().flat_map(|(name, tenant)| {
                let id = HeaderValue::from_bytes(name.as_bytes()).ok().map(Id::from);
                tenant.key_sha256.iter().filter_map(move |&hash| Some((hash, id.clone()?)))
            });
            let has_scheme =
                matches!(&policy.from, KeySource::Header(name) if name.eq_ignore_ascii_case("authorization"));
            Keys::Credentials { named: named.collect(), has_scheme }
        } else {
            Keys::Names(policy.named.keys().map(|name| stable_hash(name.as_bytes())).collect())
        };
        Self { function, reader: KeyReader::new(&policy.from), keys }
    }

    #[inline]
    pub(super) fn read<B>(&self, request: &Request<B>) -> Option<Presented> {
        let (uri, headers) = (request.uri(), request.headers());
        if let Some(id) =
            self.function.as_ref().and_then(|function| function(uri, headers, request.extensions()))
        {
            return Some(Presented { id, needs_vouching: false });
        }
        self.identify(&self.reader.read(uri, headers)?)
    }

    /// Whether a success would show that the service accepts the very key that was read.
    pub(super) fn can_prove_key<B>(&self, request: &Request<B>) -> bool {
        !self.reader.is_repeated(request.uri(), request.headers())
    }

    fn identify(&self, key: &[u8]) -> Option<Presented> {
        match &self.keys {
            Keys::Names(named) => {
                // In case it is a secret after all, it is kept out of `Debug` output.
                let mut name = HeaderValue::from_bytes(key).ok()?;
                name.set_sensitive(true);
                Some(Presented { id: name.into(), needs_vouching: !named.contains(&stable_hash(key)) })
            }
            Keys::Credentials { named, has_scheme } => {
                // `Bearer x` and `bearer  x` are one credential, and must not be two tenants.
                let scheme = key.iter().position(u8::is_ascii_whitespace).filter(|_| *has_scheme);
                let hash = KeyHash(Sha256::digest(key[scheme.unwrap_or(0)..].trim_ascii_start()).into());
                let name = named.get(&hash).cloned();
                Some(Presented {
                    needs_vouching: name.is_none(),
                    id: name.unwrap_or_else(|| Id::credential(hash)),
                })
            }
        }
    }
}

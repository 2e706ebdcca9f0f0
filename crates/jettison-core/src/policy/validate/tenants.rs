//! Mistakes in quotas, bulkheads and the fleet.

use std::collections::{BTreeMap, HashSet};

use super::{Review, Step, is_field_value};
use crate::policy::tenants::address_in;
use crate::policy::value::is_token;
use crate::policy::{KeySource, NamedTenant, Quota, Upstream};

impl Review<'_> {
    pub(super) fn tenants(&mut self) {
        let tenants = &self.policy.tenants;
        self.level_quotas(&tenants.level_quota, at!["tenants", "level_quota"]);
        let mut hashes = HashSet::new();
        for (name, tenant) in &tenants.named {
            let at = |key| at!["tenants", "named", name.as_str(), key];
            let message = "a tenant's name travels in headers, so it is one line with no space at either end";
            self.require(
                is_field_value(name) && name.trim() == name,
                at!["tenants", "named", name.as_str()],
                message,
            );
            if let Some(quotas) = &tenant.level_quota {
                self.level_quotas(quotas, at("level_quota"));
            }
            self.ceiling(tenant.floor, tenant.ceiling, at("ceiling"));
            let message = "this needs `from` to name the credential, and `credential` not to be false";
            self.require(tenant.key_sha256.is_empty() || tenants.is_credential(), at("key_sha256"), message);
            let unique = tenant.key_sha256.iter().all(|hash| hashes.insert(hash));
            self.require(unique, at("key_sha256"), "this key is already listed");
        }
        self.quotas_by_address();
    }

    fn level_quotas(&mut self, quotas: &BTreeMap<String, Quota>, table: Vec<Step>) {
        let mut levels = HashSet::new();
        for name in quotas.keys() {
            let at = [table.clone(), at![name.as_str()]].concat();
            match self.policy.resolve(&name.as_str().into()) {
                Some(level) => self.require(levels.insert(level), at, "this level already has a quota"),
                None => self.level_name(&name.as_str().into(), at),
            }
        }
    }

    fn quotas_by_address(&mut self) {
        let tenants = &self.policy.tenants;
        if tenants.from != KeySource::Address || self.policy.proxies.is_some() {
            return;
        }
        let message = "behind a load balancer all callers have its address, and would share one quota: list \
                       your load balancers in `proxies`, or state `proxies = []` if there are none";
        let binds = |quota: &Quota| *quota != Quota::Unlimited;
        self.require(!tenants.quota.iter().any(binds), at!["tenants", "quota"], message);
        self.require(!tenants.level_quota.values().any(binds), at!["tenants", "level_quota"], message);
        for (name, NamedTenant { quota, level_quota, .. }) in &tenants.named {
            let bound = quota.iter().chain(level_quota.iter().flat_map(BTreeMap::values)).any(binds);
            self.require(
                !bound || address_in(name).is_none(),
                at!["tenants", "named", name.as_str()],
                message,
            );
        }
    }

    fn ceiling(&mut self, floor: u32, ceiling: Option<u32>, at: Vec<Step>) {
        let holds = ceiling.is_none_or(|ceiling| ceiling >= floor.max(1));
        self.require(holds, at, "must be at least 1, and at least `floor`");
    }

    pub(super) fn bulkheads(&mut self) {
        let (bulkheads, routes) = (&self.policy.bulkheads, &self.policy.routes);
        for (name, bulkhead) in bulkheads {
            self.ceiling(bulkhead.floor, bulkhead.ceiling, at!["bulkheads", name.as_str(), "ceiling"]);
        }
        for (index, route) in routes.iter().enumerate() {
            if route.bulkhead.as_ref().is_some_and(|name| !bulkheads.contains_key(name)) {
                self.mistakes.push(super::Mistake {
                    at: at!["routes", index, "bulkhead"],
                    message: "no table under `[bulkheads]` has this name".into(),
                    choices: bulkheads.keys().cloned().collect(),
                });
            }
        }
    }

    pub(super) fn fleet(&mut self) {
        let fleet = &self.policy.fleet;
        self.require(is_token(&fleet.name), at!["fleet", "name"], "use letters, digits, `-` and `_`");
        let url =
            fleet.store.as_ref().map(|store| store.expose().trim().split_once("://").unwrap_or_default());
        if let Some(Err(message)) = url.map(|(scheme, rest)| check_store(scheme, rest)) {
            self.require(false, at!["fleet", "store"], message);
        }
        let has_tls = matches!(url, Some(("rediss" | "valkeys", _)));
        let message = "this has no effect unless `store` starts with rediss://";
        self.require(fleet.ca.is_none() || has_tls, at!["fleet", "ca"], message);
    }
}

/// The messages quote nothing, as the URL may hold a password.
fn check_store(scheme: &str, rest: &str) -> Result<(), &'static str> {
    if !matches!(scheme, "redis" | "rediss" | "valkey" | "valkeys") {
        return Err("expected \"redis://HOST:PORT\", or \"rediss://HOST:PORT\" for TLS");
    }
    let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    if login.contains(['/', '?', '#']) {
        return Err("in a user name or password, write `/` as %2F, `?` as %3F and `#` as %23");
    }
    let place = place.split(['?', '#']).next().unwrap_or_default();
    let (authority, database) = place.split_once('/').unwrap_or((place, ""));
    if format!("http://{authority}").parse::<Upstream>().is_err() {
        return Err("expected a host name or IP address, and perhaps a port from 1 to 65535");
    }
    let is_number = database.trim_matches('/').bytes().all(|byte| byte.is_ascii_digit());
    if is_number { Ok(()) } else { Err("expected the number of a database after the port") }
}

use std::collections::{BTreeMap, HashMap};

use foldhash::fast::FixedState;

use super::meter::{Plan, Rate};
use crate::policy::{Quota, tenant_keys};
use crate::{PerLevel, Policy};

/// Every tenant's quotas, compiled from a policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Plans {
    pub(super) usual: Plan,
    pub(super) named: HashMap<u64, Plan, FixedState>,
}

impl Plans {
    pub(super) fn new(policy: &Policy) -> Self {
        let plan = |whole: Option<Quota>, by_level: &BTreeMap<String, Quota>| {
            let mut levels = PerLevel::default();
            for (name, &quota) in by_level {
                if let Some(level) = policy.resolve(&name.as_str().into()) {
                    levels[level] = Rate::of(quota);
                }
            }
            Plan { whole: whole.and_then(Rate::of), levels }
        };
        let usual = &policy.tenants;
        let named = usual.named.iter().flat_map(|(name, tenant)| {
            let plan =
                plan(tenant.quota.or(usual.quota), tenant.level_quota.as_ref().unwrap_or(&usual.level_quota));
            tenant_keys(name).map(move |key| (key, plan))
        });
        Self { usual: plan(usual.quota, &usual.level_quota), named: named.collect() }
    }

    #[inline]
    pub(super) fn of(&self, tenant: u64) -> &Plan {
        self.named.get(&tenant).unwrap_or(&self.usual)
    }

    pub(super) fn rates(&self) -> impl Iterator<Item = &Rate> {
        self.named.values().chain([&self.usual]).flat_map(Plan::rates)
    }
}

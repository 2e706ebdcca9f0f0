use std::sync::Arc;

use crate::Id;

/// Whose item it is: a name or a number. A name allocates, so make it once and clone it.
#[derive(Clone, Debug)]
pub struct Tenant {
    /// What the core knows it by. For a number this is its complement, which leaves zero for "nobody".
    pub(super) key: u64,
    pub(super) name: Option<Arc<Id>>,
}

impl Tenant {
    pub(super) const NOBODY: Self = Self { key: 0, name: None };

    pub(super) fn id(key: u64, name: Option<&Id>) -> Option<Id> {
        name.cloned().or_else(|| (key != 0).then(|| Id::from(!key)))
    }
}

impl From<Id> for Tenant {
    fn from(name: Id) -> Self {
        match name.as_number().filter(|&number| number != u64::MAX) {
            Some(number) => number.into(),
            None => Self { key: name.key(), name: Some(Arc::new(name)) },
        }
    }
}

impl From<&str> for Tenant {
    fn from(name: &str) -> Self {
        Id::from(name).into()
    }
}

impl From<u64> for Tenant {
    #[inline]
    fn from(number: u64) -> Self {
        if number == u64::MAX { Id::from(number).into() } else { Self { key: !number, name: None } }
    }
}

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::num::{NonZeroU32, NonZeroU64};
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use foldhash::quality::RandomState;
use jettison_core::buffer::{Label, Labelled};
use jettison_core::{Level, Time, Work};

use super::Tenant;
use crate::{Context, Id};

/// One for the whole process, so that a key means the same in every stage of a chain.
static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// A value with what decides its fate. It dereferences to the value.
#[derive(Clone)]
pub struct Item<T>(pub(super) Labelled<Named<T>>);

/// What the core carries without looking at it.
#[derive(Clone)]
pub(super) struct Named<T> {
    pub(super) value: T,
    tenant: Option<Arc<Id>>,
}

impl<T> Item<T> {
    /// An item with the level and tenant of the current [`Context`], or else `critical` and nobody's.
    ///
    /// It does not take the request's deadline, as buffered work is meant to outlive the request.
    #[inline(always)]
    pub fn new(value: T) -> Self {
        let (level, Tenant { key, name }) = match Context::read(|_| ()).and_then(|()| inherited()) {
            Some(inherited) => inherited,
            None => (Level::default(), Tenant::NOBODY),
        };
        let label = Label { level: level.into(), tenant: key, ..Label::default() };
        Self(Labelled { label, value: Named { value, tenant: name } })
    }

    /// Sets how much its loss matters.
    #[inline]
    #[must_use]
    pub fn with_level(mut self, level: Level) -> Self {
        self.0.label.level = level.into();
        self
    }

    /// Sets whose it is.
    #[inline]
    #[must_use]
    pub fn with_tenant(mut self, tenant: impl Into<Tenant>) -> Self {
        Tenant { key: self.0.label.tenant, name: self.0.value.tenant } = tenant.into();
        self
    }

    /// Sets when it stops being worth delivering, such as `jettison::now() + timeout`.
    #[inline]
    #[must_use]
    pub fn with_deadline(mut self, deadline: Time) -> Self {
        self.0.label.deadline = deadline;
        self
    }

    /// Lets it supersede older items of its tenant that have an equal key. Keys are compared by a 64-bit hash.
    #[inline]
    #[must_use]
    pub fn with_key(mut self, key: impl Hash) -> Self {
        self.0.label.key = Some(NonZeroU64::new(KEYS.hash_one(key)).unwrap_or(NonZeroU64::MAX));
        self
    }

    /// Sets how long a consumer is expected to need for it. Without this it counts as a millisecond.
    #[inline]
    #[must_use]
    pub fn with_cost(mut self, cost: Duration) -> Self {
        self.0.label.cost_micros =
            NonZeroU32::new(u32::try_from(cost.as_micros()).unwrap_or(u32::MAX).max(1));
        self
    }

    /// How much its loss matters.
    #[inline]
    pub fn level(&self) -> Level {
        self.0.label.level.get()
    }

    /// Whose it is.
    pub fn tenant(&self) -> Option<Id> {
        Tenant::id(self.0.label.tenant, self.0.value.tenant.as_deref())
    }

    /// Its deadline, if it was given one.
    pub fn deadline(&self) -> Option<Time> {
        Some(self.0.label.deadline).filter(|&deadline| deadline != Time::NEVER)
    }

    /// How many items it stands for: 1, or more if it survived sampling. Multiply by it in counts and sums.
    #[inline]
    pub fn weight(&self) -> f64 {
        self.0.label.weight
    }

    /// Its level, tenant and deadline, to [`scope`](Context::scope) the calls that its handler makes.
    pub fn context(&self) -> Context {
        Context { tenant: self.tenant(), deadline: self.deadline(), ..Context::new(self.level()) }
    }

    /// The work of handling it, for [`Gate::admit`](crate::Gate::admit).
    pub fn work(&self) -> Work {
        Work {
            level: self.level(),
            tenant: self.tenant().map_or(0, |tenant| tenant.key()),
            deadline: self.deadline(),
            trusted_deadline: true,
            cost: self.0.label.cost_micros.map(|micros| Duration::from_micros(micros.get().into())),
            ..Work::default()
        }
    }

    /// Changes the value and keeps all else, the weight included, for the next stage of a chain.
    #[inline]
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Item<U> {
        let Labelled { label, value: Named { value, tenant } } = self.0;
        Item(Labelled { label, value: Named { value: change(value), tenant } })
    }

    /// The value alone.
    #[inline]
    pub fn into_value(self) -> T {
        self.0.value.value
    }
}

#[inline(never)]
fn inherited() -> Option<(Level, Tenant)> {
    Context::read(|context| (context.level, context.tenant.clone().map_or(Tenant::NOBODY, Tenant::from)))
}

impl<T> From<T> for Item<T> {
    #[inline]
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T> Deref for Item<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.value.value
    }
}

impl<T> DerefMut for Item<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.value.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Item<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut item = f.debug_struct("Item");
        item.field("value", &**self).field("level", &self.level()).field("weight", &self.weight());
        item.finish_non_exhaustive()
    }
}

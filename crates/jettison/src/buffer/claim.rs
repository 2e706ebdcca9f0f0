use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::Item;
use super::shared::Shared;

const HELD: &str = "a claim holds its item until it ends";

/// An item that a consumer is working on. It dereferences to the [`Item`].
///
/// Dropping it unfinished, in a panic or on cancellation, reports the item as
/// [`Abandoned`](super::DropReason::Abandoned). Either way its credit is granted again.
#[must_use = "the item is reported as abandoned unless the claim is finished"]
pub struct Claim<T> {
    shared: Arc<Shared<T>>,
    item: Option<Item<T>>,
}

impl<T> Claim<T> {
    pub(super) fn new(shared: Arc<Shared<T>>, item: Item<T>) -> Self {
        Self { shared, item: Some(item) }
    }

    /// Counts the item as delivered, and gives it up.
    pub fn finish(mut self) -> Item<T> {
        let item = self.item.take().expect(HELD);
        self.shared.update(|state, _| state.core.finish(item.level()));
        item
    }
}

impl<T> Deref for Claim<T> {
    type Target = Item<T>;

    fn deref(&self) -> &Item<T> {
        self.item.as_ref().expect(HELD)
    }
}

impl<T> Drop for Claim<T> {
    fn drop(&mut self) {
        if let Some(item) = self.item.take() {
            self.shared.update(|state, dropped| state.core.abandon(item.0, dropped));
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Claim<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Claim").field(&**self).finish()
    }
}

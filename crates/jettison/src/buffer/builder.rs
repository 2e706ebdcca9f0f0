use std::fmt;
use std::sync::Arc;

use jettison_core::buffer::{Buffer, Settings};

use super::shared::{Hooks, Shared};
use super::{Bound, DropReason, InvalidBound, Item, Receiver, Sender, WhenFull};
use crate::clock;

/// Starts a buffer with the two things that it cannot do without.
pub fn builder<T>(bound: Bound, when_full: WhenFull) -> Builder<T> {
    Builder { settings: Settings::new(bound, when_full), hooks: Hooks { size_by: None, on_drop: None } }
}

/// A buffer's options. Made by [`builder`].
#[must_use = "call `build` to get the buffer"]
pub struct Builder<T> {
    settings: Settings,
    hooks: Hooks<T>,
}

impl<T> Builder<T> {
    /// Measures an item in bytes. [`Bound::Bytes`] needs this, and the other bounds do not use it.
    pub fn size_by(mut self, size: impl Fn(&T) -> usize + Send + Sync + 'static) -> Self {
        self.hooks.size_by = Some(Box::new(size));
        self
    }

    /// Lets an item replace the waiting one with the same [key](Item::with_key), under any policy and even
    /// while there is room. It takes the older one's place in line.
    pub fn keep_latest(mut self) -> Self {
        self.settings.keep_latest = true;
        self
    }

    /// Makes each send use up a credit, of which there are `initial`. With none left a sender waits, under
    /// any policy. More come from [`Receiver::grant`], from each [`Claim`](super::Claim) that ends, and from
    /// each item that the buffer drops.
    pub fn credits(mut self, initial: u64) -> Self {
        self.settings.credits = Some(initial);
        self
    }

    /// Is given every dropped item. Drops are counted with or without it.
    ///
    /// It runs on the task that caused the drop, outside the buffer's lock, so it should be quick. A panic
    /// in it is contained. If it owns a sender or a receiver of this same buffer, that one is never dropped.
    pub fn on_drop(mut self, report: impl Fn(Item<T>, DropReason) + Send + Sync + 'static) -> Self {
        self.hooks.on_drop = Some(Box::new(report));
        self
    }

    /// The buffer's two ends. Clone them for more producers and consumers.
    pub fn build(mut self) -> Result<(Sender<T>, Receiver<T>), InvalidBound> {
        if !matches!(self.settings.bound, Bound::Bytes(_)) {
            self.hooks.size_by = None;
        } else if self.hooks.size_by.is_none() {
            return Err(InvalidBound::NoSize);
        }
        let seed = if cfg!(jettison_loom) { 0 } else { fastrand::u64(..) };
        let shared = Arc::new(Shared::new(Buffer::new(clock::now(), &self.settings, seed)?, self.hooks));
        Ok((Sender::new(shared.clone()), Receiver::new(shared)))
    }
}

impl<T> fmt::Debug for Builder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("settings", &self.settings).finish_non_exhaustive()
    }
}

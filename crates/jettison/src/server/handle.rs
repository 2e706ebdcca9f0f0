//! A request keeps the layer's state alive through its thread's handle, since one count of references
//! would be written by every core for every request.

use std::ops::Deref;
use std::sync::Arc;

use thread_local::ThreadLocal;

use super::shared::Shared;

pub(super) struct Handles {
    shared: Arc<Shared>,
    by_thread: ThreadLocal<Arc<Handle>>,
}

#[repr(align(128))]
pub(super) struct Handle(Arc<Shared>);

impl Handles {
    pub(super) fn new(shared: Shared) -> Self {
        Self { shared: Arc::new(shared), by_thread: ThreadLocal::new() }
    }

    #[inline]
    pub(super) fn local(&self) -> &Arc<Handle> {
        self.by_thread.get_or(|| Arc::new(Handle(self.shared.clone())))
    }
}

impl Deref for Handles {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Deref for Handle {
    type Target = Shared;

    #[inline]
    fn deref(&self) -> &Shared {
        &self.0
    }
}

//! What was decided about the request that is being handled.

use std::cell::RefCell;
use std::mem;
use std::pin::Pin;
use std::task::{self, Poll};
use std::time::Duration;

use jettison_core::{Level, Time};

use crate::client::Trail;
use crate::{Id, clock};

thread_local! {
    /// Filled only while a scoped future is being polled, which makes it local to the task.
    static CURRENT: RefCell<Option<Context>> = const { RefCell::new(None) };
}

/// A request's level, deadline, tenant and cohort, after the trust rules.
///
/// A handler gets it from [`Context::current`]. With the `axum` feature it is also an extractor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Context {
    pub(crate) level: Level,
    pub(crate) deadline: Option<Time>,
    pub(crate) tenant: Option<Id>,
    pub(crate) cohort: Option<Id>,
    pub(crate) attempt: u8,
    pub(crate) degrade: bool,
    pub(crate) trail: Trail,
}

impl Context {
    /// A context for work that no request started, such as a batch job.
    pub fn new(level: Level) -> Self {
        Self { level, ..Self::default() }
    }

    /// The context of the running handler or [`scope`](Self::scope). A spawned task starts with none.
    pub fn current() -> Option<Self> {
        Self::read(Self::clone)
    }

    /// Looks at the current context without cloning it.
    #[inline]
    pub(crate) fn read<T>(look: impl FnOnce(&Self) -> T) -> Option<T> {
        CURRENT.try_with(|current| current.borrow().as_ref().map(look)).ok().flatten()
    }

    pub(crate) fn update(change: impl FnOnce(&mut Self)) {
        _ = CURRENT.try_with(|current| current.borrow_mut().as_mut().map(change));
    }

    /// Makes this the current context while `work` runs.
    pub fn scope<F: Future>(self, work: F) -> Scoped<F> {
        Scoped { context: Some(self), work }
    }

    /// How much the request's failure matters.
    pub fn level(&self) -> Level {
        self.level
    }

    /// When the answer stops being useful. An untrusted caller's deadline is not kept here.
    pub fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    /// The time until the deadline, which is zero once it has passed.
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline - clock::now())
    }

    /// Whose request it is, if that is known.
    pub fn tenant(&self) -> Option<&Id> {
        self.tenant.as_ref()
    }

    /// The task that the request belongs to.
    pub fn cohort(&self) -> Option<&Id> {
        self.cohort.as_ref()
    }

    /// How many earlier attempts the caller made.
    pub fn attempt(&self) -> u8 {
        self.attempt
    }

    /// Whether the request should get the cheap answer. Turns true for a level before its refusals start.
    pub fn should_degrade(&self) -> bool {
        self.degrade
    }

    /// The same context at another level.
    #[must_use]
    pub fn with_level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// The same context with another deadline, or with none.
    #[must_use]
    pub fn with_deadline(self, deadline: Option<Time>) -> Self {
        Self { deadline, ..self }
    }

    /// The same context for another tenant.
    #[must_use]
    pub fn with_tenant(self, tenant: impl Into<Id>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }

    /// The same context in another cohort.
    #[must_use]
    pub fn with_cohort(self, cohort: impl Into<Id>) -> Self {
        Self { cohort: Some(cohort.into()), ..self }
    }
}

/// Outside a [`ServerLayer`](crate::ServerLayer) this gives the default: `critical`, with no deadline.
#[cfg(feature = "axum")]
impl<S: Sync> axum::extract::FromRequestParts<S> for Context {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(_: &mut http::request::Parts, _: &S) -> Result<Self, Self::Rejection> {
        Ok(Self::current().unwrap_or_default())
    }
}

pin_project_lite::pin_project! {
    /// A future that runs with a [`Context`] as the current one.
    #[derive(Debug)]
    pub struct Scoped<F> {
        context: Option<Context>,
        #[pin]
        work: F,
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let poll = within(this.context, || this.work.poll(cx));
        match this.context {
            Some(context) if poll.is_ready() => context.trail.report(),
            Some(context) if context.trail.is_stalled => {
                Trail { is_stalled: true, ..Trail::default() }.report()
            }
            _ => {}
        }
        poll
    }
}

/// Runs `step` with `context` as the current one, if there is one. It is lent, not cloned.
#[inline]
pub(crate) fn within<T>(context: &mut Option<Context>, step: impl FnOnce() -> T) -> T {
    struct Lent<'a>(&'a mut Option<Context>);

    impl Lent<'_> {
        #[inline]
        fn swap(&mut self) {
            CURRENT.with_borrow_mut(|current| mem::swap(current, self.0));
        }
    }

    impl Drop for Lent<'_> {
        #[inline]
        fn drop(&mut self) {
            self.swap();
        }
    }

    let mut lent = context.is_some().then(|| Lent(context));
    lent.iter_mut().for_each(Lent::swap);
    step()
}

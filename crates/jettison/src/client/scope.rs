//! Changing the context for a while, and taking it into another task.

use std::num::NonZeroU64;
use std::time::Duration;

use http::Response;
use jettison_core::Level;
use jettison_core::client::{Reply, Setback};
use tokio::task::JoinHandle;

use super::verdict;
use crate::{Context, clock};

/// What passes between a context and the calls made in it, besides the labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Trail {
    /// The request is a probe of `jettison trace`.
    pub(crate) probe: Option<NonZeroU64>,
    /// A job repeats its own calls, so the layer does not.
    pub(crate) in_job: bool,
    /// A call was given up, so callers further up should not retry.
    pub(crate) gave_up: Option<Setback>,
    /// A call has been waiting for a destination that answers nobody.
    pub(crate) is_stalled: bool,
    /// A call that is not idempotent may have done work.
    pub(crate) changed: bool,
}

impl Trail {
    /// Adds what happened here to the current context, if there is one.
    pub(crate) fn report(self) {
        Context::update(|context| {
            context.trail.gave_up = context.trail.gave_up.max(self.gave_up);
            context.trail.is_stalled |= self.is_stalled;
            context.trail.changed |= self.changed;
        });
    }

    /// If the handler gave up on a call and answers with an error, tells its callers not to retry, and why.
    #[inline]
    pub(crate) fn mark<R>(&self, response: &mut Response<R>) {
        if let Some(setback) = self.gave_up
            && verdict::of_head(response.status(), response.headers()) != Reply::Answered
        {
            verdict::forbid_retry(response.headers_mut(), setback.cause);
        }
    }
}

/// Runs `work` with its calls at `level`. The deadline, tenant and cohort stay as they are.
pub async fn at_level<F: Future>(level: Level, work: F) -> F::Output {
    Context::current().unwrap_or_default().with_level(level).scope(work).await
}

/// Runs `work` with `timeout` for all its calls together, or with the inherited deadline if that is sooner.
pub async fn with_timeout<F: Future>(timeout: Duration, work: F) -> F::Output {
    let context = Context::current().unwrap_or_default();
    let deadline = context.deadline().into_iter().chain([clock::now() + timeout]).min();
    context.with_deadline(deadline).scope(work).await
}

/// Spawns work that may outlive its request. It keeps the level, tenant and cohort, and has no deadline.
///
/// For a task that the request waits for, keep the deadline too: `tokio::spawn(context.scope(work))`.
#[track_caller]
pub fn spawn<F: Future<Output: Send> + Send + 'static>(work: F) -> JoinHandle<F::Output> {
    match Context::current() {
        Some(context) => tokio::spawn(context.with_deadline(None).scope(work)),
        None => tokio::spawn(work),
    }
}

use std::time::Duration;

use jettison_core::client::{self, JobCall, Step};
use jettison_core::{Level, Refusal};
use parking_lot::Mutex;

use super::Trail;
use crate::{Context, clock};

/// A batch of calls with one deadline for them all.
///
/// Its calls start at `sheddable_plus`, slow down to what the destination accepts, and rise in level as far
/// as the ceiling if the job would otherwise be late. Share it between tasks to make several calls at once.
///
/// ```
/// # use std::time::Duration;
/// # async fn upload(row: u32) {}
/// # async fn export() -> Result<(), jettison::Refusal> {
/// let job = jettison::Job::new(5000, Duration::from_secs(3600), jettison::Level::Critical);
/// for row in 0..5000 {
///     job.call(|| upload(row)).await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Job {
    plan: Mutex<client::Job>,
    /// Calls wait for their turn in line, so that only one of them needs a timer.
    line: tokio::sync::Mutex<()>,
}

impl Job {
    /// A job that has about `calls` calls to make `within` this time, at levels up to `ceiling`.
    pub fn new(calls: u64, within: Duration, ceiling: Level) -> Self {
        let now = clock::now();
        Self {
            plan: Mutex::new(client::Job::new(now, now + within, calls, ceiling)),
            line: Default::default(),
        }
    }

    /// The level at which its calls now go.
    pub fn level(&self) -> Level {
        self.plan.lock().level()
    }

    /// Runs `step`, which calls through a [`ClientLayer`](super::ClientLayer), when the pace allows.
    ///
    /// It is run again for as long as its calls are refused, and a few times if they fail, but never once a
    /// call that is not idempotent may have done work. The output is that of its last run, so check it. The
    /// error means that the job's deadline has passed.
    pub async fn call<F: Future>(&self, mut step: impl FnMut() -> F) -> Result<F::Output, Refusal> {
        let mut history = Step::default();
        loop {
            let call = self.turn(&history).await?;
            // With the job's deadline, a call would wait in the server's queue instead of being refused.
            let mut context =
                Context::current().unwrap_or_default().with_level(call.level).with_deadline(None);
            context.trail = Trail { in_job: true, ..Trail::default() };
            let stepping =
                async { (step().await, Context::read(|context| context.trail).unwrap_or_default()) };
            let (output, trail) = context.scope(stepping).await;
            let mut plan = self.plan.lock();
            if !plan.end(clock::now(), call, &mut history, trail.gave_up) {
                return Ok(output);
            }
            if trail.changed {
                plan.skip();
                return Ok(output);
            }
        }
    }

    async fn turn(&self, step: &Step) -> Result<JobCall, Refusal> {
        // A step that was told to wait does so out of line, so that the others go on.
        let rest = || self.plan.lock().rest(clock::now(), step);
        while let Some(pause) = rest() {
            tokio::time::sleep(pause.min(client::Job::LONGEST_SLEEP)).await;
        }
        let _first_in_line = self.line.lock().await;
        loop {
            let pause = match self.plan.lock().begin(clock::now()) {
                Err(Refusal { retry_after: Some(pause), .. }) => pause,
                decided => return decided,
            };
            tokio::time::sleep(pause.min(client::Job::LONGEST_SLEEP)).await;
        }
    }
}

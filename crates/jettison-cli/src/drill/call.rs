//! One stream's requests, and what their answers mean.

use std::error::Error;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use http_body_util::BodyExt;
use jettison::{Reason, wire};
use jettison_sim::{Ending, Scenario, Stream};
use tokio::time::{Instant, sleep, timeout_at};

use super::traffic::Target;
use crate::proxy::{Failure, Outbound};
use crate::scenarios::method_of;

/// How a task ended, and if it was not served, why.
pub struct Outcome {
    pub ending: Ending,
    pub cause: Option<String>,
}

impl Outcome {
    const SERVED: Self = Self { ending: Ending::Served, cause: None };

    pub fn lost(ending: Ending, cause: impl Into<String>) -> Self {
        Self { ending, cause: Some(cause.into()) }
    }
}

/// Makes one stream's tasks.
pub struct Caller {
    server: Rc<Outbound>,
    method: Method,
    path: Uri,
    headers: HeaderMap,
    body: Bytes,
    timeout: Duration,
    tells_deadline: bool,
    calls: u32,
    retries: u32,
}

impl Caller {
    pub fn new(
        server: Rc<Outbound>,
        target: &Target,
        scenario: &Scenario,
        stream: &Stream,
    ) -> anyhow::Result<Self> {
        let path = match scenario.path_of(stream).filter(|path| path.starts_with('/')) {
            Some(path) => path.parse().with_context(|| format!("a stream's path, {path:?}"))?,
            None => target.url.clone(),
        };
        let mut headers = target.headers.clone();
        let agent = HeaderValue::from_static("jettison-drill");
        headers.entry(http::header::USER_AGENT).or_insert(agent);
        if stream.label.is_some() {
            wire::write_level(&mut headers, stream.level);
        }
        if !stream.tenant.is_empty() {
            let name = HeaderValue::from_bytes(stream.tenant.as_bytes());
            headers.insert(wire::TENANT, name.with_context(|| format!("tenant {:?}", stream.tenant))?);
        }
        Ok(Self {
            server,
            method: method_of(stream)?,
            path,
            headers,
            body: target.body.clone(),
            timeout: Duration::from_secs_f64(stream.timeout_ms / 1e3),
            tells_deadline: stream.deadline,
            calls: stream.calls,
            retries: stream.retries,
        })
    }

    /// The first attempt's time runs from when the task was due, however late it starts.
    pub async fn task(&self, due: Instant, cohort: u64) -> Outcome {
        let mut outcome = self.attempt(due + self.timeout, cohort).await;
        for _ in 0..self.retries {
            if outcome.ending == Ending::Served {
                break;
            }
            sleep(Duration::from_secs_f64(Stream::RETRY_PAUSE)).await;
            outcome = self.attempt(Instant::now() + self.timeout, cohort).await;
        }
        outcome
    }

    async fn attempt(&self, deadline: Instant, cohort: u64) -> Outcome {
        let calls = async {
            for _ in 0..self.calls {
                self.call(deadline, cohort).await?;
            }
            Ok(())
        };
        match timeout_at(deadline, calls).await {
            Ok(Ok(())) => Outcome::SERVED,
            Ok(Err(outcome)) => outcome,
            Err(_) => Outcome::lost(Ending::TimedOut, "no answer in time"),
        }
    }

    async fn call(&self, deadline: Instant, cohort: u64) -> Result<(), Outcome> {
        let mut request = Request::new(self.body.clone().into());
        (*request.method_mut(), *request.uri_mut()) = (self.method.clone(), self.path.clone());
        let headers = request.headers_mut();
        headers.clone_from(&self.headers);
        if self.tells_deadline {
            wire::shorten_timeouts(headers, deadline.saturating_duration_since(Instant::now()));
        }
        if self.calls > 1 {
            headers.insert(wire::COHORT, cohort.into());
        }
        let (head, mut body) = self.server.send(request).await.map_err(failed)?.into_parts();
        while let Some(frame) = body.frame().await {
            frame.map_err(|_| Outcome::lost(Ending::Failed, "the answer broke off"))?;
        }
        // A fallback is a refusal whatever its status.
        if let Some(reason) = head.headers.get(wire::REFUSED).or(head.headers.get(wire::FALLBACK)) {
            let reason = Reason::ALL.into_iter().find(|known| reason == known.name());
            let reason = reason.unwrap_or(Reason::Overload);
            return Err(Outcome::lost(reason.into(), format!("refused ({reason})")));
        }
        if head.status.is_client_error() || head.status.is_server_error() {
            return Err(Outcome::lost(Ending::Failed, format!("HTTP {}", head.status.as_u16())));
        }
        Ok(())
    }
}

fn failed(failure: Failure) -> Outcome {
    let cause = match failure {
        Failure::Unreachable(error) => format!("cannot connect: {error}"),
        Failure::Broken(error) => {
            format!("no valid answer: {}", error.source().unwrap_or(&*error as &dyn Error))
        }
        other => format!("{other:?}"),
    };
    Outcome::lost(Ending::Failed, cause)
}

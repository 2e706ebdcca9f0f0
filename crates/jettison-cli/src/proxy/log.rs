//! Structured logs on standard error. Requests are never logged, so neither are their secrets.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;

const QUIET_PERIOD: Duration = Duration::from_secs(10);

/// Logs text to a terminal, and otherwise one JSON object a line.
pub fn start() -> anyhow::Result<()> {
    let level = match std::env::var("JETTISON_LOG") {
        Ok(level) => level.parse().context("JETTISON_LOG is not a log level")?,
        Err(_) => LevelFilter::INFO,
    };
    let logger = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(level)
        .with_target(false)
        // Otherwise a closed standard error would panic the thread that logs.
        .log_internal_errors(false);
    if std::io::stderr().is_terminal() {
        logger.init();
    } else {
        logger.json().flatten_event(true).init();
    }
    Ok(())
}

/// Lets one event through in each quiet period.
pub struct Damper(Mutex<(Option<Instant>, u64)>);

impl Damper {
    pub const fn new() -> Self {
        Self(Mutex::new((None, 0)))
    }

    /// If this event should be logged, how many were left out before it.
    pub fn pass(&self, now: Instant) -> Option<u64> {
        let (last, suppressed) = &mut *self.0.lock();
        if last.is_some_and(|last| now < last + QUIET_PERIOD) {
            *suppressed += 1;
            return None;
        }
        *last = Some(now);
        Some(std::mem::take(suppressed))
    }
}

/// Logs an event that traffic can cause, at most once in each quiet period.
macro_rules! rarely {
    ($level:ident, $($event:tt)+) => {{
        static DAMPER: $crate::proxy::log::Damper = $crate::proxy::log::Damper::new();
        if let Some(suppressed) = DAMPER.pass(std::time::Instant::now()) {
            tracing::$level!(suppressed, $($event)+);
        }
    }};
}
pub(crate) use rarely;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_one_line_a_period_with_a_count() {
        let (damper, start) = (Damper::new(), Instant::now());
        let passed: Vec<_> = (0..25).filter_map(|s| damper.pass(start + Duration::from_secs(s))).collect();
        assert_eq!(passed, [0, 9, 9]);
    }
}

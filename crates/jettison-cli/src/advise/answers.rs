//! The answers, which read the same from a flag and from the terminal.

use anyhow::{Context, bail, ensure};
use jettison::policy::parse_duration;
use serde::Serialize;

pub fn yes_or_no(text: &str) -> anyhow::Result<bool> {
    match text.trim().to_lowercase().as_str() {
        "y" | "yes" | "true" => Ok(true),
        "n" | "no" | "false" => Ok(false),
        _ => bail!("expected yes or no"),
    }
}

/// Seconds, or `None` for an overload with no end in sight.
#[derive(Clone, Copy, Debug)]
pub struct Lasts(pub Option<f64>);

impl Lasts {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let text = text.trim();
        if ["forever", "always", "sustained"].contains(&text.to_lowercase().as_str()) {
            return Ok(Self(None));
        }
        let span = parse_duration(text)
            .ok()
            .context("expected a time with its unit, such as 3s or 2h, or forever")?;
        ensure!(span.as_millis() > 0, "expected at least 1ms");
        Ok(Self(Some(span.as_secs_f64())))
    }
}

/// What one of the user's buffers does when it is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FullPolicy {
    Block,
    Fail,
    DropNewest,
    DropOldest,
    Sample,
    Shed,
    Unbounded,
    DontKnow,
}

impl FullPolicy {
    pub const CHOICES: &str = "block, fail, drop-newest, drop-oldest, sample, shed, unbounded or don't know";

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        Ok(match text.to_lowercase().replace(|c: char| !c.is_alphabetic(), "").as_str() {
            "block" => Self::Block,
            "fail" | "reject" => Self::Fail,
            "dropnewest" => Self::DropNewest,
            "dropoldest" => Self::DropOldest,
            "sample" => Self::Sample,
            "shed" => Self::Shed,
            "unbounded" => Self::Unbounded,
            "dontknow" | "idontknow" | "unknown" => Self::DontKnow,
            _ => bail!("expected {}", Self::CHOICES),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub name: String,
    pub when_full: FullPolicy,
}

/// One value of `--buffer`, which is `None` for "none".
#[derive(Clone, Debug)]
pub struct Listed(pub Option<Buffer>);

impl Listed {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        if text.eq_ignore_ascii_case("none") {
            return Ok(Self(None));
        }
        let (name, policy) = text.rsplit_once('=').unwrap_or(("the buffer", text));
        Ok(Self(Some(Buffer { name: name.trim().into(), when_full: FullPolicy::parse(policy)? })))
    }
}

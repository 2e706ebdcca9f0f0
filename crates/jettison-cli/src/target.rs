//! A server that a command was pointed at, and the headers to send it.

use anyhow::{Context, ensure};
use http::{HeaderMap, HeaderName, Uri};

/// The scheme, host and port of `url`.
pub fn origin(url: &Uri) -> anyhow::Result<String> {
    let authority = url.authority().context("the URL has no host")?;
    ensure!(!authority.as_str().contains('@'), "give credentials with --header, not in the URL");
    Ok(format!("{}://{authority}", url.scheme_str().unwrap_or("http")))
}

/// Reads the values of `--header`. No error repeats one, since it may be a secret.
pub fn headers(lines: &[String]) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for line in lines {
        let (name, value) = line.split_once(':').context("--header needs the form \"name: value\"")?;
        let name = HeaderName::try_from(name.trim()).context("--header")?;
        headers.append(&name, value.trim().parse().with_context(|| format!("--header {name}"))?);
    }
    Ok(headers)
}

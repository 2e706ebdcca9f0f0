//! Reads a [`Policy`] from TOML, and reports every mistake with its place.
//!
//! In a string, `${NAME}` stands for an environment variable, `${NAME:-text}` gives it a default, and `$${`
//! is a literal `${`. No error repeats a value.
//!
//! ```
//! let policy = jettison::policy_file::parse("[limit]\nfixed = 20")?;
//! assert_eq!(policy.limit.max, 20);
//!
//! let error = jettison::policy_file::parse("[limit]\nfixd = 20").unwrap_err();
//! assert_eq!(error.to_string(), "policy:2:1: limit.fixd: unknown key; did you mean `fixed`?");
//! # Ok::<(), jettison::policy_file::LoadError>(())
//! ```

mod document;
mod environment;
mod error;
mod explain;
mod reader;
mod schema;
#[cfg(test)]
mod tests;

use std::path::Path;

use jettison_core::Policy;
use jettison_core::policy::Mistake;

pub use self::error::{LoadError, Problem};
pub use self::schema::json_schema;

/// Reads and validates the file at `path`. Paths in it are relative to its folder.
pub fn load(path: impl AsRef<Path>) -> Result<Policy, LoadError> {
    load_with(path, |_| Vec::new())
}

/// As [`load`], with checks of your own, whose mistakes are reported at their lines too.
pub fn load_with(
    path: impl AsRef<Path>,
    check: impl FnOnce(&Policy) -> Vec<Mistake>,
) -> Result<Policy, LoadError> {
    let path = path.as_ref();
    let origin = path.display().to_string();
    let text = std::fs::read_to_string(path).map_err(|error| LoadError::unreadable(&origin, &error))?;
    let folder = path.parent().unwrap_or(Path::new(""));
    reader::read(&text, &variable, |policy| {
        let identity = policy.tls.iter_mut().flat_map(|tls| [&mut tls.cert, &mut tls.key]);
        for file in identity.chain(&mut policy.upstream_tls.ca).chain(&mut policy.fleet.ca) {
            *file = folder.join(&file);
        }
        check(policy)
    })
    .map_err(|problems| LoadError::new(&origin, &text, problems))
}

/// Reads and validates `text`. Paths in it are left as they are.
pub fn parse(text: &str) -> Result<Policy, LoadError> {
    reader::read(text, &variable, |_| Vec::new()).map_err(|problems| LoadError::new("policy", text, problems))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

//! A path gets the lower of the levels that a strict server and a lenient one would serve it at.

use std::sync::LazyLock;

use http::{HeaderMap, Method, Uri};
use jettison::Level;
use jettison::routes::Routes;
use percent_encoding::percent_decode_str;

use crate::Target;

pub const TARGET: Target = Target {
    name: "paths",
    words: &[
        "/pay", "/reports", "/healthz", "pay", "reports", "/7", "/", "/..", "..", ".", "%2e", "%2E%2e",
        "%2f", "%5C", "\\", ";", "%3b", "%70ay", "%25", "%", "%00", "?", "#", "é",
    ],
    properties,
};

static ROUTES: LazyLock<Routes> = LazyLock::new(|| {
    let text = "routes = [{ path = '/pay/{*rest}', criticality = 'critical_plus' },
                          { path = '/pay/{id}/reports', criticality = 'sheddable_plus' },
                          { path = '/reports/{*rest}', criticality = 'sheddable' }]";
    Routes::new(&jettison::policy_file::parse(text).expect("the policy is valid"))
});

fn properties(input: &[u8]) -> bool {
    let Ok(uri) = Uri::try_from([b"http://service/", input].concat()) else { return false };
    let (path, found) = (uri.path(), ROUTES.find(&Method::GET, &uri, &HeaderMap::new()));
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let strict = level_of(path.split('/').map(decoded).collect());
    let whole = decoded(path).replace('\\', "/");
    let names = whole.split('/').map(|name| name.split_once(';').map_or(name, |(name, _)| name));
    let lenient = level_of(names.filter(|name| !name.is_empty()).map(String::from).collect());
    assert_eq!(found.route.level, strict.min(lenient));
    assert_eq!(found.health, is_health_path(path));
    found.route.index.is_some()
}

fn is_health_path(path: &str) -> bool {
    let path = path.strip_suffix('/').unwrap_or(path);
    jettison::Policy::default().health_paths.iter().any(|health| health == path)
}

/// Dots are resolved by rewriting, where the router keeps a stack.
fn level_of(mut segments: Vec<String>) -> Level {
    segments.retain(|segment| segment != ".");
    while let Some(at) = segments.iter().position(|segment| segment == "..") {
        segments.drain(at.saturating_sub(1)..=at);
    }
    match segments.iter().map(String::as_str).filter(|segment| !segment.is_empty()).collect::<Vec<_>>()[..] {
        ["pay", _, "reports"] => Level::SheddablePlus,
        ["pay", ..] => Level::CriticalPlus,
        ["reports", ..] => Level::Sheddable,
        _ => Level::Critical,
    }
}

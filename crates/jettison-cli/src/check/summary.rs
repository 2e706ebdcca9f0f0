//! What a valid file will do, in tables.

use jettison::policy::{Dependency, Policy, Route};

use super::buffers;

pub fn of(policy: &Policy) -> String {
    let unmatched = ["anything else".into(), policy.default_level().to_string(), String::new()];
    let routes = policy.routes.iter().map(|route| {
        [route.to_string().escape_debug().to_string(), policy.level_of(route).to_string(), settings(route)]
    });
    let routes = table(["Route", "Level", "Settings"], routes.chain([unmatched]));
    let buffers = table(["Buffer", "Bound", "When full"], buffers::of(policy));
    let notes: String = notes(policy).map(|note| format!("note: {note}\n")).collect();
    let mut text = format!("{notes}\n{routes}\n{buffers}");
    if !policy.dependencies.is_empty() {
        text += "\n";
        text += &table(["Dependency", "Calls go", "Settings"], policy.dependencies.iter().map(dependency));
    }
    text
}

fn dependency(dependency: &Dependency) -> [String; 3] {
    let calls = dependency.calls();
    let settings = [
        Some(format!("timeout {:?}", calls.timeout)),
        Some(format!("attempts {}", calls.attempts)),
        Some(format!("in flight {}", calls.max_in_flight)),
        dependency.own.then(|| "told the tenant".into()),
        dependency.fallback.as_ref().map(|fallback| format!("fallback {}", fallback.status)),
    ];
    let path = format!("{} to {}", dependency.listen, dependency.upstream);
    [dependency.name.escape_debug().to_string(), path, listed(settings)]
}

fn listed(settings: impl IntoIterator<Item = Option<String>>) -> String {
    settings.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn settings(route: &Route) -> String {
    let settings = [
        route.timeout.map(|timeout| format!("timeout {timeout:?}")),
        route.cost.map(|cost| format!("cost {cost:?}")),
        route.supersede_by.as_ref().map(|_| "supersedes".into()),
        route.streaming.map(|_| "the stream is the work".into()),
        route.fallback.as_ref().map(|fallback| format!("fallback {}", fallback.status)),
    ];
    listed(settings)
}

/// Choices that are allowed, but often not meant.
fn notes(policy: &Policy) -> impl Iterator<Item = &'static str> {
    [
        (policy.listen.is_none(), "there is no `listen`, so the proxy will need --listen"),
        (policy.upstream.is_none(), "there is no `upstream`, so the proxy will need --upstream"),
        (policy.shadow, "`shadow` is on, so nothing will be refused"),
        (
            policy.trust.is_empty() && policy.internal_listen.is_none(),
            "no caller is trusted, so a label can lower a request's level but not raise it",
        ),
        (
            policy.admin.is_some_and(|admin| !admin.ip().is_loopback()),
            "`admin` is open to the network and has no authentication; `probes` shows less",
        ),
        (
            policy.dependencies.iter().any(|dependency| !dependency.listen.ip().is_loopback()),
            "a dependency's `listen` is open to the network, and anyone may call through it at any level",
        ),
    ]
    .into_iter()
    .filter_map(|(applies, note)| applies.then_some(note))
}

fn table(heading: [&str; 3], rows: impl IntoIterator<Item = [String; 3]>) -> String {
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows).collect();
    let [first, second] = [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max());
    let (first, second) = (first.unwrap_or(0).min(60), second.unwrap_or(0));
    rows.iter()
        .map(|[a, b, c]| format!("{a:first$}  {b:second$}  {c}").trim_end().to_owned() + "\n")
        .collect()
}

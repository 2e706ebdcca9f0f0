//! No label fails a request or gains a stranger anything, here or at a next hop that trusts this one.

use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use jettison::wire::{self, Timeout};
use jettison::{Context, Id, Level, Peer, Policy, ServerLayer};
use tower::{Layer, ServiceExt};

use crate::{Target, baggage, timeouts};

pub const TARGET: Target = Target {
    name: "labels",
    words: &[
        "\ncriticality:",
        "\ncriticality:Critical-Plus",
        "\nbaggage:",
        "\nbaggage:criticality=",
        "\nrequest-timeout-ms:",
        "\ngrpc-timeout:",
        "\nconnect-timeout-ms:",
        "\nx-envoy-expected-rq-timeout-ms:",
        "\njettison-tenant:",
        "\njettison-cohort:",
        "\njettison-attempt:",
        "\nx-envoy-attempt-count:",
        "\njettison-held-back:",
        "\njettison-degrade:",
        "\njettison-probe:",
        "\nx-forwarded-for:",
        "\nupgrade:",
        "\ncontent-type:application/grpc",
        "\ntraceparent:00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
        "critical_plus",
        "sheddable",
        "batch",
        "0",
        "90000",
        "18446744073709551616",
        "S",
        "10.2.0.1",
        "10.1.0.1",
        "[::1]:80",
        ",",
        ";",
        " ",
        "é",
    ],
    properties,
};

const OURS: &str = "10.2.0.1";
const BALANCER: &str = "10.1.0.1";
const STRANGER: &str = "203.0.113.9";
/// With less time than this, a request may rightly be refused, even on a stalled machine.
const SHORT: Duration = Duration::from_secs(60);

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let text = format!(
        "trust = ['{OURS}']\nproxies = ['{BALANCER}']\nlevels.sheddable_plus.name = 'batch'\n\
         pressure.scheduling_delay = false"
    );
    jettison::policy_file::parse(&text).expect("the policy is valid")
});

fn properties(input: &[u8]) -> bool {
    let sent: HeaderMap = input.split(|&byte| byte == b'\n').filter_map(field).collect();
    let claims = Timeout::ALL.into_iter().flat_map(|header| {
        sent.get_all(header.name()).into_iter().filter_map(move |value| timeouts::meaning(header, value))
    });
    let timeout = claims.min();
    // With none named, each request gets a cohort of its own.
    let cohort = || hop(OURS, &sent).map(|(believed, _)| believed.cohort().map(Id::key));
    let named_cohort = cohort().filter(|&first| cohort() == Some(first)).flatten();
    for caller in [OURS, BALANCER, STRANGER] {
        let hops = hop(caller, &sent).and_then(|first| Some((hop(OURS, &first.1)?.0, first)));
        let Some((next, (first, forwarded))) = hops else {
            assert!(timeout.is_some_and(|timeout| timeout < SHORT), "refused over a label");
            continue;
        };
        let levels: Vec<_> = forwarded.get_all(wire::CRITICALITY).iter().collect();
        assert_eq!(levels, [first.level().name()]);
        baggage::assert_corrected(&sent, &forwarded, first.level());
        assert!(!forwarded.contains_key(wire::DEGRADE) && !forwarded.contains_key(wire::HELD_BACK));
        assert_eq!((next.level(), next.attempt()), (first.level(), first.attempt()));
        assert_eq!(next.tenant().map(Id::to_header_value), first.tenant().map(Id::to_header_value));
        if let (Some(left), Some(timeout)) = (next.time_left(), timeout) {
            assert!(
                left <= timeout.max(Duration::from_millis(1)) || timeout == timeouts::CENTURY,
                "{left:?}"
            );
        }
        if caller == OURS {
            assert_eq!([first.deadline().is_some(), next.deadline().is_some()], [timeout.is_some(); 2]);
            assert!(named_cohort.is_none() || next.cohort().map(Id::key) == named_cohort);
            continue;
        }
        assert!(first.level() <= Level::Critical && first.deadline().is_none());
        assert!(next.deadline().is_none() || sent.contains_key(Timeout::Grpc.name()));
        let cohorts = [&first, &next].map(|context| context.cohort().map(Id::key));
        assert!(named_cohort.is_none() || !cohorts.contains(&named_cohort), "a stranger chose its cohort");
        let tenant = first.tenant().expect("an address is known").to_header_value();
        assert!(
            tenant == caller || (caller == BALANCER && sent.contains_key("x-forwarded-for")),
            "{tenant:?}"
        );
    }
    !sent.is_empty()
}

fn field(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':')?);
    Some((HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(&value[1..]).ok()?))
}

/// What a layer decides, and what a proxy forwards, unless either refuses.
fn hop(caller: &str, headers: &HeaderMap) -> Option<(Context, HeaderMap)> {
    let layer = || ServerLayer::from_policy(&POLICY);
    let context = reach(layer(), caller, headers)?.0.expect("a handler has its request's context");
    Some((context, reach(layer().forwarding(), caller, headers)?.1))
}

fn reach(layer: ServerLayer, caller: &str, headers: &HeaderMap) -> Option<(Option<Context>, HeaderMap)> {
    let mut request = Request::new(String::new());
    request.headers_mut().clone_from(headers);
    request.extensions_mut().insert(Peer::new(caller.parse().expect("it is an address")));
    let service = tower::service_fn(async |request: Request<_>| {
        let mut response = Response::new(String::new());
        response.extensions_mut().insert((Context::current(), request.into_parts().0.headers));
        Ok::<_, Infallible>(response)
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let answer = layer.layer(service).oneshot(request);
    let Ok(mut response) = runtime.expect("a runtime with no threads starts").block_on(answer);
    response.extensions_mut().remove()
}

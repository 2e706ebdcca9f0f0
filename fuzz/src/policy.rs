//! Rates, and the policy files that hold them.

use jettison::policy::Quota;
use jettison::policy_file;
use jettison::routes::Routes;
use jettison_core::{Arrival, Gate, Outcome, Policy, Time, Work};

use crate::Target;

/// A quota that is read admits what it says, and reads the same when written out in full.
pub const RATES: Target = Target {
    name: "rates",
    words: &[
        "0",
        "1",
        "3",
        "20",
        "4294967295",
        "18446744073709551615",
        "/",
        "/s",
        "/min",
        "/10m",
        "/day",
        "s",
        "ms",
        "ns",
        "h",
        "y",
        ".",
        ".5",
        " ",
        "-",
        "+",
        "µ",
        "unlimited",
    ],
    properties: rates,
};

/// A file gives a policy under which requests are served, or mistakes that have a place in it.
pub const FILE: Target = Target {
    name: "policy",
    words: &[
        "proxies=[]",
        "\n[limit]",
        "\n[tenants]",
        "\n[[routes]]",
        "\n[levels.critical]",
        "\n[bulkheads.a]",
        "\n[tenants.named.a]",
        "\nmin=",
        "\nmax=",
        "\nfixed=",
        "\nqueue=",
        "\nquota=",
        "\nfrom=",
        "\npath=",
        "\nhost=",
        "\ntimeout=",
        "\ncost=",
        "\nname=",
        "\nmax_wait=",
        "\nmay_lose=",
        "\nfloor=",
        "\nceiling=",
        "\ntrust=",
        "\nupstream=",
        "\nbulkhead='a'",
        "0",
        "1",
        "4294967295",
        "'5/s'",
        "'1y'",
        "'1ns'",
        "'5%'",
        "'/a/{*b}'",
        "'header:a'",
        "'http://a:1'",
        "'::/0'",
        "'",
        "\"",
        "${",
        ":-",
        "}",
        "{",
        "[",
        "]",
        ",",
        "é",
        "“",
        "\u{feff}",
        "\r",
    ],
    properties: file,
};

const NOW: Time = Time::from_nanos(1 << 60);
const BURST: u32 = 30;

fn rates(input: &[u8]) -> bool {
    let Some(quota) = str::from_utf8(input).ok().and_then(|text| text.parse().ok()) else { return false };
    let (in_full, admitted) = match quota {
        Quota::Unlimited => ("unlimited".into(), BURST),
        Quota::Requests { count, per } => (format!("{count}/{}ns", per.as_nanos()), count.min(BURST)),
        // This work takes no time.
        Quota::Cost { time, per } => {
            (format!("{}ns/{}ns", time.as_nanos(), per.as_nanos()), if time.is_zero() { 0 } else { BURST })
        }
    };
    assert_eq!(in_full.parse(), Ok(quota));
    let policy = policy_file::parse(&format!("proxies = []\ntenants.quota = '{in_full}'"))
        .expect("a file takes any quota");
    assert_eq!(served_at_once(&policy), admitted);
    true
}

fn file(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    match policy_file::parse(&text) {
        Ok(policy) => {
            assert!(policy.validate().is_empty());
            let routes = Routes::new(&policy);
            assert!((0..policy.routes.len()).all(|index| routes.get(index).is_some()));
            assert!(served_at_once(&policy) > 0 || text.contains("quota"), "nothing is served");
            !text.trim().is_empty()
        }
        Err(error) => {
            assert!(!error.problems().is_empty() && !error.to_string().is_empty());
            for span in error.problems().iter().filter_map(|problem| problem.span.clone()) {
                assert!(text.get(span.clone()).is_some(), "{span:?} is no part of the text");
            }
            false
        }
    }
}

fn served_at_once(policy: &Policy) -> u32 {
    let mut gate = Gate::new(policy, 1);
    let serve = |_| match gate.arrive(NOW, &Work::default(), || ()) {
        Arrival::Admitted(permit) => {
            gate.finish(NOW, permit, Outcome::Served);
            1
        }
        _ => 0,
    };
    (0..BURST).map(serve).sum()
}

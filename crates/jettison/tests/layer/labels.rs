use std::time::Duration;

use http::HeaderValue;
use jettison::wire::Timeout;
use jettison::{Context, Level};
use proptest::prelude::*;

use crate::support::*;

const POLICY: &str = r#"
trust = ["10.0.0.0/8"]
proxies = ["10.1.0.0/24"]
levels.sheddable_plus.name = "batch"
routes = [{ path = "/suggest", criticality = "sheddable", timeout = "150ms" }]
"#;
const OURS: &str = "10.2.0.1";
const STRANGER: &str = "203.0.113.9";
const BALANCER: &str = "10.1.0.1";
const TRACE: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

async fn seen(address: &str, path: &str, headers: Headers<'_>) -> Call {
    Harness::new(POLICY).start(request_from(address, path, headers)).await.0
}

async fn forwarded(policy: &str, address: &str, headers: Headers<'_>) -> Call {
    Harness::with_layer(layer(policy).forwarding()).start(request_from(address, "/", headers)).await.0
}

#[tokio::test(start_paused = true)]
async fn the_level_follows_the_trust_rules() {
    let cases: [(&str, &str, Headers<'_>, Level); 11] = [
        (OURS, "/", &[("criticality", "Critical-Plus")], Level::CriticalPlus),
        (OURS, "/", &[("criticality", "BATCH")], Level::SheddablePlus),
        (OURS, "/suggest", &[("criticality", "critical")], Level::Critical),
        (OURS, "/", &[("baggage", "a=b, criticality = sheddable;p=1")], Level::Sheddable),
        (OURS, "/", &[("baggage", "criticality=sheddable"), ("criticality", "critical")], Level::Critical),
        (OURS, "/", &[("criticality", "urgent!")], Level::Critical),
        (STRANGER, "/", &[("criticality", "sheddable")], Level::Sheddable),
        (STRANGER, "/", &[("criticality", "critical"), ("criticality", "critical_plus")], Level::Critical),
        (STRANGER, "/suggest", &[("criticality", "critical")], Level::Sheddable),
        ("127.0.0.1", "/", &[("criticality", "critical_plus")], Level::Critical),
        (BALANCER, "/", &[("criticality", "critical_plus"), ("x-forwarded-for", OURS)], Level::Critical),
    ];
    for (address, path, headers, level) in cases {
        let call = seen(address, path, headers).await;
        assert_eq!(call.header("criticality"), Some(level.name()), "{address} {headers:?}");
        assert_eq!(call.context.as_ref().map(Context::level), Some(level));
    }
    assert_eq!(Context::current(), None);
}

#[tokio::test(start_paused = true)]
async fn an_internal_layer_trusts_callers_with_no_address() {
    let mut harness = Harness::with_layer(layer("").internal());
    let (call, _) = harness.start(request("/", &[("criticality", "critical_plus")])).await;
    assert_eq!(call.header("criticality"), Some("critical_plus"));
}

#[tokio::test(start_paused = true)]
async fn baggage_holds_what_was_decided_and_keeps_its_other_members() {
    let claims = [
        ("baggage", "user=ann;x=1,criticality=critical_plus"),
        ("baggage", "%63riticality=critical_plus, region=eu"),
    ];
    let call = seen(STRANGER, "/", &claims).await;
    assert_eq!(call.header("baggage"), Some("criticality=critical,user=ann;x=1,region=eu"));
}

#[tokio::test(start_paused = true)]
async fn demotions_and_missing_labels_are_counted() {
    let mut harness = Harness::new(POLICY);
    for label in ["critical_plus", "nonsense", "", "critical"] {
        harness.exchange(request_from(STRANGER, "/", &[("criticality", label)]), response(200, &[])).await;
    }
    let counts = harness.snapshot().requests[Level::Critical];
    assert_eq!((counts.demoted, counts.unlabelled), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn every_timeout_holds_what_is_left_of_the_smallest_after_the_wait() {
    let mut harness = Harness::new("trust = ['10.0.0.0/8']\nlimit.fixed = 1");
    let busy = harness.occupy().await;
    let timeouts =
        [("grpc-timeout", "2S"), ("connect-timeout-ms", "1000"), ("x-envoy-expected-rq-timeout-ms", "0")];
    harness.send(request_from(OURS, "/", &timeouts)).await;
    pause(300).await;
    busy.ok().await;

    let call = harness.next_call().await.unwrap();
    for name in ["request-timeout-ms", "connect-timeout-ms", "x-envoy-expected-rq-timeout-ms"] {
        assert_eq!(call.header(name), Some("700"), "{name}");
    }
    assert_eq!(call.header("grpc-timeout"), Some("700000u"));
    assert_eq!(call.context.unwrap().time_left(), Some(Duration::from_millis(700)));
}

#[tokio::test(start_paused = true)]
async fn an_untrusted_deadline_is_passed_on_only_as_grpc_requires() {
    let timeouts = [("request-timeout-ms", "50"), ("grpc-timeout", "80m")];
    let call = seen(STRANGER, "/", &timeouts).await;
    assert_eq!((call.header("request-timeout-ms"), call.header("grpc-timeout")), (None, Some("50000u")));
    assert_eq!(call.context.unwrap().deadline(), None);
    assert_eq!(seen(STRANGER, "/suggest", &timeouts).await.header("request-timeout-ms"), Some("150"));
}

#[tokio::test(start_paused = true)]
async fn a_malformed_or_huge_timeout_fails_nothing() {
    for value in
        ["", "-5", "1.5", "soon", "5 5", "m", "99999999999999999999999999", "99999999999999999999999H"]
    {
        let call = seen(OURS, "/", &[("request-timeout-ms", value), ("grpc-timeout", value)]).await;
        assert!(call.context.unwrap().time_left().is_none_or(|left| left.as_secs() > 1 << 30), "{value}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_tenant_is_a_trusted_name_a_configured_key_or_the_address() {
    let named = ("jettison-tenant", "acme");
    let keyed = "tenants = { from = 'header:x-customer', named.globex = {} }";
    let cases: [(&str, &str, Headers<'_>, &str); 9] = [
        (POLICY, OURS, &[named], "acme"),
        (POLICY, STRANGER, &[named, ("x-forwarded-for", "192.0.2.1")], STRANGER),
        (POLICY, "2001:db8:1:2:3:4:5:6", &[], "2001:db8:1:2::/64"),
        (POLICY, "::ffff:192.0.2.1", &[], "192.0.2.1"),
        (POLICY, BALANCER, &[named, ("x-forwarded-for", "192.0.2.66, 192.0.2.1:443, 10.1.0.2")], "192.0.2.1"),
        (POLICY, BALANCER, &[("x-forwarded-for", "192.0.2.66, junk")], BALANCER),
        (keyed, STRANGER, &[named, ("x-customer", "globex")], "globex"),
        (keyed, STRANGER, &[("x-customer", "")], STRANGER),
        (keyed, STRANGER, &[("x-customer", "unproven")], STRANGER),
    ];
    for (policy, address, headers, tenant) in cases {
        assert_eq!(forwarded(policy, address, headers).await.header("jettison-tenant"), Some(tenant));
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_trusted_caller_chooses_its_cohort() {
    let cohort = |call: Call| call.context.unwrap().cohort().unwrap().to_header_value();
    let both = [("jettison-cohort", "task-1"), ("traceparent", TRACE)];
    assert_eq!(cohort(seen(OURS, "/", &both).await), "task-1");
    assert_eq!(cohort(seen(OURS, "/", &both[1..]).await), TRACE[3..35]);
    assert_ne!(cohort(seen(STRANGER, "/", &both).await), cohort(seen(STRANGER, "/", &both).await));
    assert_eq!(forwarded(POLICY, STRANGER, &both).await.header("jettison-cohort").unwrap().len(), 16);
}

#[tokio::test(start_paused = true)]
async fn attempts_are_read_from_all_three_headers() {
    for claim in
        [("jettison-attempt", "2"), ("grpc-previous-rpc-attempts", "2"), ("x-envoy-attempt-count", "3")]
    {
        assert_eq!(seen(OURS, "/", &[claim]).await.context.unwrap().attempt(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn no_caller_can_ask_for_the_cheap_answer() {
    let call = seen(OURS, "/", &[("jettison-degrade", "1")]).await;
    assert_eq!(call.header("jettison-degrade"), None);
    assert!(!call.context.unwrap().should_degrade());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_written_timeout_reads_back_no_longer_and_barely_shorter(nanos in 1_000_000..u64::MAX >> 12, shift in 0..32_u32) {
        let left = Duration::from_nanos((nanos >> shift).max(1_000_000));
        for timeout in Timeout::ALL {
            let text = timeout.format(left);
            let read = timeout.parse(&text).unwrap();
            prop_assert!(read <= left && left - read <= Duration::from_millis(1).max(left / 10_000));
            prop_assert!(timeout != Timeout::Grpc || text.len() <= 9);
        }
    }

    #[test]
    fn any_text_in_any_label_is_survived(text in "(criticality=|critical_plus|00-|[-,;=% 1-9Hé\\[\\]:.]){0,12}") {
        let names = [
            "criticality", "baggage", "request-timeout-ms", "grpc-timeout", "traceparent", "jettison-tenant",
            "jettison-cohort", "jettison-attempt", "x-forwarded-for", "content-type", "accept",
        ];
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(async {
            for address in [OURS, BALANCER] {
                let mut request = request_from(address, "/", &[]);
                for name in names {
                    request.headers_mut().insert(name, HeaderValue::from_bytes(text.as_bytes()).unwrap());
                }
                assert_eq!(Harness::new(POLICY).exchange(request, response(200, &[])).await.status(), 200);
            }
        });
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_tenant_lines_only_the_last_is_passed_on() {
    let mut harness = Harness::with_layer(layer("").internal().forwarding());
    let lines = [("jettison-tenant", "claimed"), ("jettison-tenant", "appended")];
    let (call, _answer) = harness.start(request("/", &lines)).await;
    assert_eq!(call.header("jettison-tenant"), Some("appended"));
}

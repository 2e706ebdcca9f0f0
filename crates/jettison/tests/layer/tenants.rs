use http::HeaderValue;
use jettison::Id;

use crate::support::*;

const HOME: &str = "192.0.2.1";
/// The SHA-256 of `secret`.
const HASH: &str = "2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b";

/// Sends a request that the service answers with `status` if it gets there, and gives what the caller saw.
async fn send(harness: &mut Harness, address: &str, headers: Headers<'_>, status: u16) -> Answer {
    let answer = harness.send(request_from(address, "/", headers)).await;
    if let Some(call) = harness.next_call().await {
        call.reply(response(status, &[])).await;
    }
    answer.await.unwrap()
}

/// How many of ten requests the service answers with `status`.
async fn reached(harness: &mut Harness, address: &str, headers: Headers<'_>, status: u16) -> u32 {
    let mut reached = 0;
    for _ in 0..10 {
        reached += u32::from(send(harness, address, headers, status).await.status() == status);
    }
    reached
}

#[tokio::test(start_paused = true)]
async fn a_tenant_over_quota_is_told_its_quota_and_when_to_return() {
    let mut harness = Harness::new("proxies = []\ntenants.quota = '2/min'");
    assert_eq!(reached(&mut harness, HOME, &[], 200).await, 2);
    assert_eq!(reached(&mut harness, "192.0.2.2", &[], 200).await, 2);
    let answer = send(&mut harness, HOME, &[], 200).await;
    assert_eq!(answer.status(), 429);
    for (name, value) in [
        ("jettison-refused", "quota"),
        ("retry-after", "31"),
        ("ratelimit", r#""tenant";r=0;t=31"#),
        ("ratelimit-policy", r#""tenant";q=2;w=60"#),
    ] {
        assert_eq!(header(answer.headers(), name), Some(value));
    }
    assert_eq!(header(send(&mut harness, HOME, &[GRPC], 200).await.headers(), "grpc-status"), Some("8"));
    pause(31_000).await;
    assert_eq!(reached(&mut harness, HOME, &[], 200).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_new_key_counts_as_its_address_until_the_service_accepts_it() {
    for name in ["x-api-key", "x-customer"] {
        let mut harness = Harness::new(&format!("[tenants]\nfrom = 'header:{name}'\nquota = '3/day'"));
        assert_eq!(send(&mut harness, HOME, &[(name, "real")], 200).await.status(), 200);
        assert_eq!(send(&mut harness, HOME, &[(name, "made-up")], 302).await.status(), 302);
        assert_eq!(reached(&mut harness, HOME, &[(name, "made-up")], 401).await, 1);
        assert_eq!(reached(&mut harness, HOME, &[(name, "another")], 401).await, 0);
        assert_eq!(reached(&mut harness, HOME, &[(name, "real")], 200).await, 3);
        assert_eq!(reached(&mut harness, "192.0.2.2", &[(name, "real")], 200).await, 0);
    }
}

/// The tenant that the service is told, for a request that it then accepts.
async fn tenant_of(harness: &mut Harness, path: &str, headers: Headers<'_>) -> String {
    let (call, _) = harness.start(request_from(HOME, path, headers)).await;
    let tenant = call.header("jettison-tenant").unwrap().to_owned();
    call.ok().await;
    tenant
}

#[tokio::test(start_paused = true)]
async fn a_key_sent_beside_another_is_not_proven_and_the_next_hop_hears_only_proven_ones() {
    let cases: [(&str, [(&str, Headers<'_>); 2]); 3] = [
        ("header:id", [("/", &[("id", "real"), ("id", "new")]), ("/", &[("id", "new")])]),
        ("cookie:id", [("/", &[("cookie", "id=new; id =real")]), ("/", &[("cookie", "id=new")])]),
        ("query:id", [("/?id=new&%69d=real", &[]), ("/?id=new", &[])]),
    ];
    for (from, [twice, once]) in cases {
        let policy = format!("tenants = {{ from = '{from}', credential = false }}");
        let mut harness = Harness::with_layer(layer(&policy).forwarding());
        for ((path, headers), tenant) in [(twice, HOME), (twice, HOME), (once, HOME), (once, "new")] {
            assert_eq!(tenant_of(&mut harness, path, headers).await, tenant, "{from}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn every_encoding_of_a_key_is_one_tenant() {
    for from in ["query:key", "cookie:key"] {
        let policy = format!("[tenants]\nfrom = '{from}'\nnamed.acme.key_sha256 = ['{HASH}']");
        let mut harness = Harness::with_layer(layer(&policy).forwarding());
        for (path, cookie) in [("/?key=%73ecret", "key=s%65cret"), ("/?k%65y=secret", "key=\"secret\"")] {
            assert_eq!(tenant_of(&mut harness, path, &[("cookie", cookie)]).await, "acme", "{from}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_health_check_or_a_failed_grpc_call_vouches_for_no_key() {
    let mut harness = Harness::new("[tenants]\nfrom = 'header:x-api-key'\nquota = '3/day'");
    let key = ("x-api-key", "made-up");
    harness.exchange(request_from(HOME, "/healthz", &[key]), response(200, &[])).await;
    let (mut body, head) = streamed(&[GRPC]);
    let reading = read_eagerly(harness.exchange(request_from(HOME, "/", &[key, GRPC]), head).await);
    body.send_trailers(grpc_status("16")).await.unwrap();
    drop(body);
    reading.await.unwrap();
    assert_eq!(reached(&mut harness, HOME, &[key], 401).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_named_tenant_and_a_trusted_callers_key_count_at_once() {
    let mut harness = Harness::new(
        "trust = ['10.0.0.1']\n[tenants]\nfrom = 'header:x-customer'\nquota = '1/day'\n\
         named.acme = { quota = '9/day', level_quota = { critical = '4/day' } }",
    );
    assert_eq!(reached(&mut harness, HOME, &[("x-customer", "acme")], 404).await, 4);
    for customer in ["a", "b"] {
        assert_eq!(reached(&mut harness, "10.0.0.1", &[("x-customer", customer)], 404).await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_credential_is_named_by_its_hash_and_stays_in_its_own_header() {
    let policy = format!(
        "[tenants]\nfrom = 'header:authorization'\nquota = '9/day'\nnamed.acme = {{ key_sha256 = ['{HASH}'] }}"
    );
    let mut harness = Harness::with_layer(layer(&policy).forwarding());
    for (credential, tenant) in [
        ("Bearer secret", "acme"),
        ("bearer   secret", "acme"),
        ("Bearer acme", HOME),
        ("Bearer hunter2", HOME),
        ("Bearer hunter2", "key-f52fbd32b2b3b86f"),
    ] {
        let (call, _) = harness.start(request_from(HOME, "/", &[("authorization", credential)])).await;
        assert_eq!(
            (call.header("authorization"), call.header("jettison-tenant")),
            (Some(credential), Some(tenant))
        );
        call.ok().await;
    }
    let shown = format!("{:?} {:?}", harness.snapshot(), harness.layer.policy());
    assert!(!shown.contains("hunter2") && !shown.contains("secret"));
    let error = jettison::policy_file::parse(&policy.replace(HASH, "hunter2")).unwrap_err().to_string();
    assert!(error.contains("sha256sum") && !error.contains("hunter2"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_function_names_the_tenant_and_outlives_a_reload() {
    let layer = layer("proxies = []\ntenants.quota = '2/day'").tenant_from(|_, headers, _| {
        headers.contains_key("x-staff").then(|| Id::from(HeaderValue::from_static("staff")))
    });
    let mut harness = Harness::with_layer(layer);
    assert_eq!(reached(&mut harness, HOME, &[("x-staff", "1")], 401).await, 2);
    harness.layer.reload(&harness.layer.policy());
    assert_eq!(reached(&mut harness, "192.0.2.2", &[("x-staff", "2")], 401).await, 0);
    assert_eq!(reached(&mut harness, HOME, &[], 401).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_route_waits_at_its_groups_ceiling_while_others_pass() {
    let mut harness = Harness::new(
        "limit.fixed = 9\nbulkheads.reports.ceiling = 1\nroutes = [{ path = '/report', bulkhead = 'reports' }]",
    );
    let (first, _) = harness.start(request("/report", &[])).await;
    let _second = harness.get("/report", &[]).await;
    assert!(harness.next_call().await.is_none());
    harness.exchange(request("/other", &[]), response(200, &[])).await;
    let reports = &harness.snapshot().gate.bulkheads[0];
    assert_eq!((reports.name.as_str(), reports.in_flight, reports.waiting), ("routes:reports", 1, 1));
    first.ok().await;
    assert!(harness.next_call().await.is_some());
}

use axum::body::Body;
use jettison::buffer::{self, Bound, WhenFull};
use jettison::{Admin, ClientLayer, Level, Standing};
use tower::{Layer, ServiceExt};

use crate::support::*;

async fn page(admin: &Admin, path: &str) -> (u16, String) {
    let response = admin.clone().oneshot(request(path, &[])).await.unwrap();
    (response.status().as_u16(), text(response).await)
}

async fn overloaded() -> (Admin, Call) {
    let mut harness = Harness::new("limit = { fixed = 1, queue = 0 }");
    let busy = harness.occupy().await;
    harness.get("/", &[("criticality", "sheddable")]).await;
    (Admin::new(&harness.layer), busy)
}

#[tokio::test(start_paused = true)]
async fn ready_follows_draining_and_not_load() {
    let (admin, _busy) = overloaded().await;
    let probes = admin.probes_only();
    assert_eq!(page(&probes, "/ready").await.0, 200);
    admin.set_ready(false);
    assert_eq!(page(&probes, "/ready").await.0, 503);
}

#[tokio::test(start_paused = true)]
async fn status_is_the_snapshot_and_is_kept_off_the_probes_address() {
    let (admin, _busy) = overloaded().await;
    let status: serde_json::Value = serde_json::from_str(&page(&admin, "/status").await.1).unwrap();
    assert_eq!((&status["limit"], &status["in_flight"]), (&1.into(), &1.into()));
    assert_eq!(status["levels"]["sheddable"]["refused"]["overload"], 1);
    assert_eq!(page(&admin.probes_only(), "/status").await.0, 404);
}

#[cfg(feature = "metrics")]
#[tokio::test(start_paused = true)]
async fn metrics_count_refusals_by_level_and_reason() {
    let (admin, _busy) = overloaded().await;
    let (_, metrics) = page(&admin.probes_only(), "/metrics").await;
    for line in [r#"jettison_refused_total{level="sheddable",reason="overload"} 1"#, "jettison_limit 1"] {
        assert!(metrics.lines().any(|other| other == line), "{line} is not in {metrics}");
    }
}

async fn every_page(admin: &Admin) -> String {
    let mut all = String::new();
    for path in ["/", "/status", "/metrics"] {
        all += &page(admin, path).await.1;
    }
    all
}

#[tokio::test(start_paused = true)]
async fn the_verdict_and_the_sample_show_a_refusal_at_once_and_forget_it_with_the_window() {
    let mut harness = Harness::new("limit = { fixed = 1, queue = 0 }\nbudget_window = '10s'");
    let (_admin, _busy) = (Admin::new(&harness.layer), harness.occupy().await);
    harness.send(request_from("10.0.0.7", "/orders/123?token=x", &[])).await;
    let snapshot = harness.snapshot();
    assert_eq!(snapshot.verdict.standing, Standing::Investigate);
    let [refusal] = &snapshot.report.refusal_sample[..] else { panic!("{snapshot:?}") };
    assert_eq!(
        (refusal.route.as_deref(), refusal.tenant.as_deref()),
        (Some("GET /orders/{id}"), Some("10.0.0.7"))
    );

    pause(12_000).await;
    let snapshot = harness.snapshot();
    assert!(snapshot.verdict.idle && snapshot.report.refusal_sample.is_empty(), "{snapshot:?}");
    assert!(snapshot.report.history.len() >= 11, "nobody asked, and yet history was kept");
}

#[tokio::test(start_paused = true)]
async fn unlabelled_routes_are_listed_without_their_values() {
    let mut harness = Harness::new("routes = [{ path = '/pay/{order}', criticality = 'critical_plus' }]");
    let paths =
        ["/pay/abc", "/pay/def", "/reset/qWeRtYuIoPaSdF", "/a;jsessionid=x", "/shop.v1.Cart/AddItemToCart"];
    // A name that lost its place to another is learned after the next look.
    for _ in 0..3 {
        for path in paths {
            harness.exchange(request(path, &[]), response(200, &[])).await;
        }
        harness.exchange(request("/labelled", &[("criticality", "sheddable")]), response(200, &[])).await;
        harness.snapshot();
    }
    let routes = harness.snapshot().report.unlabelled_routes;
    let mut listed: Vec<_> =
        routes.iter().map(|route| (route.name.as_deref().unwrap(), route.requests)).collect();
    listed.sort_unstable();
    let expected = [
        ("GET /pay/{order}", 6),
        ("GET /reset/{id}", 3),
        ("GET /shop.v1.Cart/AddItemToCart", 3),
        ("GET /{id}", 3),
    ];
    assert_eq!((listed, routes[0].level), (expected.into(), Level::CriticalPlus));
}

#[tokio::test(start_paused = true)]
async fn a_credential_is_on_no_page() {
    let mut harness = Harness::new("tenants = { from = 'header:authorization', quota = '20/s' }");
    for _ in 0..100 {
        harness.send(request_from("10.0.0.7", "/", &[("authorization", "Bearer hunter2")])).await;
        if let Some(call) = harness.next_call().await {
            call.ok().await;
        }
    }
    let pages = every_page(&Admin::new(&harness.layer)).await;
    assert!(pages.contains("key-f52fbd32b2b3b86f") && !pages.contains("hunter2"), "{pages}");
}

#[tokio::test(start_paused = true)]
async fn only_a_trusted_caller_is_believed_about_what_it_held_back_and_no_next_hop_hears_it() {
    let mut harness = Harness::new("trust = ['10.0.0.1']");
    for (address, count) in [("10.0.0.1", "7"), ("10.0.0.2", "50"), ("10.0.0.1", "-1")] {
        let (call, _) = harness.start(request_from(address, "/", &[("jettison-held-back", count)])).await;
        assert_eq!(call.header("jettison-held-back"), None);
        call.ok().await;
    }
    assert_eq!(harness.snapshot().report.budgets[Level::Critical].counts.demand(), 3 + 7);
}

#[tokio::test(start_paused = true)]
async fn a_server_sees_the_demand_that_its_callers_throttle_hides() {
    let server = layer("limit = { fixed = 1, queue = 0 }").internal();
    let _busy = server.gate().admit(Default::default()).await.unwrap();
    let nothing = tower::service_fn(|_| async { Ok::<_, std::convert::Infallible>(response(200, &[])) });
    let (client, caller) = (ClientLayer::new(), layer(""));
    caller.watch_client(&client);
    for _ in 0..3_000 {
        let call = request("http://orders/", &[("criticality", "sheddable"), ("request-timeout-ms", "100")]);
        client.layer(server.layer(nothing)).oneshot(call).await.unwrap();
        pause(2).await;
    }
    let counts = server.snapshot().report.totals[Level::Sheddable];
    assert!(counts.shed < 1_000 && (2_000..=3_000).contains(&counts.demand()), "{counts:?}");
    let orders = &caller.snapshot().dependencies[0];
    assert_eq!((&*orders.name, orders.recent.sent + orders.recent.throttled), ("orders", 3_000));
}

#[tokio::test(start_paused = true)]
async fn a_client_with_endless_destinations_has_a_bounded_list() {
    let (server, client) = (layer(""), ClientLayer::new());
    server.watch_client(&client);
    let answer = tower::service_fn(|_| async { Ok::<_, std::convert::Infallible>(response(200, &[])) });
    for host in 0..200 {
        client.layer(answer).oneshot(request(&format!("http://host{host}/"), &[])).await.unwrap();
    }
    let snapshot = server.snapshot();
    assert_eq!((snapshot.dependencies.len(), snapshot.dependencies_unlisted), (64, 136));
}

#[tokio::test(start_paused = true)]
async fn a_watched_buffer_is_shown_while_it_exists_and_is_not_kept_open() {
    let layer = layer("");
    let (sender, receiver) = buffer::builder::<Body>(Bound::Items(2), WhenFull::DropOldest).build().unwrap();
    layer.watch_buffer("queue", &sender);
    (0..3).for_each(|_| sender.try_send(Body::empty()).map_err(drop).unwrap());
    let shown = layer.snapshot().buffers.pop().unwrap();
    assert_eq!((&*shown.name, shown.used, shown.bound), ("queue (2)", 2, 2));
    #[cfg(feature = "metrics")]
    {
        let line =
            r#"jettison_buffer_dropped_total{buffer="queue (2)",level="critical",reason="overload"} 1"#;
        assert!(every_page(&Admin::new(&layer)).await.contains(line));
    }

    drop(sender);
    while receiver.recv().await.is_some() {}
    drop(receiver);
    assert_eq!(layer.snapshot().buffers.len(), 2);
}

#[cfg(feature = "dashboard")]
#[tokio::test(start_paused = true)]
async fn the_dashboard_is_served_where_it_is_nested_and_is_kept_off_the_probes_address() {
    let (admin, _busy) = overloaded().await;
    let app: axum::Router = axum::Router::new().nest_service("/jettison", admin.clone());
    for path in ["/jettison", "/jettison/"] {
        let html = text(app.clone().oneshot(request(path, &[])).await.unwrap()).await;
        assert!(html.contains("<h1>Only agreed work was shed: 100% of sheddable"), "{html}");
    }
    assert_eq!(page(&admin.probes_only(), "/").await.0, 404);
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_judges_and_samples_what_would_have_been_shed_and_loses_nothing() {
    let harness = Harness::new("shadow = true\nlimit.fixed = 1");
    harness.get("/late", &[("request-timeout-ms", "0")]).await;
    assert_eq!(harness.snapshot().verdict.standing, Standing::Healthy);
    for _ in 0..20 {
        harness.get("/", &[]).await;
    }
    let snapshot = harness.snapshot();
    assert!(snapshot.verdict.sentence.contains("critical would have lost"), "{:?}", snapshot.verdict);
    assert_eq!(snapshot.report.totals[Level::Critical].lost(), 0);
    assert!(snapshot.report.refusal_sample.iter().any(|one| one.reason == jettison::Reason::Overload));
}

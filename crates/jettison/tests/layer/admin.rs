use jettison::Admin;
use tower::ServiceExt;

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
    for line in
        [r#"jettison_refused_total{level="sheddable",reason="overload"} 1"#, "jettison_limit 1", "# EOF"]
    {
        assert!(metrics.lines().any(|other| other == line), "{line} is not in {metrics}");
    }
}

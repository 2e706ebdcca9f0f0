use jettison_core::Level;
use jettison_sim::survey::Service;
use jettison_sim::{Figure, Report};

use crate::run;

/// The median limit from second `from` to second `to`.
fn limit(report: &Report, from: f64, to: f64) -> u32 {
    let within = report.limits.iter().filter(|(second, _)| (from..to).contains(second));
    let mut limits: Vec<_> = within.map(|&(_, limit)| limit).collect();
    limits.sort_unstable();
    limits[limits.len() / 2]
}

fn lost(report: &Report) -> u64 {
    Level::ALL.map(|level| report.levels.row(level)).iter().map(|row| row.offered - row.served).sum()
}

#[test]
fn a_sample_of_generated_services_meets_the_targets() {
    let findings: Vec<_> = (0..30).map(|seed| Service::generate(seed).judge()).collect();
    assert!(findings.iter().all(|finding| !finding.collapsed));
    assert!(findings.iter().filter(|finding| !finding.passes()).count() <= 1, "{findings:?}");
}

#[test]
fn a_wrong_first_baseline_does_not_hold_the_limit_down() {
    // In the first, all baselines start far too low. In the second, only best-effort traffic's do.
    for seed in [2125, 2296] {
        let finding = Service::generate(seed).judge();
        assert!(finding.passes(), "{seed}: {finding}");
    }
}

#[test]
fn light_traffic_is_never_refused_in_order_to_measure() {
    let text = "seconds = 900\nworkers = 4\ncost_ms = { a = 20 }
        streams = [{ level = 'sheddable', rate = 30, timeout_ms = 300 }]";
    assert_eq!(lost(&run(text, 1)), 0);
}

#[test]
fn an_hour_of_overload_shows_no_drift() {
    let text = "seconds = 3600\nworkers = 20\ncost_ms = { a = 50 }
        streams = [{ level = 'critical', rate = 200 }, { level = 'sheddable', rate = 800 }]";
    let report = run(text, 1);
    for from in [0.0, 1200.0, 2400.0] {
        assert!((22..=28).contains(&limit(&report, from, from + 1200.0)), "{:?}", report.limits);
    }
    assert!(report.figures[&Figure::Served] >= 99.99 && report.figures[&Figure::Goodput] >= 97.0);
}

#[test]
fn silence_changes_nothing() {
    let text = "seconds = 1000\nworkers = 50\ncost_ms = { a = 100 }
        streams = [{ level = 'critical', rate = [[0, 1000], [100, 0], [900, 1000]] }]";
    let report = run(text, 1);
    assert!(limit(&report, 110.0, 130.0) >= 50);
    assert_eq!(limit(&report, 110.0, 130.0), limit(&report, 880.0, 900.0));
}

#[test]
fn a_rare_quick_reply_does_not_lower_the_limit() {
    // The quick ones share the route: for a moment in every ten seconds the service is twice as fast.
    let steps: String = (1..30).map(|ten| format!(", [{}, 0.5], [{}.05, 1]", ten * 10, ten * 10)).collect();
    let text = format!(
        "seconds = 300\nscore_from = 20\nworkers = 60\nspread = 0.02\nslowdown = [[0, 1]{steps}]\ncost_ms = {{ a = 300 }}
        streams = [{{ level = 'sheddable', rate = 400, timeout_ms = 3000 }}]"
    );
    let report = run(&text, 1);
    assert!(limit(&report, 200.0, 300.0) >= 60 && report.figures[&Figure::Goodput] >= 95.0, "{report:?}");
}

#[test]
fn thousands_in_flight_are_reached_within_seconds() {
    let text = "seconds = 10\ncost_ms = { a = 500 }\nstreams = [{ level = 'critical', rate = 8000, timeout_ms = 10000 }]";
    let report = run(text, 1);
    assert!(limit(&report, 4.0, 5.0) >= 4000, "{:?}", report.limits);
    assert_eq!(lost(&report), 0);
}

#[test]
fn one_limit_covers_routes_that_share_a_pool() {
    let text = "seconds = 60\nscore_from = 10\nworkers = 20\ncost_ms = { a = 20, b = 40, c = 80 }
        streams = [{ level = 'sheddable', path = 'a', rate = 500 }, { level = 'sheddable', path = 'b', rate = 500 },
                   { level = 'sheddable', path = 'c', rate = 500 }]";
    let limit = limit(&run(text, 1), 10.0, 60.0);
    assert!((20..=30).contains(&limit), "{limit}");
}

#[test]
fn the_limit_follows_a_service_that_warms_up() {
    let text = "seconds = 240\nworkers = [[0, 4], [40, 12], [80, 30], [120, 80]]\ncost_ms = { a = 100 }
        streams = [{ level = 'critical', rate = 20 }, { level = 'sheddable', rate = 1000 }]";
    let report = run(text, 1);
    assert!((4..=7).contains(&limit(&report, 10.0, 40.0)), "{:?}", report.limits);
    assert!((80..=120).contains(&limit(&report, 130.0, 240.0)), "{:?}", report.limits);
}

#[test]
fn three_causes_of_doubled_latency_get_three_different_limits() {
    let after = |change: &str| {
        let text = format!(
            "seconds = 80\n{change}\ncost_ms = {{ a = 50 }}
            streams = [{{ level = 'critical', rate = 100 }}, {{ level = 'sheddable', rate = 2000 }}]"
        );
        f64::from(limit(&run(&text, 1), 40.0, 80.0)) / 50.0
    };
    assert!((0.4..0.6).contains(&after("workers = [[0, 40], [20, 20]]")));
    assert!((0.8..1.2).contains(&after("workers = 40\nslowdown = [[0, 1], [20, 2]]")));
    assert!((1.6..2.5).contains(&after("workers = 40\ndelay_ms = [[0, 0], [20, 50]]")));
}

#[test]
fn a_burst_at_twice_capacity_loses_nothing_from_a_cold_start() {
    for (workers, ms) in
        [(2, 1), (2, 300), (8, 40), (20, 1), (100, 2000), (400, 300), (2000, 100), (2000, 500), (2000, 5000)]
    {
        for (seed, spread) in [0.0, 0.5, 1.0].into_iter().enumerate() {
            let rate = 2.0 * f64::from(workers) / f64::from(ms) * 1e3;
            let text = format!(
                "seconds = 3\nworkers = {workers}\nspread = {spread}\ncost_ms = {{ a = {ms} }}
                streams = [{{ level = 'critical', rate = {rate}, deadline = false, timeout_ms = 1e6 }}]"
            );
            assert_eq!(lost(&run(&text, seed as u64)), 0, "{workers} workers of {ms} ms, spread {spread}");
        }
    }
}

#[test]
fn gates_that_start_together_before_one_pool_serve_protected_work() {
    for (gates, workers, ms) in [(2, 16, 20), (4, 32, 40), (4, 40, 300)] {
        let capacity = f64::from(workers) / f64::from(ms) * 1e3;
        let (protected, rest, timeout) = (0.5 * capacity, 2.5 * capacity, 25 * ms.max(40));
        let text = format!(
            "seconds = {}\ngates = {gates}\nworkers = {workers}\ncost_ms = {{ a = {ms} }}
            want = {{ served = 99.5, goodput = 85 }}
            streams = [{{ level = 'critical', rate = {protected}, timeout_ms = {timeout} }},
                       {{ level = 'sheddable', rate = {rest}, timeout_ms = {timeout} }}]",
            20 + ms / 3
        );
        let misses = (0..10).filter(|&seed| !run(&text, seed).missed.is_empty()).count();
        assert!(misses <= 1, "{gates} gates before {workers} workers of {ms} ms: {misses} of 10 missed");
    }
}

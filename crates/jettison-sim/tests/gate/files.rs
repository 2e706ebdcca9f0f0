use jettison_core::{Level, Policy};
use jettison_sim::{Figure, Scenario, simulate};

use crate::{run, scenario};

const SURGE: &str = include_str!("../../../../examples/scenarios/surge.toml");
const FAULTS: &str = include_str!("../../../../examples/scenarios/faults.toml");

#[test]
fn every_example_meets_what_it_wants() {
    for (name, scenario) in
        [SURGE, FAULTS].iter().flat_map(|text| Scenario::parse_all(text, "surge").unwrap())
    {
        let report = simulate(&scenario, Some(&Policy::default()), 1);
        assert_eq!(report.missed, [], "{name}: {:?}", report.figures);
    }
}

#[test]
fn a_seed_repeats_exactly_and_another_does_not() {
    let [first, again, other] = [1, 1, 2].map(|seed| run(SURGE, seed));
    assert_eq!((&first.figures, &first.limits), (&again.figures, &again.limits));
    assert_ne!(first.figures, other.figures);
}

#[test]
fn the_unprotected_service_meets_the_same_traffic_and_fails() {
    let (bare, protected) = (simulate(&scenario(SURGE), None, 1), run(SURGE, 1));
    assert_eq!(bare.levels.row(Level::Critical).offered, protected.levels.row(Level::Critical).offered);
    assert!(bare.figures[&Figure::Served] < 5.0);
    assert!(bare.missed.contains(&Figure::Served));
}

#[test]
fn a_pool_waits_as_queueing_theory_says() {
    // One worker, constant service time, half load: 1 in 100 waits more than about 3.3 service times.
    let text = "seconds = 2000\nworkers = 1\nspread = 0\ncost_ms = { a = 10 }\nstreams = [{ level = 'critical', rate = 50 }]";
    let wait = simulate(&scenario(text), None, 1).figures[&Figure::WaitMs];
    assert!((31.0..36.0).contains(&wait), "{wait}");
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    for (from, to, cause) in [
        ("seconds = 60", "secs = 60", "unknown field `secs`"),
        ("seconds = 60", "seconds = 5", "score_from is 10"),
        ("seconds = 60", "seconds = nan", "seconds is NaN"),
        ("workers = 24", "workers = -1", "from 0 to"),
        ("workers = 24", "workers = [[3, 1]]", "second 0"),
        ("workers = 24", "contention = 0.1", "workers is needed"),
        ("[[0, 100], [10, 2000]]", "[[0, 100], [0, 2000]]", "later second"),
        ("rate = 200", "rate = 'many'", "expected a number"),
        ("rate = 200", "rate = 1e9", "the number of calls"),
        ("\"sheddable\"", "\"urgent\"", "unknown level \"urgent\""),
        ("path = \"/checkout\"", "path = \"/pay\"", "path \"/pay\""),
    ] {
        let error = Scenario::parse_all(&SURGE.replace(from, to), "bad").unwrap_err().to_string();
        assert!(error.contains(cause), "{to}: {error}");
    }
    assert!(Scenario::parse_all("", "empty").unwrap_err().to_string().contains("missing field `streams`"));
}

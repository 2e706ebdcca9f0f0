//! `jettison simulate` with a user's own files.

use crate::drill::report;
use crate::harness::Folder;

const SERVICE: &str = "seconds = 30\nworkers = 4\ncost_ms = { '/pay' = 20, '/reports/7' = 20 }\n";

#[test]
fn the_policys_routes_names_and_quotas_apply() {
    let folder = Folder::new();
    folder.put(
        "policy.toml",
        "proxies = []\nlevels.sheddable.name = 'bulk'\ntenants.named.acme.quota = '10/s'\n\
         routes = [{ path = '/reports/{id}', criticality = 'bulk' }]",
    );
    let streams = "streams = [{ path = '/reports/7', rate = 600 }, { path = '/pay', rate = 50 }, \
                   { path = '/pay', level = 'critical_plus', tenant = 'acme', rate = 40 }]";
    folder.put("s.toml", &format!("{SERVICE}{streams}"));
    let (_, json, errors) = report(&folder, "simulate s.toml --config policy.toml");
    let (with, without) = (&json["s"]["levels"], &json["s"]["unprotected"]["levels"]);
    assert!(with["sheddable"]["refused"].as_u64() > Some(10_000), "{errors}");
    assert_eq!(with["critical"]["served"], without["critical"]["offered"]);
    assert!(without["critical"]["served"].as_u64() < Some(100));
    assert!((290..=320).contains(&with["critical_plus"]["served"].as_u64().unwrap()));
    assert_eq!(json["s"]["standing"], "expected", "being over quota is no loss");
    let verdict = json["s"]["verdict"].as_str().unwrap();
    assert!(verdict.contains(&format!("no loss: {}.", with["critical_plus"]["excused"])), "{verdict}");
}

#[test]
fn every_row_of_a_spreadsheets_file_is_replayed_at_its_level() {
    let folder = Folder::new();
    let streams = "streams = [{ path = '/pay', rate = 1 }, { path = '/pay', level = 'sheddable', rate = 1 }]";
    folder.put("s.toml", &format!("{SERVICE}score_from = 20\n{streams}"));
    let text = "\u{feff}Time\tCriticality\r\n31.05.2024 18:17:03\tcritical\r\n31.05.2024 18:19:03\tsheddable\r\n\
                31.05.2024 18:17:04\tcritical\r\n";
    std::fs::write(
        folder.0.join("t.csv"),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    )
    .unwrap();
    let (passed, json, errors) = report(&folder, "simulate s.toml --replay t.csv");
    assert!(passed, "{errors}");
    assert_eq!(
        ["critical", "sheddable"].map(|level| json["s"]["levels"][level]["served"].as_u64()),
        [Some(2), Some(1)]
    );
}

#[test]
fn a_replay_needs_no_length_and_shares_its_rows_as_the_rates_say() {
    let folder = Folder::new();
    let streams = "streams = [{ rate = 1 }, { level = 'sheddable', rate = 9 }]";
    folder.put("s.toml", &format!("cost_ms = {{ a = 20 }}\n{streams}"));
    folder.put("t.csv", &(0..1000).map(|second| format!("{second}.5\n")).collect::<String>());
    let (_, json, errors) = report(&folder, "simulate s.toml --replay t.csv");
    let served = ["critical", "sheddable"].map(|level| json["s"]["levels"][level]["served"].as_u64());
    assert!(matches!(served, [Some(few @ 70..130), Some(many)] if few + many == 1000), "{served:?} {errors}");
    assert!(report(&folder, "simulate s.toml").2.contains("seconds is missing"));
}

#[test]
fn a_long_run_cannot_average_away_a_bad_window() {
    let folder = Folder::new();
    let streams =
        "streams = [{ path = '/pay', level = 'sheddable_plus', rate = [[0, 100], [300, 600], [360, 100]] }]";
    folder.put("s.toml", &format!("{}{streams}", SERVICE.replace("30", "900")));
    let is_broken = |window: &str| {
        folder.put("policy.toml", &format!("budget_window = '{window}'"));
        let json = report(&folder, "simulate s.toml --protected --config policy.toml").1;
        json["s"]["budgets"]["sheddable_plus"]["lost_too_much"].as_bool().unwrap()
    };
    assert_eq!([is_broken("1m"), is_broken("10m")], [true, false]);
}

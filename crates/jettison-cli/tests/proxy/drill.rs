//! `jettison drill` against the real proxy and scripted services.

use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::harness::{BINARY, Folder, Message, OK, Proxy, upstream};

/// Runs a command with `--json`, and gives whether it succeeded, its JSON and its errors.
pub fn report(folder: &Folder, words: &str) -> (bool, Value, String) {
    let mut command = Command::new(BINARY);
    let output =
        command.current_dir(&folder.0).args(words.split_whitespace()).arg("--json").output().unwrap();
    let json = serde_json::from_slice(&output.stdout).unwrap_or_default();
    (output.status.success(), json, String::from_utf8(output.stderr).unwrap())
}

fn service(takes_ms: u64, answer: &'static str) -> (SocketAddr, Arc<Mutex<Vec<Message>>>) {
    let seen = Arc::<Mutex<Vec<Message>>>::default();
    let log = seen.clone();
    let address = upstream(move |mut wire| {
        while let Some(request) = wire.try_read() {
            log.lock().unwrap().push(request);
            thread::sleep(Duration::from_millis(takes_ms));
            wire.send(answer);
        }
    });
    (address, seen)
}

#[test]
fn its_counts_equal_the_proxys_level_by_level() {
    let proxy = Proxy::before(service(20, OK).0, "trust = ['127.0.0.1']\nlimit = { fixed = 2, queue = 20 }");
    let words = format!("drill http://{} --rate 400 --duration 1500ms", proxy.address("listen"));
    let (_, drill, errors) = report(&Folder::new(), &words);
    let status = proxy.status();
    for (level, row) in drill["levels"].as_object().expect(&errors) {
        let counted = &status["levels"][level];
        let refused: u64 = counted["refused"].as_object().unwrap().values().filter_map(Value::as_u64).sum();
        assert_eq!(
            [&row["served"], &row["refused"], &row["failed"]],
            [&counted["admitted"], &refused.into(), &0.into()]
        );
        assert!(row["offered"].as_u64() > Some(10), "{level}");
    }
    assert!(drill["levels"]["sheddable"]["refused"].as_u64() > Some(100));
}

#[test]
fn a_broken_budget_fails_it_and_a_wider_one_does_not() {
    let folder = Folder::new();
    let fallback = "HTTP/1.1 200 OK\r\njettison-fallback: overload\r\ncontent-length: 0\r\n\r\n";
    let words = format!("drill http://{} --duration 300ms", service(0, fallback).0);
    let (passed, drill, errors) = report(&folder, &format!("{words} --mix sheddable_plus=1"));
    assert!(!passed && errors.contains("sheddable_plus lost 100% and may lose 50%"), "{errors}");
    assert_eq!(drill["causes"]["refused (overload)"], drill["levels"]["sheddable_plus"]["offered"]);

    folder.put("wide.toml", "levels.sheddable_plus = { name = 'batch', may_lose = '100%' }");
    let (passed, drill, errors) = report(&folder, &format!("{words} --mix batch=1 --config wide.toml"));
    assert!(passed && drill["standing"] == "expected", "{errors}");
}

#[test]
fn it_keeps_to_the_simulators_schedule_while_the_service_is_silent() {
    let (folder, silent) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    folder
        .put("s.toml", "seconds = 0.5\ncost_ms = { a = 1 }\nstreams = [{ level = 'critical', rate = 100 }]");
    let (passed, drill, _) =
        report(&folder, &format!("drill http://{} --scenario s.toml", silent.local_addr().unwrap()));
    let simulated = report(&folder, "simulate s.toml").1;
    assert!(!passed);
    assert_eq!(drill["causes"]["no answer in time"], simulated["s"]["levels"]["critical"]["offered"]);
}

#[test]
fn requests_are_as_the_scenario_and_the_flags_say() {
    let (folder, (address, seen)) = (Folder::new(), service(0, OK));
    folder.put("at.csv", "0\n0.1\n");
    folder.put("body.json", "{}");
    let stream = "level = 'Sheddable', replay = 'at.csv', path = '/a?b', tenant = 'acme', calls = 2, timeout_ms = 20000";
    folder.put("s.toml", &format!("seconds = 1\nstreams = [{{ {stream} }}]"));
    let (_, drill, errors) =
        report(&folder, &format!("drill http://{address} --scenario s.toml --body body.json -H x-key:hush"));
    assert_eq!(drill["levels"]["sheddable"]["served"], 2, "{errors}");
    assert!(!format!("{drill}{errors}").contains("hush"));
    let seen = seen.lock().unwrap();
    assert_eq!(seen.len(), 4);
    for request in seen.iter() {
        assert!(request.head.starts_with("POST /a?b ") && request.body == "{}", "{request:?}");
        let fields = ["criticality", "jettison-tenant", "x-key"].map(|name| request.field(name));
        assert_eq!(fields, [Some("sheddable"), Some("acme"), Some("hush")]);
        assert!(request.field("request-timeout-ms").and(request.field("jettison-cohort")).is_some());
    }
}

#[test]
fn traffic_beyond_its_bounds_is_never_started() {
    let (folder, (address, seen)) = (Folder::new(), service(0, OK));
    folder.put("s.toml", "seconds = 2\nstreams = [{ rate = [[0, 1], [1, 50]], retries = 3 }]");
    for (flags, message) in [
        ("--rate 101 --max-rate 100 --duration 1s", "could send 101 requests in a second"),
        ("--scenario s.toml --max-rate 100", "could send 200 requests"),
        ("--rate 0.01 --duration 2h", "at most an hour"),
        ("--rate inf", "a number above 0"),
        ("--mix urgent=1", "unknown level \"urgent\""),
        ("--html missing/report.html", "cannot write"),
    ] {
        let (passed, _, errors) = report(&folder, &format!("drill http://{address} {flags}"));
        assert!(!passed && errors.contains(message), "{flags}: {errors}");
    }
    assert!(seen.lock().unwrap().is_empty());
}

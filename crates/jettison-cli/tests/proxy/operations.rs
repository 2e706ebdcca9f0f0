use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::process::Signal;

use crate::harness::{BINARY, Manual, OK, Proxy, Wire, eventually, mirror};

#[test]
fn bad_flags_and_busy_ports_name_their_cause() {
    let running = Proxy::before(mirror(""), "");
    let busy = running.address("listen").to_string();
    let own = TcpListener::bind("127.0.0.1:0").unwrap();
    let upstream = format!("http://{}", own.local_addr().unwrap());
    for (flags, cause) in [
        (["--listen", &busy, "--admin", "127.0.0.1:0"], "in use"),
        (["--listen", "127.0.0.1:0", "--admin", &busy], "(admin)"),
        (["--listen", "127.0.0.1:0", "--trust", "nonsense"], "--trust"),
        (["--listen", "127.0.0.1:0", "--config", "missing.toml"], "missing.toml"),
    ] {
        let output =
            Command::new(BINARY).args(["proxy", "--upstream", &upstream]).args(flags).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(cause), "{message}");
    }
}

#[test]
fn the_probes_address_shows_nothing_else() {
    let proxy = Proxy::before(mirror(""), "probes = '127.0.0.2:0'");
    let mut probes = Wire::to(proxy.address("probes"));
    assert_eq!(["/ready", "/metrics", "/status"].map(|path| probes.get(path).status()), [200, 200, 404]);
}

#[test]
fn a_swapped_file_is_applied_and_a_bad_one_is_not() {
    let proxy = Proxy::before(mirror("old"), "");
    let mut caller = proxy.connect();
    proxy.rewrite("upstream = 12");
    eventually(|| proxy.logged("reload failed") == 1);
    assert!(caller.get("/").body.starts_with("old"));
    proxy.rewrite(&format!("upstream = 'http://{}'", mirror("new")));
    eventually(|| caller.get("/").body.starts_with("new"));
}

#[test]
fn twenty_reloads_under_load_lose_nothing() {
    let upstreams = [mirror("a"), mirror("b")];
    let proxy = Proxy::before(upstreams[0], "");
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mut caller = proxy.connect();
                for _ in (0..100_000).take_while(|_| !done.load(Ordering::Relaxed)) {
                    assert_eq!(caller.post("order").read().mirrored().body, "order");
                }
            });
        }
        for round in 1..=20 {
            let before = proxy.logged("configuration reloaded");
            proxy.rewrite(&format!("upstream = 'http://{}'", upstreams[round % 2]));
            proxy.signal(Signal::HUP);
            eventually(|| proxy.logged("configuration reloaded") > before);
        }
        done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn the_grace_period_serves_newcomers_while_unready() {
    let proxy = Proxy::before(mirror(""), "[shutdown]\ngrace = '60s'");
    proxy.signal(Signal::TERM);
    eventually(|| Wire::to(proxy.address("admin")).get("/ready").status() == 503);
    let answer = proxy.get("/");
    assert_eq!((answer.status(), answer.field("connection")), (200, Some("close")));
}

#[test]
#[cfg(target_os = "linux")]
fn every_connection_made_during_a_drain_is_answered() {
    let proxy = Proxy::before(mirror(""), "[shutdown]\ngrace = '200ms'");
    let address = proxy.address("listen");
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                for stream in (0..1000).map_while(|_| TcpStream::connect(address).ok()) {
                    assert_eq!(Wire::new(stream).post("order").read().status(), 200);
                }
            });
        }
        proxy.signal(Signal::TERM);
    });
}

#[test]
fn a_drain_closes_idle_connections_and_finishes_open_requests() {
    let (upstream, mut proxy) = Manual::with_proxy("[shutdown]\ngrace = '0s'");
    let (mut idle, mut caller) = (proxy.connect(), proxy.connect());
    caller.post("order");
    let mut service = upstream.accept();
    service.read();
    proxy.signal(Signal::TERM);
    assert!(idle.closes());
    eventually(|| TcpStream::connect(proxy.address("listen")).is_err());
    service.send(OK);
    assert_eq!(caller.read().body, "ok");
    assert!(proxy.process.wait().unwrap().success());
}

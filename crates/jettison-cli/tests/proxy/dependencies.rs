use std::net::SocketAddr;
use std::process::Command;

use crate::harness::{BINARY, Folder, OK, Proxy, Wire, eventually, mirror, upstream};

const TRUST: &str = "trust = ['127.0.0.1']";

fn config(partner: SocketAddr, settings: &str) -> String {
    let entry = format!("name = 'partner'\nlisten = '127.0.0.1:0'\nupstream = 'http://{partner}'");
    format!("upstream = 'http://{partner}'\n[[dependencies]]\n{entry}\n{settings}")
}

#[test]
fn only_an_own_dependency_is_told_the_tenant() {
    let partner = mirror("");
    for (own, tenant) in [(false, None), (true, Some("acme"))] {
        let proxy = Proxy::start(&config(partner, &format!("own = {own}")));
        let fields = "baggage: criticality=sheddable\r\njettison-tenant: acme\r\n";
        let seen = Wire::to(proxy.address("dependencies.partner")).ask("GET /a", fields).read().mirrored();
        assert_eq!((seen.field("criticality"), seen.field("jettison-tenant")), (Some("sheddable"), tenant));
        assert_eq!(seen.field("host"), Some(&*partner.to_string()));
    }
}

#[test]
fn an_open_breaker_stays_open_through_a_reload() {
    let partner = upstream(|mut wire| {
        while wire.try_read().is_some() {
            wire.send("HTTP/1.1 429 Too Many Requests\r\nretry-after: 30\r\ncontent-length: 0\r\n\r\n");
        }
    });
    let proxy = Proxy::start(&config(partner, ""));
    let mut wire = Wire::to(proxy.address("dependencies.partner"));
    eventually(|| wire.get("/").field("jettison-refused") == Some("breaker"));
    proxy.rewrite(&config(partner, "fallback = { body = 'later' }"));
    eventually(|| {
        let answer = wire.get("/");
        assert_ne!(answer.status(), 429, "the partner was called");
        answer.body == "later"
    });
}

#[test]
fn the_second_of_two_proxies_gets_the_time_left() {
    let last = Proxy::before(mirror(""), TRUST);
    let first = Proxy::start(&config(last.address("listen"), ""));
    let mut wire = Wire::to(first.address("dependencies.partner"));
    wire.ask("POST /", "request-timeout-ms: 60000\r\nexpect: 100-continue\r\ncontent-length: 1\r\n");
    assert_eq!(wire.read().status(), 100);
    std::thread::sleep(std::time::Duration::from_millis(100));
    let seen = wire.send("a").read().mirrored();
    let left: u64 = seen.field("request-timeout-ms").unwrap().parse().unwrap();
    assert!((1..=59_900).contains(&left), "{left}");
}

#[test]
fn the_log_names_a_dead_dependency_and_tells_of_its_breaker() {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let proxy = Proxy::start(&config(address, ""));
    let mut wire = Wire::to(proxy.address("dependencies.partner"));
    eventually(|| wire.get("/").field("jettison-refused") == Some("breaker"));
    let revived = std::net::TcpListener::bind(address).unwrap();
    std::thread::spawn(move || {
        let mut wire = Wire::new(revived.accept().unwrap().0);
        while wire.try_read().is_some() {
            wire.send(OK);
        }
    });
    eventually(|| wire.get("/").status() == 200 && proxy.logged("breaker closed") == 1);
    for message in ["a call to a dependency failed", "breaker opened", "breaker closed"] {
        assert_eq!(proxy.fields_logged(message, "dependency"), ["partner"], "{message}");
    }
}

#[test]
fn an_answer_that_is_still_arriving_is_in_flight() {
    let partner = upstream(|mut wire| {
        wire.read();
        wire.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n").closes();
    });
    let proxy = Proxy::start(&config(partner, "max_in_flight = 2"));
    let port = || Wire::to(proxy.address("dependencies.partner"));
    let mut streams = [port(), port()];
    streams.iter_mut().for_each(|wire| assert_eq!(wire.get("/").status(), 200));
    assert_eq!(port().get("/").field("jettison-refused"), Some("breaker"));
    drop(streams);
    eventually(|| port().get("/").status() == 200);
}

#[test]
fn check_lists_dependencies() {
    let folder = Folder::new();
    let file = folder.put("jettison.toml", &config(([127, 0, 0, 1], 81).into(), "timeout = '2s'"));
    let text =
        String::from_utf8(Command::new(BINARY).arg("check").arg(file).output().unwrap().stdout).unwrap();
    assert!(text.contains("partner     127.0.0.1:0 to http://127.0.0.1:81  timeout 2s"), "{text}");
}

fn trace(hops: &[&Proxy]) -> (bool, String) {
    let mut command = Command::new(BINARY);
    command.arg("trace").arg(format!("http://{}/", hops[0].address("listen")));
    hops.iter().for_each(|hop| _ = command.arg("--admin").arg(hop.address("admin").to_string()));
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn trace_names_the_hop_that_drops_the_headers_or_forgot_to_trust() {
    let last = Proxy::before(mirror(""), TRUST);
    let next = last.address("listen");
    let forgetful = upstream(move |mut wire| {
        while wire.try_read().is_some() {
            Wire::to(next).get("/");
            wire.send(OK);
        }
    });
    for (service, trust, loss) in
        [(next, TRUST, None), (forgetful, TRUST, Some("after")), (next, "", Some("at"))]
    {
        let middle = Proxy::before(service, trust);
        let front = Proxy::before(middle.address("listen"), TRUST);
        let (intact, text) = trace(&[&front, &middle, &last]);
        assert_eq!(intact, loss.is_none(), "{text}");
        let expected =
            loss.map_or(" ms left".into(), |word| format!("lost {word} {}", middle.address("admin")));
        assert!(text.contains(&expected), "{text}");
    }
}

#[test]
fn trace_names_the_hop_that_rewrites_the_level_or_starts_the_clock_again() {
    type Relay = fn(&str, u64) -> (&str, u64);
    let cases: [(Relay, _); 4] = [
        (|_, left| ("critical", left), Some("critical in place of its own level")),
        (|level, _| (level, 30_000), Some("a fresh timeout")),
        (|level, _| (level, 2000), Some("a fresh timeout")),
        (|level, left| (level, left.min(2000)), None),
    ];
    let last = Proxy::before(mirror(""), TRUST);
    let next = last.address("listen");
    for (relay, loss) in cases {
        let service = upstream(move |mut wire| {
            while let Some(request) = wire.try_read() {
                let field = |name| request.field(name).unwrap();
                let (level, left) = relay(field("criticality"), field("request-timeout-ms").parse().unwrap());
                let probe = field("jettison-probe");
                let fields = format!(
                    "criticality: {level}\r\nrequest-timeout-ms: {left}\r\njettison-probe: {probe}\r\n"
                );
                Wire::to(next).ask("GET /", &fields).read();
                wire.send(OK);
            }
        });
        let front = Proxy::before(service, TRUST);
        let (intact, text) = trace(&[&front, &last]);
        assert_eq!(intact, loss.is_none(), "{text}");
        let blamed = format!("lost after {}", front.address("admin"));
        assert!(loss.is_none_or(|loss| text.contains(loss) && text.contains(&blamed)), "{text}");
    }
}

use crate::harness::{Manual, OK, Proxy, Wire, eventually, mirror};

#[test]
fn a_request_keeps_its_host_and_loses_its_hop_by_hop_fields() {
    let proxy = Proxy::before(mirror(""), "");
    let fields = "connection: x-hop, criticality, host\r\nx-hop: 1\r\nkeep-alive: 5\r\nproxy-authorization: a\r\n\
                  via: 1.1 edge\r\nx-forwarded-for: 192.0.2.1\r\nx-forwarded-proto: https\r\nx-kept: 1\r\n";
    let seen = proxy.connect().ask("GET /a%20b?c=d", fields).read().mirrored();
    assert!(seen.head.starts_with("GET /a%20b?c=d HTTP/1.1"));
    for name in ["connection", "x-hop", "keep-alive", "proxy-authorization"] {
        assert_eq!(seen.field(name), None, "{name}");
    }
    assert_eq!(seen.field("host"), Some("shop.example"));
    assert_eq!(seen.field("x-kept"), Some("1"));
    assert_eq!(seen.field("criticality"), Some("critical"));
    assert_eq!(seen.field("via"), Some("1.1 edge, 1.1 jettison"));
    assert_eq!(seen.field("x-forwarded-for"), Some("192.0.2.1, 127.0.0.1"));
    assert_eq!(seen.field("x-forwarded-proto"), Some("https"));
}

#[test]
fn a_caller_that_is_not_a_named_proxy_cannot_claim_an_address() {
    let proxy = Proxy::before(mirror(""), "proxies = ['10.0.0.0/8']");
    let seen = proxy
        .connect()
        .ask("GET /", "x-forwarded-for: 192.0.2.1\r\nx-forwarded-host: a\r\n")
        .read()
        .mirrored();
    assert_eq!((seen.field("x-forwarded-for"), seen.field("x-forwarded-host")), (Some("127.0.0.1"), None));
}

#[test]
fn only_the_internal_address_is_trusted() {
    let proxy = Proxy::before(mirror(""), "internal_listen = '127.0.0.2:0'");
    for (key, level) in [("listen", "critical"), ("internal_listen", "critical_plus")] {
        let answer = Wire::to(proxy.address(key)).ask("GET /", "criticality: critical_plus\r\n").read();
        assert_eq!(answer.mirrored().field("criticality"), Some(level));
    }
}

#[test]
fn requests_unfit_to_forward_are_answered_here() {
    let proxy = Proxy::before(mirror(""), "[connections]\nmax_header_bytes = 8192");
    assert_eq!(proxy.connect().send("GET / HTTP/1.1\r\n\r\n").read().status(), 400);
    assert_eq!(proxy.connect().ask("GET /", "host: other\r\n").read().status(), 400);
    assert_eq!(proxy.connect().ask("CONNECT shop.example:443", "").read().status(), 501);
    assert_eq!(proxy.connect().ask("POST /", "transfer-encoding: gzip, chunked\r\n").read().status(), 501);
    assert_eq!(proxy.connect().ask("GET /", &format!("a: {}\r\n", "b".repeat(9000))).read().status(), 431);
    assert_eq!(proxy.connect().send("GET / HTTP/1.0\r\n\r\n").read().status(), 200);
}

#[test]
fn bodies_stream_both_ways_with_trailers() {
    let (upstream, proxy) = Manual::with_proxy("");
    let mut caller = proxy.connect();
    caller
        .ask("POST /", "transfer-encoding: chunked\r\nte: trailers\r\ntrailer: x-sum\r\n")
        .send("3\r\none\r\n");
    let mut service = upstream.accept();
    service.until("one\r\n").unwrap();
    service.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\ntrailer: x-sum\r\n\r\n3\r\ntwo\r\n");
    caller.until("two\r\n").unwrap();
    caller.send("0\r\nx-sum: 1\r\n\r\n");
    assert_eq!(service.until("\r\n\r\n").unwrap(), "0\r\nx-sum: 1\r\n\r\n");
    service.send("0\r\nx-sum: 2\r\n\r\n");
    assert_eq!(caller.until("\r\n\r\n").unwrap(), "0\r\nx-sum: 2\r\n\r\n");
}

#[test]
fn a_response_may_have_many_fields() {
    let (upstream, proxy) = Manual::with_proxy("");
    let mut caller = proxy.connect();
    caller.ask("GET /", "");
    let mut service = upstream.accept();
    service.read();
    service.send(&format!("HTTP/1.1 204 No Content\r\n{}\r\n", "set-cookie: a=b\r\n".repeat(200)));
    assert_eq!(caller.read().head.matches("set-cookie").count(), 200);
}

#[test]
fn a_response_that_breaks_off_does_not_look_whole() {
    let (upstream, proxy) = Manual::with_proxy("");
    let mut caller = proxy.connect();
    caller.ask("GET /", "");
    let mut service = upstream.accept();
    service.read();
    service.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n3\r\none\r\n");
    caller.until("one\r\n").unwrap();
    drop(service);
    assert!(caller.closes());
}

#[test]
fn an_upgrade_becomes_a_tunnel_that_holds_no_slot() {
    let (upstream, proxy) = Manual::with_proxy("");
    let mut caller = proxy.connect();
    caller.ask("GET /", "connection: keep-alive, Upgrade\r\nupgrade: websocket\r\n");
    let mut service = upstream.accept();
    assert_eq!(service.read().field("upgrade"), Some("websocket"));
    service
        .send("HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\nhello\n");
    assert_eq!(caller.read().status(), 101);
    assert_eq!(caller.until("\n").unwrap(), "hello\n");
    caller.send("back\n");
    assert_eq!(service.until("\n").unwrap(), "back\n");
    eventually(|| proxy.status()["in_flight"] == 0);
    drop(caller);
    assert!(service.closes());
}

#[test]
fn an_upgrade_to_http2_is_not_passed_on() {
    let (upstream, proxy) = Manual::with_proxy("");
    let mut caller = proxy.connect();
    caller.ask("GET /", "connection: upgrade\r\nupgrade: h2c\r\n");
    let mut service = upstream.accept();
    assert_eq!(service.read().field("upgrade"), None);
    service.send(OK);
    assert_eq!(caller.read().status(), 200);
}

use crate::harness::{Manual, OK, Proxy, Wire, eventually};

const ONE_SLOT: &str = "[limit]\nmin = 1\nmax = 1";

/// Starts a request and leaves it with the upstream.
fn occupy(upstream: &Manual, proxy: &Proxy, request: &str, fields: &str) -> (Wire, Wire) {
    let mut caller = proxy.connect();
    caller.ask(request, fields);
    let mut service = upstream.accept();
    service.read();
    (caller, service)
}

#[test]
fn a_slot_is_counted_after_its_caller_leaves_until_the_upstream_answers() {
    let (upstream, proxy) = Manual::with_proxy(ONE_SLOT);
    let (caller, mut service) = occupy(&upstream, &proxy, "GET /", "");
    drop(caller);
    let next = proxy.connect().ask("GET /", "request-timeout-ms: 300\r\n").read();
    assert!(next.field("jettison-refused").is_some(), "{next:?}");
    service.send(OK);
    eventually(|| proxy.status()["in_flight"] == 0);
}

#[test]
fn work_that_is_a_stream_is_closed_when_its_caller_leaves() {
    let (upstream, proxy) = Manual::with_proxy("[[routes]]\npath = '/chat'\nstreaming = 'work'");
    let (caller, mut service) = occupy(&upstream, &proxy, "POST /chat", "");
    drop(caller);
    assert!(service.closes());
    eventually(|| proxy.status()["in_flight"] == 0);
}

#[test]
fn a_deadline_interrupts_only_a_safe_request() {
    let (upstream, proxy) = Manual::with_proxy("");
    let (mut writer, mut service) = occupy(&upstream, &proxy, "POST /", "request-timeout-ms: 500\r\n");
    let (mut reader, _service) = occupy(&upstream, &proxy, "GET /", "request-timeout-ms: 600\r\n");
    let late = reader.read();
    assert_eq!((late.status(), late.field("jettison-refused")), (504, None));
    assert_eq!(late.field("jettison-error"), Some("upstream-timeout"));
    service.send(OK);
    assert_eq!(writer.read().status(), 200);
}

#[test]
fn only_an_admitted_request_is_asked_for_its_body() {
    let (upstream, proxy) = Manual::with_proxy(ONE_SLOT);
    let expect = "expect: 100-continue\r\ncontent-length: 3\r\n";
    let mut admitted = proxy.connect();
    assert_eq!(admitted.ask("POST /", expect).read().status(), 100);
    admitted.send("abc");
    let mut service = upstream.accept();
    assert_eq!(service.read().body, "abc");

    let refused = proxy.connect().ask("POST /", &format!("{expect}request-timeout-ms: 0\r\n")).read();
    assert_eq!((refused.status(), refused.field("connection")), (504, Some("close")));
}

#[test]
fn a_refused_upload_hears_its_refusal() {
    let (_upstream, proxy) = Manual::with_proxy("");
    let mut caller = proxy.connect();
    for length in [10, 10, 4_000_000] {
        caller.ask("POST /", &format!("request-timeout-ms: 0\r\ncontent-length: {length}\r\n"));
        assert_eq!(caller.send(&"a".repeat(length)).read().field("jettison-refused"), Some("deadline"));
    }
}

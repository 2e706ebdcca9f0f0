//! An upstream that falls silent. Each test that expects no timeout outwaits another request that gets one.

use crate::harness::{Manual, OK, Proxy, Wire, eventually};

const IMPATIENT: &str = "[connections]\nresponse_timeout = '300ms'";

fn forward(upstream: &Manual, proxy: &Proxy, request: &str, fields: &str) -> (Wire, Wire) {
    let mut caller = proxy.connect();
    caller.ask(request, fields);
    let mut service = upstream.accept();
    service.until("\r\n\r\n");
    (caller, service)
}

fn time_one_out(upstream: &Manual, proxy: &Proxy) {
    let (mut caller, mut service) = forward(upstream, proxy, "POST /hangs", "");
    let answer = caller.read();
    assert_eq!((answer.status(), answer.field("jettison-error")), (504, Some("upstream-timeout")));
    assert!(service.closes());
}

#[test]
fn an_upstream_that_never_answers_gives_back_its_slot() {
    let (upstream, proxy) = Manual::with_proxy(IMPATIENT);
    time_one_out(&upstream, &proxy);
    eventually(|| proxy.status()["in_flight"] == 0);
}

#[test]
fn work_that_stops_in_mid_stream_gives_back_its_slot() {
    let (upstream, proxy) =
        Manual::with_proxy(&format!("{IMPATIENT}\n[[routes]]\npath = '/chat'\nstreaming = 'work'"));
    let (mut caller, mut service) = forward(&upstream, &proxy, "POST /chat", "");
    service.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n");
    caller.read();
    assert!(caller.closes() && service.closes());
    eventually(|| proxy.status()["in_flight"] == 0);
}

#[test]
fn a_later_deadline_and_a_slow_upload_are_awaited() {
    let (upstream, proxy) = Manual::with_proxy(IMPATIENT);
    let (mut poller, mut polled) = forward(&upstream, &proxy, "GET /poll", "request-timeout-ms: 60000\r\n");
    let (mut uploader, mut receiver) = forward(&upstream, &proxy, "POST /", "content-length: 2\r\n");
    (0..2).for_each(|_| time_one_out(&upstream, &proxy));
    uploader.send("a\n");
    receiver.until("\n");
    receiver.send(OK);
    polled.send(OK);
    assert_eq!([poller.read().status(), uploader.read().status()], [200, 200]);
}

#[test]
fn a_body_that_stops_short_is_cut_but_a_stream_may_be_silent() {
    let (upstream, proxy) = Manual::with_proxy(IMPATIENT);
    let (mut watcher, mut watched) = forward(&upstream, &proxy, "GET /watch", "");
    watched.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n");
    watcher.read();
    for _ in 0..2 {
        let (mut caller, mut service) = forward(&upstream, &proxy, "GET /file", "");
        service.send("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf\n");
        caller.until("half\n").unwrap();
        assert!(caller.closes() && service.closes());
    }
    watched.send("5\r\nnews\n\r\n");
    assert!(watcher.until("news\n").is_some());
}

#[test]
fn shadow_mode_cuts_no_request_at_its_deadline() {
    let (upstream, proxy) =
        Manual::with_proxy("shadow = true\n[[routes]]\npath = '/suggest'\ntimeout = '1ms'");
    for (request, fields) in [("GET /suggest", ""), ("GET /", "request-timeout-ms: 1\r\n")] {
        let (mut caller, mut service) = forward(&upstream, &proxy, request, fields);
        std::thread::sleep(std::time::Duration::from_millis(200));
        service.send("HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n");
        assert_eq!(caller.read().status(), 204);
    }
}

use std::io::BufRead;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::TcpSocket;

use crate::harness::{Folder, Manual, OK, Proxy, Wire, eventually, mirror, upstream};

#[tokio::test]
async fn a_dead_upstream_is_a_502_logged_once_and_traffic_resumes() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let proxy = Proxy::before(socket.local_addr().unwrap(), "");
    let mut caller = proxy.connect();
    for _ in 0..20 {
        let answer = caller.get("/");
        assert_eq!((answer.status(), answer.field("jettison-refused")), (502, None));
        assert_eq!(answer.field("jettison-error"), Some("upstream-unreachable"));
    }
    eventually(|| proxy.logged("cannot connect") == 1);
    let upstream = Manual(socket.listen(1).unwrap().into_std().unwrap());
    caller.ask("GET /", "");
    let mut service = upstream.accept();
    service.read();
    service.send(OK);
    assert_eq!(caller.read().status(), 200);
}

/// Answers each connection's first request, and closes on reading its second. Records all bodies.
fn closes_on_reuse() -> (SocketAddr, Arc<Mutex<Vec<String>>>) {
    let seen = Arc::<Mutex<Vec<String>>>::default();
    let record = seen.clone();
    let address = upstream(move |mut wire| {
        record.lock().unwrap().push(wire.read().body);
        let second = wire.send(OK).try_read();
        record.lock().unwrap().extend(second.map(|request| request.body));
    });
    (address, seen)
}

#[test]
fn a_safe_request_survives_a_connection_closed_under_it() {
    let (address, seen) = closes_on_reuse();
    let proxy = Proxy::before(address, "");
    let mut caller = proxy.connect();
    assert_eq!([(); 3].map(|()| caller.get("/").status()), [200; 3]);
    assert_eq!(seen.lock().unwrap().len(), 5);
}

#[test]
fn a_request_that_may_have_had_an_effect_is_never_sent_twice() {
    let (address, seen) = closes_on_reuse();
    let proxy = Proxy::before(address, "");
    let mut caller = proxy.connect();
    let sent: Vec<String> = (0..50).map(|number| number.to_string()).collect();
    let answers: Vec<_> = sent.iter().map(|body| caller.post(body).read()).collect();
    assert!(answers.iter().any(|answer| answer.field("jettison-error") == Some("upstream-failed")));
    assert_eq!(*seen.lock().unwrap(), sent);
}

#[test]
fn an_upstream_that_closes_idle_connections_early_loses_no_request() {
    let patience = Duration::from_millis(100);
    let address = upstream(move |mut wire| {
        wire.read();
        wire.0.get_ref().set_read_timeout(Some(patience)).unwrap();
        while wire.send(OK).0.fill_buf().is_ok_and(|input| !input.is_empty()) {
            wire.read();
        }
    });
    let proxy = Proxy::before(address, "");
    let mut caller = proxy.connect();
    for offset in 0..20 {
        assert_eq!(caller.post("a").read().status(), 200);
        std::thread::sleep(patience + Duration::from_micros(offset * 200) - Duration::from_millis(1));
    }
}

#[test]
fn an_upstream_that_closes_after_each_response_keeps_callers_connected() {
    let address = upstream(|mut wire: Wire| {
        wire.read();
        wire.send("HTTP/1.0 200 OK\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok");
    });
    let proxy = Proxy::before(address, "");
    let mut caller = proxy.connect();
    for _ in 0..20 {
        assert!(caller.post("a").read().head.starts_with("HTTP/1.1 200"));
    }
}

#[test]
fn tls_is_verified_and_certificates_are_reloaded() {
    let folder = Folder::new();
    let issue = || rcgen::generate_simple_self_signed(["service.example".to_owned()]).unwrap();
    let (old, new) = (issue(), issue());
    let (cert, key) =
        (folder.put("cert", &old.cert.pem()), folder.put("key", &old.signing_key.serialize_pem()));
    let back = Proxy::before(mirror(""), &format!("[tls]\ncert = {cert:?}\nkey = {key:?}"));
    let ca = folder.put("ca", &new.cert.pem());
    let front = |protocol: &str, name: &str| {
        Proxy::start(&format!(
            "upstream = 'https://{}'\nupstream_protocol = '{protocol}'\n[upstream_tls]\nca = {ca:?}\nserver_name = '{name}'",
            back.address("listen")
        ))
    };
    let negotiating = front("auto", "service.example");
    assert_eq!(negotiating.get("/").status(), 502);

    folder.put("cert", &new.cert.pem());
    folder.put("key", &new.signing_key.serialize_pem());
    eventually(|| negotiating.get("/").status() == 200);
    let via = |proxy: &Proxy| proxy.connect().post("a").read().mirrored().field("via").unwrap().to_owned();
    assert_eq!(via(&negotiating), "1.1 jettison, 2 jettison");
    assert_eq!(via(&front("http1", "service.example")), "1.1 jettison, 1.1 jettison");
    assert_eq!(front("auto", "other.example").get("/").status(), 502);
}

#[test]
fn certificates_saved_on_windows_are_read() {
    let folder = Folder::new();
    let issued = rcgen::generate_simple_self_signed(["service.example".to_owned()]).unwrap();
    let marked = |pem: String| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let (cert, key) = (folder.put("cert", &marked(issued.cert.pem())), folder.0.join("key"));
    let utf16: Vec<u8> =
        marked(issued.signing_key.serialize_pem()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(&key, utf16).unwrap();
    let back = Proxy::before(mirror(""), &format!("[tls]\ncert = {cert:?}\nkey = {key:?}"));
    let front = Proxy::start(&format!(
        "upstream = 'https://{}'\n[upstream_tls]\nca = {cert:?}\nserver_name = 'service.example'",
        back.address("listen")
    ));
    assert_eq!(front.get("/").status(), 200);
}

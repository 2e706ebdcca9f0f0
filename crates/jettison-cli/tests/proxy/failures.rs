//! What a caller can tell about why it was not served.

use tokio::net::TcpSocket;

use crate::harness::{Manual, Message, OK, Proxy};

fn signs(answer: &Message) -> (u16, Option<&str>, Option<&str>) {
    (answer.status(), answer.field("jettison-refused"), answer.field("jettison-error"))
}

#[test]
fn a_queue_timeout_and_a_failed_connection_can_be_told_apart() {
    let (upstream, proxy) = Manual::with_proxy("[limit]\nfixed = 1\n[levels.critical]\nmax_wait = '50ms'");
    let mut caller = proxy.connect();
    caller.ask("GET /", "");
    let mut service = upstream.accept();
    // One quick answer shows that the route is no stream, so the next call keeps its slot.
    service.read();
    service.send(OK);
    caller.read();
    caller.ask("GET /", "");
    service.read();
    assert_eq!(signs(&proxy.get("/")), (503, Some("overload"), None));

    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let answer = Proxy::before(not_listening.local_addr().unwrap(), "").get("/");
    assert_eq!(signs(&answer), (502, None, Some("upstream-unreachable")));
}

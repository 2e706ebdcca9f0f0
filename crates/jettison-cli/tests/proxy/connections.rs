use std::process::Command;

use crate::harness::{BINARY, Manual, Proxy, mirror};

#[test]
fn the_longest_idle_connection_makes_room() {
    let proxy = Proxy::before(mirror(""), "[connections]\nmax = 3");
    let mut open = [(); 3].map(|()| proxy.connect());
    for index in [1, 0, 2] {
        open[index].get("/");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    assert_eq!(proxy.get("/").status(), 200);
    assert!(open[1].closes());
    assert_eq!(open[2].get("/").status(), 200);
}

#[test]
fn running_out_of_descriptors_is_survived() {
    let mut shell = Command::new("sh");
    // Each worker takes a few descriptors of its own.
    let descriptors = 40 + 5 * std::thread::available_parallelism().unwrap().get();
    shell.args(["-c", &format!("ulimit -n {descriptors}; exec \"$0\" \"$@\""), BINARY]);
    let proxy = Proxy::launch(shell, &format!("upstream = 'http://{}'", mirror("")));
    let _idle: Vec<_> = (0..descriptors + 20).map(|_| proxy.connect()).collect();
    assert_eq!(proxy.get("/").status(), 200);
    assert_eq!(proxy.status()["shadow"], false);
}

#[test]
fn silent_callers_are_closed_but_a_slow_answer_is_awaited() {
    let (upstream, proxy) = Manual::with_proxy("[connections]\nidle_timeout = '1s'");
    let [mut patient, mut silent, mut half_head, mut half_body] = [(); 4].map(|()| proxy.connect());
    patient.ask("GET /", "");
    let mut service = upstream.accept();
    half_head.send("GET / HT");
    half_body.ask("POST /", "content-length: 5\r\n").send("a");
    assert!(silent.closes() && half_head.closes());
    assert_eq!(half_body.read().status(), 400);
    service.read();
    service.send(crate::harness::OK);
    assert_eq!(patient.read().status(), 200);
}

#[test]
fn connections_that_gave_up_their_buffers_lose_no_input() {
    let proxy = Proxy::before(mirror(""), "");
    let _crowd: Vec<_> = (0..520).map(|_| proxy.connect()).collect();
    let mut caller = proxy.connect();
    assert_eq!(caller.post("one").read().mirrored().body, "one");
    caller.send("GET /two HTTP/1.1\r\nhost: a\r\n\r\nGET /three HTTP/1.1\r\nhost: a\r\n\r\nGET /fo");
    assert!(caller.read().body.starts_with("GET /two"));
    assert!(caller.read().body.starts_with("GET /three"));
    assert!(caller.send("ur HTTP/1.1\r\nhost: a\r\n\r\n").read().body.starts_with("GET /four"));
    let large = "a".repeat(8_000_000);
    assert!(caller.post(&large).read().mirrored().body == large);
    assert_eq!(caller.get("/").status(), 200);
}

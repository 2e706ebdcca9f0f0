//! Proxy processes under paced load. The ignored tests measure the figures in `docs/tenants.md`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::servers::*;

const QUOTA: f64 = 100.0;

struct Proxy {
    connection: BufReader<TcpStream>,
    admin: u16,
    _process: Process,
}

struct Sample {
    /// Seconds since the load began.
    at: f64,
    proxy: usize,
    is_served: bool,
    latency: Duration,
}

fn read_head(connection: &mut impl BufRead) -> Vec<String> {
    connection.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

fn start_upstream() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten().map(BufReader::new) {
            std::thread::spawn(move || {
                while !read_head(&mut connection).is_empty() {
                    let _ = connection.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n");
                }
            });
        }
    });
    port
}

fn connect(port: u16) -> BufReader<TcpStream> {
    let connection = TcpStream::connect(("127.0.0.1", port)).unwrap();
    connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    BufReader::new(connection)
}

fn get(connection: &mut BufReader<TcpStream>, path: &str, level: &str) -> (u16, Vec<u8>) {
    let request =
        format!("GET {path} HTTP/1.1\r\nhost: test\r\nx-customer: acme\r\ncriticality: {level}\r\n\r\n");
    connection.get_mut().write_all(request.as_bytes()).unwrap();
    let head = read_head(connection);
    let length =
        head.iter().find_map(|line| line.to_ascii_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap()];
    connection.read_exact(&mut body).unwrap();
    (head[0][9..12].parse().unwrap(), body)
}

fn start_proxies(redis: &Redis, count: usize) -> Vec<Proxy> {
    let upstream = start_upstream();
    let start = |_| {
        let (port, admin) = (free_port(), free_port());
        let file = directory(port).join("jettison.toml");
        let policy = format!(
            "listen = '127.0.0.1:{port}'\nadmin = '127.0.0.1:{admin}'\nupstream = 'http://127.0.0.1:{upstream}'\n\
             fleet.store = '{}'\n[tenants]\nfrom = 'header:x-customer'\nquota = '{QUOTA}/s'",
            redis.url()
        );
        std::fs::write(&file, policy).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_jettison"));
        let _process = Process::start(command.args(["proxy", "--config"]).arg(file), admin);
        eventually("the proxy listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Proxy { connection: connect(port), admin, _process }
    };
    let proxies: Vec<_> = (0..count).map(start).collect();
    all_say(&proxies, "sharing");
    proxies
}

fn all_say(proxies: &[Proxy], state: &str) {
    let status = |proxy: &Proxy| {
        serde_json::from_slice::<serde_json::Value>(&get(&mut connect(proxy.admin), "/status", "").1).unwrap()
    };
    eventually(state, || proxies.iter().all(|proxy| status(proxy)["fleet"]["state"] == state));
}

/// Sends evenly spaced requests, each to the proxy and at the level that `aim` gives for its number. Every
/// one must be served or refused for its quota.
fn load(
    proxies: &mut [Proxy],
    seconds: f64,
    rate: f64,
    aim: impl Fn(usize) -> (usize, &'static str),
) -> Vec<Sample> {
    let start = Instant::now();
    let mut samples = Vec::new();
    while start.elapsed().as_secs_f64() < seconds {
        // After a stall, the requests that were missed are skipped and not sent in a burst.
        let due = (start.elapsed().as_secs_f64() * rate).floor() + 1.0;
        std::thread::sleep(Duration::from_secs_f64(due / rate).saturating_sub(start.elapsed()));
        let ((proxy, level), sent) = (aim(samples.len()), Instant::now());
        let (status, _) = get(&mut proxies[proxy].connection, "/", level);
        assert!(matches!(status, 200 | 429), "{status}");
        samples.push(Sample {
            at: (sent - start).as_secs_f64(),
            proxy,
            is_served: status == 200,
            latency: sent.elapsed(),
        });
    }
    samples
}

/// Four requests in five go to the hot one of eight proxies.
fn skewed(hot: usize) -> impl Fn(usize) -> (usize, &'static str) {
    move |number| (if number % 5 == 0 { (hot + 1 + number / 5 % 7) % 8 } else { hot }, "critical")
}

fn split(number: usize) -> (usize, &'static str) {
    if number.is_multiple_of(6) { (0, "critical") } else { (1, "sheddable") }
}

fn served(samples: &[Sample], counts: impl Fn(&Sample) -> bool) -> f64 {
    samples.iter().filter(|sample| sample.is_served && counts(sample)).count() as f64
}

/// Whether the load kept its pace, and so the fleet its. On a busy machine, a try without that is repeated.
fn was_steady(samples: &[Sample]) -> bool {
    samples.windows(2).all(|pair| pair[1].at - pair[0].at < 0.3)
}

#[test]
fn critical_work_on_one_proxy_comes_before_sheddable_work_on_another() {
    let redis = Redis::start(&[]);
    let mut proxies = start_proxies(&redis, 2);
    eventually("the two share the quota", || {
        let samples = load(&mut proxies, 4.0, 360.0, split);
        assert!(!was_steady(&samples) || samples.iter().all(|sample| sample.is_served || sample.proxy == 1));
        let late = |proxy| served(&samples, |sample| sample.at > 2.0 && sample.proxy == proxy) / 2.0;
        // Alone, the second would serve the whole quota.
        late(0) > 25.0 && (late(0) + late(1) - QUOTA).abs() < 15.0
    });
}

#[test]
fn eight_proxies_share_a_quota_as_traffic_moves_and_fail_nothing_without_the_store() {
    let redis = Redis::start(&[]);
    let mut proxies = start_proxies(&redis, 8);
    // Alone, the hot one would serve the quota and the others as much again.
    let keeps_quota = |proxies: &mut [Proxy], hot| {
        eventually("the fleet keeps to the quota", || {
            let samples = load(proxies, 2.0, 5.0 * QUOTA, skewed(hot));
            let (all, on_hot) = (served(&samples, |_| true), served(&samples, |sample| sample.proxy == hot));
            (all / 2.0 - QUOTA).abs() < 15.0 && on_hot > 0.7 * all
        })
    };
    keeps_quota(&mut proxies, 0);
    keeps_quota(&mut proxies, 5);
    redis.run(&["FLUSHALL"]);
    keeps_quota(&mut proxies, 5);
    redis.process.signal("STOP");
    assert!(served(&load(&mut proxies, 2.0, 5.0 * QUOTA, skewed(5)), |_| true) > 0.0);
    all_say(&proxies, "holding");
    drop(redis);
    assert!(served(&load(&mut proxies, 1.0, 5.0 * QUOTA, skewed(5)), |_| true) > 0.0);
}

#[test]
#[ignore = "takes 55 seconds of a quiet machine"]
fn figures_of_sharing() {
    let redis = Redis::start(&[]);
    let mut proxies = start_proxies(&redis, 8);
    let samples = load(&mut proxies, 13.0, 360.0, split);
    let rates =
        [0, 1].map(|proxy| served(&samples, |sample| sample.at > 3.0 && sample.proxy == proxy) / 10.0);
    let refused = samples.iter().filter(|sample| sample.proxy == 0 && !sample.is_served).count();
    println!("critical and sheddable, a second: {rates:?}; critical refused: {refused}");
    assert_eq!(refused, 0);

    std::thread::sleep(Duration::from_secs(3));
    let samples = load(&mut proxies, 8.0, 0.9 * QUOTA, |number| (number / 90 % 8, "critical"));
    assert!(
        samples.iter().all(|sample| sample.is_served),
        "a tenant within quota is not refused as it moves"
    );

    std::thread::sleep(Duration::from_secs(2));
    let samples =
        load(&mut proxies, 24.0, 5.0 * QUOTA, |number| skewed(if number < 6000 { 0 } else { 5 })(number));
    let window =
        |tenth: u32| served(&samples, |sample| (0.0..10.0).contains(&(sample.at - f64::from(tenth) / 10.0)));
    let (least, most) = (0..140)
        .map(window)
        .fold((f64::MAX, 0.0), |(least, most), count| (count.min(least), count.max(most)));
    println!("served in any 10 s, from the first request: {least} to {most}");
    let shift = samples[6000].at;
    let next_second = |sample: &Sample| (shift..shift + 1.0).contains(&sample.at);
    let on_hot = served(&samples, |sample| next_second(sample) && sample.proxy == 5);
    println!("in the second after the shift: {on_hot} of {} on the new proxy", served(&samples, next_second));
    assert!(least >= 950.0 && most <= 1050.0);
}

#[test]
#[ignore = "takes 35 seconds of a quiet machine"]
fn figures_of_outages() {
    let redis = Redis::start(&[]);
    let mut proxies = start_proxies(&redis, 8);
    load(&mut proxies, 2.0, 5.0 * QUOTA, skewed(5));
    let mut report = |state| {
        let mut samples = load(&mut proxies, 6.0, 5.0 * QUOTA, skewed(5));
        let rate = served(&samples, |_| true) / 6.0;
        samples.retain(|sample| sample.is_served);
        samples.sort_by_key(|sample| sample.latency);
        let [median, tail] = [50, 99].map(|percent| samples[samples.len() * percent / 100].latency);
        println!("store {state}: {rate:.1} served a second, median {median:?}, p99 {tail:?}");
    };
    report("healthy");
    redis.run(&["FLUSHALL"]);
    report("flushed");
    redis.process.signal("STOP");
    report("paused");
    redis.process.signal("CONT");
    report("resumed");
    drop(redis);
    report("killed");
}

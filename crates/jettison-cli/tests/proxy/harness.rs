//! A proxy process, and both ends of a hand-driven HTTP/1 conversation.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_jettison");
pub const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(20);

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition never held");
        thread::sleep(Duration::from_millis(10));
    }
}

pub struct Folder(pub PathBuf);

impl Folder {
    pub fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("proxy-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    /// Replaces the file in one step, by swapping a symlink as Kubernetes does.
    pub fn put(&self, name: &str, text: &str) -> PathBuf {
        let content = self.0.join(format!("version-{}", self.0.read_dir().unwrap().count()));
        std::fs::write(&content, text).unwrap();
        std::os::unix::fs::symlink(content, self.0.join("next")).unwrap();
        std::fs::rename(self.0.join("next"), self.0.join(name)).unwrap();
        self.0.join(name)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

pub struct Proxy {
    pub process: Child,
    folder: Folder,
    log: Arc<Mutex<Vec<Value>>>,
}

impl Proxy {
    pub fn before(upstream: SocketAddr, settings: &str) -> Self {
        Self::start(&format!("upstream = 'http://{upstream}'\n{settings}"))
    }

    pub fn start(config: &str) -> Self {
        Self::launch(Command::new(BINARY), config)
    }

    pub fn launch(mut command: Command, config: &str) -> Self {
        let folder = Folder::new();
        command.args(["proxy", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--config"]);
        let mut process =
            command.arg(folder.put("jettison.toml", config)).stderr(Stdio::piped()).spawn().unwrap();
        let log = Arc::<Mutex<Vec<Value>>>::default();
        let (lines, sink) = (BufReader::new(process.stderr.take().unwrap()).lines(), log.clone());
        thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                sink.lock().unwrap().push(serde_json::from_str(&line).expect(&line));
            }
        });
        let proxy = Self { process, folder, log };
        eventually(|| proxy.logged("started") == 1);
        proxy
    }

    pub fn address(&self, key: &str) -> SocketAddr {
        let log = self.log.lock().unwrap();
        log.iter().find(|line| line["key"] == key).unwrap()["address"].as_str().unwrap().parse().unwrap()
    }

    pub fn logged(&self, start: &str) -> usize {
        self.log
            .lock()
            .unwrap()
            .iter()
            .filter(|line| line["message"].as_str().unwrap().starts_with(start))
            .count()
    }

    /// The field `key` of each line that has this message.
    pub fn fields_logged(&self, message: &str, key: &str) -> Vec<Value> {
        let log = self.log.lock().unwrap();
        log.iter().filter(|line| line["message"] == message).map(|line| line[key].clone()).collect()
    }

    pub fn connect(&self) -> Wire {
        Wire::to(self.address("listen"))
    }

    pub fn get(&self, path: &str) -> Message {
        self.connect().get(path)
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&Wire::to(self.address("admin")).get("/status").body).unwrap()
    }

    pub fn rewrite(&self, config: &str) {
        self.folder.put("jettison.toml", config);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// An upstream whose every step the test takes itself.
pub struct Manual(pub TcpListener);

impl Manual {
    pub fn with_proxy(settings: &str) -> (Self, Proxy) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let proxy = Proxy::before(listener.local_addr().unwrap(), settings);
        (Self(listener), proxy)
    }

    #[track_caller]
    pub fn accept(&self) -> Wire {
        let mut accepted = None;
        eventually(|| {
            accepted = self.0.accept().ok();
            accepted.is_some()
        });
        Wire::new(accepted.unwrap().0)
    }
}

/// An upstream that runs `script` on a thread for each connection.
pub fn upstream(script: impl Fn(Wire) + Clone + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let script = script.clone();
            thread::spawn(move || script(Wire::new(stream)));
        }
    });
    address
}

/// An upstream that answers with the request that it got, after `name`.
pub fn mirror(name: &'static str) -> SocketAddr {
    upstream(move |mut wire| {
        while let Some(Message { head, body }) = wire.try_read() {
            let text = format!("{name}{head}{body}");
            wire.send(&format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{text}", text.len()));
        }
    })
}

#[derive(Debug)]
pub struct Message {
    pub head: String,
    pub body: String,
}

impl Message {
    pub fn status(&self) -> u16 {
        self.head[9..12].parse().unwrap()
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// The request that a `mirror` saw.
    pub fn mirrored(&self) -> Self {
        let (head, body) = self.body.split_once("\r\n\r\n").unwrap();
        Self { head: head.into(), body: body.into() }
    }
}

pub struct Wire(pub BufReader<TcpStream>);

impl Wire {
    pub fn to(address: SocketAddr) -> Self {
        Self::new(TcpStream::connect(address).unwrap())
    }

    pub fn new(stream: TcpStream) -> Self {
        stream.set_nonblocking(false).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn send(&mut self, text: &str) -> &mut Self {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
        self
    }

    pub fn ask(&mut self, method_and_path: &str, fields: &str) -> &mut Self {
        self.send(&format!("{method_and_path} HTTP/1.1\r\nhost: shop.example\r\n{fields}\r\n"))
    }

    pub fn get(&mut self, path: &str) -> Message {
        self.ask(&format!("GET {path}"), "").read()
    }

    pub fn post(&mut self, body: &str) -> &mut Self {
        self.send(&format!(
            "POST / HTTP/1.1\r\nhost: shop.example\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        ))
    }

    /// Reads up to and including `end`.
    pub fn until(&mut self, end: &str) -> Option<String> {
        let mut text = String::new();
        while !text.ends_with(end) {
            self.0.read_line(&mut text).ok().filter(|&count| count > 0)?;
        }
        Some(text)
    }

    /// Reads a head, and the body if it has a length.
    pub fn try_read(&mut self) -> Option<Message> {
        let mut message = Message { head: self.until("\r\n\r\n")?, body: String::new() };
        let length = message.field("content-length").map_or(0, |length| length.parse().unwrap());
        self.0.by_ref().take(length).read_to_string(&mut message.body).ok()?;
        Some(message)
    }

    #[track_caller]
    pub fn read(&mut self) -> Message {
        self.try_read().expect("the connection closed or stayed silent")
    }

    /// Waits for the other end to close, and is false if it sends something or stays open.
    pub fn closes(&mut self) -> bool {
        self.0
            .read(&mut [0])
            .map_or_else(|error| error.kind() == std::io::ErrorKind::ConnectionReset, |n| n == 0)
    }
}

//! The fleet's four keys in Redis or Valkey. The store carries bytes and decides nothing.

use std::time::Duration;

use jettison_core::fleet::{Answer, FORMAT, Post};
use jettison_core::policy::FleetPolicy;
use redis::cluster::ClusterClient;
use redis::{
    Client, ConnectionAddr, ConnectionInfo, ConnectionLike, ErrorKind, FromRedisValue, IntoConnectionInfo,
    RedisResult, TlsCertificates, ToRedisArgs,
};

/// For connecting, which takes several round trips.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(750);
/// For each command. A leader makes two calls in an exchange, and both must fit within the shortest lease.
const TIMEOUT: Duration = Duration::from_millis(400);
/// How long saved usage outlives the fleet.
const SAVED_FOR: Duration = Duration::from_secs(86_400);

/// Posts a report and reads the board. The holder of the lease, or whoever finds it vacant, also collects
/// the reports. Should nobody collect them, only the newest are kept.
const EXCHANGE: &str = "
local lease, reports, board, saved = unpack(KEYS)
local id, ttl, report = unpack(ARGV)
if redis.call('RPUSH', reports, report) > 16384 then redis.call('LPOP', reports) end
redis.call('PEXPIRE', reports, ttl)
local leader, news = redis.call('GET', lease), redis.call('GET', board)
if leader and leader ~= id then return {news, false, false, 0} end
redis.call('SET', lease, id, 'PX', ttl)
local all = redis.call('LRANGE', reports, 0, -1)
redis.call('DEL', reports)
if leader then return {news, all, false, 0} end
return {news, all, redis.call('GET', saved), redis.call('PTTL', saved)}";

/// Writes the board, unless the lease has passed to another instance meanwhile.
const POST: &str = "
local lease, _, board, saved = unpack(KEYS)
local id, ttl, news, saved_ttl, usage = unpack(ARGV)
if redis.call('GET', lease) ~= id then return end
redis.call('PEXPIRE', lease, ttl)
redis.call('SET', board, news, 'PX', ttl)
if usage then redis.call('SET', saved, usage, 'PX', saved_ttl) end";

pub(super) struct Store {
    policy: FleetPolicy,
    /// They share a hash tag, and so one node of a cluster.
    keys: [String; 4],
    connection: Option<Box<dyn ConnectionLike>>,
    /// A cluster's other nodes, through which it can be reached when the configured one is down.
    nodes: Vec<(String, u16)>,
    attempts: usize,
}

impl Store {
    pub(super) fn new(policy: &FleetPolicy) -> Self {
        let keys = ["lease", "reports", "board", "saved"]
            .map(|key| format!("jettison:v{FORMAT}:{{{}}}:{key}", policy.name));
        Self { policy: policy.clone(), keys, connection: None, nodes: Vec::new(), attempts: 0 }
    }

    pub(super) fn exchange(
        &mut self,
        id: u64,
        lease: Duration,
        report: &[u8],
    ) -> RedisResult<Answer<Vec<u8>>> {
        let (board, reports, saved, left_ms): (_, _, Option<Vec<u8>>, i64) =
            self.run(EXCHANGE, (id, lease.as_millis() as u64, report))?;
        let age = SAVED_FOR.saturating_sub(Duration::from_millis(left_ms.max(0) as u64));
        Ok(Answer { board, reports, saved: saved.map(|saved| (saved, age)) })
    }

    pub(super) fn post(&mut self, id: u64, lease: Duration, post: &Post) -> RedisResult<()> {
        self.run(POST, (id, lease.as_millis() as u64, &post.board, SAVED_FOR.as_millis() as u64, &post.saved))
    }

    /// Scripts are sent whole, so a store that has restarted needs no preparation. Any failure drops the
    /// connection, since a late answer would be taken for the next command's.
    fn run<T: FromRedisValue>(&mut self, script: &str, arguments: impl ToRedisArgs) -> RedisResult<T> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.connect()?,
        };
        let answer = redis::cmd("EVAL")
            .arg(script)
            .arg(self.keys.len())
            .arg(&self.keys[..])
            .arg(arguments)
            .query(&mut *connection)?;
        self.connection = Some(connection);
        Ok(answer)
    }

    fn connect(&mut self) -> RedisResult<Box<dyn ConnectionLike>> {
        let node = self.next_node()?;
        if matches!(node.addr(), ConnectionAddr::TcpTls { .. })
            && rustls::crypto::CryptoProvider::get_default().is_none()
        {
            // Without a default, rustls panics in a program that links two providers. Losing a race is fine.
            #[allow(deprecated, reason = "ring is the provider that the proxy uses too")]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        let certificates = self.certificates()?;
        let client = match &certificates {
            Some(certificates) => Client::build_with_tls(node.clone(), certificates.clone())?,
            None => Client::open(node.clone())?,
        };
        let mut connection = client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        match redis::cmd("CLUSTER").arg("NODES").query::<String>(&mut connection) {
            Ok(nodes) => self.nodes = nodes.lines().filter_map(address_of).collect(),
            // The server itself said no, so it is not part of a cluster.
            Err(error) if error.code().is_some() => return Ok(Box::new(connection)),
            Err(error) => return Err(error),
        }
        let mut cluster = ClusterClient::builder([node])
            .retries(1)
            .max_retry_wait(100)
            .min_retry_wait(10)
            .connection_timeout(CONNECT_TIMEOUT);
        if let Some(certificates) = certificates {
            cluster = cluster.certs(certificates);
        }
        let connection = cluster.response_timeout(TIMEOUT).build()?.get_connection()?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(Box::new(connection))
    }

    /// The configured server, and in turn each other node that a cluster has named.
    fn next_node(&mut self) -> RedisResult<ConnectionInfo> {
        let url = self.policy.store.as_ref().map_or("", |url| url.expose().trim());
        let configured = url.into_connection_info()?;
        let mut address = configured.addr().clone();
        self.attempts += 1;
        if let Some(node) = self.nodes.get(self.attempts % (self.nodes.len() + 1))
            && let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address
        {
            (*host, *port) = node.clone();
        }
        Ok(configured.set_addr(address))
    }

    fn certificates(&self) -> RedisResult<Option<TlsCertificates>> {
        let Some(path) = &self.policy.ca else { return Ok(None) };
        let pem = std::fs::read(path).map_err(|error| {
            (
                ErrorKind::InvalidClientConfig,
                "cannot read `[fleet] ca`",
                format!("{}: {error}", path.display()),
            )
        })?;
        Ok(Some(TlsCertificates { client_tls: None, root_cert: Some(pem) }))
    }
}

/// The address in a line of `CLUSTER NODES`: `ID IP:PORT@BUS_PORT[,HOSTNAME[,...]] ...`.
fn address_of(line: &str) -> Option<(String, u16)> {
    let (address, rest) = line.split(' ').nth(1)?.split_once('@')?;
    let (ip, port) = address.rsplit_once(':')?;
    let host = rest.split(',').nth(1).filter(|name| !name.is_empty()).unwrap_or(ip);
    Some((host.to_owned(), port.parse().ok()?)).filter(|_| !host.is_empty())
}

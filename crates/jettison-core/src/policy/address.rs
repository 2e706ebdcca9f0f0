//! Addresses, ranges of them, and the upstream's URL.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::Deserializer;

use super::value::{InvalidValue, from_text, written_as_text};

/// Reads an address to listen on. `localhost:8080` and a bare port mean loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, InvalidValue> {
    match text.strip_prefix("localhost:").unwrap_or(text).parse() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().map_err(|_| {
            InvalidValue("expected an IP address and a port, such as \"127.0.0.1:8080\" or \"0.0.0.0:8080\"")
        }),
    }
}

pub(super) fn required<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    from_text(deserializer, parse_address)
}

pub(super) fn optional<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SocketAddr>, D::Error> {
    required(deserializer).map(Some)
}

/// An IP address and a port, or a port on loopback.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes the file to the schema")]
pub(super) enum Address {
    Full(String),
    Port(u16),
}

/// A range of IP addresses such as `10.2.0.0/16`, or one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network(IpNet);

impl Network {
    /// Whether `address` is in the range. An IPv4 caller on an IPv6 socket counts as IPv4.
    #[inline]
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }
}

impl From<IpAddr> for Network {
    fn from(address: IpAddr) -> Self {
        Self(address.to_canonical().into())
    }
}

impl FromStr for Network {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        text.parse()
            .map(Self)
            .or_else(|_| text.parse::<IpAddr>().map(Self::from))
            .map_err(|_| InvalidValue("expected an IP address or a range, such as \"10.2.0.0/16\""))
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

written_as_text!(Network, "10.2.0.0/16", "127.0.0.1");

/// Where the service is: `http` or `https`, a host and perhaps a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    tls: bool,
    host: String,
    port: u16,
}

impl Upstream {
    /// Whether the scheme is `https`.
    pub fn is_tls(&self) -> bool {
        self.tls
    }

    /// The host's name or IP address, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port, which is the scheme's own if none was written.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The host and port, as in a URL.
    pub fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

impl FromStr for Upstream {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = text.to_ascii_lowercase();
        let (tls, rest) = match text.split_once("://") {
            Some(("http", rest)) => (false, rest),
            Some(("https", rest)) => (true, rest),
            _ => return Err(InvalidValue("expected a URL that starts with http:// or https://")),
        };
        let authority = rest.strip_suffix('/').unwrap_or(rest);
        if authority.contains('@') {
            return Err(InvalidValue("expected a URL without a user name or password"));
        }
        if authority.contains(['/', '?', '#']) {
            return Err(InvalidValue("expected a URL without a path: requests keep their own"));
        }
        let (host, port) = match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port != 0)),
            None => (authority, Some(if tls { 443 } else { 80 })),
        };
        let port = port.ok_or(InvalidValue("expected a port from 1 to 65535"))?;
        if !is_host(host) {
            return Err(InvalidValue("expected a host name or IP address, as in \"http://127.0.0.1:3000\""));
        }
        Ok(Self { tls, host: host.trim_matches(['[', ']']).to_owned(), port })
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.tls { "https" } else { "http" }, self.authority())
    }
}

written_as_text!(Upstream, "http://127.0.0.1:3000");

/// Whether `text` is a host name, an IPv4 address or an IPv6 address in brackets.
pub(super) fn is_host(text: &str) -> bool {
    match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upstream_urls_are_read_or_rejected() {
        for (text, shown) in [
            ("http://127.0.0.1:3000/", "http://127.0.0.1:3000"),
            ("HTTPS://Api.Example", "https://api.example:443"),
            ("http://[::1]", "http://[::1]:80"),
            ("http://[::1]:81", "http://[::1]:81"),
        ] {
            assert_eq!(text.parse::<Upstream>().unwrap().to_string(), shown);
        }
        for text in ["a:80", "ftp://a", "http://", "http://a/b", "http://u:p@a", "http://a:0", "http://::1"] {
            assert!(text.parse::<Upstream>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_bare_address_is_a_network_of_one() {
        let network: Network = "10.0.0.1".parse().unwrap();
        assert!(network.contains("::ffff:10.0.0.1".parse().unwrap()));
        assert!(!network.contains("10.0.0.2".parse().unwrap()));
    }

    #[test]
    fn a_bare_port_is_on_loopback() {
        assert_eq!(parse_address("9901"), parse_address("127.0.0.1:9901"));
        assert_eq!(parse_address("localhost:9901"), parse_address("127.0.0.1:9901"));
        assert!(parse_address(":9901").is_err());
    }
}

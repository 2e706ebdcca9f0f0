//! What a gateway changes in a message's head (RFC 9110, section 7.6).

use std::net::IpAddr;

use http::header::{
    CONNECTION, CONTENT_LENGTH, Entry, HOST, HeaderMap, HeaderName, HeaderValue, TE, TRANSFER_ENCODING,
    UPGRADE, VIA,
};
use http::{Method, Request, Response, StatusCode, Version};

use super::failure::Failure;

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// Checks a request and removes what was meant for this hop alone. This comes before the gate, so that the
/// gate and the upstream judge the same request, and `Connection` cannot name a field that the gate writes.
pub fn receive_request<B>(request: &mut Request<B>) -> Result<(), Failure> {
    if request.method() == Method::CONNECT {
        return Err(Failure::Unsupported("CONNECT is not supported"));
    }
    settle_host(request)?;
    let may_upgrade = request.version() == Version::HTTP_11;
    let headers = request.headers_mut();
    if !headers.keys().any(is_hop_by_hop) {
        return Ok(());
    }
    if !is_plainly_framed(headers) {
        return Err(Failure::Unsupported("the only supported transfer coding is chunked"));
    }
    let takes_trailers = lists(headers, &TE, "trailers");
    // A tunnel that spoke HTTP/2 would carry requests past the gate.
    let upgrades = may_upgrade && lists(headers, &CONNECTION, "upgrade") && !lists(headers, &UPGRADE, "h2c");
    let upgrade = headers.get(UPGRADE).filter(|_| upgrades).cloned();
    strip_hop_by_hop(headers);
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    restore_upgrade(headers, upgrade);
    Ok(())
}

/// Removes from an upstream's response what was meant for this hop alone.
pub fn receive_response<B>(response: &mut Response<B>) -> Result<(), Failure> {
    let switches = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    *response.version_mut() = Version::HTTP_11;
    let headers = response.headers_mut();
    if !is_plainly_framed(headers) {
        return Err(Failure::Broken("the response has a transfer coding other than chunked".into()));
    }
    let upgrade = if switches { headers.get(UPGRADE).cloned() } else { None };
    strip_hop_by_hop(headers);
    restore_upgrade(headers, upgrade);
    Ok(())
}

/// Leaves one `Host`, which agrees with the request's target.
fn settle_host<B>(request: &mut Request<B>) -> Result<(), Failure> {
    if let Some(authority) = request.uri().authority() {
        let host =
            HeaderValue::from_str(authority.as_str()).ok().filter(|_| !authority.as_str().contains('@'));
        request.headers_mut().insert(HOST, host.ok_or(Failure::BadRequest("the target's host is invalid"))?);
        return Ok(());
    }
    match request.headers().get_all(HOST).iter().count() {
        1 => Ok(()),
        0 if request.version() == Version::HTTP_10 => Ok(()),
        _ => Err(Failure::BadRequest("a request needs exactly one Host field")),
    }
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "te"
            | "transfer-encoding"
            | "upgrade"
    )
}

fn is_plainly_framed(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    codings.next().is_none_or(|coding| coding.as_bytes().eq_ignore_ascii_case(b"chunked"))
        && codings.next().is_none()
}

fn strip_hop_by_hop(headers: &mut HeaderMap) {
    if let Entry::Occupied(connection) = headers.entry(CONNECTION) {
        let named: Vec<HeaderName> = connection
            .iter()
            .flat_map(tokens)
            .filter(|token| {
                !token.eq_ignore_ascii_case(b"keep-alive") && !token.eq_ignore_ascii_case(b"host")
            })
            .filter_map(|token| HeaderName::from_bytes(token).ok())
            .collect();
        connection.remove();
        for name in named {
            headers.remove(name);
        }
    }
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name)).cloned() {
        if name == TRANSFER_ENCODING {
            // The chunks framed the body, so a length beside them is false (RFC 9112, section 6.3).
            headers.remove(CONTENT_LENGTH);
        }
        headers.remove(name);
    }
}

fn restore_upgrade(headers: &mut HeaderMap, upgrade: Option<HeaderValue>) {
    if let Some(protocol) = upgrade {
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, protocol);
    }
}

fn tokens(value: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    value.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

fn lists(headers: &HeaderMap, name: &HeaderName, token: &str) -> bool {
    headers.get_all(name).iter().flat_map(tokens).any(|listed| listed.eq_ignore_ascii_case(token.as_bytes()))
}

/// Folds a field's lines, and then `last`, into one line. Many servers read only one.
pub fn fold(headers: &mut HeaderMap, name: HeaderName, separator: &[u8], last: Option<HeaderValue>) {
    match headers.entry(name) {
        Entry::Occupied(mut field) => {
            let lines: Vec<&[u8]> = field.iter().chain(&last).map(HeaderValue::as_bytes).collect();
            if let Ok(folded) = HeaderValue::from_bytes(&lines.join(separator)) {
                field.insert(folded);
            }
        }
        Entry::Vacant(field) => {
            if let Some(last) = last {
                field.insert(last);
            }
        }
    }
}

/// What the upstream is told about one connection's caller.
pub struct Provenance {
    address: Option<HeaderValue>,
    scheme: &'static str,
}

impl Provenance {
    pub fn new(address: IpAddr, tls: bool) -> Self {
        Self { address: address.to_string().try_into().ok(), scheme: if tls { "https" } else { "http" } }
    }

    /// Adds this hop to `Via` and `X-Forwarded-*`. Unless `keep_claims`, the caller's own are dropped first.
    pub fn write<B>(&self, request: &mut Request<B>, keep_claims: bool) {
        let via = match request.version() {
            Version::HTTP_2 => const { HeaderValue::from_static("2 jettison") },
            Version::HTTP_10 => const { HeaderValue::from_static("1.0 jettison") },
            _ => const { HeaderValue::from_static("1.1 jettison") },
        };
        let headers = request.headers_mut();
        if !keep_claims {
            let is_claim =
                |name: &&HeaderName| name.as_str().starts_with("x-forwarded-") || *name == "forwarded";
            for name in headers.keys().filter(is_claim).cloned().collect::<Vec<_>>() {
                headers.remove(name);
            }
        }
        fold(headers, VIA, b", ", Some(via));
        fold(headers, X_FORWARDED_FOR, b", ", self.address.clone());
        headers.entry(X_FORWARDED_PROTO).or_insert_with(|| HeaderValue::from_static(self.scheme));
    }
}

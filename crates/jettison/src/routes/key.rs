use std::borrow::Cow;

use http::header::COOKIE;
use http::{HeaderMap, HeaderName, Uri};
use jettison_core::policy::KeySource;
use percent_encoding::percent_decode;

/// Reads a key, such as a tenant or a session, from requests.
#[derive(Clone, Debug)]
pub struct KeyReader(Place);

#[derive(Clone, Debug)]
enum Place {
    Address,
    /// `None` for a name that no header can have.
    Header(Option<HeaderName>),
    Cookie(String),
    Query(String),
}

impl KeyReader {
    /// A reader for keys at `source`.
    pub fn new(source: &KeySource) -> Self {
        Self(match source {
            KeySource::Address => Place::Address,
            KeySource::Header(name) => Place::Header(name.parse().ok()),
            KeySource::Cookie(name) => Place::Cookie(name.clone()),
            KeySource::Query(name) => Place::Query(name.clone()),
        })
    }

    /// Whether the key is the caller's address, which [`read`](Self::read) cannot see.
    pub fn is_address(&self) -> bool {
        matches!(self.0, Place::Address)
    }

    /// The key, percent-decoded if it is in a cookie or the query. `None` if it is absent or empty.
    #[inline]
    pub fn read<'a>(&self, uri: &'a Uri, headers: &'a HeaderMap) -> Option<Cow<'a, [u8]>> {
        let key = match &self.0 {
            Place::Address => return None,
            // A gateway that appends its own value puts it after any that the caller sent.
            Place::Header(name) => {
                headers.get_all(name.as_ref()?).iter().next_back()?.as_bytes().trim_ascii().into()
            }
            Place::Cookie(name) => cookies(headers, name).next()?,
            Place::Query(name) => parameters(uri, name).next()?,
        };
        Some(key).filter(|key| !key.is_empty())
    }

    /// Whether the request has several values for the key, so that the service may read another.
    pub(crate) fn is_repeated(&self, uri: &Uri, headers: &HeaderMap) -> bool {
        match &self.0 {
            Place::Address | Place::Header(None) => false,
            Place::Header(Some(name)) => headers.get_all(name).iter().nth(1).is_some(),
            Place::Cookie(name) => cookies(headers, name).nth(1).is_some(),
            Place::Query(name) => parameters(uri, name).nth(1).is_some(),
        }
    }
}

fn cookies<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = Cow<'a, [u8]>> {
    let pairs = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    pairs.filter_map(move |pair| {
        let (known, value) = pair.split_at(pair.iter().position(|&byte| byte == b'=')?);
        let value = match value[1..].trim_ascii() {
            [b'"', quoted @ .., b'"'] => quoted,
            plain => plain,
        };
        percent_decode(known.trim_ascii()).eq(name.bytes()).then(|| percent_decode(value).into())
    })
}

fn parameters<'a>(uri: &'a Uri, name: &str) -> impl Iterator<Item = Cow<'a, [u8]>> {
    let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    pairs.filter(move |(known, _)| known == name).map(|(_, value)| match value {
        Cow::Borrowed(value) => value.as_bytes().into(),
        Cow::Owned(value) => value.into_bytes().into(),
    })
}

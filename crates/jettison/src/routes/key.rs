use http::header::COOKIE;
use http::{HeaderMap, HeaderName, Uri};
use jettison_core::policy::KeySource;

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

    /// The key as it is written in the request. `None` if it is absent or empty.
    #[inline]
    pub fn read<'a>(&self, uri: &'a Uri, headers: &'a HeaderMap) -> Option<&'a [u8]> {
        let key = match &self.0 {
            Place::Address => return None,
            // A gateway that appends its own value puts it after any that the caller sent.
            Place::Header(name) => headers.get_all(name.as_ref()?).iter().next_back()?.as_bytes(),
            Place::Cookie(name) => {
                headers.get_all(COOKIE).iter().find_map(|line| value_in(line.as_bytes(), b';', name))?
            }
            Place::Query(name) => value_in(uri.query()?.as_bytes(), b'&', name)?,
        };
        Some(key.trim_ascii()).filter(|key| !key.is_empty())
    }
}

fn value_in<'a>(pairs: &'a [u8], separator: u8, name: &str) -> Option<&'a [u8]> {
    let mut pairs = pairs.split(|byte| *byte == separator);
    pairs.find_map(|pair| pair.trim_ascii_start().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}

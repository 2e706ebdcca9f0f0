//! The names of tenants and cohorts.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use http::HeaderValue;

use crate::wire;

/// Names a tenant or a cohort. Addresses and numbers become text only when they are sent on.
#[derive(Clone, PartialEq, Eq)]
pub struct Id(Form);

/// Every form is whole words, as copying a value that was written in odd pieces stalls the processor.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    Text(HeaderValue),
    V4(u64),
    /// The first half of the address.
    V6(u64),
    Trace(TraceId),
    Random(u64),
    /// The start of a credential's hash.
    Credential(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(align(8))]
struct TraceId([u8; 32]);

impl Id {
    #[inline]
    pub(crate) fn trace(id: [u8; 32]) -> Self {
        Self(Form::Trace(TraceId(id)))
    }

    pub(crate) fn credential(hash: crate::policy::KeyHash) -> Self {
        Self(Form::Credential(u64::from_be_bytes(std::array::from_fn(|byte| hash.0[byte]))))
    }

    #[inline]
    pub(crate) fn random() -> Self {
        Self(Form::Random(fastrand::u64(..)))
    }

    /// The number that it was made from, or could have been.
    pub(crate) fn as_number(&self) -> Option<u64> {
        let Form::Text(text) = &self.0 else { return None };
        matches!(text.as_bytes(), [b'1'..=b'9', ..] | b"0").then(|| text.to_str().ok()?.parse().ok())?
    }

    /// The name as it is written in a header.
    pub fn to_header_value(&self) -> HeaderValue {
        match &self.0 {
            Form::Text(text) => text.clone(),
            Form::V4(bits) => wire::formatted(format_args!("{}", v4(*bits))),
            Form::V6(bits) => wire::formatted(format_args!("{}/64", v6(*bits))),
            Form::Trace(TraceId(id)) => wire::formatted(format_args!("{}", id.escape_ascii())),
            Form::Credential(number) => wire::formatted(format_args!("key-{number:016x}")),
            Form::Random(number) => wire::formatted(format_args!("{number:016x}")),
        }
    }

    /// The number by which the core knows this name. It is the same on every instance.
    #[inline]
    pub fn key(&self) -> u64 {
        match &self.0 {
            Form::Text(text) => wire::stable_hash(text.as_bytes()),
            Form::V4(bits) => jettison_core::address_key(v4(*bits)),
            Form::V6(bits) => jettison_core::address_key(v6(*bits)),
            Form::Trace(TraceId(id)) => wire::stable_hash(id),
            Form::Random(number) | Form::Credential(number) => *number,
        }
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_header_value().fmt(f)
    }
}

impl From<HeaderValue> for Id {
    #[inline]
    fn from(text: HeaderValue) -> Self {
        Self(Form::Text(text))
    }
}

impl From<&str> for Id {
    /// Characters that a header cannot hold are percent-encoded.
    fn from(text: &str) -> Self {
        let encoded = |_| {
            let text = percent_encoding::utf8_percent_encode(text, percent_encoding::CONTROLS).to_string();
            HeaderValue::try_from(text).expect("it is printable ASCII")
        };
        HeaderValue::from_str(text).unwrap_or_else(encoded).into()
    }
}

impl From<u64> for Id {
    /// The same name as the number written in decimal.
    fn from(number: u64) -> Self {
        HeaderValue::from(number).into()
    }
}

impl From<IpAddr> for Id {
    /// An IPv6 address stands for its /64, since one host can use them all.
    #[inline]
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V4(address) => Form::V4(address.to_bits().into()),
            IpAddr::V6(address) => Form::V6((address.to_bits() >> 64) as u64),
        })
    }
}

fn v4(bits: u64) -> IpAddr {
    Ipv4Addr::from_bits(bits as u32).into()
}

fn v6(bits: u64) -> IpAddr {
    Ipv6Addr::from_bits(u128::from(bits) << 64).into()
}

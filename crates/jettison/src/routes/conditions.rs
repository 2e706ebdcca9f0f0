//! Chooses among the routes of one host and path, by header and method.

use std::cmp::Reverse;

use foldhash::HashMap;
use http::{HeaderMap, HeaderName, Method, Uri};
use jettison_core::policy::Route;

/// The parts of a request that routes look at.
pub(super) struct Head<'a> {
    pub(super) method: &'a Method,
    pub(super) uri: &'a Uri,
    pub(super) headers: &'a HeaderMap,
}

/// Every list here is sorted by rank.
#[derive(Default)]
pub(super) struct Candidates {
    /// Filed under one header's value, so that a route for each of many API keys needs no scan.
    by_header: Vec<(HeaderName, ByValue)>,
    others: Vec<Candidate>,
}

type ByValue = HashMap<Box<[u8]>, Vec<Candidate>>;

struct Candidate {
    index: usize,
    methods: Vec<Method>,
    /// No value means any value.
    headers: Vec<(HeaderName, Option<Box<[u8]>>)>,
}

impl Candidates {
    pub(super) fn insert(&mut self, index: usize, route: &Route) {
        let Some(candidate) = Candidate::new(index, route) else { return };
        let list = match candidate.headers.iter().find_map(|(name, value)| Some((name, value.as_ref()?))) {
            Some((name, value)) => self.filed_under(name).entry(value.clone()).or_default(),
            None => &mut self.others,
        };
        list.insert(list.partition_point(|other| other.rank() < candidate.rank()), candidate);
    }

    fn filed_under(&mut self, name: &HeaderName) -> &mut ByValue {
        let position = self.by_header.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            self.by_header.push((name.clone(), ByValue::default()));
            self.by_header.len() - 1
        });
        &mut self.by_header[position].1
    }

    #[inline]
    pub(super) fn find(&self, head: &Head<'_>) -> Option<usize> {
        let mut best = self.others.iter().find(|candidate| candidate.accepts(head));
        for (name, by_value) in &self.by_header {
            for list in head.headers.get_all(name).iter().filter_map(|value| by_value.get(value.as_bytes())) {
                let found = list.iter().find(|candidate| candidate.accepts(head));
                best = best.into_iter().chain(found).min_by_key(|candidate| candidate.rank());
            }
        }
        best.map(|candidate| candidate.index)
    }
}

impl Candidate {
    fn new(index: usize, route: &Route) -> Option<Self> {
        let methods = route.method.iter().map(|method| method.trim().to_ascii_uppercase().parse().ok());
        let mut methods: Vec<Method> = methods.collect::<Option<_>>()?;
        // Frameworks run the GET handler for HEAD, so HEAD must not be a way round a GET route.
        if methods.contains(&Method::GET) {
            methods.push(Method::HEAD);
        }
        let headers = route.header.iter().map(|(name, value)| {
            let value = value.expose().trim();
            Some((name.parse().ok()?, (value != "*").then(|| value.as_bytes().into())))
        });
        Some(Self { index, methods, headers: headers.collect::<Option<_>>()? })
    }

    /// The most specific comes first.
    fn rank(&self) -> impl Ord + use<> {
        let exact = self.headers.iter().filter(|(_, value)| value.is_some()).count();
        (Reverse((self.headers.len(), exact)), self.methods.is_empty(), self.methods.len(), self.index)
    }

    fn accepts(&self, head: &Head<'_>) -> bool {
        (self.methods.is_empty() || self.methods.contains(head.method))
            && self.headers.iter().all(|(name, wanted)| {
                let mut values = head.headers.get_all(name).iter();
                values.any(|value| wanted.as_deref().is_none_or(|wanted| wanted == value.as_bytes()))
            })
    }
}

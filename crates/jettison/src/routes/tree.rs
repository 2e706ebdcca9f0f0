//! Routes arranged by host and then by path. Unlike a router's, they may overlap, and a route whose other
//! conditions fail gives way to a less specific one.

use foldhash::HashMap;
use http::header::HOST;
use jettison_core::policy::{Route, Segment};
use percent_encoding::percent_decode_str;

use super::conditions::{Candidates, Head};

/// The longest name that DNS allows.
const LONGEST_HOST: usize = 253;

#[derive(Default)]
pub(super) struct Hosts {
    /// `*.example.com` is kept as `.example.com`.
    named: HashMap<Box<[u8]>, Node>,
    any: Node,
}

#[derive(Default)]
struct Node {
    literals: HashMap<Box<[u8]>, Node>,
    any_one: Option<Box<Node>>,
    ending_here: Candidates,
    any_rest: Candidates,
}

impl Hosts {
    pub(super) fn insert(&mut self, index: usize, route: &Route) {
        let Ok(segments) = route.segments() else { return };
        let mut node = match &route.host {
            Some(host) => {
                let host = host.trim().trim_start_matches('*').trim_end_matches('.').to_ascii_lowercase();
                self.named.entry(host.as_bytes().into()).or_default()
            }
            None => &mut self.any,
        };
        for segment in segments {
            node = match segment {
                Segment::Literal(text) => {
                    node.literals.entry(percent_decode_str(text).collect()).or_default()
                }
                Segment::One => node.any_one.get_or_insert_default(),
                Segment::Rest => return node.any_rest.insert(index, route),
            };
        }
        node.ending_here.insert(index, route);
    }

    pub(super) fn find<'p>(
        &self,
        head: &Head<'_>,
        path: impl Iterator<Item = &'p [u8]> + Clone,
    ) -> Option<usize> {
        let by_host = if self.named.is_empty() { None } else { self.find_by_host(head, &path) };
        by_host.or_else(|| self.any.find(head, path))
    }

    fn find_by_host<'p>(
        &self,
        head: &Head<'_>,
        path: &(impl Iterator<Item = &'p [u8]> + Clone),
    ) -> Option<usize> {
        let written = host_of(head)?;
        let mut buffer = [0; LONGEST_HOST];
        let host = buffer.get_mut(..written.len())?;
        host.copy_from_slice(written);
        host.make_ascii_lowercase();
        let mut names = (0..host.len()).filter(|start| *start == 0 || host[*start] == b'.');
        names.find_map(|start| self.named.get(&host[start..])?.find(head, path.clone()))
    }
}

/// The request's host without its port or a final dot. The target's own wins, as RFC 9112 says.
fn host_of<'a>(head: &Head<'a>) -> Option<&'a [u8]> {
    let mut host = head.uri.host().map(str::as_bytes).or_else(|| Some(head.headers.get(HOST)?.as_bytes()))?;
    if let Some(end) = host.iter().rposition(|byte| !byte.is_ascii_digit())
        && host[end] == b':'
    {
        host = &host[..end];
    }
    Some(host.strip_suffix(b".").unwrap_or(host))
}

impl Node {
    fn find<'p>(&self, head: &Head<'_>, mut path: impl Iterator<Item = &'p [u8]> + Clone) -> Option<usize> {
        let deeper = match path.next() {
            Some(segment) => (self.literals.get(segment).and_then(|next| next.find(head, path.clone())))
                .or_else(|| self.any_one.as_ref()?.find(head, path)),
            None => self.ending_here.find(head),
        };
        deeper.or_else(|| self.any_rest.find(head))
    }
}

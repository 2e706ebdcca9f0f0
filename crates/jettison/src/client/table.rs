//! The table of what is known about each destination.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use foldhash::HashMap;
use jettison_core::client::DestinationSnapshot;
use parking_lot::Mutex;

use super::destination::Destination;
use crate::clock;

/// When the table is full, the half that has gone unused for longest is forgotten.
const MOST_DESTINATIONS: usize = 4096;

#[derive(Default)]
pub(super) struct Table {
    known: Mutex<HashMap<Box<str>, Arc<Destination>>>,
    unnamed: AtomicU32,
}

impl Table {
    pub(super) fn get(&self, name: &str) -> Arc<Destination> {
        let mut known = self.known.lock();
        if known.len() >= MOST_DESTINATIONS && !known.contains_key(name) {
            let (now, mut by_age) = (clock::now(), known.drain().collect::<Vec<_>>());
            by_age.sort_by_cached_key(|(_, destination)| destination.read(now, |core| core.last_used()));
            known.extend(by_age.drain(MOST_DESTINATIONS / 2..));
            by_age.iter().for_each(|(_, destination)| destination.forget());
        }
        known.entry(name.into()).or_insert_with(|| Arc::new(Destination::new(name))).clone()
    }

    /// A name for a service whose requests have no host.
    pub(super) fn new_name(&self) -> String {
        format!("#{}", self.unnamed.fetch_add(1, Relaxed).wrapping_add(1))
    }

    pub(super) fn snapshot(&self) -> BTreeMap<String, DestinationSnapshot> {
        let now = clock::now();
        let look = |known: &Destination| known.read(now, |core| core.snapshot(now));
        self.known.lock().iter().map(|(name, known)| (name.to_string(), look(known))).collect()
    }
}

/// An authority without its user name and password.
#[inline]
pub(super) fn name_of(authority: &str) -> &str {
    authority.bytes().rposition(|byte| byte == b'@').map_or(authority, |at| &authority[at + 1..])
}

/// Whether `name`, a host with or without a port, is covered by `pattern`.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    let host = name.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(name, |(host, _)| host);
    let covers = |text: &str| match pattern.strip_prefix('*').filter(|suffix| suffix.starts_with('.')) {
        Some(suffix) => text
            .len()
            .checked_sub(suffix.len())
            .is_some_and(|start| text.as_bytes()[start..].eq_ignore_ascii_case(suffix.as_bytes())),
        None => text.eq_ignore_ascii_case(pattern),
    };
    pattern == "*" || covers(host) || covers(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_only_what_it_names() {
        for (pattern, name) in
            [("a", "A:1"), ("a:1", "a:1"), ("*.b", "a.b:1"), ("[::1]", "[::1]:1"), ("*", "#1")]
        {
            assert!(matches(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("a:1", "a:2"), ("*.b", "ab"), ("*.b", "a.b.c"), ("a", name_of("a:1@b"))] {
            assert!(!matches(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn the_table_is_bounded() {
        let table = Table::default();
        (0..3 * MOST_DESTINATIONS).for_each(|host| drop(table.get(&host.to_string())));
        assert!(table.snapshot().len() <= MOST_DESTINATIONS);
    }
}

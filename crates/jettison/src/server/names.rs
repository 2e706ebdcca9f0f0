//! The names of the tenants and routes that the gate knows only by their hashes.
//!
//! A request pays two loads from memory that is hardly ever written. Only if its place is open, or asks for
//! its key, does it stop to leave a name, and that closes the place until the next look.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::{HashMap, HashSet};
use jettison_core::{Work, monitor};
use parking_lot::Mutex;

use crate::Id;

const PLACES: usize = 128;
/// With more names than this, those that the last report did not use are forgotten.
const MOST_NAMES: usize = 1024;
const MOST_CHARACTERS: usize = 96;

/// What a place holds, unless it asks for a key. Then it holds that key with the lowest bit set.
const OPEN: u64 = 0;
const CLOSED: u64 = 2;

#[derive(Default)]
pub(super) struct Names {
    tenants: Table,
    routes: Table,
}

/// Aligned, so that nothing that requests write shares a cache line with the places.
#[repr(C, align(64))]
struct Table {
    places: [AtomicU64; PLACES],
    known: Mutex<HashMap<u64, String>>,
}

impl Default for Table {
    fn default() -> Self {
        Self { places: [const { AtomicU64::new(OPEN) }; PLACES], known: Mutex::default() }
    }
}

impl Names {
    /// Whether [`learn`](Self::learn) should be called for this work.
    #[inline]
    pub(super) fn wants(&self, work: &Work) -> bool {
        self.tenants.wants(work.tenant) | self.routes.wants(work.route)
    }

    /// A credential has become a hash before it is an [`Id`].
    #[cold]
    pub(super) fn learn(&self, work: &Work, tenant: Option<&Id>, route: &dyn Fn() -> String) {
        self.routes.learn(work.route, route);
        self.tenants.learn(work.tenant, &|| {
            tenant.map_or_else(
                || "(unidentified callers)".into(),
                |id| String::from_utf8_lossy(id.to_header_value().as_bytes()).into(),
            )
        });
    }

    /// For one report. Dropping it asks requests for the names that were missing.
    pub(super) fn lookup(&self) -> Lookup<'_> {
        Lookup { names: self, tenants: HashSet::default(), routes: HashSet::default() }
    }
}

impl Table {
    #[inline]
    fn wants(&self, key: u64) -> bool {
        let place = self.places[place_of(key)].load(Relaxed);
        (place == OPEN) | (place == key | 1)
    }

    fn learn(&self, key: u64, name: &dyn Fn() -> String) {
        if self.wants(key) && self.places[place_of(key)].swap(CLOSED, Relaxed) != CLOSED {
            let name = printable(&name());
            self.known.lock().insert(key, name);
        }
    }

    fn reopen(&self, used: &HashSet<u64>) {
        let mut known = self.known.lock();
        if known.len() > MOST_NAMES {
            known.retain(|key, _| used.contains(key));
        }
        let mut places = [OPEN; PLACES];
        // A set's order differs from one to the next, so keys that want the same place take turns.
        for &key in used {
            let place = &mut places[place_of(key)];
            *place = if known.contains_key(&key) { CLOSED.max(*place) } else { key | 1 };
        }
        for (place, wanted) in self.places.iter().zip(places) {
            if place.load(Relaxed) != wanted {
                place.store(wanted, Relaxed);
            }
        }
    }
}

#[inline]
fn place_of(key: u64) -> usize {
    (key >> 32) as usize % PLACES
}

/// Cut short, and without characters that could move a cursor or reorder the text around them.
fn printable(name: &str) -> String {
    let is_control =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut characters = name.chars().map(|c| if is_control(c) { char::REPLACEMENT_CHARACTER } else { c });
    let mut short: String = characters.by_ref().take(MOST_CHARACTERS).collect();
    short.extend(characters.next().map(|_| '…'));
    short
}

pub(super) struct Lookup<'a> {
    names: &'a Names,
    tenants: HashSet<u64>,
    routes: HashSet<u64>,
}

impl monitor::Names for Lookup<'_> {
    fn tenant(&mut self, key: u64) -> Option<String> {
        self.tenants.insert(key);
        self.names.tenants.known.lock().get(&key).cloned()
    }

    fn route(&mut self, key: u64) -> Option<String> {
        self.routes.insert(key);
        self.names.routes.known.lock().get(&key).cloned()
    }
}

impl Drop for Lookup<'_> {
    fn drop(&mut self) {
        self.names.tenants.reopen(&self.tenants);
        self.names.routes.reopen(&self.routes);
    }
}

#[cfg(test)]
mod tests {
    use jettison_core::monitor::Names as _;

    use super::*;

    fn send(names: &Names, tenant: u64) -> bool {
        let id = Id::from(tenant);
        let work = Work { tenant: id.key(), ..Work::default() };
        let wanted = names.wants(&work);
        if wanted {
            names.learn(&work, Some(&id), &String::new);
        }
        wanted
    }

    #[test]
    fn a_new_tenant_on_every_request_costs_bounded_time_and_memory() {
        let names = Names::default();
        for round in 0..30 {
            let stops = (0..2_000).filter(|request| send(&names, round * 2_000 + request)).count();
            assert!(stops <= PLACES + 1, "{stops}");
            drop(names.lookup());
            assert!(names.tenants.known.lock().len() <= MOST_NAMES);
        }
    }

    #[test]
    fn a_name_that_a_report_missed_is_there_for_the_next_and_is_not_asked_for_again() {
        let (names, key) = (Names::default(), Id::from(9_999).key());
        let crowd_then_tenant = || (0..2_000).chain([9_999]).for_each(|tenant| _ = send(&names, tenant));
        crowd_then_tenant();
        assert_eq!(names.lookup().tenant(key), None);
        crowd_then_tenant();
        assert_eq!(names.lookup().tenant(key).as_deref(), Some("9999"));
        assert!(!names.tenants.wants(key));
    }
}

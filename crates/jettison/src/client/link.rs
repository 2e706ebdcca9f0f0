//! One thread's way to one destination. A call holds this and nothing else, since a count of references that
//! threads shared would be written by every core for every call.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;
use jettison_core::client::{self, Attempt, Call, Next, Reply};
use jettison_core::{Refusal, Time};
use thread_local::ThreadLocal;

use super::Settings;
use super::destination::{Counters, Destination};
use super::table::{self, Table};
use crate::clock;

/// A thread that has called this many destinations drops its links, and makes new ones as it needs them.
const MOST_LINKS: usize = 1024;

#[derive(Default)]
pub(super) struct Links(ThreadLocal<ByName>);

#[derive(Default)]
#[repr(align(128))]
struct ByName(RefCell<HashMap<Box<str>, Arc<Link>>>);

#[repr(align(128))]
pub(super) struct Link {
    pub(super) settings: Arc<Settings>,
    /// Whether the destination is told the tenant and cohort.
    pub(super) is_own: bool,
    destination: Arc<Destination>,
    counters: Arc<Counters>,
}

impl Links {
    /// The calling thread's link to `authority`.
    #[inline]
    pub(super) fn to(&self, authority: &str, settings: &Arc<Settings>, table: &Table) -> Arc<Link> {
        let links = &mut self.0.get_or_default().0.borrow_mut();
        let known = links.get(authority).or_else(|| links.get(table::name_of(authority)));
        match known.filter(|link| !link.destination.is_forgotten()) {
            Some(link) => link.clone(),
            None => Self::add(links, table::name_of(authority), settings, table),
        }
    }

    #[cold]
    fn add(
        links: &mut HashMap<Box<str>, Arc<Link>>,
        name: &str,
        settings: &Arc<Settings>,
        table: &Table,
    ) -> Arc<Link> {
        if links.len() >= MOST_LINKS {
            links.clear();
        }
        let destination = table.get(name);
        let link = Arc::new(Link {
            settings: settings.clone(),
            is_own: settings.own.iter().any(|pattern| table::matches(pattern, name)),
            counters: destination.join(clock::now()),
            destination,
        });
        links.insert(name.into(), link.clone());
        link
    }
}

impl Link {
    #[inline]
    pub(super) fn begin(
        &self,
        now: Time,
        call: &mut Call,
        route: impl FnOnce() -> u64,
    ) -> Result<Attempt, Refusal> {
        self.destination.begin(now, call, (&self.settings.calls, &self.counters), route)
    }

    #[inline]
    pub(super) fn end(
        &self,
        attempt: Attempt,
        call: &mut Call,
        reply: Reply,
        route: impl FnOnce() -> u64,
    ) -> Next {
        self.destination.end(
            clock::now,
            (attempt, reply),
            call,
            (&self.settings.calls, &self.counters),
            route,
        )
    }

    pub(super) fn stalled_from(&self, now: Time) -> Time {
        self.destination.read(now, |core| core.stalled_from(now))
    }

    fn tell(&self, news: fn(&mut client::Destination)) {
        self.destination.decide(clock::now(), &self.settings.calls, None, news);
    }
}

/// Counts an answer's body as in flight until this is dropped.
pub(super) struct Streaming {
    link: Arc<Link>,
    is_tallied: bool,
}

impl Streaming {
    pub(super) fn begin(link: Arc<Link>, is_tallied: bool) -> Self {
        if is_tallied {
            link.counters.begin_stream();
        } else {
            link.tell(client::Destination::begin_stream);
        }
        Self { link, is_tallied }
    }
}

impl Drop for Streaming {
    fn drop(&mut self) {
        if self.is_tallied {
            self.link.counters.end_stream();
        } else {
            self.link.tell(client::Destination::end_stream);
        }
    }
}

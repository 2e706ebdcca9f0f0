//! The level at which a destination judges a call, where the call's label does not say.
//!
//! An unlabelled call gets its route's level there, and an untrusted one no more than that. A refusal
//! states the level, which is remembered for the route. Throttling such calls as one would hold back a
//! protected route for the refusals of a batch route.

use super::Call;
use crate::{Level, Time};

/// When this many routes are known, the one refused longest ago is forgotten.
const MOST_ROUTES: usize = 64;
/// A route is forgotten this many seconds after its last refusal, by when its throttle has recovered.
const REMEMBERED_SECONDS: f64 = 15.0;

#[derive(Debug, Default)]
pub(super) struct JudgedRoutes(Vec<Judged>);

#[derive(Debug)]
struct Judged {
    key: (u64, Option<Level>),
    level: Level,
    refused: Time,
}

fn key(call: &Call) -> (u64, Option<Level>) {
    (call.route, call.label)
}

impl JudgedRoutes {
    /// `None` for an unlabelled call whose route has not been refused.
    pub(super) fn level_of(&self, call: &Call) -> Option<Level> {
        self.0.iter().find(|known| known.key == key(call)).map(|known| known.level).or(call.label)
    }

    pub(super) fn learn(&mut self, now: Time, call: &Call, level: Level) {
        self.0.retain(|known| known.key != key(call));
        if call.label != Some(level) {
            if self.0.len() == MOST_ROUTES {
                self.0.remove(0);
            }
            self.0.push(Judged { key: key(call), level, refused: now });
        }
    }

    pub(super) fn forget_old(&mut self, now: Time) {
        let old = self.0.partition_point(|known| now.seconds_since(known.refused) > REMEMBERED_SECONDS);
        self.0.drain(..old);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

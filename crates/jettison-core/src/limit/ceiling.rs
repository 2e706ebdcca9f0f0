//! The lowest limit lately seen to be too high. Where an overshoot hurts, the search creeps up to it, and
//! rests before it tries that limit again.

/// Calm rounds before a limit that hurt is tried again.
const REST: u32 = 12;

#[derive(Debug)]
pub(super) struct Ceiling {
    limit: Option<f32>,
    /// Calm rounds still to sit out.
    resting: u32,
    /// How many the last ceiling was given.
    rest: u32,
    /// Ceilings passed in a row without harm.
    passed: u32,
}

impl Ceiling {
    pub(super) fn new() -> Self {
        Self { limit: None, resting: 0, rest: REST, passed: 0 }
    }

    pub(super) fn limit(&self) -> Option<f32> {
        self.limit
    }

    /// Each time the same limit hurts, it is left alone for longer.
    pub(super) fn note_harm(&mut self, limit: f32) {
        let again = self.limit.is_some_and(|ceiling| (ceiling - limit).abs() < 1.5);
        self.rest = if again { (2 * self.rest).min(4 * REST) } else { REST };
        (self.limit, self.resting, self.passed) = (Some(limit), self.rest, 0);
    }

    /// Latency was a little over its target at `limit`.
    pub(super) fn note_strain(&mut self, limit: f32) {
        (self.limit, self.resting, self.passed) = (Some(limit), self.rest / 2, 0);
    }

    /// Latency was near its target at `limit`, so one slot more may be too many.
    pub(super) fn note_near(&mut self, limit: f32) {
        if self.limit.is_none_or(|ceiling| ceiling <= limit) {
            (self.limit, self.resting) = (Some(limit + 1.0), self.rest);
        }
    }

    /// With one free worker too few, a queue takes several rounds to show, so the first steps past a
    /// ceiling are slow too.
    pub(super) fn move_past(&mut self, limit: f32) {
        if self.limit.is_some_and(|ceiling| limit >= ceiling) && self.passed < 2 {
            (self.limit, self.resting, self.passed) = (Some(limit + 1.0), REST / 2, self.passed + 1);
        }
    }

    /// The next limit on the way up from `limit`, if the ceiling lies above it.
    pub(super) fn creep(&mut self, limit: f32) -> Option<f32> {
        let ceiling = self.limit.filter(|&ceiling| limit < ceiling)?;
        if limit + 1.5 > ceiling && self.resting > 0 {
            self.resting -= 1;
            return Some(limit);
        }
        Some(limit + ((ceiling - limit) / 4.0).floor().max(1.0))
    }
}

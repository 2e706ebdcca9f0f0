use std::collections::HashMap;
use std::time::Duration;

use foldhash::fast::FixedState;

use super::varint;
use crate::Level;
use crate::quota::Amount;

/// Lines in one tally. When it is full, further tenants go unreported until the next exchange; those that
/// send most are the likeliest to be in it already.
const MOST_LINES: usize = 16_384;

/// What tenants asked of one instance, and used, since its last exchange.
#[derive(Debug)]
pub struct Tally(HashMap<(u64, Level), (i64, Amount), FixedState>);

/// One tenant's traffic at one level.
pub(in crate::quota) struct Line {
    pub(in crate::quota) tenant: u64,
    pub(in crate::quota) level: Level,
    /// Requests that arrived, refused ones included.
    pub(in crate::quota) asked: i64,
    pub(in crate::quota) used: Amount,
}

impl Tally {
    pub(super) fn new(seed: u64) -> Self {
        Self(HashMap::with_hasher(FixedState::with_seed(seed)))
    }

    /// Takes the counts, and leaves room for as many again.
    pub(crate) fn take(&mut self) -> Self {
        let empty = HashMap::with_capacity_and_hasher(self.0.len(), self.0.hasher().clone());
        Self(std::mem::replace(&mut self.0, empty))
    }

    #[inline]
    pub(super) fn add(&mut self, Line { tenant, level, asked, used }: Line) {
        if self.0.len() < MOST_LINES || self.0.contains_key(&(tenant, level)) {
            let line = self.0.entry((tenant, level)).or_default();
            line.0 += asked;
            line.1.requests += used.requests;
            line.1.micros = line.1.micros.saturating_add(used.micros);
        }
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = Line> {
        self.0.iter().map(|(&(tenant, level), &(asked, used))| Line { tenant, level, asked, used })
    }

    /// `covered` is the time over which it was counted.
    pub(super) fn encode(&self, instance: u64, covered: Duration) -> Vec<u8> {
        let mut out = Vec::with_capacity(8 + 12 * self.0.len());
        varint::write_key(&mut out, instance);
        varint::write(&mut out, covered.as_millis() as i64);
        for Line { tenant, level, asked, used } in self.lines() {
            varint::write_key(&mut out, tenant);
            for number in [level as i64, asked, used.requests, used.micros] {
                varint::write(&mut out, number);
            }
        }
        out
    }

    /// The instance that sent a report, and its lines. A report that piled up for more than the `longest`
    /// seconds is scaled down to them, or it would be taken for a burst.
    pub(super) fn decode(mut report: &[u8], longest: f64) -> Option<(u64, impl Iterator<Item = Line>)> {
        let instance = varint::read_key(&mut report)?;
        let part = (1e3 * longest / varint::read(&mut report)?.max(1) as f64).min(1.0);
        let next = move || {
            let tenant = varint::read_key(&mut report)?;
            let mut number = || varint::read(&mut report);
            let level = number()?;
            let [asked, requests, micros] =
                [number()?, number()?, number()?].map(|count| (count as f64 * part).round() as i64);
            let level = Level::ALL.into_iter().find(|&known| known as i64 == level)?;
            Some(Line { tenant, level, asked: asked.max(0), used: Amount { requests, micros } })
        };
        Some((instance, std::iter::from_fn(next)))
    }
}

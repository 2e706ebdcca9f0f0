//! Finds what has expired, at almost no cost to the entries that leave in time.
//!
//! A tree over the nodes holds, for each group of them, a time before which none of the group expires.
//! Nothing is done when an entry leaves, so a time may be too early. It is put right once it has come.

use super::Ranked;
use super::nodes::Nodes;
use crate::Time;

const FAN: usize = 8;

#[derive(Debug)]
pub(super) struct Expiries {
    /// The first has a time for each group of nodes, and each of the others for each group of the one before.
    tiers: Vec<Vec<Time>>,
    /// The least of the last tier, which is one group.
    pub(super) soonest: Time,
}

impl Expiries {
    pub(super) fn new() -> Self {
        Self { tiers: vec![vec![Time::NEVER; FAN]], soonest: Time::NEVER }
    }

    #[inline(always)]
    pub(super) fn watch(&mut self, node: u32, expires: Time) {
        let group = node as usize / FAN;
        if expires != Time::NEVER && self.tiers[0].get(group).is_none_or(|&known| expires < known) {
            self.lower(group, expires);
        }
    }

    #[inline(never)]
    fn lower(&mut self, mut index: usize, expires: Time) {
        while index >= FAN.pow(self.tiers.len() as u32) {
            let mut top = vec![Time::NEVER; FAN];
            top[0] = self.soonest;
            self.tiers.push(top);
        }
        for tier in &mut self.tiers {
            if tier.len() <= index {
                tier.resize((index + 1).next_multiple_of(FAN), Time::NEVER);
            }
            if tier[index] <= expires {
                return;
            }
            tier[index] = expires;
            index /= FAN;
        }
        self.soonest = self.soonest.min(expires);
    }

    /// The node that expired first, if any has.
    #[inline(never)]
    pub(super) fn find<E: Ranked>(&mut self, nodes: &Nodes<E>, now: Time) -> Option<u32> {
        while self.soonest <= now && self.soonest != Time::NEVER {
            let down = |index: usize, tier: &Vec<Time>| {
                let place = tier[index * FAN..][..FAN].iter().position(|&time| time == self.soonest);
                index * FAN + place.expect("a time is the least of its group")
            };
            let mut index = self.tiers.iter().rev().fold(0, down);
            let group = nodes.all.iter().enumerate().skip(index * FAN).take(FAN);
            let waiting =
                group.filter_map(|(at, node)| Some((node.entry.as_ref()?.expires(), node.serial, at)));
            let (mut least, _, node) = waiting.min().unwrap_or((Time::NEVER, 0, 0));
            if least == self.soonest {
                return Some(node as u32);
            }
            for tier in &mut self.tiers {
                tier[index] = least;
                index /= FAN;
                least = tier[index * FAN..][..FAN].iter().copied().fold(least, Time::min);
            }
            self.soonest = least;
        }
        None
    }
}

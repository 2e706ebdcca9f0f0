use std::time::Duration;

use super::varint;
use crate::{Level, PerLevel};

/// Tenants on one board. Any further ones are held to their quota by each instance alone.
pub(super) const MOST_TENANTS: usize = 32_768;
/// A fraction is sent as a whole number of these parts.
const PARTS: f32 = 1_048_575.0;

/// The tenants that are over quota, and how much of each level every instance admits for them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Board {
    /// Differs from that of the board before.
    pub(super) serial: u64,
    pub(super) instances: u32,
    pub(super) tenants: Vec<(u64, PerLevel<Share>)>,
}

/// The fraction of a level's requests to admit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Share {
    /// For the moment: it also makes up for what was lately admitted too much or too little.
    pub(super) now: f32,
    /// What would use the quota exactly. An instance keeps to this when it hears no more.
    pub(super) steady: f32,
}

impl Share {
    pub(super) const ALL: Self = Self { now: 1.0, steady: 1.0 };
}

impl Board {
    /// A millisecond for each instance, so that the store sees about 1,000 exchanges a second at most.
    /// A long board slows them too, as each instance copies it under its gate's lock.
    pub(super) fn interval(&self) -> Duration {
        let millis = u64::from(self.instances).max(self.tenants.len() as u64 / 32);
        Duration::from_millis(millis.clamp(25, 2000))
    }

    /// How long a silence lasts before it counts as a fault.
    pub(super) fn patience(&self) -> Duration {
        (4 * self.interval()).max(Duration::from_secs(1))
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        varint::write_key(&mut out, self.serial);
        varint::write(&mut out, self.instances.into());
        for (tenant, shares) in &self.tenants {
            varint::write_key(&mut out, *tenant);
            let held_back = || shares.iter().filter(|(_, share)| **share != Share::ALL);
            out.push(held_back().map(|(level, _)| 1 << level as u8).sum());
            for fraction in held_back().flat_map(|(_, share)| [share.now, share.steady]) {
                varint::write(&mut out, (fraction * PARTS) as i64);
            }
        }
        out
    }

    pub(super) fn decode(mut input: &[u8]) -> Option<Self> {
        let serial = varint::read_key(&mut input)?;
        let instances = varint::read(&mut input)?.try_into().ok()?;
        let mut tenants = Vec::new();
        while !input.is_empty() && tenants.len() < MOST_TENANTS {
            let (tenant, held_back) = (varint::read_key(&mut input)?, *input.split_off_first()?);
            let mut shares = PerLevel::from_fn(|_| Share::ALL);
            for level in Level::ALL.into_iter().filter(|&level| held_back & 1 << level as u8 != 0) {
                let mut fraction = || Some((varint::read(&mut input)? as f32 / PARTS).clamp(0.0, 1.0));
                shares[level] = Share { now: fraction()?, steady: fraction()? };
            }
            tenants.push((tenant, shares));
        }
        Some(Self { serial, instances, tenants })
    }
}

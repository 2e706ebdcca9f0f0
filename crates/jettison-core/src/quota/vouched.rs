//! The keys that the service has accepted.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::fast::FixedState;

const WAYS: usize = 8;
/// Room for 262,144 keys, in 2 MiB.
const SETS: usize = 32_768;

/// Decides whether a key that an untrusted caller presents is a tenant of its own.
///
/// Anyone can invent keys, so a key counts only once the service has accepted a request that bore it.
/// Keys that the service rejects take no room. When the table is full an older key is forgotten, and
/// counts again after its next accepted request. It is shared between threads without a lock.
#[derive(Debug)]
pub struct Vouched {
    sets: OnceLock<Box<[[AtomicU64; WAYS]]>>,
    hasher: FixedState,
    turn: AtomicU64,
}

impl Vouched {
    /// A table that knows no key.
    pub fn new(seed: u64) -> Self {
        Self { sets: OnceLock::new(), hasher: FixedState::with_seed(seed), turn: AtomicU64::new(0) }
    }

    /// Whether the service has accepted this key.
    #[inline]
    pub fn contains(&self, key: u64) -> bool {
        let holds = |set: &[AtomicU64; WAYS]| set.iter().any(|known| known.load(Relaxed) == key.max(1));
        self.sets.get().is_some_and(|sets| holds(&sets[self.set_of(key)]))
    }

    /// Notes that the service has accepted this key.
    pub fn insert(&self, key: u64) {
        if self.contains(key) {
            return;
        }
        let set =
            &self.sets.get_or_init(|| (0..SETS).map(|_| Default::default()).collect())[self.set_of(key)];
        let free = set.iter().find(|known| known.load(Relaxed) == 0);
        free.unwrap_or_else(|| &set[self.turn.fetch_add(1, Relaxed) as usize % WAYS])
            .store(key.max(1), Relaxed);
    }

    #[inline]
    fn set_of(&self, key: u64) -> usize {
        self.hasher.hash_one(key) as usize % SETS
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stable_hash;

    #[test]
    fn only_accepted_keys_count_and_the_table_is_bounded() {
        let (vouched, key) = (Vouched::new(1), |number: u32| stable_hash(&number.to_le_bytes()));
        (0..1000).for_each(|number| vouched.insert(key(number)));
        assert!((0..1000).all(|number| vouched.contains(key(number))));
        assert!(!(1000..2000).map(key).chain([0]).any(|key| vouched.contains(key)));
        (0..1_000_000).for_each(|number| vouched.insert(key(number)));
        assert!((0..1_000_000).filter(|&number| vouched.contains(key(number))).count() <= SETS * WAYS);
        assert!(vouched.contains(key(999_999)));
    }
}

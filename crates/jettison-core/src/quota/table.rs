//! A bounded table of tenants, which forgets those that have least to lose.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::Time;

const WAYS: usize = 8;
const FEWEST_SETS: usize = 8;
/// Room for 262,144 tenants.
const MOST_SETS: usize = 32_768;

/// The places that one tenant may take.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
struct Set {
    tenants: [u64; WAYS],
    /// When each entry stops mattering.
    until: [Time; WAYS],
}

/// A newcomer takes the place, in its set, that stops mattering first. The table doubles when that place
/// still matters, so its size follows the tenants that have usage now, not all that were ever seen.
#[derive(Debug)]
pub(super) struct Table<T> {
    sets: Vec<Set>,
    values: Vec<[T; WAYS]>,
    /// Seeded, so that callers cannot aim their keys at another tenant's set.
    hasher: FixedState,
}

/// One tenant's entry. It is kept at least `until` then, unless the table is full of longer-lived ones.
pub(super) struct Entry<'a, T> {
    pub(super) value: &'a mut T,
    pub(super) until: &'a mut Time,
}

impl<T: Copy + Default> Table<T> {
    pub(super) fn new(seed: u64) -> Self {
        Self::with_sets(FEWEST_SETS, FixedState::with_seed(seed))
    }

    fn with_sets(count: usize, hasher: FixedState) -> Self {
        Self { sets: vec![Set::default(); count], values: vec![[T::default(); WAYS]; count], hasher }
    }

    /// The tenant's entry, which is a default one if it was not known.
    #[inline]
    pub(super) fn entry(&mut self, now: Time, tenant: u64) -> Entry<'_, T> {
        let set = self.set_of(tenant);
        // Compared without branches, as the way is not predictable.
        let tenants = self.sets[set].tenants.iter().enumerate();
        let found = tenants.fold(0_u32, |found, (way, &known)| found | u32::from(known == tenant) << way);
        let (set, way) =
            if found != 0 { (set, found.trailing_zeros() as usize) } else { self.add(now, tenant, set) };
        Entry { value: &mut self.values[set][way], until: &mut self.sets[set].until[way] }
    }

    #[inline]
    fn set_of(&self, tenant: u64) -> usize {
        self.hasher.hash_one(tenant) as usize & (self.sets.len() - 1)
    }

    fn add(&mut self, now: Time, tenant: u64, set: usize) -> (usize, usize) {
        // The way rides in the low bits, so that the earliest is found without branches.
        let places = self.sets[set].until.iter().enumerate();
        let earliest =
            places.fold(u64::MAX, |least, (way, until)| least.min(until.as_nanos() & !7 | way as u64));
        let way = earliest as usize % WAYS;
        if self.sets.len() < MOST_SETS && self.sets[set].until[way] > now {
            self.grow(now);
            return self.add(now, tenant, self.set_of(tenant));
        }
        self.sets[set].tenants[way] = tenant;
        self.sets[set].until[way] = Time::ZERO;
        self.values[set][way] = T::default();
        (set, way)
    }

    #[cold]
    fn grow(&mut self, now: Time) {
        let mut larger = Self::with_sets(2 * self.sets.len(), self.hasher.clone());
        for (tenant, old) in self.entries(now) {
            let new = larger.entry(now, tenant);
            (*new.value, *new.until) = (*old.value, *old.until);
        }
        *self = larger;
    }

    /// Every entry that still matters.
    pub(super) fn entries(&mut self, now: Time) -> impl Iterator<Item = (u64, Entry<'_, T>)> {
        let sets = self.sets.iter_mut().zip(&mut self.values);
        sets.flat_map(|(set, values)| set.tenants.iter().zip(&mut set.until).zip(values))
            .filter(move |((_, until), _)| **until > now)
            .map(|((&tenant, until), value)| (tenant, Entry { value, until }))
    }

    pub(super) fn bytes(&self) -> usize {
        self.sets.len() * (size_of::<Set>() + size_of::<[T; WAYS]>())
    }
}

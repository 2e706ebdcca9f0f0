//! A bounded table of tenants, which forgets those that have least to lose.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::Time;

/// With a byte for each value, this many fill two cache lines.
const WAYS: usize = 7;
const FEWEST_SETS: usize = 8;
/// Room for 229,376 tenants.
const MOST_SETS: usize = 32_768;

/// The places that one tenant may take.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(128))]
struct Set<T> {
    tenants: [u64; WAYS],
    /// When each entry stops mattering.
    until: [Time; WAYS],
    values: [T; WAYS],
}

impl<T> Set<T> {
    /// Compares without branches, as the way is not predictable.
    #[inline]
    fn way_of(&self, tenant: u64) -> Option<usize> {
        let tenants = self.tenants.iter().enumerate();
        let found = tenants.fold(0_u32, |found, (way, &known)| found | u32::from(known == tenant) << way);
        (found != 0).then(|| found.trailing_zeros() as usize)
    }

    /// The way rides in the low bits, so that the earliest is found without branches.
    #[inline]
    fn least_needed(&self) -> usize {
        let places = self.until.iter().enumerate();
        places.fold(u64::MAX, |least, (way, until)| least.min(until.as_nanos() & !7 | way as u64)) as usize
            & 7
    }
}

/// A newcomer takes the place, in its set, that stops mattering first. The table doubles when that place
/// still matters, so its size follows the tenants that have usage now, not all that were ever seen.
#[derive(Debug)]
pub(super) struct Table<T> {
    sets: Vec<Set<T>>,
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
        Self { sets: vec![Set::default(); FEWEST_SETS], hasher: FixedState::with_seed(seed) }
    }

    /// The tenant's entry, which is a default one if it was not known.
    #[inline(always)]
    pub(super) fn entry(&mut self, now: Time, tenant: u64) -> Entry<'_, T> {
        let set = self.set_of(tenant);
        // Starts to fetch the set's second cache line along with its first.
        std::hint::black_box(self.sets[set].until[WAYS - 1]);
        let (set, way) = match self.sets[set].way_of(tenant) {
            Some(way) => (set, way),
            None => self.add(now, tenant, set),
        };
        let Set { values, until, .. } = &mut self.sets[set];
        Entry { value: &mut values[way], until: &mut until[way] }
    }

    /// The tenant's value, if it still matters.
    pub(super) fn get(&self, now: Time, tenant: u64) -> Option<&T> {
        let set = &self.sets[self.set_of(tenant)];
        set.way_of(tenant).filter(|&way| set.until[way] > now).map(|way| &set.values[way])
    }

    #[inline]
    fn set_of(&self, tenant: u64) -> usize {
        self.hasher.hash_one(tenant) as usize & (self.sets.len() - 1)
    }

    #[inline]
    fn add(&mut self, now: Time, tenant: u64, mut number: usize) -> (usize, usize) {
        loop {
            let can_grow = self.sets.len() < MOST_SETS;
            let set = &mut self.sets[number];
            let way = set.least_needed();
            if !can_grow || set.until[way] <= now {
                (set.tenants[way], set.values[way], set.until[way]) = (tenant, T::default(), Time::ZERO);
                return (number, way);
            }
            self.grow(now);
            number = self.set_of(tenant);
        }
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, now: Time) {
        let mut larger =
            Self { sets: vec![Set::default(); 2 * self.sets.len()], hasher: self.hasher.clone() };
        for (tenant, old) in self.entries(now) {
            let new = larger.entry(now, tenant);
            (*new.value, *new.until) = (*old.value, *old.until);
        }
        *self = larger;
    }

    /// Every entry that still matters.
    pub(super) fn entries(&mut self, now: Time) -> impl Iterator<Item = (u64, Entry<'_, T>)> {
        let sets = self.sets.iter_mut();
        sets.flat_map(|set| set.tenants.iter().zip(&mut set.until).zip(&mut set.values))
            .filter(move |((_, until), _)| **until > now)
            .map(|((&tenant, until), value)| (tenant, Entry { value, until }))
    }

    pub(super) fn bytes(&self) -> usize {
        self.sets.len() * size_of::<Set<T>>()
    }
}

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
pub(super) struct Table<T, X = ()> {
    sets: Vec<Set<T>>,
    /// One for each place, once any is asked for. They lie apart, so that entries without one stay compact.
    extras: Vec<X>,
    /// Seeded, so that callers cannot aim their keys at another tenant's set.
    hasher: FixedState,
}

/// One tenant's entry. It is kept at least `until` then, unless the table is full of longer-lived ones.
pub(super) struct Entry<'a, T> {
    pub(super) value: &'a mut T,
    pub(super) until: &'a mut Time,
}

/// More room for one entry. It holds whatever was last put in that place.
pub(super) struct Extra<'a, X> {
    all: &'a mut Vec<X>,
    place: usize,
    places: usize,
}

impl<X: Copy + Default> Extra<'_, X> {
    #[inline(always)]
    pub(super) fn get(&mut self) -> &mut X {
        if self.all.is_empty() {
            *self.all = vec![X::default(); self.places];
        }
        &mut self.all[self.place]
    }
}

impl<T: Copy + Default, X: Copy + Default> Table<T, X> {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            sets: vec![Set::default(); FEWEST_SETS],
            extras: Vec::new(),
            hasher: FixedState::with_seed(seed),
        }
    }

    /// The tenant's entry, which is a default one if it was not known.
    #[inline(always)]
    pub(super) fn entry(&mut self, now: Time, tenant: u64) -> Entry<'_, T> {
        self.entry_with_extra(now, tenant).0
    }

    #[inline(always)]
    pub(super) fn entry_with_extra(&mut self, now: Time, tenant: u64) -> (Entry<'_, T>, Extra<'_, X>) {
        let set = self.set_of(tenant);
        // Starts to fetch the set's second cache line along with its first.
        std::hint::black_box(self.sets[set].until[WAYS - 1]);
        // Likewise the extras of its first ways, which are the first to be taken.
        if let Some(extras) = self.extras.get(set * WAYS..set * WAYS + WAYS) {
            std::hint::black_box([extras[0], extras[2], extras[4]]);
        }
        let (set, way) = match self.sets[set].way_of(tenant) {
            Some(way) => (set, way),
            None => self.add(now, tenant, set),
        };
        let extra = Extra { all: &mut self.extras, place: set * WAYS + way, places: self.sets.len() * WAYS };
        let Set { values, until, .. } = &mut self.sets[set];
        (Entry { value: &mut values[way], until: &mut until[way] }, extra)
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
        let sets = vec![Set::default(); 2 * self.sets.len()];
        let mut larger = Self { sets, extras: Vec::new(), hasher: self.hasher.clone() };
        for place in 0..self.sets.len() * WAYS {
            let (set, way) = (&self.sets[place / WAYS], place % WAYS);
            if set.until[way] > now {
                let (entry, mut extra) = larger.entry_with_extra(now, set.tenants[way]);
                (*entry.value, *entry.until) = (set.values[way], set.until[way]);
                if let Some(&old) = self.extras.get(place) {
                    *extra.get() = old;
                }
            }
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
        self.sets.len() * size_of::<Set<T>>() + self.extras.len() * size_of::<X>()
    }
}

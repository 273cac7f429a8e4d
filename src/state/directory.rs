//! A map from keys' codes to small values, made to be read many keys at a time.
//!
//! A general hash table branches on what each lookup reads, and a wrong guess waits for the cache.
//! Here all lookups take one step along their chains together, with no such branch, so the misses
//! overlap.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::ops::{Index, IndexMut, Range};

use foldhash::fast::RandomState;
use prefetch_index::prefetch_index;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The most codes that [`Directory::find_all`] takes. Their cache lines fit the first-level cache.
pub(crate) const LOOKUPS: usize = 256;

/// Below this many buckets, room is cheaper than collisions.
const SPARSE_BUCKETS: usize = 1 << 16;

pub(crate) trait Value: Copy + Eq {
    /// What a key that is not there has.
    const ABSENT: Self;
}

impl Value for u32 {
    const ABSENT: Self = Self::MAX;
}

impl Value for u64 {
    const ABSENT: Self = Self::MAX;
}

/// Where a key's value is, until the key is removed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Place(u32);

impl Place {
    /// Ends every chain, and holds [`Value::ABSENT`].
    pub const NOWHERE: Self = Self(0);
}

pub(crate) struct Directory<V> {
    /// Each bucket's first entry. Their number is a power of two.
    heads: Vec<Place>,
    bits: u32,
    entries: Vec<Entry<V>>,
    /// The chain of entries whose keys were removed.
    free: Place,
    len: usize,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
struct Entry<V> {
    code: u64,
    value: V,
    next: Place,
}

impl<V: Value> Default for Directory<V> {
    fn default() -> Self {
        Self {
            heads: vec![Place::NOWHERE; 8],
            bits: 3,
            entries: vec![Entry { code: 0, value: V::ABSENT, next: Place::NOWHERE }],
            free: Place::NOWHERE,
            len: 0,
            hasher: RandomState::default(),
        }
    }
}

impl<V: Value> Directory<V> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Codes that differ only in their low bits, as interned keys' do, never share a bucket.
    #[inline]
    fn bucket(&self, code: u64) -> usize {
        code.wrapping_add(self.hasher.hash_one(code >> self.bits)) as usize & (self.heads.len() - 1)
    }

    #[inline]
    fn entry(&self, place: Place) -> &Entry<V> {
        &self.entries[place.0 as usize]
    }

    /// Has the cache fetch the entry, which may lie across two of its lines.
    #[inline]
    fn expect(&self, place: Place) {
        prefetch_index(&self.entries, place.0 as usize);
        if !size_of::<Entry<V>>().is_power_of_two() {
            prefetch_index(&self.entries, place.0 as usize + 1);
        }
    }

    #[inline]
    pub fn find(&self, code: u64) -> Place {
        let mut place = self.heads[self.bucket(code)];
        while place != Place::NOWHERE && self.entry(place).code != code {
            place = self.entry(place).next;
        }
        place
    }

    #[inline]
    pub fn get(&self, code: u64) -> V {
        self[self.find(code)]
    }

    /// Finds each of up to [`LOOKUPS`] `codes` in its row's directory, and picks what to keep.
    #[inline]
    pub fn find_all<'a, T>(
        directory_of: impl Fn(usize) -> &'a Self,
        codes: &[u64],
        pick: impl Fn(Place, V) -> T,
        found: &mut [T],
    ) where
        V: 'a,
    {
        let mut pending = [(0, Place::NOWHERE); LOOKUPS];
        for (row, (&code, pending)) in codes.iter().zip(&mut pending).enumerate() {
            let directory = directory_of(row);
            *pending = (row as u32, directory.heads[directory.bucket(code)]);
            directory.expect(pending.1);
        }
        let (found, mut count) = (&mut found[..codes.len()], codes.len());
        while count > 0 {
            for at in 0..std::mem::take(&mut count) {
                let (row, place) = pending[at];
                let directory = directory_of(row as usize);
                let Entry { code, value, next } = *directory.entry(place);
                let hit = code == codes[row as usize];
                found[row as usize] = pick(
                    select_unpredictable(hit, place, Place::NOWHERE),
                    select_unpredictable(hit, value, V::ABSENT),
                );
                let next = select_unpredictable(hit, Place::NOWHERE, next);
                directory.expect(next);
                pending[count % LOOKUPS] = (row, next);
                count += usize::from(next != Place::NOWHERE);
            }
        }
    }

    /// The place of each of `codes`.
    pub fn places(&self, codes: &[u64]) -> Vec<Place> {
        let mut places = vec![Place::NOWHERE; codes.len()];
        for (codes, places) in codes.chunks(LOOKUPS).zip(places.chunks_mut(LOOKUPS)) {
            Self::find_all(|_| self, codes, |place, _| place, places);
        }
        places
    }

    /// `place`, unless an earlier lookup found the key nowhere: then its place now.
    #[inline]
    pub fn refresh(&self, place: Place, code: u64) -> Place {
        if place == Place::NOWHERE { self.find(code) } else { place }
    }

    /// [`Self::refresh`], adding the key with `value` if need be.
    #[inline]
    pub fn settle(&mut self, place: Place, code: u64, value: impl FnOnce() -> V) -> Place {
        let place = self.refresh(place, code);
        if place == Place::NOWHERE { self.add(code, value()) } else { place }
    }

    /// Adds a key that is not there yet.
    #[inline]
    pub fn add(&mut self, code: u64, value: V) -> Place {
        let spread = if self.heads.len() < SPARSE_BUCKETS { 4 } else { 2 };
        if self.free == Place::NOWHERE && self.len * spread >= self.heads.len() {
            self.rechain(self.heads.len() * 2);
        }
        let bucket = self.bucket(code);
        let (entry, mut place) = (Entry { code, value, next: self.heads[bucket] }, self.free);
        if place == Place::NOWHERE {
            place = Place(self.entries.len() as u32);
            self.entries.push(entry);
        } else {
            self.free = std::mem::replace(&mut self.entries[place.0 as usize], entry).next;
        }
        self.heads[bucket] = place;
        self.len += 1;
        place
    }

    /// Gives the key `value`, or removes it if that is [`Value::ABSENT`]. Returns what it had.
    #[inline]
    pub fn set(&mut self, code: u64, value: V) -> V {
        let place = self.find(code);
        let old = self[place];
        match (place == Place::NOWHERE, value == V::ABSENT) {
            (true, true) => {}
            (true, false) => _ = self.add(code, value),
            (false, true) => self.remove(place),
            (false, false) => self[place] = value,
        }
        old
    }

    /// Removes the key at `place`, which is somewhere.
    #[inline]
    pub fn remove(&mut self, place: Place) {
        let Entry { code, next, .. } = *self.entry(place);
        let bucket = self.bucket(code);
        let mut link = &mut self.heads[bucket];
        while *link != place {
            let before = link.0 as usize;
            link = &mut self.entries[before].next;
        }
        *link = next;
        self.entries[place.0 as usize] = Entry { code, value: V::ABSENT, next: self.free };
        self.free = place;
        self.len -= 1;
    }

    /// No entry may be free. Early keys tend to be the common ones, so they go first in a chain.
    #[cold]
    fn rechain(&mut self, buckets: usize) {
        self.heads = Vec::new();
        (self.heads, self.bits) = (vec![Place::NOWHERE; buckets], buckets.ilog2());
        for at in (1..self.entries.len()).rev() {
            let bucket = self.bucket(self.entries[at].code);
            self.entries[at].next = std::mem::replace(&mut self.heads[bucket], Place(at as u32));
        }
    }

    /// Removes all keys, and keeps the room if about as many are likely to come again.
    pub fn clear(&mut self) {
        if self.len * 16 < self.heads.len() {
            *self = Self::default();
        }
        self.heads.fill(Place::NOWHERE);
        self.entries.truncate(1);
        (self.free, self.len) = (Place::NOWHERE, 0);
    }

    /// Each key's code and value. Until one is removed, they are in the order of adding.
    pub fn iter(&self) -> impl Iterator<Item = (u64, V)> {
        let entries = self.entries.iter().map(|entry| (entry.code, entry.value));
        entries.filter(|&(_, value)| value != V::ABSENT)
    }

    /// A stretch of [`Self::iter`], for a directory from which no key was removed.
    pub fn added(&self, keys: Range<usize>) -> impl ExactSizeIterator<Item = (u64, V)> {
        self.entries[1..][keys].iter().map(|entry| (entry.code, entry.value))
    }

    pub fn codes(&self) -> impl Iterator<Item = u64> {
        self.iter().map(|(code, _)| code)
    }

    pub fn bytes(&self) -> usize {
        self.heads.len() * size_of::<Place>() + self.entries.capacity() * size_of::<Entry<V>>()
    }
}

impl<V: Value> Index<Place> for Directory<V> {
    type Output = V;

    #[inline]
    fn index(&self, place: Place) -> &V {
        &self.entry(place).value
    }
}

impl<V: Value> IndexMut<Place> for Directory<V> {
    #[inline]
    fn index_mut(&mut self, place: Place) -> &mut V {
        debug_assert!(place != Place::NOWHERE);
        &mut self.entries[place.0 as usize].value
    }
}

/// Of distinct codes.
impl<V: Value> FromIterator<(u64, V)> for Directory<V> {
    fn from_iter<I: IntoIterator<Item = (u64, V)>>(entries: I) -> Self {
        let mut all = Self::default();
        let unchained = |(code, value)| Entry { code, value, next: Place::NOWHERE };
        all.entries.extend(entries.into_iter().map(unchained));
        all.len = all.entries.len() - 1;
        all.rechain((2 * all.entries.len()).next_power_of_two());
        all
    }
}

/// The chains are not saved, since their hash is seeded afresh in each process.
impl<V: Value + Serialize> Serialize for Directory<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeSeq;
        let mut entries = serializer.serialize_seq(Some(self.len))?;
        self.iter().try_for_each(|entry| entries.serialize_element(&entry))?;
        entries.end()
    }
}

impl<'a, V: Value + Deserialize<'a>> Deserialize<'a> for Directory<V> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::prelude::*;

    use super::*;
    use crate::dataflow::snapshot;

    #[test]
    fn behaves_as_a_map_through_growth_removal_and_saving() {
        let rng = &mut StdRng::seed_from_u64(1);
        let (mut directory, mut model) = (Directory::<u32>::default(), BTreeMap::new());
        for round in 0..40 {
            let codes: Vec<u64> = (0..30 * round).map(|n| n << (round % 3 * 20)).collect();
            for &code in codes.sample(rng, codes.len() / 2) {
                let value = if rng.random_bool(0.4) { u32::ABSENT } else { rng.random() };
                assert_eq!(directory.set(code, value), model.insert(code, value).unwrap_or(!0));
            }
            model.retain(|_, value| *value != u32::ABSENT);
            for (code, place) in codes.iter().zip(directory.places(&codes)) {
                assert_eq!(directory[place], model.get(code).copied().unwrap_or(u32::ABSENT));
            }
            if round % 7 == 0 {
                directory = snapshot::from_bytes(&snapshot::to_bytes(&directory).unwrap()).unwrap();
            }
            assert_eq!(directory.iter().collect::<BTreeMap<_, _>>(), model);
        }
    }
}

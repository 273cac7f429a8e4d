//! Byte strings as small numbers.
//!
//! A string keeps its number until [`Interner::retain`] forgets it. The number may then go to
//! another string, so nothing may depend on the numbers' order.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, Int32Array, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Int32Type};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use prefetch_index::prefetch_index;
use serde::{Deserialize, Serialize};

use super::LOOKUPS;
use super::encoding::{from_bytes, to_bytes};
use crate::error::Result;
use crate::kernels::{UNKNOWN, translated};

/// How many dictionaries' numbers are remembered: one for each side of a join.
const DICTIONARIES: usize = 2;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Interner {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    /// By number. Empty for those in `free`.
    spans: Vec<Range<usize>>,
    free: Vec<u32>,
    #[serde(skip)]
    index: HashTable<Entry>,
    #[serde(skip)]
    hasher: RandomState,
    /// Recent input dictionaries, with the numbers of the entries that rows have used.
    #[serde(skip)]
    dictionaries: Vec<(StringArray, Vec<u32>)>,
    /// All strings by number, to be the dictionary of output columns.
    #[serde(skip)]
    snapshot: Option<ArrayRef>,
    /// Rows decoded since the strings last changed.
    #[serde(skip)]
    decoded: usize,
}

/// With half of the hash beside the number, growing and most misses never touch the strings.
#[derive(Clone, Copy)]
struct Entry {
    number: u32,
    hash: u32,
}

fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Interner {
    pub fn len(&self) -> usize {
        self.spans.len() - self.free.len()
    }

    pub fn get(&self, number: u64) -> &[u8] {
        &self.bytes[self.spans[number as usize].clone()]
    }

    /// A number for each row. A lone NULL string's is arbitrary.
    pub fn intern(&mut self, columns: &[ArrayRef]) -> Result<Vec<u64>> {
        if self.index.len() != self.len() {
            self.rebuild_index();
        }
        if let [column] = columns
            && let Some(dictionary) = column.as_dictionary_opt::<Int32Type>()
        {
            return Ok(self.intern_dictionary(dictionary));
        }
        let rows = to_bytes(columns)?;
        let mut numbers = Vec::with_capacity(rows.len());
        for first in (0..rows.len()).step_by(LOOKUPS) {
            let strings = (first..rows.len().min(first + LOOKUPS)).map(|row| rows.value(row));
            let guesses = self.guess(strings.clone());
            numbers.extend(strings.zip(guesses).map(|(string, Entry { number, hash })| {
                let is_right = number != UNKNOWN && self.get(number.into()) == string;
                u64::from(if is_right { number } else { self.intern_hashed(string, hash) })
            }));
        }
        Ok(numbers)
    }

    /// Each string's hash, with the number of a string that has it. Each loop here has the cache
    /// fetch what the next reads.
    fn guess<'a>(&self, strings: impl Iterator<Item = &'a [u8]>) -> Vec<Entry> {
        let hashed = |string| Entry { number: UNKNOWN, hash: self.hasher.hash_one(string) as u32 };
        let mut guesses: Vec<Entry> = strings.map(hashed).collect();
        for guess in &mut guesses {
            if let Some(entry) = self.index.find(widen(guess.hash), |it| it.hash == guess.hash) {
                guess.number = entry.number;
                prefetch_index(&self.spans, entry.number as usize);
            }
        }
        for span in guesses.iter().filter_map(|guess| self.spans.get(guess.number as usize)) {
            prefetch_index(&self.bytes, span.start);
        }
        guesses
    }

    /// Hashes each entry of a dictionary once, however many batches share it.
    fn intern_dictionary(&mut self, column: &DictionaryArray<Int32Type>) -> Vec<u64> {
        let values = column.values().as_string::<i32>();
        let same = |(known, _): &(StringArray, _)| known.to_data().ptr_eq(&values.to_data());
        let mut numbers = match self.dictionaries.iter().position(same) {
            Some(at) => self.dictionaries.remove(at).1,
            None => vec![UNKNOWN; values.len()],
        };
        let interned = translated(column.keys().values(), &mut numbers, |key| {
            self.intern_one(if key < values.len() { values.value(key).as_bytes() } else { &[] })
        });
        self.dictionaries.truncate(DICTIONARIES - 1);
        self.dictionaries.insert(0, (values.clone(), numbers));
        interned
    }

    pub fn intern_one(&mut self, string: &[u8]) -> u32 {
        self.intern_hashed(string, self.hasher.hash_one(string) as u32)
    }

    fn intern_hashed(&mut self, string: &[u8], hash: u32) -> u32 {
        let same = |entry: &Entry| entry.hash == hash && self.get(entry.number.into()) == string;
        if let Some(entry) = self.index.find(widen(hash), same) {
            return entry.number;
        }
        let number = self.free.pop().unwrap_or_else(|| {
            self.spans.push(0..0);
            self.spans.len() as u32 - 1
        });
        self.spans[number as usize] = self.bytes.len()..self.bytes.len() + string.len();
        self.bytes.extend_from_slice(string);
        self.index.insert_unique(widen(hash), Entry { number, hash }, |entry| widen(entry.hash));
        (self.snapshot, self.decoded) = (None, 0);
        number
    }

    /// The rows that have these numbers. Once copying strings has cost as much as copying them all
    /// would, a STRING column comes as a dictionary instead.
    pub fn decode(
        &mut self,
        numbers: &[u64],
        nulls: Option<NullBuffer>,
        types: &[DataType],
    ) -> Result<Vec<ArrayRef>> {
        self.decoded += numbers.len();
        let repaid =
            self.decoded >= 2 * self.spans.len() && i32::try_from(self.bytes.len()).is_ok();
        if self.snapshot.is_none() && repaid && types == [DataType::Utf8] {
            let all = (0..self.spans.len() as u64).map(|number| Some(self.get(number)));
            self.snapshot = from_bytes(all, types)?.pop();
        }
        if let Some(values) = self.snapshot.clone() {
            let keys = Int32Array::new(numbers.iter().map(|&n| n as i32).collect(), nulls);
            return Ok(vec![Arc::new(DictionaryArray::try_new(keys, values)?)]);
        }
        let valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        from_bytes((0..numbers.len()).map(|row| valid(row).then(|| self.get(numbers[row]))), types)
    }

    /// Forgets every string whose number is not in `live`.
    pub fn retain(&mut self, live: impl Iterator<Item = u64>) {
        let mut keep = vec![false; self.spans.len()];
        live.for_each(|number| keep[number as usize] = true);
        let old = std::mem::take(&mut self.bytes);
        self.free.clear();
        for (number, span) in self.spans.iter_mut().enumerate() {
            let start = self.bytes.len();
            if keep[number] {
                self.bytes.extend_from_slice(&old[span.clone()]);
            } else {
                self.free.push(number as u32);
            }
            *span = start..self.bytes.len();
        }
        self.index.retain(|entry| keep[entry.number as usize]);
        self.dictionaries.clear();
        (self.snapshot, self.decoded) = (None, 0);
    }

    pub fn bytes(&self) -> usize {
        self.bytes.capacity()
            + self.spans.capacity() * size_of::<Range<usize>>()
            + self.index.allocation_size()
            + self.snapshot.as_ref().map_or(0, Array::get_array_memory_size)
    }

    /// The index is not saved, since its hash is seeded afresh in each process.
    fn rebuild_index(&mut self) {
        let mut live = vec![true; self.spans.len()];
        self.free.iter().for_each(|&number| live[number as usize] = false);
        self.index = HashTable::with_capacity(self.len());
        for number in (0..self.spans.len() as u32).filter(|&number| live[number as usize]) {
            let hash = self.hasher.hash_one(self.get(number.into())) as u32;
            self.index.insert_unique(widen(hash), Entry { number, hash }, |e| widen(e.hash));
        }
    }
}

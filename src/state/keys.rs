//! Keys of any number and type as 64-bit *codes*, so that an operator's loops have one form.
//!
//! A lone number is its own code. Other keys are interned, and are forgotten when a
//! [`Keys::collect`] no longer finds them in the operator's state.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Int32Type};
use serde::{Deserialize, Serialize};

use super::encoding::{fits_a_word, from_words, to_bytes, to_words};
use super::interner::Interner;
use crate::error::Result;

pub(crate) type CodeMap<V> = hashbrown::HashMap<u64, V>;

/// Fewer interned keys than this are never worth collecting.
const FEW_KEYS: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Keys {
    interner: Interner,
    /// How many keys the last collection left.
    survivors: usize,
}

impl Keys {
    /// A code for each of `rows` rows. That of a NULL key is arbitrary.
    pub fn encode(&mut self, columns: &[ArrayRef], rows: usize) -> Result<ScalarBuffer<u64>> {
        Ok(match columns {
            [] => vec![0; rows].into(),
            [column] if fits_a_word(column.data_type()) => to_words(column),
            _ => self.interner.intern(columns)?.into(),
        })
    }

    pub fn decode(&mut self, codes: Vec<u64>, types: &[DataType]) -> Result<Vec<ArrayRef>> {
        self.decode_or_null(codes, None, types)
    }

    pub fn decode_or_null(
        &mut self,
        codes: Vec<u64>,
        nulls: Option<NullBuffer>,
        types: &[DataType],
    ) -> Result<Vec<ArrayRef>> {
        match types {
            [] => Ok(Vec::new()),
            [data_type] if fits_a_word(data_type) => Ok(vec![from_words(codes, nulls, data_type)?]),
            _ => self.interner.decode(&codes, nulls, types),
        }
    }

    /// The order of the keys' bytes, which for numbers and strings is that of the KAFKA format.
    pub fn compare(&self, a: u64, b: u64) -> Ordering {
        match self.interner.len() {
            0 => a.cmp(&b),
            _ => self.interner.get(a).cmp(self.interner.get(b)),
        }
    }

    /// Whether the interned keys have doubled since the last collection, and are not few beside
    /// the `entries` of state that a collection would visit.
    pub fn is_crowded(&self, entries: usize) -> bool {
        self.interner.len() > (2 * self.survivors).max(FEW_KEYS).max(entries / 8)
    }

    /// Forgets the keys whose codes are not in `live`.
    pub fn collect(&mut self, live: impl Iterator<Item = u64>) {
        self.interner.retain(live);
        self.survivors = self.interner.len();
    }

    /// Starts to pick out the keys whose [`key_hashes`] are in `share`.
    pub fn part(&self, share: &Range<u64>) -> KeyPart<'_> {
        KeyPart { whole: &self.interner, share: share.clone(), part: Interner::default() }
    }

    pub fn bytes(&self) -> usize {
        self.interner.bytes()
    }
}

/// Some of a shard's keys, on their way to a shard of their own.
pub(crate) struct KeyPart<'a> {
    whole: &'a Interner,
    share: Range<u64>,
    part: Interner,
}

impl KeyPart<'_> {
    /// The key's code in the part, if it belongs there.
    #[inline]
    pub fn adopt(&mut self, code: u64) -> Option<u64> {
        if self.whole.len() == 0 {
            return self.share.contains(&hash_word(code).into()).then_some(code);
        }
        let key = self.whole.get(code);
        self.share.contains(&hash_bytes(key).into()).then(|| self.part.intern_one(key).into())
    }

    pub fn finish(self) -> Keys {
        Keys { survivors: self.part.len(), interner: self.part }
    }
}

pub(crate) fn map_bytes<V>(map: &CodeMap<V>) -> usize {
    map.allocation_size()
}

/// A key of several columns as one, for which [`Keys::encode`] gives the same codes.
pub(crate) fn pack_key(columns: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(Arc::new(to_bytes(columns)?))
}

/// A hash of each row's key that is the same in every process and release, since it decides which
/// shard's saved state holds the key.
pub(crate) fn key_hashes(columns: &[ArrayRef]) -> Result<Vec<u32>> {
    if let [column] = columns {
        if fits_a_word(column.data_type()) {
            return Ok(to_words(column).iter().map(|&word| hash_word(word)).collect());
        }
        if let Some(dictionary) = column.as_dictionary_opt::<Int32Type>()
            && dictionary.values().len() < column.len()
        {
            let hashes = key_hashes(std::slice::from_ref(dictionary.values()))?;
            let hash = |&key: &i32| hashes.get(key as usize).copied().unwrap_or(0);
            return Ok(dictionary.keys().values().iter().map(hash).collect());
        }
    }
    let rows = to_bytes(columns)?;
    Ok((0..rows.len()).map(|row| hash_bytes(rows.value(row))).collect())
}

fn hash_word(word: u64) -> u32 {
    let product = u128::from(word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    ((product as u64 ^ (product >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

fn hash_bytes(bytes: &[u8]) -> u32 {
    twox_hash::XxHash64::oneshot(0, bytes) as u32
}

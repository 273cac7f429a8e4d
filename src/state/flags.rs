//! A bit for each stored row, kept apart from the rows so that changing one misses no cache.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Flags {
    /// The bits of ids `64 × first_word` and on. All others are down.
    words: Vec<u64>,
    first_word: u64,
}

impl Flags {
    /// None of `ids` may have been forgotten.
    pub fn raise(&mut self, ids: Range<u64>) {
        let words = (ids.end.div_ceil(64) - self.first_word) as usize;
        self.words.resize(words.max(self.words.len()), 0);
        let mut id = ids.start;
        while id < ids.end {
            let (word, bits) = (self.word_of(id), (64 - id % 64).min(ids.end - id));
            self.words[word] |= u64::MAX >> (64 - bits) << (id % 64);
            id += bits;
        }
    }

    #[inline]
    pub fn lower(&mut self, id: u64) {
        let word = self.word_of(id);
        if let Some(word) = self.words.get_mut(word) {
            *word &= !(1 << (id % 64));
        }
    }

    #[inline]
    pub fn is_raised(&self, id: u64) -> bool {
        self.words.get(self.word_of(id)).is_some_and(|word| word >> (id % 64) & 1 == 1)
    }

    /// Those of `ids`, which share a word, that are raised.
    #[inline]
    pub fn raised(&self, ids: Range<u64>) -> impl Iterator<Item = u64> + use<> {
        let word = self.words.get(self.word_of(ids.start)).copied().unwrap_or(0);
        let mut bits = word >> (ids.start % 64);
        std::iter::from_fn(move || {
            let id = ids.start + u64::from(bits.trailing_zeros());
            bits &= bits.wrapping_sub(1);
            (id < ids.end).then_some(id)
        })
    }

    pub fn forget_before(&mut self, id: u64) {
        let words = self.word_of(id);
        if words * 4 >= self.words.len() {
            self.words.drain(..words.min(self.words.len()));
            self.first_word += words as u64;
        }
    }

    #[inline]
    fn word_of(&self, id: u64) -> usize {
        (id / 64).wrapping_sub(self.first_word) as usize
    }
}

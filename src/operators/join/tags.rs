//! A row's number in 32 bits, whose spare low bits say which keys may be in its chain.
//!
//! Each key's hash picks one of those bits, its *tag*. A chain without that bit lacks the key.

use std::hint::select_unpredictable;

#[derive(Clone, Copy, Default)]
pub(super) struct Tags {
    bits: u32,
}

impl Tags {
    /// As many as leave room to number several times `rows` rows before starting again.
    pub fn beside(rows: usize) -> Self {
        Self { bits: 30_u32.saturating_sub(rows.ilog2()).min(8) }
    }

    /// How many numbers there are.
    pub fn numbers(self) -> u64 {
        u64::from(u32::MAX >> self.bits)
    }

    /// The tag of a key. With no spare bit it is 0, which every chain has.
    #[inline]
    pub fn of(self, hash: u64) -> u32 {
        self.only(1 << (((hash >> 56) as u32 * self.bits) >> 8))
    }

    #[inline]
    pub fn number(self, tagged: u32) -> u32 {
        tagged >> self.bits
    }

    /// The head of a chain of row `number`, which has `tag`, and then the chain `behind`.
    #[inline]
    pub fn push(self, number: u32, tag: u32, behind: u32) -> u32 {
        number << self.bits | tag | self.only(behind)
    }

    /// How many rows before row `number` the chain `behind` starts, with its tags. 0 if it is empty.
    #[inline]
    pub fn link(self, number: u32, behind: u32) -> u32 {
        let link = self.push(number.wrapping_sub(self.number(behind)), 0, behind);
        select_unpredictable(behind == 0, 0, link)
    }

    #[inline]
    fn only(self, tagged: u32) -> u32 {
        tagged & ((1 << self.bits) - 1)
    }
}

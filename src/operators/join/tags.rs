//! A row's number in 32 bits, whose spare high bits say which keys may be in its chain.
//!
//! Each key's hash picks one of those bits, its *tag*. A chain without that bit lacks the key.

use std::hint::select_unpredictable;

#[derive(Clone, Copy, Default)]
pub(super) struct Tags {
    /// The bits that are tags.
    mask: u32,
    count: u32,
}

impl Tags {
    /// As many as leave room to number several times `rows` rows before starting again.
    pub fn beside(rows: usize) -> Self {
        let count = 30_u32.saturating_sub(rows.ilog2()).min(8);
        Self { mask: !(u32::MAX >> count), count }
    }

    /// How many numbers there are.
    pub fn numbers(self) -> u64 {
        u64::from(!self.mask)
    }

    /// The tag of a key. With no spare bit it is 0, which every chain has.
    #[inline]
    pub fn of(self, hash: u8) -> u32 {
        let pick = (u32::from(hash) * self.count) >> 8;
        self.mask & (1 << 31 >> pick)
    }

    #[inline]
    pub fn number(self, tagged: u32) -> u32 {
        tagged & !self.mask
    }

    /// The head of a chain of row `number`, which has `tag`, and then the chain `behind`.
    #[inline]
    pub fn push(self, number: u32, tag: u32, behind: u32) -> u32 {
        number | tag | (behind & self.mask)
    }

    /// How many rows before row `number` the chain `behind` starts, with its tags. 0 if it is empty.
    #[inline]
    pub fn link(self, number: u32, behind: u32) -> u32 {
        select_unpredictable(behind == 0, 0, self.push(number - self.number(behind), 0, behind))
    }
}

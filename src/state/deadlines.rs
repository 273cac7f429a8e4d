//! Finds which of many numbered items are due, without keeping them in order.
//!
//! The items' deadlines stay with their owner. Here each block of items has only a lower bound on
//! its earliest deadline, so postponing or cancelling one costs nothing: the next sweep of that
//! block learns of it. Items numbered together tend to fall due together, so few sweeps are idle.
//! Each stretch of blocks has a bound in turn, so that a sweep passes over most blocks unread.

use std::ops::Range;

use serde::{Deserialize, Serialize};

const BLOCK: u64 = 32;

/// In blocks.
const STRETCH: usize = 64;

#[derive(Serialize, Deserialize)]
pub(crate) struct Deadlines {
    /// The bounds of blocks `first_block` and on.
    blocks: Vec<i64>,
    first_block: u64,
    earliest: i64,
    /// The bounds of the first stretches of `blocks`. The others have none yet.
    #[serde(skip)]
    stretches: Vec<i64>,
}

impl Default for Deadlines {
    fn default() -> Self {
        Self { blocks: Vec::new(), first_block: 0, earliest: Self::NEVER, stretches: Vec::new() }
    }
}

impl Deadlines {
    pub const NEVER: i64 = i64::MAX;

    /// Notes that `item` is due at `deadline`.
    #[inline]
    pub fn set(&mut self, item: u64, deadline: i64) {
        let block = (item / BLOCK - self.first_block) as usize;
        if block >= self.blocks.len() {
            self.blocks.resize(block + 1, Self::NEVER);
        }
        self.blocks[block] = self.blocks[block].min(deadline);
        if let Some(bound) = self.stretches.get_mut(block / STRETCH) {
            *bound = deadline.min(*bound);
        }
        self.earliest = self.earliest.min(deadline);
    }

    /// Notes the deadlines of consecutive items, from `first`. None counts as [`Self::NEVER`].
    pub fn set_all(&mut self, mut first: u64, mut deadlines: &[i64]) {
        while !deadlines.is_empty() {
            let block;
            (block, deadlines) =
                deadlines.split_at(deadlines.len().min((BLOCK - first % BLOCK) as usize));
            self.set(first, block.iter().copied().fold(Self::NEVER - 1, i64::min));
            first += block.len() as u64;
        }
    }

    /// Visits blocks that hold at least those of `items` whose deadline is `limit` or earlier.
    /// `visit` gives the earliest deadline of the items that it leaves, or [`Self::NEVER`].
    pub fn sweep(
        &mut self,
        items: Range<u64>,
        limit: i64,
        mut visit: impl FnMut(Range<u64>) -> i64,
    ) {
        if self.earliest > limit {
            return;
        }
        self.stretches.resize(self.blocks.len().div_ceil(STRETCH), i64::MIN);
        let stretches = self.stretches.iter_mut().zip(self.blocks.chunks_mut(STRETCH));
        let stretches = (self.first_block..).step_by(STRETCH).zip(stretches);
        for (first, (earliest, blocks)) in stretches.filter(|(_, (bound, _))| **bound <= limit) {
            *earliest = Self::NEVER;
            for (block, bound) in (first..).zip(blocks) {
                if *bound <= limit {
                    let end = ((block + 1) * BLOCK).min(items.end);
                    *bound = visit((block * BLOCK).max(items.start).min(end)..end);
                }
                *earliest = (*earliest).min(*bound);
            }
        }
        self.earliest = self.stretches.iter().copied().fold(Self::NEVER, i64::min);
    }

    /// No deadline is before this.
    pub fn earliest(&self) -> i64 {
        self.earliest
    }

    /// Promises that no item before `item` will be set again.
    pub fn forget_before(&mut self, item: u64) {
        let blocks = (item / BLOCK - self.first_block) as usize;
        if blocks * 4 >= self.blocks.len() {
            self.blocks.drain(..blocks.min(self.blocks.len()));
            self.first_block += blocks as u64;
            self.stretches.clear();
        }
    }

    pub fn bytes(&self) -> usize {
        self.blocks.capacity() * 8
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_sweep_meets_every_item_that_is_due() {
        let rng = &mut StdRng::seed_from_u64(1);
        let (mut deadlines, mut items, mut oldest) = (Deadlines::default(), Vec::new(), 0);
        for now in 0..60 {
            let added: Vec<i64> = (0..700).map(|_| now + rng.random_range(10..14)).collect();
            deadlines.set_all(items.len() as u64, &added);
            items.extend(added);
            let early = rng.random_range(oldest..items.len());
            items[early] = now;
            deadlines.set(early as u64, now);
            deadlines.sweep(oldest as u64..items.len() as u64, now, |block| {
                let block = &mut items[block.start as usize..block.end as usize];
                block.iter_mut().filter(|it| **it <= now).for_each(|it| *it = Deadlines::NEVER);
                block.iter().copied().fold(Deadlines::NEVER, i64::min)
            });
            assert!((now + 1..=*items.iter().min().unwrap()).contains(&deadlines.earliest()));
            oldest = items.iter().position(|&it| it != Deadlines::NEVER).unwrap();
            deadlines.forget_before(oldest as u64);
        }
    }
}

//! Dropped rows on their way to `--dropped`, which wants them by position.
//!
//! A spilled operator finds them one shard at a time, each from the start of its backlog, and there
//! may be more than fit in memory. So they can be set aside in sorted blocks, each of which is read
//! back only when its first row is due.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use serde::{Deserialize, Serialize};

use super::{Extent, Reason, SpillFile, snapshot};
use crate::error::Result;

/// About 8 MiB of them.
const ROWS_IN_MEMORY: usize = 1 << 16;

const BLOCK_ROWS: usize = 1024;

/// One row that an operator dropped. The fields are in the order that such rows are listed in.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Dropped {
    /// The position of the input record that the row came from.
    pub position: u64,
    pub reason: Reason,
    pub detail: String,
}

#[derive(Debug, Default)]
pub(super) struct Drops {
    rows: BinaryHeap<Reverse<Dropped>>,
    /// By the position of their first row.
    blocks: BTreeMap<u64, Vec<Extent>>,
    file: SpillFile,
}

impl Drops {
    pub fn push(&mut self, row: Dropped) {
        self.rows.push(Reverse(row));
    }

    pub fn spill_if_many(&mut self) -> Result<()> {
        if self.rows.len() > ROWS_IN_MEMORY {
            let mut rows: Vec<_> = self.rows.drain().map(|Reverse(row)| row).collect();
            rows.sort_unstable();
            for block in rows.chunks(BLOCK_ROWS) {
                let extent = self.file.write(&snapshot::to_bytes(&block)?)?;
                self.blocks.entry(block[0].position).or_default().push(extent);
            }
        }
        Ok(())
    }

    /// Removes the rows at positions up to and including `last`, and gives them in order.
    pub fn take_through(&mut self, last: u64) -> Result<Vec<Dropped>> {
        while let Some(due) = self.blocks.first_entry().filter(|due| *due.key() <= last) {
            for block in due.remove() {
                let rows: Vec<Dropped> = snapshot::from_bytes(&block.read()?)?;
                self.rows.extend(rows.into_iter().map(Reverse));
            }
        }
        if self.blocks.is_empty() {
            self.file = SpillFile::default();
        }
        let next = || {
            self.rows.peek().filter(|Reverse(row)| row.position <= last)?;
            self.rows.pop().map(|Reverse(row)| row)
        };
        Ok(std::iter::from_fn(next).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_back_by_position_from_memory_and_disk() {
        let (mut drops, rows) = (Drops::default(), 3 * ROWS_IN_MEMORY as u64 / 2);
        for position in (0..3).flat_map(|shard| (shard..rows).step_by(3)) {
            drops.push(Dropped { position, reason: Reason::Late, detail: String::new() });
            drops.spill_if_many().unwrap();
        }
        assert!(!drops.blocks.is_empty());
        for (first, last) in [(0, 4), (5, 5000), (5001, rows - 1)] {
            let taken = drops.take_through(last).unwrap();
            assert!(taken.iter().map(|row| row.position).eq(first..=last));
        }
    }
}

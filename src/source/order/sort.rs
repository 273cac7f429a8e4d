//! A stable sort that spills: rows are cut into sorted runs, which an [`Interleave`] merges.
//!
//! All spilled runs share one unnamed file, which the system removes however the process ends.

use std::collections::{BTreeMap, VecDeque};

use arrow::array::Array;
use datafusion::execution::memory_pool::MemoryLimit;

use super::Feed;
use super::interleave::{Interleave, Run, sort_by};
use crate::dataflow::{Extent, Runtime, SpillFile, flatten};
use crate::error::Result;
use crate::source::Rows;
use crate::source::tally::Tally;

/// Sorting a run needs about three times this.
const RUN_BYTES: usize = 32 << 20;

/// How much of a spilled run is in memory during the merge.
const BLOCK_ROWS: usize = 4096;

/// The partition of all rows, where no column gives one.
const UNPARTITIONED: i64 = -1;

pub(in crate::source) struct Sorter {
    key: usize,
    /// A column of partition numbers. Each is sorted alone, and the key is then an offset.
    partition: Option<usize>,
    run_bytes: usize,
    uncut: Vec<Rows>,
    uncut_bytes: usize,
    runs: BTreeMap<i64, Vec<Run>>,
    file: SpillFile,
}

/// One partition's rows in order. It counts those that it gives, so that a later run can sort the
/// same rows and skip as many.
pub(in crate::source) struct Sorted {
    pub partition: i64,
    merged: Interleave,
    rest: Option<Rows>,
}

struct InMemory(Option<Rows>);

struct Spilled(VecDeque<Extent>);

impl Sorter {
    pub fn new(key: usize, partition: Option<usize>, runtime: &Runtime) -> Self {
        let run_bytes = match runtime.memory.memory_limit() {
            MemoryLimit::Finite(limit) => RUN_BYTES.min(limit / 8),
            _ => RUN_BYTES,
        };
        let (uncut, runs, file) = Default::default();
        Self { key, partition, run_bytes, uncut, uncut_bytes: 0, runs, file }
    }

    /// Takes all rows of `feed`.
    pub fn read(&mut self, mut feed: Box<dyn Feed + '_>, tally: &mut Tally) -> Result<()> {
        while let Some(mut rows) = feed.next(tally)? {
            rows.columns = rows.columns.iter().map(flatten).collect::<Result<_>>()?;
            for array in rows.to_arrays() {
                self.uncut_bytes += array.to_data().get_slice_memory_size()?;
            }
            self.uncut.extend((!rows.is_empty()).then_some(rows));
            if self.uncut_bytes > self.run_bytes {
                self.cut(true)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Sorted>> {
        self.cut(false)?;
        let sorted = |(partition, runs)| Sorted {
            partition,
            merged: Interleave::new(runs, self.key, 1),
            rest: None,
        };
        Ok(self.runs.into_iter().map(sorted).collect())
    }

    fn cut(&mut self, spill: bool) -> Result<()> {
        self.uncut_bytes = 0;
        let Some(mut rows) = Rows::concat(std::mem::take(&mut self.uncut))? else { return Ok(()) };
        if let Some(partition) = self.partition {
            rows = sort_by(rows, partition)?;
        }
        let mut rest = Some(rows);
        while let Some(rows) = &rest {
            let numbers = self.partition.map(|column| rows.integers(column));
            let number = numbers.map_or(UNPARTITIONED, |numbers| numbers[0]);
            let len = numbers.map_or(rows.len(), |all| all.partition_point(|&n| n == number));
            let Some(run) = Rows::take_front(&mut rest, len) else { break };
            let run = sort_by(run, self.key)?;
            let first = self.partition.map(|_| run.integers(self.key)[0]);
            let feed: Box<dyn Feed> =
                if spill { Box::new(self.spill(run)?) } else { Box::new(InMemory(Some(run))) };
            self.runs.entry(number).or_default().push(Run { id: None, first, feed });
        }
        Ok(())
    }

    fn spill(&mut self, run: Rows) -> Result<Spilled> {
        let (mut blocks, mut rest) = (VecDeque::new(), Some(run));
        while let Some(block) = Rows::take_front(&mut rest, BLOCK_ROWS) {
            blocks.push_back(self.file.write(&block.to_bytes()?)?);
        }
        Ok(Spilled(blocks))
    }
}

impl Sorted {
    /// Passes over the rows that earlier runs took. Gives those among them that are `new`.
    pub fn resume(&mut self, tally: &mut Tally, is_new: impl Fn(u64) -> bool) -> Result<Vec<Rows>> {
        let mut taken = tally.bookmark.sorted.get(&self.partition).copied().unwrap_or(0);
        let mut strays = Vec::new();
        while taken > 0 {
            self.rest = self.merged.next(tally)?;
            let Some(rows) = &self.rest else { break };
            let mut are_new = Vec::new();
            while taken > 0 && are_new.len() < rows.len() {
                let is_new = is_new(rows.places.get(are_new.len()));
                are_new.push(is_new);
                taken -= u64::from(!is_new);
            }
            let passed = Rows::take_front(&mut self.rest, are_new.len());
            if let Some(passed) = passed.filter(|_| are_new.contains(&true)) {
                strays.push(passed.filter(are_new.into())?);
            }
        }
        self.count(strays.iter().map(Rows::len).sum(), tally);
        Ok(strays)
    }

    fn count(&self, rows: usize, tally: &mut Tally) {
        *tally.bookmark.sorted.entry(self.partition).or_default() += rows as u64;
    }
}

impl Feed for Sorted {
    fn next(&mut self, tally: &mut Tally) -> Result<Option<Rows>> {
        let rows = if self.rest.is_some() { self.rest.take() } else { self.merged.next(tally)? };
        self.count(rows.as_ref().map_or(0, Rows::len), tally);
        Ok(rows)
    }
}

impl Feed for InMemory {
    fn next(&mut self, _: &mut Tally) -> Result<Option<Rows>> {
        Ok(Rows::take_front(&mut self.0, BLOCK_ROWS))
    }
}

impl Feed for Spilled {
    fn next(&mut self, _: &mut Tally) -> Result<Option<Rows>> {
        self.0.pop_front().map(|block| Rows::from_bytes(&block.read()?)).transpose()
    }
}

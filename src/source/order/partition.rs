//! A Kafka partition's rows, each offset once; and partitions merged by timestamp.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::Int64Array;

use super::{Feed, Interleave, Pace, Run};
use crate::dataflow::Reason;
use crate::error::{Error, Result};
use crate::source::Rows;
use crate::source::bookmark::{Held, RunId};
use crate::source::rows::{file_and_line, ranks};
use crate::source::tally::{Rejects, Tally, render_row};

/// Each partition buffers this many rows, so that a round of the merge is worth its overhead.
const BUFFERED_ROWS: usize = 512;

/// The track of the files that hold their offsets.
const TRUE_OFFSETS: u64 = 0;

/// How many of a partition's gaps are remembered, to tell a straggler from a repeat.
const REMEMBERED_GAPS: usize = 1024;

/// What the partitions of a source share in judging their offsets.
pub(in crate::source) struct Repeats {
    pub location: String,
    /// The names of the rows' first columns.
    pub names: Vec<String>,
    /// The rows' last column holds their offsets. Only this many are passed on.
    pub width: usize,
    /// The track of each file whose offsets are only counted from its name. A count says nothing
    /// across tracks, so only an offset that is seen twice on one track is a repeat.
    pub tracks: HashMap<usize, u64>,
}

pub(in crate::source) struct Partition {
    pub number: i64,
    pub by_offset: Box<dyn Feed>,
    pub repeats: Arc<Repeats>,
}

impl Repeats {
    /// Counts `rows` at `repeated` as duplicates.
    pub fn reject(
        &self,
        partition: i64,
        rows: &Rows,
        repeated: impl Iterator<Item = usize>,
        tally: &mut Tally,
    ) {
        let shown: Vec<_> = self.names.iter().cloned().zip(rows.columns.clone()).collect();
        let (offsets, mut rejects) = (rows.integers(rows.columns.len() - 1), Rejects::default());
        for row in repeated {
            rejects.add(Reason::Duplicate, rows.places.get(row), tally.itemize, || {
                let offset = offsets[row];
                let detail = format!("partition {partition} had already reached offset {offset}");
                (detail, render_row(&shown, row))
            });
        }
        tally.reject(rejects);
    }
}

impl Partition {
    fn drop_repeats(&self, rows: Rows, tally: &mut Tally) -> Result<Rows> {
        let offsets = rows.integers(rows.columns.len() - 1);
        let seen = tally.bookmark.partitions.entry(self.number).or_default();
        let file = |row: usize| file_and_line(rows.places.get(row)).0;
        let (mut repeated, mut start) = (Vec::new(), 0);
        while start < rows.len() {
            // A stretch of consecutive offsets from one file is judged at once.
            let follows =
                |&row: &usize| offsets[row] - offsets[row - 1] == 1 && file(row) == file(start);
            let end = (start + 1..rows.len()).find(|row| !follows(row)).unwrap_or(rows.len());
            let (first, last) = (offsets[start], offsets[end - 1]);
            let track = self.repeats.tracks.get(&file(start)).copied().unwrap_or(TRUE_OFFSETS);
            let (lowest, highest) = seen.range.unwrap_or((first, first));
            let reached = seen.reached.entry(track).or_insert(-1);
            let repeats = offsets[start..end].partition_point(|offset| offset <= reached);
            let is_missed = |&(before, after): &(i64, i64)| first < after && last > before;
            if repeats > 0
                && track == TRUE_OFFSETS
                && (first < lowest || seen.gaps.iter().any(is_missed))
            {
                return Err(self.straggler(first, highest));
            }
            if first - 1 > highest {
                if seen.gaps.len() == REMEMBERED_GAPS {
                    seen.gaps.drain(1..REMEMBERED_GAPS / 2);
                }
                seen.gaps.push((highest, first));
            }
            *reached = last.max(*reached);
            seen.range = Some((lowest.min(first), highest.max(last)));
            seen.rows += (end - start - repeats) as u64;
            repeated.extend(start..start + repeats);
            start = end;
        }
        if repeated.is_empty() {
            return Ok(rows);
        }
        let mut keep = vec![true; rows.len()];
        repeated.iter().for_each(|&row| keep[row] = false);
        self.repeats.reject(self.number, &rows, repeated.into_iter(), tally);
        rows.filter(keep.into())
    }

    fn straggler(&self, offset: i64, highest: i64) -> Error {
        Error::Failed(format!(
            "in {}, offset {offset} of partition {} comes after offset {highest}, and is no repeat. \
             Either a file's rows are not in order, or a file has appeared since the state was saved.",
            self.repeats.location, self.number
        ))
    }
}

impl Feed for Partition {
    /// In place of its offset, each row gets the partition's running maximum.
    fn next(&mut self, tally: &mut Tally) -> Result<Option<Rows>> {
        let Some(rows) = self.by_offset.next(tally)? else { return Ok(None) };
        if rows.is_empty() {
            return Ok(Some(Rows::none()));
        }
        let mut rows = self.drop_repeats(rows, tally)?;
        let seen = tally.bookmark.partitions.entry(self.number).or_default();
        rows.stamp_tombstones(seen.stream_time);
        let ranks = ranks(&rows.times, seen.stream_time);
        seen.stream_time = ranks.last().copied().unwrap_or(seen.stream_time);
        rows.columns.truncate(self.repeats.width);
        rows.columns.push(Arc::new(Int64Array::new(ranks, None)));
        Ok(Some(rows))
    }

    fn pace(&self) -> Pace {
        self.by_offset.pace()
    }

    fn prefetch(&mut self) {
        self.by_offset.prefetch();
    }

    fn held(&self, into: &mut Held) {
        self.by_offset.held(into);
    }
}

impl From<Partition> for Run {
    fn from(partition: Partition) -> Self {
        Self {
            id: Some(RunId::Partition(partition.number)),
            first: None,
            feed: Box::new(partition),
        }
    }
}

/// Merges by smallest head timestamp. Ties go to the lower partition.
pub(in crate::source) fn merge_partitions(mut partitions: Vec<Partition>) -> Interleave {
    partitions.sort_by_key(|partition| partition.number);
    let rank_column = partitions.first().map_or(0, |first| first.repeats.width);
    Interleave::new(partitions.into_iter().map(Run::from).collect(), rank_column, BUFFERED_ROWS)
}

//! A Kafka partition's rows, each offset once; and partitions merged by timestamp.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::Int64Array;

use super::{Feed, Interleave, Run};
use crate::dataflow::Reason;
use crate::error::Result;
use crate::source::Rows;
use crate::source::bookmark::{Held, RunId};
use crate::source::rows::{file_and_line, ranks};
use crate::source::tally::{Rejects, Tally, render_row};

/// Each partition buffers this many rows, so that a round of the merge is worth its overhead.
const BUFFERED_ROWS: usize = 512;

/// What the partitions of a source share in judging their offsets.
pub(in crate::source) struct Repeats {
    /// The names of the rows' first columns. The last is the offset's.
    pub names: Vec<String>,
    /// If offsets are only counted from the files' names, each file's track. A count says nothing
    /// across tracks, so only an offset that is seen twice on one track is a repeat.
    pub tracks: HashMap<usize, u64>,
}

pub(in crate::source) struct Partition {
    pub number: i64,
    pub by_offset: Box<dyn Feed>,
    pub repeats: Arc<Repeats>,
}

impl Repeats {
    pub fn offset_column(&self) -> usize {
        self.names.len() - 1
    }

    /// Counts `rows` at `repeated` as duplicates.
    pub fn reject(
        &self,
        partition: i64,
        rows: &Rows,
        repeated: impl Iterator<Item = usize>,
        tally: &mut Tally,
    ) {
        let shown: Vec<_> = self.names.iter().cloned().zip(rows.columns.clone()).collect();
        let (offsets, mut rejects) = (rows.integers(self.offset_column()), Rejects::default());
        for row in repeated {
            rejects.add(Reason::Duplicate, rows.places.get(row), tally.itemize, || {
                let offset = offsets[row];
                let detail = format!("partition {partition} had already reached offset {offset}");
                (detail, render_row(&shown, row))
            });
        }
        tally.reject(rejects);
    }

    fn track(&self, place: u64) -> u64 {
        self.tracks.get(&file_and_line(place).0).copied().unwrap_or(0)
    }
}

impl Partition {
    fn drop_repeats(&self, rows: Rows, tally: &mut Tally) -> Result<Rows> {
        let offsets = rows.integers(self.repeats.offset_column());
        let (Some(&first), Some(&last)) = (offsets.first(), offsets.last()) else {
            return Ok(rows);
        };
        let seen = tally.bookmark.partitions.entry(self.number).or_default();
        let track = |row| self.repeats.track(rows.places.get(row));
        let (lowest, mut reached) = seen.range.unwrap_or((first, first - 1));
        if first == reached + 1 && offsets.windows(2).all(|pair| pair[1] - pair[0] == 1) {
            (seen.range, seen.last_tracks) = (Some((lowest, last)), vec![track(rows.len() - 1)]);
            seen.rows += rows.len() as u64;
            return Ok(rows);
        }
        let mut keep = vec![true; rows.len()];
        for (row, &offset) in offsets.iter().enumerate() {
            if offset < reached || (offset == reached && seen.last_tracks.contains(&track(row))) {
                keep[row] = false;
                continue;
            }
            if offset > reached {
                seen.last_tracks.clear();
            }
            if offset - 1 > reached {
                seen.first_gap.get_or_insert((reached, offset));
            }
            reached = offset;
            seen.last_tracks.push(track(row));
            seen.rows += 1;
        }
        seen.range = Some((lowest, reached));
        if !keep.contains(&false) {
            return Ok(rows);
        }
        self.repeats.reject(self.number, &rows, (0..rows.len()).filter(|&row| !keep[row]), tally);
        rows.filter(keep.into())
    }
}

impl Feed for Partition {
    /// The rows get a last column: the partition's running maximum.
    fn next(&mut self, tally: &mut Tally) -> Result<Option<Rows>> {
        let Some(rows) = self.by_offset.next(tally)? else { return Ok(None) };
        let mut rows = self.drop_repeats(rows, tally)?;
        let seen = tally.bookmark.partitions.entry(self.number).or_default();
        rows.stamp_tombstones(seen.stream_time);
        let ranks = ranks(&rows.times, seen.stream_time);
        seen.stream_time = ranks.last().copied().unwrap_or(seen.stream_time);
        rows.columns.push(Arc::new(Int64Array::new(ranks, None)));
        Ok(Some(rows))
    }

    fn prefetch(&mut self) {
        self.by_offset.prefetch();
    }

    fn held(&self, into: &mut Held) {
        self.by_offset.held(into);
    }
}

/// Merges by smallest head timestamp. Ties go to the lower partition.
pub(in crate::source) fn merge_partitions(mut partitions: Vec<Partition>) -> Box<dyn Feed> {
    partitions.sort_by_key(|partition| partition.number);
    let rank_column = partitions.first().map_or(0, |first| first.repeats.names.len());
    let run = |partition: Partition| Run {
        id: Some(RunId::Partition(partition.number)),
        first: None,
        feed: Box::new(partition),
    };
    Box::new(Interleave::new(partitions.into_iter().map(run).collect(), rank_column, BUFFERED_ROWS))
}

//! A stable merge of feeds that are each sorted by one column.
//!
//! Each round takes all the buffered rows of the run that is furthest behind, and from the others
//! the rows that come before its last. A run is opened only when the merge reaches its first key,
//! so memory follows the number of runs that overlap.

use std::cmp::Ordering;
use std::collections::VecDeque;

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::Int64Type;

use super::{Feed, Pace};
use crate::error::Result;
use crate::source::Rows;
use crate::source::bookmark::{Held, RunId};
use crate::source::tally::Tally;

const NULLS_LAST: SortOptions = SortOptions { descending: false, nulls_first: false };

/// How many unopened runs decode ahead.
const PREFETCHED_RUNS: usize = 2;

pub(in crate::source) struct Run {
    /// Names its buffer in a saved reader. Without one, the owner must rebuild the merge.
    pub id: Option<RunId>,
    /// No key is smaller. `None` if that is unknown, or the keys are not BIGINT.
    pub first: Option<i64>,
    pub feed: Box<dyn Feed>,
}

pub(in crate::source) struct Interleave {
    key: usize,
    /// Buffers are topped up to this, so that a round is large however small the batches are.
    min_rows: usize,
    unopened: VecDeque<Run>,
    /// In the order that breaks ties.
    open: Vec<Open>,
    pace: Pace,
}

struct Open {
    id: Option<RunId>,
    /// `None` once it has ended.
    feed: Option<Box<dyn Feed>>,
    buffer: Option<Rows>,
}

impl Open {
    fn is_used_up(&self) -> bool {
        self.feed.is_none() && self.buffer.is_none()
    }
}

impl Interleave {
    /// Ties go to the run with the smaller first key, and then to the earlier one.
    pub fn new(mut runs: Vec<Run>, key: usize, min_rows: usize) -> Self {
        runs.sort_by_key(|run| run.first);
        Self { key, min_rows, unopened: runs.into(), open: Vec::new(), pace: Pace::Flowing }
    }

    /// Takes in one more run, which loses all ties.
    #[cfg(feature = "kafka")]
    pub fn add(&mut self, run: Run) {
        self.unopened.push_back(run);
    }

    /// Returns false if a partition has ended at which the run must stop.
    fn fill(&mut self, tally: &mut Tally) -> Result<bool> {
        for open in &mut self.open {
            let Some(feed) = &mut open.feed else { continue };
            let (buffer, ended) = feed.gather(open.buffer.take(), self.min_rows, tally)?;
            open.buffer = buffer;
            open.feed.take_if(|_| ended);
        }
        let mut ended = self.open.iter().filter(|open| open.is_used_up());
        let stops = ended
            .any(|open| matches!(open.id, Some(RunId::Partition(n)) if tally.stops_at_end_of(n)));
        self.open.retain(|open| !open.is_used_up());
        Ok(!stops)
    }

    fn keys(&self) -> impl Iterator<Item = (usize, &ArrayRef)> {
        let buffers = self.open.iter().map(|open| open.buffer.as_ref()).enumerate();
        buffers.filter_map(|(turn, buffer)| Some((turn, &buffer?.columns[self.key])))
    }

    /// The open run whose buffer ends first, and the key with which it does.
    fn bound(&self) -> Result<Option<(usize, ArrayRef)>> {
        let mut bound: Option<(usize, &ArrayRef)> = None;
        for (turn, keys) in self.keys() {
            let is_lower = match bound {
                Some((_, best)) => {
                    make_comparator(keys, best, NULLS_LAST)?(keys.len() - 1, best.len() - 1).is_lt()
                }
                None => true,
            };
            if is_lower {
                bound = Some((turn, keys));
            }
        }
        Ok(bound.map(|(turn, keys)| (turn, keys.slice(keys.len() - 1, 1))))
    }

    /// Opens the runs that may have a row before the bound, and returns that.
    fn open_due(&mut self, tally: &mut Tally) -> Result<Option<(usize, ArrayRef)>> {
        loop {
            while let Some(run) = self.unopened.pop_front_if(|run| run.first.is_none()) {
                self.open_run(run, tally);
            }
            if !self.fill(tally)? {
                return Ok(None);
            }
            let bound = self.bound()?;
            let last = bound.as_ref().and_then(|(_, key)| key.as_primitive_opt::<Int64Type>());
            let is_due = |run: &mut Run| last.is_none_or(|last| run.first <= Some(last.value(0)));
            let Some(run) = self.unopened.pop_front_if(is_due) else { return Ok(bound) };
            self.open_run(run, tally);
            self.prefetch();
        }
    }

    fn open_run(&mut self, mut run: Run, tally: &mut Tally) {
        run.feed.prefetch();
        let buffer = run.id.and_then(|id| tally.bookmark.held.remove(&id));
        self.open.push(Open { id: run.id, feed: Some(run.feed), buffer });
    }
}

impl Feed for Interleave {
    fn next(&mut self, tally: &mut Tally) -> Result<Option<Rows>> {
        let bound = self.open_due(tally)?;
        let empty = self.open.iter().filter(|open| open.buffer.is_none());
        let paces = empty.filter_map(|open| open.feed.as_ref()).map(|feed| feed.pace());
        self.pace = match paces.clone().next() {
            Some(_) if paces.clone().any(|pace| pace == Pace::Awaited) => Pace::Awaited,
            Some(_) if bound.is_none() => Pace::Idle,
            _ => Pace::Flowing,
        };
        if self.pace != Pace::Flowing {
            return Ok(Some(Rows::none()));
        }
        let Some((leader, bound)) = bound else { return Ok(None) };
        let mut parts = Vec::new();
        for (turn, open) in self.open.iter_mut().enumerate() {
            let Some(rows) = &open.buffer else { continue };
            let compare = make_comparator(&rows.columns[self.key], &bound, NULLS_LAST)?;
            let (mut low, mut high) = (0, rows.len());
            while low < high {
                let middle = low.midpoint(high);
                match compare(middle, 0).then(turn.cmp(&leader)) {
                    Ordering::Greater => high = middle,
                    _ => low = middle + 1,
                }
            }
            parts.extend(Rows::take_front(&mut open.buffer, low));
        }
        let is_sorted = parts.len() == 1;
        let rows = Rows::concat(parts)?;
        rows.map(|rows| if is_sorted { Ok(rows) } else { sort_by(rows, self.key) }).transpose()
    }

    fn pace(&self) -> Pace {
        self.pace
    }

    fn prefetch(&mut self) {
        self.unopened.iter_mut().take(PREFETCHED_RUNS).for_each(|run| run.feed.prefetch());
    }

    fn held(&self, into: &mut Held) {
        for open in &self.open {
            into.extend(open.id.zip(open.buffer.clone()));
            open.feed.iter().for_each(|feed| feed.held(into));
        }
    }
}

/// A stable sort, with NULL last.
pub(in crate::source) fn sort_by(rows: Rows, key: usize) -> Result<Rows> {
    let keys = &rows.columns[key];
    let order = match keys.as_primitive_opt::<Int64Type>().filter(|keys| keys.null_count() == 0) {
        Some(keys) if keys.values().is_sorted() => return Ok(rows),
        Some(keys) => {
            let mut pairs: Vec<(i64, u32)> = keys.values().iter().copied().zip(0..).collect();
            pairs.sort_by_key(|&(key, _)| key);
            pairs.iter().map(|&(_, row)| row).collect()
        }
        None => {
            let compare = make_comparator(keys, keys, NULLS_LAST)?;
            let mut order: Vec<u32> = (0..rows.len() as u32).collect();
            order.sort_by(|&a, &b| compare(a as usize, b as usize));
            order
        }
    };
    rows.take(order)
}

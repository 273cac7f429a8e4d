//! Puts one source's rows in arrival order.

mod interleave;
mod partition;
mod sort;

pub(super) use interleave::{Interleave, Run};
pub(super) use partition::{Partition, Repeats, merge_partitions};
pub(super) use sort::{Sorted, Sorter};

use super::Rows;
use super::bookmark::Held;
use super::tally::Tally;
use crate::error::Result;

/// What it means that a feed has just given no rows. Only under `--follow` does one not flow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    /// Nothing: asking again gives more, or the end.
    Flowing,
    /// It has none yet, and the rows of other feeds must wait for its next.
    Awaited,
    /// It has had none for so long that the others go on without it.
    Idle,
}

/// Batches of rows in some order.
pub(super) trait Feed: Send {
    /// The next rows, perhaps none, or `None` at the end.
    fn next(&mut self, tally: &mut Tally) -> Result<Option<Rows>>;

    fn pace(&self) -> Pace {
        Pace::Flowing
    }

    /// Starts work on the first rows, which will soon be asked for.
    fn prefetch(&mut self) {}

    /// Copies out the rows that it has taken from other feeds and not passed on.
    fn held(&self, _into: &mut Held) {}

    /// At least `min_rows` rows, starting with `held`, unless the feed pauses or ends first. The
    /// flag says whether it has ended.
    fn gather(
        &mut self,
        held: Option<Rows>,
        min_rows: usize,
        tally: &mut Tally,
    ) -> Result<(Option<Rows>, bool)> {
        let mut parts = Vec::from_iter(held);
        let mut len: usize = parts.iter().map(Rows::len).sum();
        while len < min_rows.max(1) {
            let Some(rows) = self.next(tally)? else { return Ok((Rows::concat(parts)?, true)) };
            len += rows.len();
            parts.extend((!rows.is_empty()).then_some(rows));
            if self.pace() != Pace::Flowing {
                break;
            }
        }
        Ok((Rows::concat(parts)?, false))
    }
}

//! Where an incremental run stops, so that the runs together take rows in the order that one would.
//!
//! Partitions are archived up to different times, and the next rows of one that has ended may
//! arrive before what is left of the others. So a run stops after the last row of the first stream
//! partition to end, counting only those that brought new rows: an idle one would stop every run.
//! A stream without partitions is one. If none brought any, the run stays where the last stopped.
//!
//! With partition 0 at times 1 and 5, and partition 1 at 2, 6 and 9, a run takes 1, 2 and 5. When
//! 7 and 12 have come in partition 0 alone, the next takes 6, 7, 9 and 12.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::tally::Tally;

/// A source's part in that rule.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Frontier {
    /// The usable rows that the input held at the end of the last run, taken or left.
    known_rows: u64,
    known_by_partition: BTreeMap<i64, u64>,
    /// Whether this is a stream of an incremental run.
    #[serde(skip)]
    pub applies: bool,
    /// Whether one of its partitions has stopped the run.
    #[serde(skip)]
    is_reached: bool,
}

impl Tally {
    /// Whether the run must stop, now that all rows of `partition` have been passed on.
    pub fn stops_at_end_of(&mut self, partition: i64) -> bool {
        let rows = self.bookmark.partitions.get(&partition).map_or(0, |mark| mark.rows);
        let frontier = &mut self.frontier;
        let known = frontier.known_by_partition.get(&partition).copied().unwrap_or(0);
        frontier.is_reached |= frontier.applies && rows > known;
        frontier.is_reached
    }

    /// Whether the run must stop, now that the source gives no more rows.
    pub(super) fn stops_at_end(&self) -> bool {
        self.frontier.is_reached || self.frontier.applies && self.has_given_new_rows()
    }

    pub(super) fn has_given_new_rows(&self) -> bool {
        self.delivered > self.frontier.known_rows
    }

    /// Whether an earlier run ended with rows in this source.
    pub(super) fn was_known(&self) -> bool {
        self.frontier.known_rows > 0
    }

    /// The rows that wait for a later run.
    pub(super) fn rows_left(&self) -> u64 {
        self.frontier.known_rows.saturating_sub(self.delivered)
    }

    /// For the next run, from a tally that has been read to the end of input.
    pub(super) fn to_frontier(&self) -> Frontier {
        let partitions = self.bookmark.partitions.iter().map(|(&number, mark)| (number, mark.rows));
        Frontier {
            known_rows: self.delivered,
            known_by_partition: partitions.collect(),
            ..Frontier::default()
        }
    }
}

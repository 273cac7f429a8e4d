//! How far a source has been read, in a form that a later run can continue from.
//!
//! A row that has left its file is either delivered, counted as dropped, or held in a buffer. The
//! buffers are saved as they are, so nothing is read or counted twice.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Rows;
use crate::error::Error;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    /// The files that have been begun, by number.
    pub files: BTreeMap<usize, FileMark>,
    pub partitions: BTreeMap<i64, PartitionMark>,
    /// How many rows of each partition a sort has given.
    pub sorted: BTreeMap<i64, u64>,
    /// What buffers held when the reader was saved, until they take it back.
    pub held: Held,
    /// The rows that `--from` left unread.
    pub skipped: u64,
}

pub(crate) type Held = BTreeMap<RunId, Rows>;

/// Whose rows a buffer holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum RunId {
    File(usize),
    Partition(i64),
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct FileMark {
    /// The last line or row that has been read.
    pub line: u64,
    /// How many rows that makes, usable or not.
    pub rows: u64,
    pub is_finished: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct PartitionMark {
    /// The first and last offset seen.
    pub range: Option<(i64, i64)>,
    /// The last offset on each track. See `Repeats::tracks`.
    pub reached: BTreeMap<u64, i64>,
    /// Without repeats.
    pub rows: u64,
    /// The offsets on either side of the first gap, and of the latest ones.
    pub gaps: Vec<(i64, i64)>,
    pub stream_time: i64,
}

impl PartitionMark {
    pub fn missing_offsets(&self) -> u64 {
        self.range.map_or(0, |(first, last)| (last.abs_diff(first) + 1).saturating_sub(self.rows))
    }
}

/// Refuses to continue, since `input` is not what it was. `how` is such as `has changed`.
pub(super) fn changed(input: &str, how: &str) -> Error {
    Error::Invalid(format!(
        "{input} {how} since the state was saved, so the run cannot continue from there. Put the \
         input back as it was, or start again with an empty state folder."
    ))
}

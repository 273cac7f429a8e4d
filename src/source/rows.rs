//! A source's rows on their way in: as stored, then conformed, each with its place in the input.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};

/// Where each row of a batch is stored: a file's number above the low 40 bits, and in them the
/// line or row, counted from 1.
#[derive(Debug, Clone)]
pub(crate) enum Places {
    /// Consecutive, from this one.
    From(u64),
    Each(ScalarBuffer<u64>),
}

/// Rows as a format's reader gives them, for `Conformer::conform`, which matches the columns by
/// name, converts them, finds ROWTIME and rejects bad rows.
///
/// A record log gives one of these for each source and stretch of lines, with the projected columns
/// and the TIMESTAMP column under their declared names, and `Merge::by_place` orders them.
#[derive(Debug, Clone)]
pub(crate) struct Stored {
    pub batch: RecordBatch,
    pub places: Places,
    /// The records' own timestamps, of the kind that the source asks for.
    pub record_times: Option<ArrayRef>,
    pub deleted: Option<BooleanBuffer>,
    /// The rows that could not be decoded, each with what is wrong with it.
    pub malformed: Vec<(usize, String)>,
}

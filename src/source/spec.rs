//! What a script declares about a source, and which of its columns the plan reads.

use std::path::PathBuf;

use arrow::array::RecordBatch;

use crate::record::{Encoding, WindowKind};
pub(crate) use crate::record::{Origin, SourceColumn};

/// A declared stream or table, or an input that the script uses without declaring it.
#[derive(Debug, Clone)]
pub(crate) struct SourceSpec {
    pub name: String,
    pub is_table: bool,
    pub topic: Option<String>,
    /// `WITH (PATH=…)`, already resolved against the script's folder.
    pub path: Option<PathBuf>,
    /// The declared columns, then the pseudocolumns in use.
    pub columns: Vec<SourceColumn>,
    /// The columns that the source's batches hold, in this order.
    pub projection: Vec<usize>,
    /// How its records' keys and values are written, in a record log or an archive.
    pub encoding: Encoding,
    pub window: Option<WindowKind>,
    pub time: TimeSpec,
    /// Whether anything in the plan depends on this source's ROWTIME.
    pub needs_time: bool,
    pub inserted: Vec<Inserted>,
    /// Whether a query of the script gives it rows too.
    pub is_written: bool,
}

impl SourceSpec {
    /// Whether `name`, as an argument gives it, means this source or its topic.
    pub fn answers_to(&self, name: &str) -> bool {
        self.names().iter().any(|own| super::same_name(own, name))
    }

    /// What options may call it: its name, then its topic's.
    pub(super) fn names(&self) -> Vec<&str> {
        [self.name.as_str()].into_iter().chain(self.topic.as_deref()).collect()
    }

    /// The indexes of the columns to decode from a record: those fetched, and the time's.
    pub(super) fn decoded(&self, itemize: bool) -> Vec<usize> {
        let is_time = |i| matches!(self.time, TimeSpec::Column { index, .. } if index == i);
        let is_wanted = |&i: &usize| itemize || is_time(i) || self.projection.contains(&i);
        (0..self.columns.len()).filter(is_wanted).collect()
    }

    /// The projection, and with `itemize` the other columns, which describe a dropped row.
    pub(super) fn fetched(&self, itemize: bool) -> Vec<SourceColumn> {
        let unused = (0..self.columns.len()).filter(|i| itemize && !self.projection.contains(i));
        let indexes = self.projection.iter().copied().chain(unused);
        indexes.map(|index| self.columns[index].clone()).collect()
    }
}

/// Where ROWTIME comes from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum TimeSpec {
    /// The record's timestamp, a column named ROWTIME, or a stream's only TIMESTAMP column.
    #[default]
    Unstated,
    /// `TIMESTAMP=` or `--time`: an index into [`SourceSpec::columns`].
    Column {
        index: usize,
        unit: Option<TimeUnit>,
        format: Option<String>,
    },
    CreateTime,
    LogAppendTime,
    ProcessingTime,
}

pub(crate) use arrow::datatypes::TimeUnit;

/// The row of an `INSERT INTO … VALUES`. These arrive in the script's order, before other input.
#[derive(Debug, Clone)]
pub(crate) struct Inserted {
    /// The statement's place in the script, which orders rows across sources.
    pub statement: usize,
    /// One row, with all of [`SourceSpec::columns`].
    pub row: RecordBatch,
    pub rowtime: Option<i64>,
    pub is_tombstone: bool,
}

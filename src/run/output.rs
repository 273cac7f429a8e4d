//! Where a result's rows should go.

use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::error::Result;
use crate::kafka::Address;
use crate::sink::{Format, Period};

/// A place for one result's rows: the script's last result, unless [`Self::of`] names another.
#[derive(Debug, Clone)]
#[must_use]
pub struct Output {
    pub(super) result: Option<String>,
    /// `None` keeps the rows in memory.
    pub(super) path: Option<PathBuf>,
    /// With no path, whether the rows are only counted.
    pub(super) discards: bool,
    pub(super) format: Option<Format>,
    pub(super) period: Option<Period>,
    /// Under `--follow`, a file is a folder that gains parts.
    pub(super) rolls: bool,
}

impl Output {
    /// Keeps the rows for [`Outcome::results`](super::Outcome::results).
    pub fn memory() -> Self {
        Self { result: None, path: None, discards: false, format: None, period: None, rolls: false }
    }

    /// Computes the rows and counts them, but keeps none.
    pub fn nowhere() -> Self {
        Self { discards: true, ..Self::memory() }
    }

    /// Writes a file in the format that its name gives, or standard output for `-`. With the
    /// `kafka` feature, `kafka://host:port/topic` writes the result's records to that topic.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()), ..Self::memory() }
    }

    /// Takes the stream or table called `name`.
    pub fn of(self, name: &str) -> Self {
        Self { result: Some(name.into()), ..self }
    }

    /// The format, where the name gives none. Standard output and devices otherwise get JSON
    /// Lines, and a folder gets Parquet.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Writes a folder, with a subfolder for each period of WINDOWSTART, or else of ROWTIME.
    pub fn partition_by(self, period: Period) -> Self {
        Self { period: Some(period), ..self }
    }

    pub(super) fn is_topic(&self) -> bool {
        self.path.as_ref().is_some_and(|path| Address::is_one(&path.to_string_lossy()))
    }

    pub(super) fn topic(&self) -> Result<Option<Address>> {
        self.path.as_ref().map_or(Ok(None), |path| Address::parse(&path.to_string_lossy()))
    }
}

/// A result's rows, in memory.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Collected {
    /// The stream or table.
    pub name: String,
    /// Its columns, known even if it has no rows.
    pub schema: SchemaRef,
    /// The rows, in the order they were emitted.
    pub batches: Vec<RecordBatch>,
}

impl Collected {
    /// How many rows the batches hold.
    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }
}

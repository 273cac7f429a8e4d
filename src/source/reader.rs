//! All of a run's sources, as one sequence of steps.

use std::path::PathBuf;

use super::{Bindings, SourceSpec};
use crate::dataflow::{OperatorExec, Reason, Runtime, Step};
use crate::error::{Error, Result};

/// The input times that can reach a wanted result: `[from, to)`, already widened by windows and
/// join ranges. The reader skips input only where that cannot change which of those rows are late.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct TimeRange {
    pub from: Option<i64>,
    /// Must be `None` unless the end of input closes everything.
    pub to: Option<i64>,
}

/// A source's accounts. `rows` includes those dropped.
#[derive(Debug, Clone, Default)]
pub(crate) struct SourceSummary {
    pub name: String,
    pub rows: u64,
    /// By `Reason as usize`.
    pub dropped: [u64; Reason::ALL.len()],
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Progress {
    pub rows: u64,
    /// From 0 to 1, if the input's size is known.
    pub fraction: Option<f64>,
    pub stream_time: Option<i64>,
}

/// An input row, described for the user.
#[derive(Debug, Clone)]
pub(crate) struct SourceRow {
    pub source: String,
    /// Such as `orders.csv line 7`.
    pub place: String,
    /// A JSON object.
    pub row: String,
}

pub(crate) struct Reader {}

impl Reader {
    pub fn open(
        _specs: &[SourceSpec],
        _bindings: &Bindings,
        _range: TimeRange,
        _runtime: &Runtime,
    ) -> Result<Self> {
        Err(Error::Invalid("files cannot be read yet".into()))
    }

    /// The local files that will be read, which no output may overwrite.
    pub fn paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    pub fn next_step(&mut self) -> Result<Option<Step>> {
        Ok(None)
    }

    /// The rows that the sources have dropped since the last call, each with a reason and a detail.
    pub fn take_dropped(&mut self) -> Vec<(SourceRow, Reason, String)> {
        Vec::new()
    }

    /// The row at `position` of the latest step.
    pub fn describe(&self, _position: u64) -> Option<SourceRow> {
        None
    }

    /// For a checkpoint: how far the steps so far have read, and the sources' accounts.
    pub fn save(&mut self) -> Result<Vec<u8>> {
        Err(Error::Invalid("input positions cannot be saved yet".into()))
    }

    /// Continues from [`Self::save`], before the first step. Refuses input that has changed.
    pub fn restore(&mut self, _saved: &[u8]) -> Result<()> {
        Err(Error::Invalid("input positions cannot be saved yet".into()))
    }

    pub fn progress(&self) -> Progress {
        Progress::default()
    }

    /// The checks that need the whole run, to be made before outputs are published. `roots` are the
    /// plan's outputs. With `expects_late_rows`, as under `--grace`, disorder is never refused.
    pub fn finish(&mut self, _roots: &[&OperatorExec], _expects_late_rows: bool) -> Result<()> {
        Ok(())
    }

    /// In the order of the specs.
    pub fn summaries(&self) -> Vec<SourceSummary> {
        Vec::new()
    }

    /// For the closing summary, after [`Self::finish`].
    pub fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

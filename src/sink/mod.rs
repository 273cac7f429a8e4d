//! Results as files, record logs and printed tables.

mod format;
mod ipc;
mod lines;
mod outlet;
pub(crate) mod parquet;
mod partitioned;
mod publisher;
mod record_log;
mod spec;
mod staging;
mod table;
mod text;

use arrow::array::ArrayRef;

pub(crate) use format::FileType;
pub use format::Format;
pub(crate) use outlet::{Hangup, Outlet, Place};
pub(crate) use partitioned::PartitionedWriter;
pub use partitioned::Period;
pub(crate) use publisher::Publisher;
pub(crate) use record_log::RecordLogWriter;
pub(crate) use spec::*;
pub(crate) use staging::Staging;
#[cfg(feature = "cli")]
pub(crate) use table::TableWriter;
pub(crate) use table::printable;
pub(crate) use text::json_field;

use crate::dataflow::snapshot::{Loader, Saver};
use crate::error::Result;

/// Takes one result's rows, in order.
pub(crate) trait Sink: Send {
    /// Takes one array for each column. A STRING column may be a dictionary in any batch.
    fn write(&mut self, columns: &[ArrayRef]) -> Result<()>;

    /// For a checkpoint: flushes its outlet, and saves whatever has not been written to that.
    fn save(&mut self, saver: Saver) -> Result<()>;

    /// Continues from a checkpoint. Until this returns the outlet ignores what it is given, having
    /// it already, so the sink may write its earlier bytes again; it must then flush them.
    fn restore(&mut self, loader: Loader) -> Result<()>;

    /// Writes what is left. Nothing may be written afterwards.
    fn finish(self: Box<Self>) -> Result<()>;
}

fn row_count(columns: &[ArrayRef]) -> usize {
    columns.first().map_or(0, |column| column.len())
}

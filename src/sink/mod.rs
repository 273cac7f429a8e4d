//! Results as files, record logs and printed tables.

mod format;
mod ipc;
mod lines;
mod outlet;
pub(crate) mod parquet;
mod partitioned;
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
pub(crate) use record_log::RecordLogWriter;
pub(crate) use spec::*;
pub(crate) use staging::Staging;
pub(crate) use table::printable;
pub(crate) use text::json_field;

use crate::error::Result;

/// Takes one result's rows, in order.
pub(crate) trait Sink: Send {
    /// Takes one array for each column. A STRING column may be a dictionary in any batch.
    fn write(&mut self, columns: &[ArrayRef]) -> Result<()>;

    /// Writes what is left. Nothing may be written afterwards.
    fn finish(self: Box<Self>) -> Result<()>;
}

fn row_count(columns: &[ArrayRef]) -> usize {
    columns.first().map_or(0, |column| column.len())
}

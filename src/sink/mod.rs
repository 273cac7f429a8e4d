//! Results as files, record logs, topics and printed tables.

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
#[cfg(feature = "kafka")]
mod topic;

use arrow::array::ArrayRef;

pub(crate) use format::FileType;
pub use format::Format;
pub(crate) use outlet::{Hangup, Outlet, Place};
pub(crate) use partitioned::PartitionedWriter;
pub use partitioned::Period;
pub(crate) use publisher::Publisher;
pub(crate) use record_log::RecordLogWriter;
pub(crate) use spec::*;
pub(crate) use staging::{DiscardOnDrop, Staging};
#[cfg(feature = "cli")]
pub(crate) use table::TableWriter;
#[cfg(feature = "cli")]
pub(crate) use table::printable;
pub(crate) use text::json_field;
#[cfg(feature = "kafka")]
pub(crate) use topic::TopicWriter;

use crate::dataflow::Batch;
use crate::dataflow::snapshot::{Loader, Saver};
use crate::error::Result;
use crate::record::Header;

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

/// Gives the headers of the input record at a position.
pub(crate) type HeadersAt<'f, 'h> = &'f dyn Fn(u64) -> &'h [Header];

/// Takes the records of several topics.
pub(crate) trait RecordWriter: Send {
    /// Comes before the first row, once any state has been opened.
    fn start(&mut self) -> Result<()> {
        Ok(())
    }

    /// Takes rows of the topic at `index`.
    fn write(&mut self, index: usize, batch: Batch, headers_at: HeadersAt) -> Result<()>;

    /// Says that no later row has an earlier position.
    fn end_stretch(&mut self) -> Result<()> {
        Ok(())
    }

    /// Writes every row. Only rows with later positions may follow.
    fn flush(&mut self) -> Result<()>;
}

fn row_count(columns: &[ArrayRef]) -> usize {
    columns.first().map_or(0, |column| column.len())
}

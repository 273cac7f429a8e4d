//! Files, archives and record logs, as steps of batches in arrival order.

mod archive;
#[cfg(feature = "cli")]
mod arrival;
mod audit;
mod bindings;
mod bookmark;
mod conform;
mod format;
mod frontier;
mod location;
mod merge;
mod order;
pub(crate) mod parquet;
#[cfg(feature = "cluster")]
mod pinned;
mod reader;
mod record_log;
mod rows;
mod spec;
mod supply;
mod tally;
mod watch;

pub(crate) use archive::has_archive_columns;
#[cfg(feature = "cli")]
pub(crate) use arrival::Arrival;
pub(crate) use bindings::{Bindings, Input};
pub(crate) use conform::{same_name, sql_schema};
pub(crate) use location::natural_order;
pub(crate) use reader::{Progress, Reader, SourceRow, SourceSummary, TimeRange};
pub(crate) use rows::{Rows, Stored};
pub(crate) use spec::*;
pub(crate) use supply::{BatchIterator, Inlet};
#[cfg(feature = "cluster")]
pub(crate) use {
    location::Allowed,
    pinned::Pinned,
    reader::{Accounts, SharedReader},
    supply::Lanes,
};

//! Files, archives and record logs, as steps of batches in arrival order.

mod bindings;
mod format;
mod location;
pub(crate) mod parquet;
mod reader;
mod record_log;
mod rows;
mod spec;

pub(crate) use bindings::{Bindings, Input};
pub(crate) use reader::{Progress, Reader, SourceRow, SourceSummary, TimeRange};
pub(crate) use spec::*;

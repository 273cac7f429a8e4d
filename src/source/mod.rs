//! Files, archives and record logs, as steps of batches in arrival order.

pub(crate) mod parquet;
mod spec;

pub(crate) use spec::*;

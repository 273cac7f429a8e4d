//! Results as files, record logs and printed tables.

pub(crate) mod parquet;
mod spec;

pub(crate) use spec::*;

//! Results as files, record logs and printed tables.

mod spec;

pub(crate) use spec::*;

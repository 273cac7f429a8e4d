//! Files, archives and record logs, as steps of batches in arrival order.

mod spec;

pub(crate) use spec::*;

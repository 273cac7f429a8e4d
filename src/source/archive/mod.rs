//! Kafka topics as their writers leave them on disk: recognising the layout, and taking each record
//! out of its envelope.

mod headers;
mod infer;
mod layout;
mod names;
mod path;
mod payload;
mod unwrap;

pub(crate) use layout::has_archive_columns;
pub(super) use layout::{Layout, Mapping};
pub(super) use names::Segment;
pub(super) use path::Path;
pub(super) use unwrap::Archive;

//! How a result's columns become records.

use crate::record::{Encoding, WindowKind};

/// A result bound for a topic. Its batches hold the key columns, then the value columns, then,
/// if it is windowed, the window's start and end. Tombstones have a null value.
#[derive(Debug, Clone)]
pub(crate) struct TopicSpec {
    pub topic: String,
    pub key_columns: usize,
    pub window: Option<WindowKind>,
    pub encoding: Encoding,
}

//! What a script declares about its records.

use arrow::datatypes::DataType;

/// A source's or result's `KEY_FORMAT`, `VALUE_FORMAT` and related properties.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Encoding {
    pub key: Format,
    pub value: Format,
    /// Whether a lone value column is written as an object's field rather than bare.
    pub wrap_single_value: bool,
    /// Whether a key whose several columns are all NULL is written out, as after PARTITION BY,
    /// rather than standing for a record with no key.
    pub always_keyed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    None,
    Kafka,
    Delimited(char),
    Json,
    JsonSr,
    Avro,
    Protobuf,
}

/// The kind of window in a record's key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WindowKind {
    Time { size_ms: Option<i64> },
    Session,
}

#[derive(Debug, Clone)]
pub(crate) struct SourceColumn {
    pub name: String,
    /// Whether the name was quoted, so that it matches only in this letter case.
    pub quoted: bool,
    pub data_type: DataType,
    pub origin: Origin,
}

/// The part of a record that a column comes from. In a plain file all are ordinary columns.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Origin {
    Key,
    Value,
    /// `HEADERS`: an `ARRAY<STRUCT<KEY STRING, VALUE BYTES>>`.
    Headers,
    /// `HEADER('name')`: the last header of that name, as BYTES.
    Header(String),
    Partition,
    Offset,
    WindowStart,
    WindowEnd,
}

impl Origin {
    /// ROWPARTITION or ROWOFFSET.
    pub fn is_coordinate(&self) -> bool {
        matches!(self, Self::Partition | Self::Offset)
    }
}

//! Kafka-like records: how columns become a key and a value, and back.

/// A source's or result's `KEY_FORMAT`, `VALUE_FORMAT` and related properties.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Encoding {
    pub key: Format,
    pub value: Format,
    /// Whether a lone value column is written as an object's field rather than bare.
    pub wrap_single_value: bool,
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

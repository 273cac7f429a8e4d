//! Kafka-like records: how columns become a key and a value, and back.
//!
//! Decoding splits each payload into cells that borrow its text, then builds one column at a time.
//! Numbers stay text until their type is known, so a DECIMAL keeps every digit.

#[cfg(feature = "kafka")]
pub(crate) mod avro;
mod cell;
mod column;
mod cursor;
mod decode;
mod delimited;
mod encode;
pub(crate) mod json;
#[cfg(feature = "kafka")]
mod json_schema;
mod number;
mod render;
mod spec;
#[cfg(test)]
mod tests;
#[cfg(feature = "kafka")]
mod wire;

pub(crate) use cell::excerpt;
pub(crate) use decode::{Decoder, Header, Payload, Record};
pub(crate) use encode::Encoder;
pub(crate) use number::decimal as parse_decimal;
pub(crate) use render::{Render, Times, put_json};
pub(crate) use spec::{Encoding, Format, Origin, SourceColumn, WindowKind};
#[cfg(feature = "kafka")]
pub(crate) use wire::{Schema, Wire, unframe};

//! Keys and values as the bytes that a topic holds.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::datatypes::{DataType, FieldRef, Float64Type, Int32Type, Int64Type};
use rowtime_udfs::types::sql_name;

use super::avro::{self, Write};
use super::{Encoder, Encoding, Format, json_schema};
use crate::error::{Error, Result};

/// A schema from a Schema Registry.
pub(crate) enum Schema {
    Avro(avro::Schema),
    Json(Option<DataType>),
}

impl Schema {
    pub fn parse_json(text: &str) -> Result<Self, String> {
        json_schema::sql_type(text).map(Self::Json)
    }

    pub fn sql_type(self) -> Option<DataType> {
        match self {
            Self::Avro(schema) => schema.sql_type(),
            Self::Json(data_type) => data_type,
        }
    }
}

/// The id of a payload's schema, and the rest of it.
pub(crate) fn unframe(payload: &[u8]) -> Option<(u32, &[u8])> {
    let (id, rest) = payload.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), rest))
}

/// How the keys, or the values, of one result are written.
pub(crate) struct Wire {
    encoding: Encoding,
    is_key: bool,
    format: Format,
    fields: Vec<FieldRef>,
    /// Whether the payload is an object of the columns, rather than the only one's bare value.
    is_object: bool,
    /// What comes before each payload.
    frame: Vec<u8>,
}

/// Writes the keys, or the values, of one batch.
pub(crate) struct WireEncoder<'a> {
    frame: &'a [u8],
    text: Encoder<'a>,
    binary: Option<Write<'a>>,
}

impl Wire {
    /// `register` is given the text of a schema, if the format has one, and returns its id.
    pub fn try_new(
        encoding: &Encoding,
        is_key: bool,
        fields: &[FieldRef],
        register: impl FnOnce(Format, &str) -> Result<u32>,
    ) -> Result<Self> {
        let (part, format) = if is_key { ("KEY", encoding.key) } else { ("VALUE", encoding.value) };
        let format = if fields.is_empty() { Format::None } else { format };
        let wraps_one = !is_key && encoding.wrap_single_value && format != Format::Kafka;
        let is_object = fields.len() != 1 || wraps_one;
        let data_type = match is_object {
            true => DataType::Struct(fields.into()),
            false => fields[0].data_type().clone(),
        };
        use DataType::{Binary, Float64, Int32, Int64, Utf8};
        let schema = match format {
            Format::Kafka if !matches!(data_type, Int32 | Int64 | Float64 | Utf8 | Binary) => {
                Err(format!("the KAFKA format cannot hold a {}", sql_name(&data_type)))
            }
            Format::Protobuf => Err("PROTOBUF cannot be written".into()),
            Format::Avro => {
                let name = if is_key { "KsqlDataSourceKey" } else { "KsqlDataSourceSchema" };
                avro::describe(&data_type, name).map(Some)
            }
            Format::JsonSr => json_schema::document(&data_type).map(Some),
            _ => Ok(None),
        };
        let schema = schema.map_err(|fault| {
            Error::Invalid(format!("{fault}; choose another, as in WITH ({part}_FORMAT='JSON')"))
        })?;
        let id = schema.map(|schema| register(format, &schema.to_string())).transpose()?;
        let frame = id.map_or(Vec::new(), |id| [&[0][..], &id.to_be_bytes()].concat());
        Ok(Self {
            encoding: encoding.clone(),
            is_key,
            format,
            fields: fields.into(),
            is_object,
            frame,
        })
    }

    /// The one array that a binary format writes. The columns must have no dictionaries.
    pub fn whole(&self, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        if !self.is_object {
            return Ok(columns[0].clone());
        }
        let nullable = |field: &FieldRef| field.as_ref().clone().with_nullable(true);
        let fields = self.fields.iter().map(nullable).collect();
        Ok(Arc::new(StructArray::try_new_with_length(fields, columns.into(), None, rows)?))
    }

    /// `whole` is what [`Self::whole`] makes of `columns`.
    pub fn encoder<'a>(
        &'a self,
        columns: &'a [ArrayRef],
        whole: &'a ArrayRef,
    ) -> Result<WireEncoder<'a>> {
        let names: Vec<_> = self.fields.iter().map(|field| field.name().clone()).collect();
        let text = if self.is_key { Encoder::keys } else { Encoder::values };
        let binary = match self.format {
            Format::Kafka => Some(primitive(whole)),
            Format::Avro => Some(avro::writer(whole)?),
            _ => None,
        };
        Ok(WireEncoder { frame: &self.frame, text: text(&self.encoding, &names, columns)?, binary })
    }
}

impl WireEncoder<'_> {
    /// Appends the payload of `row`, or returns false if that is null.
    pub fn write(&mut self, row: usize, out: &mut Vec<u8>) -> bool {
        if self.text.is_null(row) {
            return false;
        }
        out.extend_from_slice(self.frame);
        match &self.binary {
            Some(write) => write(row, out),
            None => self.text.write_text(row, out),
        }
        true
    }
}

/// As Kafka's own serializers write it.
fn primitive(array: &dyn Array) -> Write<'_> {
    match array.data_type() {
        DataType::Int32 => {
            let values = array.as_primitive::<Int32Type>();
            Box::new(|row, out| out.extend(values.value(row).to_be_bytes()))
        }
        DataType::Int64 => {
            let values = array.as_primitive::<Int64Type>();
            Box::new(|row, out| out.extend(values.value(row).to_be_bytes()))
        }
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>();
            Box::new(|row, out| out.extend(values.value(row).to_be_bytes()))
        }
        DataType::Utf8 => {
            let values = array.as_string::<i32>();
            Box::new(|row, out| out.extend_from_slice(values.value(row).as_bytes()))
        }
        _ => {
            let values = array.as_binary::<i32>();
            Box::new(|row, out| out.extend_from_slice(values.value(row)))
        }
    }
}

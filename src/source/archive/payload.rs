//! A column of records' keys or values, as the columns that a source declares for them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use itertools::Itertools;
use rowtime_udfs::types::canonical;

use crate::error::Result;
use crate::record::{Decoder, Encoding, Format, Payload, Record};
use crate::source::conform::{Name, nested};
use crate::source::{Origin, SourceColumn, SourceSpec};

/// Reads the key, or the value.
pub(super) struct Part {
    is_key: bool,
    format: Format,
    /// How many columns the script declares for it.
    declared: usize,
    pub wanted: Vec<SourceColumn>,
    of_bytes: Decoder,
    /// A writer that stores Avro or Protobuf as text has turned it into JSON.
    of_text: Decoder,
}

#[derive(Default)]
pub(super) struct Opened {
    /// A wanted column that the payloads lack is left out.
    pub columns: Vec<(String, ArrayRef)>,
    /// The rows that have no payload.
    pub absent: Option<BooleanBuffer>,
    pub malformed: Vec<(usize, String)>,
}

impl Part {
    /// `wanted` indexes the source's columns.
    pub fn new(spec: &SourceSpec, wanted: &[usize], is_key: bool) -> Self {
        let is_own = |column: &SourceColumn| match column.origin {
            Origin::Key | Origin::WindowStart | Origin::WindowEnd => is_key,
            ref other => !is_key && *other == Origin::Value,
        };
        let own: Vec<_> = spec.columns.iter().positions(is_own).collect();
        let columns: Vec<_> = own.iter().map(|&index| spec.columns[index].clone()).collect();
        let wanted: Vec<_> = own.iter().positions(|index| wanted.contains(index)).collect();
        let format = if is_key { spec.encoding.key } else { spec.encoding.value };
        let decoder = |format| {
            let encoding = Encoding { key: format, value: format, ..spec.encoding };
            Decoder::new(&columns, &wanted, &encoding, spec.window.filter(|_| is_key))
        };
        let is_typed = matches!(format, Format::Avro | Format::Protobuf | Format::JsonSr);
        Self {
            is_key,
            format,
            declared: columns
                .iter()
                .filter(|c| matches!(c.origin, Origin::Key | Origin::Value))
                .count(),
            of_bytes: decoder(format),
            of_text: decoder(if is_typed { Format::Json } else { format }),
            wanted: wanted.iter().map(|&index| columns[index].clone()).collect(),
        }
    }

    /// `stored` may hold bytes as they were in the topic, text, structs or bare values.
    pub fn open(&self, stored: &ArrayRef) -> Result<Opened> {
        let absent = stored.logical_nulls().map(|nulls| !nulls.inner());
        let is_bare = self.declared == 1 && (self.is_key || self.format == Format::Kafka);
        let columns = match canonical(stored.data_type()) {
            Some(DataType::Binary) => return self.decode(&self.of_bytes, stored),
            Some(DataType::Utf8) if is_bare => {
                self.bare_text(cast(stored, &DataType::Utf8)?.as_string())?
            }
            Some(DataType::Utf8) => return self.decode(&self.of_text, stored),
            Some(DataType::Struct(fields)) => {
                let mut columns = Vec::new();
                for column in &self.wanted {
                    let is_whole =
                        self.declared == 1 && matches!(column.data_type, DataType::Struct(_));
                    let array = match (nested::child(stored, &column.name)?, &fields[..]) {
                        (None, _) if is_whole => Some(stored.clone()),
                        (None, [only]) if is_bare => nested::child(stored, only.name())?,
                        (child, _) => child,
                    };
                    columns.extend(array.map(|array| (column.name.clone(), array)));
                }
                columns
            }
            _ if self.declared == 1 || stored.data_type().is_null() => {
                self.wanted.iter().map(|column| (column.name.clone(), stored.clone())).collect()
            }
            _ => Vec::new(),
        };
        Ok(Opened { columns, absent, malformed: Vec::new() })
    }

    /// Writers differ on whether such a value keeps its quotes, or is wrapped in an object.
    fn bare_text(&self, text: &StringArray) -> Result<Vec<(String, ArrayRef)>> {
        let Some(column) = self.wanted.first() else { return Ok(Vec::new()) };
        let is_raw = self.format == Format::Kafka && column.data_type == DataType::Utf8;
        let fields = nested::objects(text, &[Name::of(column)])?;
        let fields = fields.column(0).as_string::<i32>();
        let cells = text.iter().zip(fields).map(|(text, field)| match field {
            _ if is_raw => text.map(Into::into),
            Some(field) if !column.data_type.is_nested() => Some(field.into()),
            _ => nested::cell(text?),
        });
        Ok(vec![(column.name.clone(), Arc::new(StringArray::from_iter(cells)))])
    }

    fn decode(&self, decoder: &Decoder, stored: &ArrayRef) -> Result<Opened> {
        let bytes = cast(stored, &DataType::Binary)?;
        let bytes: &BinaryArray = bytes.as_binary();
        let record = |bytes| {
            let payload = Option::map_or(bytes, Payload::Null, Payload::Bytes);
            match self.is_key {
                true => Record { key: payload, ..Record::default() },
                false => Record { value: payload, ..Record::default() },
            }
        };
        let decoded = decoder.decode(&bytes.iter().map(record).collect::<Vec<_>>())?;
        let names = self.wanted.iter().map(|column| column.name.clone());
        let columns = names.zip(decoded.columns).collect();
        Ok(Opened { columns, absent: decoded.deleted, malformed: decoded.malformed })
    }
}

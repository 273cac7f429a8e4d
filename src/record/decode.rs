//! Records to the columns that a source declares.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, Int32Array, Int64Array, ListArray, StringArray, StructArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::cell::{Cell, excerpt};
use super::column::{Faults, FieldNames, Seen, build};
use super::{Encoding, Format, Origin, SourceColumn, WindowKind, delimited, json};
use crate::error::{Error, Result};

/// A zero byte and a schema's number, which Schema Registry's serializers put before a payload.
const REGISTRY_PREFIX: usize = 5;

/// A record's key or value.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) enum Payload<'a> {
    #[default]
    Null,
    /// As in a record log: DELIMITED is its line as a string, KAFKA is a scalar, and Avro and
    /// Protobuf are their JSON form.
    Logical(&'a RawValue),
    /// As in a topic. Avro and Protobuf cannot be read from these without their schemas.
    Bytes(&'a [u8]),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Header {
    pub key: String,
    pub value: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Record<'a> {
    pub key: Payload<'a>,
    pub value: Payload<'a>,
    pub headers: &'a [Header],
    /// Start and end. A windowed key given as bytes ends with them, and needs none here.
    pub window: Option<(i64, i64)>,
    pub partition: i32,
    pub offset: i64,
}

/// A row for each record, malformed or not.
#[derive(Debug)]
pub(crate) struct Decoded {
    /// The wanted columns. A tombstone has only its key and window.
    pub columns: Vec<ArrayRef>,
    /// Which records have no value, if any.
    pub deleted: Option<BooleanBuffer>,
    /// The rows to drop, in order, each with what is wrong with it.
    pub malformed: Vec<(usize, String)>,
}

/// Decodes as ksqlDB's deserializers do. A record is malformed if any declared column does not
/// fit, wanted or not, so that every query on a source sees the same records.
#[derive(Debug)]
pub(crate) struct Decoder {
    columns: Vec<SourceColumn>,
    wanted: Vec<usize>,
    key: Part,
    value: Part,
    window: Option<WindowKind>,
}

/// The key or the value.
#[derive(Debug)]
struct Part {
    label: &'static str,
    format: Format,
    /// Its columns, as indexes into the source's.
    columns: Vec<usize>,
    /// `None` if the payload is a lone column's bare value.
    fields: Option<FieldNames>,
}

impl Decoder {
    /// `wanted` indexes `columns`, and gives the order of [`Decoded::columns`].
    pub fn new(
        columns: &[SourceColumn],
        wanted: &[usize],
        encoding: &Encoding,
        window: Option<WindowKind>,
    ) -> Self {
        let part = |label, origin, format, wraps_one: bool| {
            let own: Vec<_> = (0..columns.len()).filter(|&i| columns[i].origin == origin).collect();
            let is_object = format != Format::Kafka && (own.len() > 1 || wraps_one);
            let fields = is_object.then(|| FieldNames::new(own.iter().map(|&i| &columns[i].name)));
            Part { label, format, columns: own, fields }
        };
        Self {
            columns: columns.to_vec(),
            wanted: wanted.to_vec(),
            key: part("key", Origin::Key, encoding.key, false),
            value: part("value", Origin::Value, encoding.value, encoding.wrap_single_value),
            window,
        }
    }

    pub fn decode(&self, records: &[Record<'_>]) -> Result<Decoded> {
        let mut faults = Faults::new();
        let (keys, windows): (Vec<_>, Vec<_>) =
            records.iter().map(|record| self.key_and_window(record)).unzip();
        if self.window.is_some() {
            let keyed =
                |row: &usize| windows[*row].is_none() && !keys[*row].is_null(self.key.format);
            faults.extend(
                (0..keys.len()).filter(keyed).map(|row| (row, "its key has no window".into())),
            );
        }
        let values: Vec<_> = records.iter().map(|record| record.value).collect();
        let live: NullBuffer =
            values.iter().map(|value| !value.is_null(self.value.format)).collect();

        let mut arrays = vec![None; self.columns.len()];
        for (part, payloads) in [(&self.key, &keys), (&self.value, &values)] {
            for (cells, &index) in part.split(payloads, &mut faults)?.iter().zip(&part.columns) {
                let SourceColumn { name, data_type, .. } = &self.columns[index];
                if *data_type == DataType::Utf8 && !self.wanted.contains(&index) {
                    continue;
                }
                let (array, misfits) = build(cells, data_type)?;
                for (row, fault) in misfits {
                    faults.entry(row).or_insert_with(|| format!("{name}: {fault}"));
                }
                arrays[index] = Some(array);
            }
        }
        let columns = self.wanted.iter().map(|&index| match &arrays[index] {
            Some(array) => Ok(array.clone()),
            None => metadata(&self.columns[index], records, &windows, &live),
        });
        Ok(Decoded {
            columns: columns.collect::<Result<_>>()?,
            deleted: (live.null_count() > 0).then(|| !live.inner()),
            malformed: faults.into_iter().collect(),
        })
    }

    /// Kafka Streams appends a time window's start to the key, or a session's end and then start.
    fn key_and_window<'a>(&self, record: &Record<'a>) -> (Payload<'a>, Option<(i64, i64)>) {
        let unpacked = || {
            let (Payload::Bytes(bytes), None) = (record.key, record.window) else { return None };
            let (key, start) = bytes.split_last_chunk()?;
            let start = i64::from_be_bytes(*start);
            let (key, end) = match self.window? {
                WindowKind::Time { size_ms } => (key, start.checked_add(size_ms?)?),
                WindowKind::Session => {
                    key.split_last_chunk().map(|(key, end)| (key, i64::from_be_bytes(*end)))?
                }
            };
            Some((Payload::Bytes(key), Some((start, end))))
        };
        unpacked().unwrap_or((record.key, record.window))
    }
}

impl Payload<'_> {
    fn is_null(self, format: Format) -> bool {
        match self {
            Self::Null => true,
            Self::Logical(json) => json.get() == "null",
            Self::Bytes(bytes) => format == Format::Json && bytes.trim_ascii() == b"null",
        }
    }
}

impl Part {
    /// The cells of each of this part's columns.
    fn split<'a>(
        &self,
        payloads: &[Payload<'a>],
        faults: &mut Faults,
    ) -> Result<Vec<Vec<Cell<'a>>>> {
        let mut cells = vec![vec![Cell::Null; payloads.len()]; self.columns.len()];
        if self.columns.is_empty() || self.format == Format::None {
            return Ok(cells);
        }
        let mut seen = Seen::default();
        for (row, &payload) in payloads.iter().enumerate() {
            let outcome = match (self.format, payload) {
                _ if payload.is_null(self.format) => Ok(()),
                (_, Payload::Null) => Ok(()),
                (Format::Avro | Format::Protobuf, Payload::Bytes(_)) => {
                    return Err(Error::Failed(format!(
                        "a record's {} is binary Avro or Protobuf, which cannot be read without its \
                         schema; export the topic as JSON, Parquet or Avro container files",
                        self.label
                    )));
                }
                (Format::Kafka, Payload::Bytes(bytes)) => {
                    cells[0][row] = Cell::Binary(bytes);
                    Ok(())
                }
                (Format::Delimited(delimiter), Payload::Logical(line)) => {
                    split_line(json::to_text(line.get()), delimiter, &mut cells, row)
                }
                (Format::Delimited(delimiter), Payload::Bytes(line)) => {
                    split_line(String::from_utf8_lossy(line), delimiter, &mut cells, row)
                }
                (_, Payload::Logical(json)) => self.split_json(json, &mut cells, row, &mut seen),
                (_, Payload::Bytes(bytes)) => {
                    let prefix = if bytes.first() == Some(&0) { REGISTRY_PREFIX } else { 0 };
                    self.split_text(
                        bytes.get(prefix..).unwrap_or_default(),
                        &mut cells,
                        row,
                        &mut seen,
                    )
                }
            };
            if let Err(fault) = outcome {
                faults.entry(row).or_insert_with(|| format!("the {}: {fault}", self.label));
            }
        }
        Ok(cells)
    }

    /// Splitting an object also validates it, so only what fails is parsed first, for the message.
    fn split_text<'a>(
        &self,
        text: &'a [u8],
        cells: &mut [Vec<Cell<'a>>],
        row: usize,
        seen: &mut Seen,
    ) -> Result<(), String> {
        if let (Some(fields), Ok(object)) = (&self.fields, str::from_utf8(text))
            && fields.split(object, cells, row, seen).is_some()
        {
            return Ok(());
        }
        let json =
            serde_json::from_slice(text).map_err(|error| format!("it is not JSON ({error})"))?;
        self.split_json(json, cells, row, seen)
    }

    fn split_json<'a>(
        &self,
        json: &'a RawValue,
        cells: &mut [Vec<Cell<'a>>],
        row: usize,
        seen: &mut Seen,
    ) -> Result<(), String> {
        let json = json.get();
        let Some(fields) = &self.fields else {
            cells[0][row] = Cell::from_json(json);
            return Ok(());
        };
        let split = fields.split(json, cells, row, seen);
        split.ok_or_else(|| format!("{} is not a JSON object", excerpt(json)))
    }
}

/// An empty field is NULL, even in quotes.
fn split_line<'a>(
    line: Cow<'a, str>,
    delimiter: char,
    cells: &mut [Vec<Cell<'a>>],
    row: usize,
) -> Result<(), String> {
    let mut found = 0;
    let mut put = |field: Cow<'a, str>| {
        if let Some(column) = cells.get_mut(found).filter(|_| !field.is_empty()) {
            column[row] = Cell::Text(field);
        }
        found += 1;
    };
    match line {
        Cow::Borrowed(line) => delimited::split(line, delimiter, put),
        Cow::Owned(line) => {
            delimited::split(&line, delimiter, |field| put(field.into_owned().into()))
        }
    }?;
    if found != cells.len() {
        return Err(format!("it has {found} fields, but {} are declared", cells.len()));
    }
    Ok(())
}

/// A column that comes from neither the key's nor the value's payload.
fn metadata(
    column: &SourceColumn,
    records: &[Record<'_>],
    windows: &[Option<(i64, i64)>],
    live: &NullBuffer,
) -> Result<ArrayRef> {
    let live_records = || records.iter().zip(live).map(|(record, live)| live.then_some(record));
    let not_headers = || Error::Invalid(format!("{} cannot hold a record's headers", column.name));
    Ok(match (&column.origin, &column.data_type) {
        (Origin::WindowStart, _) => {
            Arc::new(Int64Array::from_iter(windows.iter().map(|window| Some(window.as_ref()?.0))))
        }
        (Origin::WindowEnd, _) => {
            Arc::new(Int64Array::from_iter(windows.iter().map(|window| Some(window.as_ref()?.1))))
        }
        (Origin::Partition, _) => {
            Arc::new(Int32Array::from_iter(live_records().map(|record| Some(record?.partition))))
        }
        (Origin::Offset, _) => {
            Arc::new(Int64Array::from_iter(live_records().map(|record| Some(record?.offset))))
        }
        (Origin::Header(name), _) => {
            Arc::new(BinaryArray::from_iter(live_records().map(|record| {
                record?.headers.iter().rfind(|header| header.key == *name)?.value.as_ref()
            })))
        }
        (Origin::Headers, DataType::List(element)) => {
            let DataType::Struct(fields) = element.data_type() else { return Err(not_headers()) };
            let headers = || records.iter().flat_map(|record| record.headers);
            let keys = StringArray::from_iter(headers().map(|header| Some(&header.key)));
            let values = BinaryArray::from_iter(headers().map(|header| header.value.as_ref()));
            let pairs =
                StructArray::try_new(fields.clone(), vec![Arc::new(keys), Arc::new(values)], None)?;
            let offsets =
                OffsetBuffer::from_lengths(records.iter().map(|record| record.headers.len()));
            Arc::new(ListArray::try_new(
                element.clone(),
                offsets,
                Arc::new(pairs),
                Some(live.clone()),
            )?)
        }
        _ => return Err(not_headers()),
    })
}

//! A source's rows on their way in: as stored, then conformed, each with its place in the input.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions,
    UInt32Array, UInt64Array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::{FilterBuilder, concat, take};
use arrow::datatypes::{Field, Int64Type, Schema, UInt64Type};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use super::SourceColumn;
use crate::dataflow::flatten;
use crate::error::{Error, Result};
use crate::time::{extent, running_max};

/// The time of a tombstone that has none, until [`Rows::stamp_tombstones`] gives it one.
pub(super) const NO_TIME: i64 = -1;

const LINE_BITS: u32 = 40;

/// Where each row of a batch is stored: a file's number above the low 40 bits, and in them the
/// line or row, counted from 1.
#[derive(Debug, Clone)]
pub(crate) enum Places {
    /// Consecutive, from this one.
    From(u64),
    Each(ScalarBuffer<u64>),
}

pub(super) fn place(file: usize, line: u64) -> u64 {
    ((file as u64) << LINE_BITS) + line
}

/// The inverse of [`place`].
pub(super) fn file_and_line(place: u64) -> (usize, u64) {
    ((place >> LINE_BITS) as usize, place & ((1 << LINE_BITS) - 1))
}

impl Places {
    pub fn get(&self, row: usize) -> u64 {
        match self {
            Self::From(first) => first + row as u64,
            Self::Each(places) => places[row],
        }
    }

    pub fn to_buffer(&self, len: usize) -> ScalarBuffer<u64> {
        match self {
            Self::From(first) => (*first..first + len as u64).collect::<Vec<_>>().into(),
            Self::Each(places) => places.clone(),
        }
    }
}

/// Rows as a format's reader gives them, for a [`Conformer`](super::Conformer).
#[derive(Debug, Clone)]
pub(crate) struct Stored {
    pub batch: RecordBatch,
    pub places: Places,
    /// The records' own timestamps, of the kind that the source asks for.
    pub record_times: Option<ArrayRef>,
    pub deleted: Option<BooleanBuffer>,
    /// The rows that could not be decoded, each with what is wrong with it.
    pub malformed: Vec<(usize, String)>,
}

impl Stored {
    pub fn new(batch: RecordBatch, places: Places) -> Self {
        Self { batch, places, record_times: None, deleted: None, malformed: Vec::new() }
    }
}

/// A batch of `rows` rows, which may have no column.
pub(super) fn named_batch<N: Into<String>>(
    columns: impl IntoIterator<Item = (N, ArrayRef)>,
    rows: usize,
) -> Result<RecordBatch> {
    let (fields, arrays): (Vec<_>, Vec<_>) = columns
        .into_iter()
        .map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array))
        .unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
}

pub(super) fn named_columns(batch: &RecordBatch) -> Vec<(String, ArrayRef)> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name().clone());
    names.zip(batch.columns().iter().cloned()).collect()
}

/// Usable rows of one source, with no position yet.
#[derive(Debug, Clone)]
pub(crate) struct Rows {
    /// The source's projection, then any columns that only the reader needs.
    pub columns: Vec<ArrayRef>,
    pub times: ScalarBuffer<i64>,
    pub deleted: Option<BooleanBuffer>,
    pub places: Places,
    /// The least and greatest time, if a worker has found them already.
    pub span: Option<(i64, i64)>,
}

impl Rows {
    /// What a feed gives while it has nothing to read. It has no columns either.
    pub(super) fn none() -> Self {
        let (columns, times) = (Vec::new(), Vec::new().into());
        Self { columns, times, deleted: None, places: Places::From(0), span: None }
    }

    /// The least and greatest time.
    pub(super) fn span(&self) -> (i64, i64) {
        self.span.unwrap_or_else(|| extent(&self.times))
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// A BIGINT column that has no NULL.
    pub(super) fn integers(&self, column: usize) -> &ScalarBuffer<i64> {
        self.columns[column].as_primitive::<Int64Type>().values()
    }

    pub fn slice(&self, offset: usize, len: usize) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(offset, len)).collect(),
            times: self.times.slice(offset, len),
            deleted: self.deleted.as_ref().map(|deleted| deleted.slice(offset, len)),
            places: match &self.places {
                Places::From(first) => Places::From(first + offset as u64),
                Places::Each(places) => Places::Each(places.slice(offset, len)),
            },
            span: None,
        }
    }

    /// Removes and returns the first `len` rows of `buffer`, leaving `None` rather than no rows.
    pub(super) fn take_front(buffer: &mut Option<Self>, len: usize) -> Option<Self> {
        let rows = buffer.take_if(|_| len > 0)?;
        if len >= rows.len() {
            return Some(rows);
        }
        *buffer = Some(rows.slice(len, rows.len() - len));
        Some(rows.slice(0, len))
    }

    pub(super) fn filter(&self, keep: BooleanBuffer) -> Result<Self> {
        let predicate = FilterBuilder::new(&BooleanArray::new(keep, None)).optimize().build();
        let arrays = self.to_arrays().into_iter().map(|array| predicate.filter(&array));
        Ok(Self::from_arrays(arrays.collect::<Result<_, _>>()?))
    }

    pub(super) fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let rows = UInt32Array::from(rows);
        let arrays = self.to_arrays().into_iter().map(|array| take(&array, &rows, None));
        Ok(Self::from_arrays(arrays.collect::<Result<_, _>>()?))
    }

    /// All rows of `parts`, or `None` if there is no part.
    pub(super) fn concat(mut parts: Vec<Self>) -> Result<Option<Self>> {
        if parts.len() <= 1 {
            return Ok(parts.pop());
        }
        let parts: Vec<_> = parts.iter().map(Self::to_arrays).collect();
        let column = |index: usize| {
            let arrays = parts.iter().map(|part| flatten(&part[index]));
            let arrays = arrays.collect::<Result<Vec<_>>>()?;
            Ok(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
        };
        Ok(Some(Self::from_arrays((0..parts[0].len()).map(column).collect::<Result<_>>()?)))
    }

    /// The columns, then the times, places and tombstone flags.
    pub(super) fn to_arrays(&self) -> Vec<ArrayRef> {
        let deleted = self.deleted.clone().unwrap_or_else(|| BooleanBuffer::new_unset(self.len()));
        let own: [ArrayRef; 3] = [
            Arc::new(Int64Array::new(self.times.clone(), None)),
            Arc::new(UInt64Array::new(self.places.to_buffer(self.len()), None)),
            Arc::new(BooleanArray::new(deleted, None)),
        ];
        self.columns.iter().cloned().chain(own).collect()
    }

    pub(super) fn from_arrays(mut columns: Vec<ArrayRef>) -> Self {
        let own = columns.split_off(columns.len() - 3);
        let deleted = own[2].as_boolean().values();
        Self {
            columns,
            times: own[0].as_primitive::<Int64Type>().values().clone(),
            places: Places::Each(own[1].as_primitive::<UInt64Type>().values().clone()),
            deleted: (deleted.count_set_bits() > 0).then(|| deleted.clone()),
            span: None,
        }
    }

    /// Gives each tombstone that has no time the stream time at which it arrives.
    pub(super) fn stamp_tombstones(&mut self, mut stream_time: i64) {
        if self.deleted.is_some() {
            let stamp = |&time: &i64| {
                stream_time = stream_time.max(time);
                if time == NO_TIME { stream_time } else { time }
            };
            self.times = self.times.iter().map(stamp).collect();
            self.span = None;
        }
    }

    /// Has `wanted` columns after the first `kept`, in place of the `had` that were there.
    pub(super) fn reshape(&mut self, kept: usize, had: usize, wanted: &[SourceColumn]) {
        if had != wanted.len() {
            let len = self.len();
            let absent = wanted.iter().map(|column| new_null_array(&column.data_type, len));
            self.columns.splice(kept..kept + had, absent);
        }
    }

    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        let arrays = self.to_arrays().into_iter().map(|array| Ok(("", flatten(&array)?)));
        let batch = named_batch(arrays.collect::<Result<Vec<_>>>()?, self.len())?;
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&batch)?;
        Ok(writer.into_inner()?)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match StreamReader::try_new(bytes, None)?.next().transpose()? {
            Some(batch) => Ok(Self::from_arrays(batch.columns().to_vec())),
            None => Err(Error::Failed("rows that were set aside are damaged".into())),
        }
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.to_bytes().map_err(serde::ser::Error::custom)?)
    }
}

impl<'a> Deserialize<'a> for Rows {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_bytes(&ByteBuf::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// The running maximum of `times`, starting from `stream_time`.
///
/// Merging on it gives the same order as always taking the smallest head timestamp.
pub(super) fn ranks(times: &[i64], mut stream_time: i64) -> ScalarBuffer<i64> {
    running_max(&mut stream_time, times).into()
}

//! What members send each other: a note, and any batches that go with it.
//!
//! Packed, a parcel is an Arrow stream for each batch, then a manifest, then the manifest's length.
//! Times, positions and most integers differ little within a batch, so they travel as 16 or 32-bit
//! differences from the first. That about halves the bytes, for far less than compression costs.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, Int16Array, Int32Array, Int64Array,
    NullArray, RecordBatch, UInt64Array, make_array,
};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Int16Type, Int32Type, Int64Type, UInt64Type};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use rowtime_udfs::types::TIMESTAMP;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::dataflow::{Batch, flatten, snapshot};
use crate::error::{Error, Result};

/// The types that can be narrowed.
static WIDE: [DataType; 3] = [DataType::Int64, DataType::UInt64, TIMESTAMP];

#[derive(Clone)]
pub(crate) struct Parcel {
    note: Vec<u8>,
    pub batches: Vec<Batch>,
}

#[derive(Serialize, Deserialize)]
struct Manifest<'a> {
    #[serde(with = "serde_bytes")]
    note: &'a [u8],
    batches: Vec<Packing>,
}

/// How a batch's stream holds its columns, then its times, positions and any tombstone flags.
#[derive(Serialize, Deserialize)]
struct Packing {
    bytes: usize,
    has_deleted: bool,
    narrowed: Vec<Option<Narrowed>>,
}

#[derive(Serialize, Deserialize)]
struct Narrowed {
    /// An index into [`WIDE`].
    data_type: usize,
    first: i64,
}

impl Parcel {
    pub fn new(note: &impl Serialize, batches: Vec<Batch>) -> Result<Self> {
        Ok(Self { note: snapshot::to_bytes(note)?, batches })
    }

    pub fn note<T: DeserializeOwned>(&self) -> Result<T> {
        postcard::from_bytes(&self.note).map_err(|_| unreadable())
    }

    /// Takes out its last batch, which it must have.
    pub fn pop(&mut self) -> Result<Batch> {
        self.batches.pop().ok_or_else(unreadable)
    }

    pub(super) fn bytes(&self) -> usize {
        self.note.len() + self.batches.iter().map(Batch::bytes).sum::<usize>()
    }

    pub(super) fn pack(&self) -> Result<Buffer> {
        let mut packed = Vec::with_capacity(self.bytes() + 1024 * self.batches.len());
        let batches = self.batches.iter().map(|batch| pack(batch, &mut packed));
        let manifest = Manifest { note: &self.note, batches: batches.collect::<Result<_>>()? };
        let manifest = snapshot::to_bytes(&manifest)?;
        packed.extend(&manifest);
        packed.extend((manifest.len() as u64).to_le_bytes());
        Ok(Buffer::from_vec(packed))
    }

    pub(super) fn unpack(packed: &Buffer) -> Result<Self> {
        let (rest, len) = packed.split_last_chunk().ok_or_else(unreadable)?;
        let end =
            rest.len().checked_sub(u64::from_le_bytes(*len) as usize).ok_or_else(unreadable)?;
        let manifest: Manifest = postcard::from_bytes(&rest[end..]).map_err(|_| unreadable())?;
        let mut streams = packed.slice_with_length(0, end);
        let batches = manifest.batches.into_iter().map(|packing| unpack(packing, &mut streams));
        Ok(Self { note: manifest.note.into(), batches: batches.collect::<Result<_>>()? })
    }
}

fn pack(batch: &Batch, into: &mut Vec<u8>) -> Result<Packing> {
    let mut columns = batch.columns.clone();
    columns.push(Arc::new(Int64Array::new(batch.times.clone(), None)));
    columns.push(Arc::new(UInt64Array::new(batch.positions.clone(), None)));
    columns.extend(batch.deleted.clone().map(|bits| Arc::new(BooleanArray::from(bits)) as _));
    let narrowed = columns.iter_mut().map(shrink).collect::<Result<_>>()?;
    let rows = RecordBatch::try_from_iter(columns.into_iter().map(|column| ("", column)))?;
    let start = into.len();
    let mut writer = StreamWriter::try_new(&mut *into, rows.schema_ref())?;
    writer.write(&rows)?;
    writer.into_inner()?;
    Ok(Packing { bytes: into.len() - start, has_deleted: batch.deleted.is_some(), narrowed })
}

/// Takes the first batch off `streams`.
fn unpack(packing: Packing, streams: &mut Buffer) -> Result<Batch> {
    if packing.bytes > streams.len() {
        return Err(unreadable());
    }
    let rows = StreamDecoder::new().decode(&mut streams.slice_with_length(0, packing.bytes))?;
    streams.advance(packing.bytes);
    let columns = rows.ok_or_else(unreadable)?.into_parts().1.into_iter().zip(packing.narrowed);
    let columns = columns.map(|(column, narrowed)| match narrowed {
        Some(narrowed) => widen(&column, &narrowed),
        None => Ok(column),
    });
    let mut columns = columns.collect::<Result<Vec<_>>>()?;
    let take_apart = || {
        let deleted = match packing.has_deleted {
            true => Some(columns.pop()?.as_boolean_opt()?.values().clone()),
            false => None,
        };
        let positions = columns.pop()?.as_primitive_opt::<UInt64Type>()?.values().clone();
        let times = columns.pop()?.as_primitive_opt::<Int64Type>()?.values().clone();
        Some(Batch { columns, times, positions, deleted })
    };
    take_apart().ok_or_else(unreadable)
}

/// Narrows `column` if it can, and drops a dictionary that is not worth its place.
fn shrink(column: &mut ArrayRef) -> Result<Option<Narrowed>> {
    if column.as_any_dictionary_opt().is_some_and(|it| 2 * it.values().len() > column.len()) {
        *column = flatten(column)?;
    }
    let data_type = WIDE.iter().position(|wide| wide == column.data_type());
    let Some(data_type) = data_type.filter(|_| !column.is_empty() && column.null_count() == 0)
    else {
        return Ok(None);
    };
    let data = column.to_data();
    let values = &data.buffer::<i64>(0)[..data.len()];
    let differences = || values.iter().map(|value| value.wrapping_sub(values[0]));
    // With the sign in the lowest bit, OR finds the widest without a comparison.
    *column = match differences().fold(0, |bits, it| bits | (it << 1) ^ (it >> 63)) {
        0 => Arc::new(NullArray::new(values.len())),
        1..=0xffff => Arc::new(Int16Array::from_iter_values(differences().map(|it| it as i16))),
        0x1_0000..=0xffff_ffff => {
            Arc::new(Int32Array::from_iter_values(differences().map(|it| it as i32)))
        }
        _ => return Ok(None),
    };
    Ok(Some(Narrowed { data_type, first: values[0] }))
}

fn widen(column: &ArrayRef, &Narrowed { data_type, first }: &Narrowed) -> Result<ArrayRef> {
    fn add<T: Copy + Into<i64>>(first: i64, differences: &[T]) -> Vec<i64> {
        differences.iter().map(|&difference| first.wrapping_add(difference.into())).collect()
    }
    let values = match column.data_type() {
        DataType::Int16 => add(first, column.as_primitive::<Int16Type>().values()),
        DataType::Int32 => add(first, column.as_primitive::<Int32Type>().values()),
        _ => vec![first; column.len()],
    };
    let data = ArrayData::builder(WIDE.get(data_type).ok_or_else(unreadable)?.clone());
    Ok(make_array(data.len(values.len()).add_buffer(Buffer::from_vec(values)).build()?))
}

fn unreadable() -> Error {
    Error::Failed("a worker's message cannot be read; run the same build on every machine".into())
}

#[cfg(test)]
mod tests {
    use arrow::array::{DictionaryArray, TimestampMillisecondArray};

    use super::*;

    #[test]
    fn batches_survive_packing_at_every_width() {
        let edges =
            [0, 1, 0x7fff, 0x8000, -0x8000, -0x8001, 1 << 31, -(1 << 31), i64::MAX, i64::MIN];
        let batch = |difference: i64| {
            let values = vec![9, 7, 7i64.wrapping_add(difference), 7];
            let labels: DictionaryArray<Int32Type> = ["a"; 4].into_iter().collect();
            let columns: Vec<ArrayRef> = vec![
                Arc::new(TimestampMillisecondArray::from(values.clone())),
                Arc::new(Int64Array::from(vec![Some(1), Some(2), None, Some(3)])),
                Arc::new(labels),
            ];
            let positions = values.iter().map(|&value| value as u64).collect();
            let deleted = (difference > 0).then(|| vec![true, false, true, false].into());
            Batch { columns, times: values.into(), positions, deleted }.slice(1, 3)
        };
        let mut batches = edges.map(batch).to_vec();
        batches.push(batch(0).slice(0, 0));
        let sent = Parcel::new(&"note", batches).unwrap();
        let received = Parcel::unpack(&sent.pack().unwrap()).unwrap();
        assert_eq!(received.note::<String>().unwrap(), "note");
        let parts = |parcel: &Parcel| -> Vec<_> {
            let parts = |batch: &Batch| {
                let columns: Vec<_> = batch.columns.iter().map(|it| flatten(it).unwrap()).collect();
                (columns, batch.times.clone(), batch.positions.clone(), batch.deleted.clone())
            };
            parcel.batches.iter().map(parts).collect()
        };
        assert_eq!(parts(&received), parts(&sent));
    }

    #[test]
    fn truncated_parcel_is_an_error() {
        let packed = Parcel::new(&1u8, Vec::new()).unwrap().pack().unwrap();
        assert!(
            (0..packed.len()).all(|len| Parcel::unpack(&packed.slice_with_length(0, len)).is_err())
        );
    }
}

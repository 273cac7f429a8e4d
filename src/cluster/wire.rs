//! Packed parcels as the record batches that the engine carries, one in each.
//!
//! Its gather mixes the workers' streams, and nothing promises the order within one. So each parcel
//! says who sent it and how many they had sent before, and the receiver checks.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch, UInt64Array};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};

use crate::error::{Error, Result};

pub(super) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let numbers = ["sender", "number"].map(|name| Field::new(name, DataType::UInt64, false));
    let parcel = Field::new("parcel", DataType::LargeBinary, false);
    Arc::new(Schema::new(numbers.into_iter().chain([parcel]).collect::<Vec<_>>()))
});

pub(super) fn wrap(sender: usize, number: u64, packed: Buffer) -> Result<RecordBatch> {
    let cell = |value| Arc::new(UInt64Array::from(vec![value])) as ArrayRef;
    let parcel =
        LargeBinaryArray::try_new(OffsetBuffer::from_lengths([packed.len()]), packed, None)?;
    let columns = vec![cell(sender as u64), cell(number), Arc::new(parcel)];
    Ok(RecordBatch::try_new(SCHEMA.clone(), columns)?)
}

/// How many parcels have come from each sender.
pub(super) struct Receipts(Vec<u64>);

impl Receipts {
    pub fn new(senders: usize) -> Self {
        Self(vec![0; senders])
    }

    /// The sender and the packed parcel, if it is that sender's next.
    pub fn unwrap(&mut self, batch: &RecordBatch) -> Result<(usize, Buffer)> {
        let mut next = || {
            let [sender, number, parcel] = batch.columns() else { return None };
            let cell =
                |it: &ArrayRef| it.as_primitive_opt::<UInt64Type>()?.values().first().copied();
            let (sender, parcel) = (cell(sender)? as usize, parcel.as_binary_opt::<i64>()?);
            let &[start, end] = parcel.value_offsets() else { return None };
            *self.0.get_mut(sender).filter(|received| Some(**received) == cell(number))? += 1;
            Some((
                sender,
                parcel.values().slice_with_length(start as usize, (end - start) as usize),
            ))
        };
        next().ok_or_else(|| Error::Failed("a worker's messages came out of order".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parcel_that_skips_or_repeats_is_refused() {
        let mut receipts = Receipts::new(2);
        let mut receive = |sender, number| {
            receipts.unwrap(&wrap(sender, number, Buffer::from(b"rows")).unwrap()).ok()
        };
        assert_eq!(receive(1, 0), Some((1, Buffer::from(b"rows"))));
        let accepted =
            [(0, 0), (1, 0), (1, 2), (2, 0), (1, 1)].map(|(from, n)| receive(from, n).is_some());
        assert_eq!(accepted, [true, false, false, false, true]);
    }
}

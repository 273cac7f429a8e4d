//! DECIMAL: as integers where the precision allows, and otherwise as they are. The `parquet` crate
//! would make a shared buffer of each long one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{Decimal128Type, Int32Type, Int64Type};
use parquet::basic::Type;
use parquet::data_type::FixedLenByteArray;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{self, Chunk, Values, extend_present};
use super::numbers;
use crate::kernels::least_and_greatest;

/// Of `Decimal128` pieces. `None` where [`numbers::encode`] gives that.
pub(super) fn encode(leaf: &ColumnDescPtr, pieces: &[ArrayRef]) -> Result<Option<Chunk>> {
    let decimals = pieces.iter().map(|piece| piece.as_primitive::<Decimal128Type>());
    let integers: Vec<ArrayRef> = match leaf.physical_type() {
        Type::INT32 => {
            decimals.map(|it| Arc::new(it.unary::<_, Int32Type>(|n| n as _)) as _).collect()
        }
        Type::INT64 => {
            decimals.map(|it| Arc::new(it.unary::<_, Int64Type>(|n| n as _)) as _).collect()
        }
        _ => return encode_long(leaf, pieces).map(Some),
    };
    numbers::encode(leaf, &integers)
}

/// Each is big-endian, in as many bytes as the precision needs.
fn encode_long(leaf: &ColumnDescPtr, pieces: &[ArrayRef]) -> Result<Chunk> {
    let mut values = Vec::with_capacity(pieces.iter().map(|piece| piece.len()).sum());
    for piece in pieces {
        let all = piece.as_primitive::<Decimal128Type>().values();
        extend_present(&mut values, piece, |row| all[row]);
    }
    let width = leaf.type_length() as usize;
    let append = |bytes: &mut Vec<u8>, value: i128| {
        // A copy of a fixed size needs no call.
        bytes.extend_from_slice(&(value << (128 - 8 * width)).to_be_bytes());
        bytes.truncate(bytes.len() + width - size_of::<i128>());
    };
    let bound = |value| {
        let mut bytes = Vec::new();
        append(&mut bytes, value);
        FixedLenByteArray::from(bytes)
    };
    let bounds = least_and_greatest(&values).map(|(least, most)| (bound(least), bound(most)));
    let mut plain = Vec::with_capacity(values.len() * width + size_of::<i128>());
    values.into_iter().for_each(|value| append(&mut plain, value));
    chunk::write(leaf, pieces, Values::Plain(plain), bounds)
}

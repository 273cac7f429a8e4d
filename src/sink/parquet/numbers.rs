//! Integers and times: as deltas, unless a sample shows that a dictionary would be clearly smaller.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use parquet::basic::Encoding;
use parquet::data_type::{DataType as Physical, Int32Type, Int64Type};
use parquet::errors::Result;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{self, Chunk};

/// Deltas are packed at one width for this many values.
const BLOCK: usize = 64;

/// Enough to tell 25,000 distinct values, the most that a dictionary suits, from 100,000.
const SAMPLE_BLOCKS: usize = 32;

/// A dictionary takes twice as long as deltas, so it must save a fifth of the size.
const DICTIONARY_SHARE: f64 = 0.8;

/// Differences under this many bits a value are not worth the time.
const NEGLIGIBLE_BITS: f64 = 0.5;

/// `None` if the column is of another type.
pub(super) fn encode(
    leaf: &ColumnDescPtr,
    data_type: &DataType,
    pieces: &[ArrayRef],
) -> Result<Option<Chunk>> {
    match data_type {
        _ if pieces.iter().any(|piece| piece.data_type() != data_type) => Ok(None),
        DataType::Int32 | DataType::Date32 => encode_as::<Int32Type, _>(leaf, pieces).map(Some),
        DataType::Int64 | DataType::Timestamp(..) => {
            encode_as::<Int64Type, _>(leaf, pieces).map(Some)
        }
        _ => Ok(None),
    }
}

fn encode_as<P: Physical<T = T>, T>(leaf: &ColumnDescPtr, pieces: &[ArrayRef]) -> Result<Chunk>
where
    T: ArrowNativeType + Ord + Into<i64>,
    Statistics: From<ValueStatistics<T>>,
{
    let buffers: Vec<_> = pieces.iter().map(values_of::<T>).collect();
    let present = buffers.iter().zip(pieces).map(|(values, piece)| match piece.nulls() {
        Some(nulls) => nulls.valid_indices().map(|row| values[row]).collect(),
        None => Cow::Borrowed(&values[..]),
    });
    let present: Vec<Cow<[T]>> = present.collect();
    let bounds = present.iter().filter_map(|values| bounds(values)).reduce(widen);
    let stretches = present.iter().map(AsRef::as_ref).zip(pieces);
    chunk::write::<P>(leaf, best_encoding(&present), stretches, None)?.with_bounds(bounds, pieces)
}

fn values_of<T: ArrowNativeType>(piece: &ArrayRef) -> ScalarBuffer<T> {
    let data = piece.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn bounds<T: Ord + Copy>(values: &[T]) -> Option<(T, T)> {
    values.iter().map(|&value| (value, value)).reduce(widen)
}

fn widen<T: Ord>(a: (T, T), b: (T, T)) -> (T, T) {
    (a.0.min(b.0), a.1.max(b.1))
}

/// Compares the bits that each encoding would take for a value, in evenly spaced blocks.
fn best_encoding<T: Copy + Into<i64>>(pieces: &[Cow<[T]>]) -> Encoding {
    let count: usize = pieces.iter().map(|values| values.len()).sum();
    let mut values = pieces.iter().flat_map(|values| values.iter());
    let gap = (count / SAMPLE_BLOCKS).saturating_sub(BLOCK);
    let (mut delta_bits, mut changes) = (0, Vec::new());
    let mut sampled = 0;
    while let Some(&first) = values.nth(gap) {
        let mut previous: i64 = first.into();
        changes.push(previous);
        let mut deltas = (i64::MAX, i64::MIN);
        for value in values.by_ref().take(BLOCK).map(|&value| value.into()) {
            deltas = widen(deltas, (value.wrapping_sub(previous), value.wrapping_sub(previous)));
            changes.extend((value != previous).then_some(value));
            previous = value;
        }
        delta_bits += BLOCK as u32 * (64 - deltas.1.abs_diff(deltas.0).leading_zeros());
        sampled += BLOCK;
    }
    let sampled = sampled.max(1) as f64;
    let change_rate = changes.len() as f64 / sampled;
    let distinct = estimate_distinct(changes).min(change_rate * count as f64).max(2.0);
    // A run of equal keys takes one key and about two bytes of its own.
    let key_bits = distinct.log2().ceil();
    let key_bits = key_bits.min(change_rate * (key_bits + 16.0));
    let dictionary_bits = key_bits + distinct * (8 * size_of::<T>()) as f64 / count.max(1) as f64;
    if dictionary_bits + NEGLIGIBLE_BITS < DICTIONARY_SHARE * f64::from(delta_bits) / sampled {
        Encoding::RLE_DICTIONARY
    } else {
        Encoding::DELTA_BINARY_PACKED
    }
}

/// Chao's estimator: the values seen, and more as those seen once outnumber those seen twice.
fn estimate_distinct(mut sample: Vec<i64>) -> f64 {
    sample.sort_unstable();
    let (mut seen, mut once, mut twice) = (0.0, 0.0, 0.0);
    for equal in sample.chunk_by(i64::eq) {
        seen += 1.0;
        once += f64::from(equal.len() == 1);
        twice += f64::from(equal.len() == 2);
    }
    seen + once * (once - 1.0) / (2.0 * (twice + 1.0))
}

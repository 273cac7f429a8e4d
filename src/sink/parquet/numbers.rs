//! Integers and times: as deltas, unless a sample shows that a dictionary would be clearly smaller.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use parquet::basic::Type;
use parquet::errors::Result;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{self, Chunk, Values};
use super::packing::MINIBLOCK as BLOCK;
use crate::kernels::{least_and_greatest, map_into, mapped, only, rows_where};
use crate::state::{Directory, LOOKUPS, Place};

/// Enough to tell 25,000 distinct values, the most that a dictionary suits, from 100,000.
const SAMPLE_BLOCKS: usize = 64;

/// A dictionary takes twice as long as deltas, so it must save a fifth of the size.
const DICTIONARY_SHARE: f64 = 0.8;

/// Differences under this many bits a value are not worth the time.
const NEGLIGIBLE_BITS: f64 = 0.5;

pub(super) fn suits(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Int32 | DataType::Date32 | DataType::Int64 | DataType::Timestamp(..)
    )
}

/// `None` if the values are too many for a dictionary and too far apart for 32-bit deltas.
pub(super) fn encode(leaf: &ColumnDescPtr, pieces: &[ArrayRef]) -> Result<Option<Chunk>> {
    match leaf.physical_type() {
        _ if !pieces.iter().all(|piece| suits(piece.data_type())) => Ok(None),
        Type::INT32 => encode_as::<i32>(leaf, pieces),
        _ => encode_as::<i64>(leaf, pieces),
    }
}

fn encode_as<T>(leaf: &ColumnDescPtr, pieces: &[ArrayRef]) -> Result<Option<Chunk>>
where
    T: ArrowNativeType + Ord + Into<i64>,
    Statistics: From<ValueStatistics<T>>,
{
    let buffers: Vec<_> = pieces.iter().map(values_of::<T>).collect();
    let present = buffers.iter().zip(pieces).map(|(values, piece)| {
        match piece.nulls().filter(|it| it.null_count() > 0) {
            Some(nulls) => nulls.valid_indices().map(|row| values[row]).collect(),
            None => Cow::Borrowed(&values[..]),
        }
    });
    let present: Vec<Cow<[T]>> = present.collect();
    let bounds = present.iter().filter_map(|values| least_and_greatest(values)).reduce(widen);
    let values = if suits_a_dictionary(&present) {
        keyed(&present)
    } else {
        let (base, greatest) = bounds.map_or((0, 0), |(least, most)| (least.into(), most.into()));
        if i32::try_from(i64::abs_diff(greatest, base)).is_err() {
            return Ok(None);
        }
        let mut offsets = vec![0; present.iter().map(|values| values.len()).sum()];
        let mut start = 0;
        for values in &present {
            map_into(values, &mut offsets[start..], |value| (value.into() - base) as u32);
            start += values.len();
        }
        Values::Offsets { base, offsets }
    };
    chunk::write(leaf, pieces, values, bounds).map(Some)
}

/// Numbers the values in order of first appearance.
fn keyed<T: ArrowNativeType + Eq + Into<i64>>(pieces: &[Cow<[T]>]) -> Values {
    let (mut known, mut dictionary) = (Directory::<u32>::default(), Vec::new());
    let mut keys = Vec::with_capacity(pieces.iter().map(|values| values.len()).sum());
    for values in pieces.iter().flat_map(|values| values.chunks(LOOKUPS)) {
        let code = |value: T| value.into().cast_unsigned();
        let mut number = |known: &mut Directory<u32>, code: u64| {
            let next = known.len() as u32;
            let place = known.settle(Place::NOWHERE, code, || {
                dictionary.extend(&code.to_le_bytes()[..size_of::<T>()]);
                next
            });
            known[place]
        };
        let start = keys.len();
        keys.resize(start + values.len(), number(&mut known, code(values[0])));
        if only(values).is_none() {
            let (codes, keys) = (mapped(values, code), &mut keys[start..]);
            Directory::find_all(|_| &known, &codes, |_, key| key, keys);
            for row in rows_where(keys, |key| key == u32::MAX) {
                keys[row] = number(&mut known, codes[row]);
            }
        }
    }
    Values::Keyed { dictionary, entries: known.len(), keys }
}

fn values_of<T: ArrowNativeType>(piece: &ArrayRef) -> ScalarBuffer<T> {
    let data = piece.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn widen<T: Ord>(a: (T, T), b: (T, T)) -> (T, T) {
    (a.0.min(b.0), a.1.max(b.1))
}

/// Compares the bits that each encoding would take for a value, in evenly spaced blocks.
fn suits_a_dictionary<T: Copy + Into<i64>>(pieces: &[Cow<[T]>]) -> bool {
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
    dictionary_bits + NEGLIGIBLE_BITS < DICTIONARY_SHARE * f64::from(delta_bits) / sampled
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

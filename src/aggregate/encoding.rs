//! Arguments and results in the two forms that folds work on: plain numbers, and bytes.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryArray, ListArray, StringArray, UInt32Array,
    make_array, make_comparator, new_null_array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::{SortOptions, cast, take};
use arrow::datatypes::{ArrowNativeType, DataType, Field, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::error::{Error, Result};

/// The values of a column of any type that is stored as `N`.
pub(super) fn numbers<N: ArrowNativeType>(column: &dyn Array) -> ScalarBuffer<N> {
    let data = column.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// The inverse of [`numbers`].
pub(super) fn number_array<N: ArrowNativeType>(
    values: Vec<N>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(values.len()).nulls(nulls);
    Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
}

/// Java has one NaN, which is greater than every number. `total_cmp` agrees on this one.
pub(super) fn one_nan(value: f64) -> f64 {
    if value.is_nan() { f64::NAN.abs() } else { value }
}

/// One value from a [`Codec`]. Numbers and strings of up to 16 bytes need no allocation.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Encoded(SmallVec<u8, 24>);

impl Encoded {
    pub fn new(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    pub fn at(rows: &Rows, row: usize) -> Self {
        Self::new(rows.row(row).data())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn heap_bytes(&self) -> usize {
        if self.0.spilled() { self.0.len() } else { 0 }
    }
}

impl Borrow<[u8]> for Encoded {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for Encoded {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Encoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Self::new)
    }
}

/// A collection of [`Encoded`] values.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Holding<C> {
    pub values: C,
    /// The sum of their [`Encoded::heap_bytes`].
    pub spilled: usize,
}

/// A B-tree's nodes have room for 11 entries, and hold at least 5.
pub(super) fn tree_bytes<K, V>(tree: &Holding<BTreeMap<K, V>>) -> usize {
    tree.values.len().div_ceil(6) * 11 * size_of::<(K, V)>() + tree.spilled
}

/// Turns values of one type, NULL included, into bytes and back.
///
/// Unless values are nested, their bytes sort as Java sorts them.
#[derive(Debug, Clone)]
pub(super) struct Codec {
    pub data_type: DataType,
    converter: Arc<RowConverter>,
    pub null: Encoded,
}

impl Codec {
    pub fn try_new(data_type: &DataType) -> Result<Self> {
        let null = comparable(&new_null_array(data_type, 1))?;
        let converter = RowConverter::new(vec![SortField::new(null.data_type().clone())])?;
        let null = Encoded::new(converter.convert_columns(&[null])?.row(0).data());
        Ok(Self { data_type: data_type.clone(), converter: Arc::new(converter), null })
    }

    pub fn encode(&self, column: &ArrayRef) -> Result<Rows> {
        let column = comparable(&cast(column, &self.data_type)?)?;
        Ok(self.converter.convert_columns(&[column])?)
    }

    /// Like [`Self::encode`], but maps that differ only in their order get the same bytes.
    pub fn encode_for_equality(&self, column: &ArrayRef) -> Result<Rows> {
        self.encode(&sort_maps(column)?)
    }

    pub fn decode<'a>(
        &self,
        values: impl Iterator<Item = &'a Encoded> + Clone,
    ) -> Result<ArrayRef> {
        check_size(values.clone().map(|value| value.bytes().len()).sum())?;
        let parser = self.converter.parser();
        let rows = values.map(|value| parser.parse(value.bytes()));
        let column = self.converter.convert_rows(rows)?.swap_remove(0);
        Ok(match self.data_type {
            DataType::Utf8 => {
                let text = map_bytes(column.as_binary(), |b| if b > 0xF4 { b - 7 } else { b })?;
                Arc::new(StringArray::try_from_binary(text)?)
            }
            DataType::Binary => Arc::new(map_bytes(column.as_binary(), |b| b ^ 0x80)?),
            _ => column,
        })
    }

    pub fn decode_lists(&self, lists: &[Vec<Encoded>]) -> Result<ArrayRef> {
        let element = Arc::new(Field::new_list_field(self.data_type.clone(), true));
        let elements = self.decode(lists.iter().flatten())?;
        let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
        Ok(Arc::new(ListArray::try_new(element, offsets, elements, None)?))
    }
}

/// Arrow's offsets have 32 bits.
fn check_size(bytes: usize) -> Result<()> {
    if i32::try_from(bytes).is_ok() {
        return Ok(());
    }
    Err(Error::Failed(
        "one batch of an aggregate's results is over 2 GiB; use a smaller --batch-size, or EMIT \
         FINAL"
            .into(),
    ))
}

/// `column` in a form that Arrow's row format compares as Java would.
fn comparable(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Float64 => {
            Arc::new(column.as_primitive::<Float64Type>().unary::<_, Float64Type>(one_nan))
        }
        // In UTF-16, U+E000 to U+FFFF come after the characters beyond them. Their first bytes,
        // EE and EF, move past F4, the last that UTF-8 uses.
        DataType::Utf8 => {
            let text = BinaryArray::from(column.as_string::<i32>().clone());
            Arc::new(map_bytes(&text, |b| if b & 0xFE == 0xEE { b + 7 } else { b })?)
        }
        // Java's bytes are signed.
        DataType::Binary => Arc::new(map_bytes(column.as_binary(), |b| b ^ 0x80)?),
        _ => column.clone(),
    })
}

fn map_bytes(column: &BinaryArray, map: impl Fn(u8) -> u8) -> Result<BinaryArray> {
    let offsets = column.offsets();
    let used = offsets[0] as usize..offsets[column.len()] as usize;
    let bytes = column.values()[used].iter().map(|&byte| map(byte)).collect();
    let offsets = OffsetBuffer::from_lengths(offsets.lengths());
    Ok(BinaryArray::try_new(offsets, Buffer::from_vec::<u8>(bytes), column.nulls().cloned())?)
}

/// `column` with the entries of every map in it ordered by key.
fn sort_maps(column: &ArrayRef) -> Result<ArrayRef> {
    if !column.data_type().is_nested() {
        return Ok(column.clone());
    }
    let data = column.to_data();
    let children = data.child_data().iter().map(|child| sort_maps(&make_array(child.clone())));
    let mut children: Vec<_> = children.collect::<Result<_>>()?;
    if let Some(maps) = column.as_map_opt() {
        let keys = children[0].as_struct().column(0);
        let compare = make_comparator(keys, keys, SortOptions::default())?;
        let mut order: Vec<u32> = (0..keys.len() as u32).collect();
        for map in maps.value_offsets().windows(2) {
            let entries = &mut order[map[0] as usize..map[1] as usize];
            entries.sort_by(|&a, &b| compare(a as usize, b as usize));
        }
        children[0] = take(&children[0], &UInt32Array::from(order), None)?;
    }
    let children = children.iter().map(|child| child.to_data()).collect();
    Ok(make_array(data.into_builder().child_data(children).build()?))
}

//! Columns of any type as either 64-bit words or byte strings, and back.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryArray, BooleanArray, StringArray, make_array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};

use crate::dataflow::flatten;
use crate::error::{Error, Result};

pub(super) fn fits_a_word(data_type: &DataType) -> bool {
    *data_type == DataType::Boolean || matches!(data_type.primitive_width(), Some(4 | 8))
}

/// Each value's bits, for a type that [`fits_a_word`]. A NULL's word is arbitrary.
pub(super) fn to_words(column: &dyn Array) -> ScalarBuffer<u64> {
    if let Some(booleans) = column.as_boolean_opt() {
        return booleans.values().iter().map(u64::from).collect();
    }
    let data = column.to_data();
    let values = data.buffers()[0].clone();
    if data.data_type().primitive_width() == Some(8) {
        return ScalarBuffer::new(values, data.offset(), data.len());
    }
    let narrow = ScalarBuffer::<u32>::new(values, data.offset(), data.len());
    narrow.iter().map(|&word| u64::from(word)).collect()
}

pub(super) fn from_words(
    words: Vec<u64>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(words.len());
    let values = match data_type.primitive_width() {
        Some(8) => Buffer::from_vec(words),
        Some(_) => words.into_iter().map(|word| word as u32).collect(),
        None => {
            let values = words.into_iter().map(|word| word != 0).collect();
            return Ok(Arc::new(BooleanArray::new(values, nulls)));
        }
    };
    Ok(make_array(data.add_buffer(values).nulls(nulls).build()?))
}

/// Each row as bytes that are equal only for equal rows: a lone STRING or BYTES as it is, and
/// anything else in Arrow's row format.
pub(super) fn to_bytes(columns: &[ArrayRef]) -> Result<BinaryArray> {
    // The row format gives a dictionary the bytes of its values, and encodes each entry once.
    let plain = |column: &ArrayRef| match column.as_any_dictionary_opt() {
        Some(keyed) if columns.len() > 1 && keyed.values().len() < keyed.len() => {
            Ok(column.clone())
        }
        _ => flatten(column),
    };
    let columns = columns.iter().map(plain).collect::<Result<Vec<_>>>()?;
    let types: Vec<_> = columns.iter().map(|column| column.data_type().clone()).collect();
    Ok(match types[..] {
        [DataType::Utf8] => columns[0].as_string::<i32>().clone().into(),
        [DataType::Binary] => columns[0].as_binary().clone(),
        _ => converter(&types)?.convert_columns(&columns)?.try_into_binary()?,
    })
}

/// Undoes [`to_bytes`]. `None` is a row of NULLs.
pub(super) fn from_bytes<'a>(
    rows: impl Iterator<Item = Option<&'a [u8]>> + Clone,
    types: &[DataType],
) -> Result<Vec<ArrayRef>> {
    if let [data_type @ (DataType::Utf8 | DataType::Binary)] = types {
        let (bytes, nulls) = (rows.clone().flatten(), rows.clone().map(|row| row.is_some()));
        let total: usize = bytes.clone().map(<[u8]>::len).sum();
        if i32::try_from(total).is_err() {
            return Err(Error::Failed("a batch has over 2 GiB of text: lower --batch-size".into()));
        }
        let mut values = Vec::with_capacity(total);
        bytes.for_each(|row| values.extend_from_slice(row));
        let offsets = OffsetBuffer::from_lengths(rows.map(|row| row.map_or(0, <[u8]>::len)));
        let nulls = Some(nulls.collect::<NullBuffer>()).filter(|nulls| nulls.null_count() > 0);
        return Ok(vec![match data_type {
            DataType::Utf8 => Arc::new(StringArray::try_new(offsets, values.into(), nulls)?),
            _ => Arc::new(BinaryArray::try_new(offsets, values.into(), nulls)?),
        }]);
    }
    let converter = converter(types)?;
    let nulls: Vec<_> = types.iter().map(|kind| arrow::array::new_null_array(kind, 1)).collect();
    let (nulls, parser) = (converter.convert_columns(&nulls)?, converter.parser());
    Ok(converter.convert_rows(rows.map(|row| row.map_or(nulls.row(0), |row| parser.parse(row))))?)
}

fn converter(types: &[DataType]) -> Result<RowConverter> {
    Ok(RowConverter::new(types.iter().cloned().map(SortField::new).collect())?)
}

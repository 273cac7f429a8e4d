//! The elements of arrays and maps, and how Java tells apart and orders values of any type.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, DynComparator, ListArray, make_comparator};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Float64Type};
use datafusion_common::{Result, internal_err};

use super::{Batch, Column, Miss, Row};

/// An ARRAY or MAP argument: each row is a range of `values` and, for a map, of `keys`.
pub(crate) struct Lists {
    /// The keys of maps. For arrays, the same as `values`.
    pub keys: ArrayRef,
    pub values: ArrayRef,
    offsets: Column<OffsetBuffer<i32>>,
    nulls: Option<NullBuffer>,
}

impl Lists {
    #[inline]
    pub fn at(&self, row: usize) -> Row<Range<usize>> {
        let (offsets, index) = (&self.offsets.array, self.offsets.index(row));
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)) {
            return Err(Miss::Null);
        }
        let first = offsets[0];
        Ok((offsets[index] - first) as usize..(offsets[index + 1] - first) as usize)
    }
}

impl Batch<'_> {
    pub fn lists(&self, index: usize) -> Result<Lists> {
        let argument = self.argument(index)?;
        let (offsets, keys, values) = match argument.array.as_map_opt() {
            Some(maps) => (maps.offsets().clone(), maps.keys().clone(), maps.values().clone()),
            None => {
                let (_, offsets, values, _) = self.column::<ListArray>(index)?.array.into_parts();
                (offsets, values.clone(), values)
            }
        };
        Ok(Lists {
            keys: in_use(&keys, &offsets),
            values: in_use(&values, &offsets),
            offsets: argument.with(offsets),
            nulls: argument.array.nulls().cloned(),
        })
    }
}

/// A slice of a long array keeps all the elements, and a batch must not pay for those outside it.
pub(crate) fn in_use(elements: &ArrayRef, offsets: &OffsetBuffer<i32>) -> ArrayRef {
    let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    elements.slice(first, last - first)
}

/// For each value of an array, bytes that are equal exactly when Java's `equals` holds.
///
/// So NULL equals NULL, NaN equals NaN, 0.0 is not -0.0, and the order of a map does not matter.
pub(crate) struct Identities {
    bytes: Vec<u8>,
    offsets: Vec<usize>,
}

impl Identities {
    pub fn try_new(array: &dyn Array) -> Result<Self> {
        let sized = |bytes: &[u8], out: &mut Vec<u8>| {
            out.extend((bytes.len() as u32).to_le_bytes());
            out.extend_from_slice(bytes);
        };
        Ok(match array.data_type() {
            DataType::Null => Self::build(array, |_, _| {}),
            DataType::Boolean => {
                let values = array.as_boolean();
                Self::build(array, |index, out| out.push(values.value(index).into()))
            }
            DataType::Float64 => {
                let values = array.as_primitive::<Float64Type>();
                Self::build(array, |index, out| {
                    out.extend(one_nan(values.value(index)).to_le_bytes())
                })
            }
            DataType::Utf8 => {
                let values = array.as_string::<i32>();
                Self::build(array, |index, out| sized(values.value(index).as_bytes(), out))
            }
            DataType::Binary => {
                let values = array.as_binary::<i32>();
                Self::build(array, |index, out| sized(values.value(index), out))
            }
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                let elements = Self::try_new(&in_use(lists.values(), lists.offsets()))?;
                Self::build(array, |index, out| {
                    sized(elements.span(run(lists.offsets(), index)), out)
                })
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                let entries: ArrayRef = std::sync::Arc::new(maps.entries().clone());
                let entries = Self::try_new(&in_use(&entries, maps.offsets()))?;
                let mut sorted = Vec::new();
                Self::build(array, |index, out| {
                    sorted.extend(run(maps.offsets(), index).map(|entry| entries.get(entry)));
                    sorted.sort_unstable();
                    out.extend((sorted.len() as u32).to_le_bytes());
                    sorted.drain(..).for_each(|entry| out.extend_from_slice(entry));
                })
            }
            DataType::Struct(_) => {
                let fields = array.as_struct().columns().iter().map(|field| Self::try_new(field));
                let fields = fields.collect::<Result<Vec<_>>>()?;
                Self::build(array, |index, out| {
                    fields.iter().for_each(|field| out.extend_from_slice(field.get(index)));
                })
            }
            other => {
                let Some(width) = other.primitive_width() else {
                    return internal_err!("{other} is not a SQL type");
                };
                let data = array.to_data();
                let values = &data.buffers()[0][data.offset() * width..];
                Self::build(array, |index, out| {
                    out.extend_from_slice(&values[index * width..][..width])
                })
            }
        })
    }

    fn build(array: &dyn Array, mut append: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        let nulls = array.logical_nulls();
        let (mut bytes, mut offsets) = (Vec::new(), Vec::with_capacity(array.len() + 1));
        offsets.push(0);
        for index in 0..array.len() {
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index));
            bytes.push(is_valid.into());
            if is_valid {
                append(index, &mut bytes);
            }
            offsets.push(bytes.len());
        }
        Self { bytes, offsets }
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        self.span(index..index + 1)
    }

    fn span(&self, values: Range<usize>) -> &[u8] {
        &self.bytes[self.offsets[values.start]..self.offsets[values.end]]
    }
}

fn run(offsets: &[i32], index: usize) -> Range<usize> {
    (offsets[index] - offsets[0]) as usize..(offsets[index + 1] - offsets[0]) as usize
}

fn one_nan(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}

/// Which end of an order comes first, or is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Least,
    Greatest,
}

impl Order {
    pub fn apply(self, rising: Ordering) -> Ordering {
        if self == Self::Least { rising } else { rising.reverse() }
    }
}

/// Compares values that are not NULL as `compareTo` does: UTF-16 text, signed bytes, NaN greatest.
pub(crate) fn java_order(array: &dyn Array) -> Result<DynComparator> {
    Ok(match array.data_type() {
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>().values().clone();
            Box::new(move |a, b| one_nan(values[a]).total_cmp(&one_nan(values[b])))
        }
        DataType::Utf8 if !array.as_string::<i32>().is_ascii() => {
            let values = array.as_string::<i32>().clone();
            Box::new(move |a, b| values.value(a).encode_utf16().cmp(values.value(b).encode_utf16()))
        }
        DataType::Binary => {
            let values = array.as_binary::<i32>().clone();
            Box::new(move |a, b| {
                let signed = |index| values.value(index).iter().map(|byte| byte.cast_signed());
                signed(a).cmp(signed(b))
            })
        }
        DataType::Null => Box::new(|_, _| Ordering::Equal),
        _ => make_comparator(array, array, SortOptions::default())?,
    })
}

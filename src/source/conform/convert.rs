//! Any Arrow array to a SQL type, without changing a value.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, ListArray, MapArray, NullBufferBuilder,
    PrimitiveArray, StringArray, StructArray, make_array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{cast, nullif, take};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Decimal256Type, FieldRef, Fields,
    Float64Type, Int32Type, Int64Type, Time32MillisecondType, TimeUnit, TimestampMillisecondType,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use rowtime_udfs::types::{TIMESTAMP, canonical, sql_name};

use super::names::Name;
use super::nested;
use super::parse::{self, Spelling};
use crate::dataflow::flatten;
use crate::error::{Error, Result};
use crate::record::parse_decimal;

/// An array in its new type, with NULL for each value that did not fit.
pub(crate) struct Converted {
    pub array: ArrayRef,
    /// The rows of those values.
    pub misfits: Vec<usize>,
}

/// Fails only if no value of the array's type could fit. Times lose what is finer than a
/// millisecond.
pub(crate) fn convert(array: &ArrayRef, to: &DataType, spelling: Spelling) -> Result<Converted> {
    if array.data_type() == to {
        return Ok(Converted { array: array.clone(), misfits: Vec::new() });
    }
    let converted = values(array, to, spelling)?;
    let mut misfits = Vec::new();
    if let Some(valid) = converted.nulls()
        && valid.null_count() > array.logical_null_count()
    {
        let lost =
            array.logical_nulls().map_or(!valid.inner(), |was| was.inner() & &!valid.inner());
        misfits.extend(lost.set_indices());
        if canonical(array.data_type()) == Some(DataType::Utf8) {
            let text = cast(array, &DataType::Utf8)?;
            misfits.retain(|&row| !parse::is_null_word(text.as_string::<i32>().value(row)));
        }
    }
    Ok(Converted { array: converted, misfits })
}

fn values(array: &ArrayRef, to: &DataType, spelling: Spelling) -> Result<ArrayRef> {
    use DataType::*;
    let from = array.data_type();
    let again = |array: ArrayRef| values(&array, to, spelling);
    Ok(match (from, to) {
        _ if from == to => array.clone(),
        _ if array.logical_null_count() == array.len() => new_null_array(to, array.len()),
        (Dictionary(..), _) => {
            let dictionary = array.as_any_dictionary();
            let spelling = Spelling { is_inferred: false, ..spelling };
            take(&values(dictionary.values(), to, spelling)?, dictionary.keys(), None)?
        }
        (RunEndEncoded(_, inner), _) => again(cast(array, inner.data_type())?)?,
        (LargeUtf8 | Utf8View, _) => again(cast(array, &Utf8)?)?,
        (LargeBinary | BinaryView | FixedSizeBinary(_), _) => again(cast(array, &Binary)?)?,
        (Utf8, _) => from_text(array.as_string(), to, spelling)?,
        (Timestamp(unit, _), Timestamp(..) | Int64) => {
            cast(&to_millis(cast(array, &Int64)?.as_primitive(), *unit), to)?
        }
        (Timestamp(..), Date32 | Utf8) => lossless(&values(array, &TIMESTAMP, spelling)?, to)?,
        (Date32 | Date64, Date32 | Timestamp(..)) | (Time32(_) | Time64(_), Time32(_)) => {
            cast(array, to)?
        }
        (_, Timestamp(..)) if from.is_numeric() => cast(&lossless(array, &Int64)?, to)?,
        (_, Date32 | Time32(_)) if from.is_integer() => cast(&cast(array, &Int32)?, to)?,
        (_, Boolean) if from.is_integer() => lossless(array, to)?,
        _ if from.is_numeric() && to.is_numeric() => lossless(array, to)?,
        (_, Utf8) if from.is_primitive() || matches!(from, Boolean | Binary) => cast(array, to)?,
        (List(_), List(element)) => {
            let list = array.as_list::<i32>();
            list_of(element, list.offsets(), list.values(), list.nulls(), spelling)?
        }
        (LargeList(of) | ListView(of) | LargeListView(of) | FixedSizeList(of, _), List(_)) => {
            again(cast(array, &List(of.clone()))?)?
        }
        (Map(..), Map(entries, _)) => {
            let map = array.as_map();
            map_of(entries, map.offsets(), [map.keys(), map.values()], map.nulls(), spelling)?
        }
        (Struct(_), Struct(fields)) => struct_of(fields, array.as_struct(), spelling)?,
        _ => {
            let from = sql_name(&canonical(from).unwrap_or(from.clone()));
            return Err(Error::Invalid(format!("{from} cannot be read as {}", sql_name(to))));
        }
    })
}

/// Floors `times`. One that is too large in milliseconds becomes NULL.
pub(super) fn to_millis(
    times: &PrimitiveArray<Int64Type>,
    unit: TimeUnit,
) -> PrimitiveArray<Int64Type> {
    match unit {
        TimeUnit::Second => times.unary_opt(|time| time.checked_mul(1000)),
        TimeUnit::Millisecond => times.clone(),
        TimeUnit::Microsecond => times.unary(|time| time.div_euclid(1000)),
        TimeUnit::Nanosecond => times.unary(|time| time.div_euclid(1_000_000)),
    }
}

/// Casts, keeping only the values that the opposite cast brings back.
fn lossless(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let (from, there) = (array.data_type(), cast(array, to)?);
    // Arrow makes an integer NULL when it does not fit, and floats only widen.
    let is_exact = (from.is_integer() && (to.is_integer() || to.is_decimal()))
        || (from.is_floating() && to.is_floating())
        || to.is_string();
    if is_exact {
        return Ok(there);
    }
    Ok(nullif(&there, &distinct(array, &cast(&there, from)?)?)?)
}

fn from_text(text: &StringArray, to: &DataType, spelling: Spelling) -> Result<ArrayRef> {
    Ok(match *to {
        DataType::Boolean => {
            Arc::new(BooleanArray::from_iter(text.iter().map(|text| parse::boolean(text?))))
        }
        DataType::Int32 => parsed::<Int32Type>(text, to, |t| spelling.integer(t)?.try_into().ok()),
        DataType::Int64 => parsed::<Int64Type>(text, to, |text| spelling.integer(text)),
        DataType::Float64 => parsed::<Float64Type>(text, to, |text| spelling.double(text)),
        DataType::Decimal128(precision, scale) => parsed::<Decimal128Type>(text, to, |text| {
            parse_decimal::<Decimal128Type>(&spelling.number(text)?, precision, scale)
        }),
        DataType::Decimal256(precision, scale) => parsed::<Decimal256Type>(text, to, |text| {
            parse_decimal::<Decimal256Type>(&spelling.number(text)?, precision, scale)
        }),
        DataType::Date32 => parsed::<Date32Type>(text, to, |text| parse::date(text, spelling)),
        DataType::Time32(_) => parsed::<Time32MillisecondType>(text, to, parse::time_of_day),
        DataType::Timestamp(..) if spelling.is_inferred => {
            parsed::<TimestampMillisecondType>(text, to, |text| {
                parse::calendar_time(text.trim_ascii())
            })
        }
        DataType::Timestamp(..) => parsed::<TimestampMillisecondType>(text, to, parse::timestamp),
        DataType::Binary if spelling.is_text => Arc::new(BinaryArray::from_iter(
            text.iter().map(|text| STANDARD_PAD_INDIFFERENT.decode(text?).ok()),
        )),
        DataType::List(_) | DataType::Map(..) | DataType::Struct(_) => {
            let spelling = Spelling { is_text: true, decimal_comma: false, ..spelling };
            values(&nested::split(text, to)?, to, spelling)?
        }
        _ => cast(text, to)?,
    })
}

pub(super) fn parsed<T: ArrowPrimitiveType>(
    text: &StringArray,
    to: &DataType,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> ArrayRef {
    let mut nulls = NullBufferBuilder::new(text.len());
    let values = text.iter().map(|text| {
        let value = text.and_then(&parse);
        nulls.append(value.is_some());
        value.unwrap_or_default()
    });
    let values: Vec<_> = values.collect();
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(to.clone()))
}

fn list_of(
    element: &FieldRef,
    offsets: &OffsetBuffer<i32>,
    elements: &ArrayRef,
    nulls: Option<&NullBuffer>,
    spelling: Spelling,
) -> Result<ArrayRef> {
    let Converted { array, misfits } = convert(elements, element.data_type(), spelling)?;
    let nulls = spoiled(nulls, offsets.len() - 1, owners(offsets, misfits));
    Ok(Arc::new(ListArray::try_new(element.clone(), offsets.clone(), array, nulls)?))
}

fn map_of(
    entries: &FieldRef,
    offsets: &OffsetBuffer<i32>,
    [keys, values]: [&ArrayRef; 2],
    nulls: Option<&NullBuffer>,
    spelling: Spelling,
) -> Result<ArrayRef> {
    let DataType::Struct(entry) = entries.data_type() else {
        return Err(Error::Failed(format!("{entries} is not a map's entry")));
    };
    let keys = convert(keys, entry[0].data_type(), spelling)?.array;
    let Converted { array: values, mut misfits } = convert(values, entry[1].data_type(), spelling)?;
    misfits.extend((0..keys.len()).filter(|&index| keys.is_null(index)));
    // Arrow allows no NULL key. These belong to maps that become NULL, so any value will do.
    let keys = make_array(keys.to_data().into_builder().nulls(None).build()?);
    let pairs = StructArray::try_new(entry.clone(), vec![keys, values], None)?;
    let nulls = spoiled(nulls, offsets.len() - 1, owners(offsets, misfits));
    Ok(Arc::new(MapArray::try_new(entries.clone(), offsets.clone(), pairs, nulls, false)?))
}

fn struct_of(fields: &Fields, stored: &StructArray, spelling: Spelling) -> Result<ArrayRef> {
    let (mut children, mut misfits) = (Vec::new(), Vec::new());
    for field in fields {
        children.push(match Name::unquoted(field.name()).find(stored.fields())? {
            Some(index) => {
                let child = convert(&flatten(stored.column(index))?, field.data_type(), spelling)?;
                misfits.extend(child.misfits);
                child.array
            }
            None => new_null_array(field.data_type(), stored.len()),
        });
    }
    let nulls = spoiled(stored.nulls(), stored.len(), misfits.into_iter());
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, stored.len())?))
}

/// The rows that hold `elements`. A sliced list has elements that no row holds.
fn owners(offsets: &OffsetBuffer<i32>, elements: Vec<usize>) -> impl Iterator<Item = usize> {
    elements.into_iter().filter_map(|element| {
        let next = offsets.partition_point(|&start| start as usize <= element);
        next.checked_sub(1).filter(|_| next < offsets.len())
    })
}

/// `nulls`, with `rows` NULL as well.
fn spoiled(
    nulls: Option<&NullBuffer>,
    len: usize,
    rows: impl Iterator<Item = usize>,
) -> Option<NullBuffer> {
    let mut valid = vec![true; len];
    rows.for_each(|row| valid[row] = false);
    let valid = NullBuffer::new(BooleanBuffer::from(valid));
    NullBuffer::union(nulls, Some(&valid)).filter(|nulls| nulls.null_count() > 0)
}

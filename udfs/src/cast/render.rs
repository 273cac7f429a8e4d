//! Casts to STRING, in the forms of Java's `toString`.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Float64Type, Int32Type, Int64Type, Time32MillisecondType,
    TimestampMillisecondType,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, NaiveDate};
use datafusion_common::Result;

use crate::Outcome;
use crate::java::{DAY_MS, JavaDouble};
use crate::kernel::{Batch, Miss, Row};

/// Appends the value at an index.
type Writer<'a> = Box<dyn Fn(usize, &mut String) -> Row<()> + 'a>;

pub(super) fn to_string(batch: &Batch) -> Result<Outcome> {
    let column = batch.argument(0)?;
    let write = writer(&column.array)?;
    batch.map_strings(|row, out| match column.index(row) {
        index if column.array.is_null(index) => Err(Miss::Null),
        index => write(index, out),
    })
}

/// For values that are not NULL.
fn writer(array: &ArrayRef) -> Result<Writer<'_>> {
    Ok(match array.data_type() {
        DataType::Int32 => each::<Int32Type>(array, |value, out| Ok(write!(out, "{value}")?)),
        DataType::Int64 => each::<Int64Type>(array, |value, out| Ok(write!(out, "{value}")?)),
        DataType::Float64 => {
            each::<Float64Type>(array, |value, out| Ok(write!(out, "{}", JavaDouble(value))?))
        }
        DataType::Date32 => each::<Date32Type>(array, |days, out| {
            Ok(write!(out, "{}", date(i64::from(days) * DAY_MS)?)?)
        }),
        DataType::Time32(_) => each::<Time32MillisecondType>(array, |millis, out| {
            // `LocalTime` leaves off the parts that are zero.
            let parts = 2 + usize::from(millis % 60_000 != 0) + usize::from(millis % 1000 != 0);
            clock(millis.into(), parts, out)
        }),
        DataType::Timestamp(..) => each::<TimestampMillisecondType>(array, |millis, out| {
            write!(out, "{}T", date(millis)?)?;
            clock(millis, 4, out)
        }),
        DataType::Binary => {
            let bytes = array.as_binary::<i32>();
            Box::new(|index, out| {
                Ok(write!(out, "{}", Base64Display::new(bytes.value(index), &BASE64_STANDARD))?)
            })
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            listing(lists.offsets(), ['[', ']'], nullable(lists.values())?)
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let (key, value) = (nullable(maps.keys())?, nullable(maps.values())?);
            let entry = Box::new(move |index, out: &mut String| {
                key(index, out)?;
                out.push('=');
                value(index, out)
            });
            listing(maps.offsets(), ['{', '}'], entry)
        }
        DataType::Struct(_) => structs(array)?,
        _ => {
            let formatter = ArrayFormatter::try_new(array, &const { FormatOptions::new() })?;
            Box::new(move |index, out| Ok(write!(out, "{}", formatter.value(index))?))
        }
    })
}

fn nullable(array: &ArrayRef) -> Result<Writer<'_>> {
    let (write, nulls) = (writer(array)?, array.logical_nulls());
    Ok(Box::new(move |index, out| match &nulls {
        Some(nulls) if nulls.is_null(index) => Ok(out.write_str("null")?),
        _ => write(index, out),
    }))
}

fn each<'a, T: ArrowPrimitiveType>(
    array: &'a ArrayRef,
    write: impl Fn(T::Native, &mut String) -> Row<()> + 'a,
) -> Writer<'a> {
    let values = array.as_primitive::<T>();
    Box::new(move |index, out| write(values.value(index), out))
}

fn listing<'a>(offsets: &'a [i32], [open, close]: [char; 2], element: Writer<'a>) -> Writer<'a> {
    Box::new(move |index, out| {
        out.push(open);
        for at in offsets[index]..offsets[index + 1] {
            out.push_str(if at == offsets[index] { "" } else { ", " });
            element(at as usize, out)?;
        }
        Ok(out.write_char(close)?)
    })
}

/// Kafka Connect's `Struct` leaves out NULL fields.
fn structs(array: &ArrayRef) -> Result<Writer<'_>> {
    let structs = array.as_struct();
    let fields = structs.fields().iter().zip(structs.columns());
    let fields = fields.map(|(field, of)| Ok((field.name(), of.logical_nulls(), writer(of)?)));
    let fields = fields.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |index, out| {
        out.push_str("Struct{");
        let present =
            fields.iter().filter(|(_, nulls, _)| nulls.iter().all(|of| of.is_valid(index)));
        for (place, (name, _, write)) in present.enumerate() {
            write!(out, "{}{name}=", if place == 0 { "" } else { "," })?;
            write(index, out)?;
        }
        Ok(out.write_char('}')?)
    }))
}

fn date(epoch_ms: i64) -> Row<NaiveDate> {
    let instant = DateTime::from_timestamp_millis(epoch_ms).ok_or("the year is out of range")?;
    Ok(instant.date_naive())
}

/// The first `parts` of `HH:mm:ss.SSS`.
fn clock(epoch_ms: i64, parts: usize, out: &mut String) -> Row<()> {
    let millis = epoch_ms.rem_euclid(DAY_MS);
    let (hour, minute, second) = (millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60);
    write!(out, "{hour:02}:{minute:02}")?;
    if parts > 2 {
        write!(out, ":{second:02}")?;
    }
    if parts > 3 {
        write!(out, ".{:03}", millis % 1000)?;
    }
    Ok(())
}

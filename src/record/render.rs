//! The values of an array as JSON or as plain text.

use std::fmt::Display;
use std::io::Write;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Decimal256Type, Float64Type,
    Int32Type, Int64Type, Time32MillisecondType, TimeUnit, TimestampMillisecondType,
};
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use chrono::{Datelike, NaiveDate};
use rowtime_udfs::java::JavaDouble;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::time::DAY_MS;

/// How DATE, TIME and TIMESTAMP are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Times {
    /// Days and milliseconds, as in ksqlDB's records.
    Numbers,
    /// Such as `2024-03-10T08:00:00.000`. A year that needs more than four digits stays a number.
    Iso,
}

/// Appends one row's value to a buffer. The array's type is looked at only once.
pub(crate) struct Render<'a> {
    nulls: Option<NullBuffer>,
    write: Writer<'a>,
}

/// Writes a row that is not NULL, as JSON if the flag is set.
type Writer<'a> = Box<dyn Fn(usize, bool, &mut Vec<u8>) + 'a>;

impl<'a> Render<'a> {
    pub fn new(array: &'a dyn Array, times: Times) -> Result<Self> {
        Ok(Self { nulls: array.logical_nulls(), write: writer(array, times)? })
    }

    /// Renders `columns` as the fields of an object.
    pub fn object<N: AsRef<str>>(
        names: impl IntoIterator<Item = N>,
        columns: &'a [ArrayRef],
        times: Times,
    ) -> Result<Self> {
        let renders = columns.iter().map(|column| Self::new(column, times));
        Ok(Self::fields(names.into_iter().zip(renders.collect::<Result<Vec<_>>>()?)))
    }

    /// An object of these fields.
    pub fn fields<N: AsRef<str>>(named: impl IntoIterator<Item = (N, Self)>) -> Self {
        let mut fields = Vec::new();
        for (name, render) in named {
            let mut label = if fields.is_empty() { Vec::new() } else { vec![b','] };
            put_json(&mut label, name.as_ref());
            label.push(b':');
            fields.push((label, render));
        }
        let write = move |row, _, out: &mut Vec<u8>| {
            out.push(b'{');
            for (label, value) in &fields {
                out.extend_from_slice(label);
                value.json(row, out);
            }
            out.push(b'}');
        };
        Self { nulls: None, write: Box::new(write) }
    }

    /// For strings that are JSON already.
    pub fn verbatim(self) -> Self {
        let Self { nulls, write } = self;
        Self { nulls, write: Box::new(move |row, _, out| write(row, false, out)) }
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// BYTES are base64, and a DOUBLE that JSON has no number for is a string such as `"NaN"`.
    pub fn json(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            out.extend_from_slice(b"null");
        } else {
            (self.write)(row, true, out);
        }
    }

    /// Like [`Self::json`], but a scalar has no quotes or escapes, and NULL is nothing at all.
    pub fn text(&self, row: usize, out: &mut Vec<u8>) {
        if !self.is_null(row) {
            (self.write)(row, false, out);
        }
    }
}

/// Appends a string or a number as JSON.
pub(crate) fn put_json(out: &mut Vec<u8>, scalar: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, scalar).expect("a scalar can always be written to memory");
}

fn put(out: &mut Vec<u8>, value: impl Display) {
    write!(out, "{value}").expect("a scalar can always be written to memory");
}

/// Puts text that needs no escapes, between quotes if it is JSON.
fn quoted(out: &mut Vec<u8>, json: bool, put: impl FnOnce(&mut Vec<u8>)) {
    out.extend(json.then_some(b'"'));
    put(out);
    out.extend(json.then_some(b'"'));
}

fn writer<'a>(array: &'a dyn Array, times: Times) -> Result<Writer<'a>> {
    let iso = times == Times::Iso;
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_, _, _| {}),
        DataType::Boolean => {
            let values = array.as_boolean();
            Box::new(move |row, _, out| put_json(out, &values.value(row)))
        }
        DataType::Int32 => numbers::<Int32Type>(array),
        DataType::Int64 => numbers::<Int64Type>(array),
        DataType::Float64 => primitive::<Float64Type>(array, move |value, json, out| {
            if value.is_finite() && (json || iso) {
                put_json(out, &value);
            } else {
                quoted(out, json, |out| put(out, JavaDouble(value)));
            }
        }),
        DataType::Decimal128(..) => {
            let values = array.as_primitive::<Decimal128Type>();
            Box::new(move |row, _, out| put(out, values.value_as_string(row)))
        }
        DataType::Decimal256(..) => {
            let values = array.as_primitive::<Decimal256Type>();
            Box::new(move |row, _, out| put(out, values.value_as_string(row)))
        }
        DataType::Utf8 => {
            let values = array.as_string::<i32>();
            Box::new(move |row, json, out| match json {
                true => put_json(out, values.value(row)),
                false => out.extend_from_slice(values.value(row).as_bytes()),
            })
        }
        DataType::Binary => {
            let values = array.as_binary::<i32>();
            Box::new(move |row, json, out| {
                quoted(out, json, |out| put(out, Base64Display::new(values.value(row), &STANDARD)));
            })
        }
        DataType::Date32 => primitive::<Date32Type>(array, move |days, json, out| {
            match iso.then(|| date(days.into())).flatten() {
                Some(date) => quoted(out, json, |out| put_date(out, date)),
                None => put_json(out, &days),
            }
        }),
        DataType::Time32(TimeUnit::Millisecond) if iso => {
            primitive::<Time32MillisecondType>(array, |ms, json, out| {
                quoted(out, json, |out| put_time(out, ms.into()));
            })
        }
        DataType::Time32(TimeUnit::Millisecond) => numbers::<Time32MillisecondType>(array),
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            primitive::<TimestampMillisecondType>(array, move |ms, json, out| {
                match iso.then(|| date(ms.div_euclid(DAY_MS))).flatten() {
                    Some(date) => quoted(out, json, |out| {
                        put_date(out, date);
                        out.push(b'T');
                        put_time(out, ms);
                    }),
                    None => put_json(out, &ms),
                }
            })
        }
        DataType::Dictionary(key, _) if **key == DataType::Int32 => {
            let dictionary = array.as_dictionary::<Int32Type>();
            let (keys, write) = (dictionary.keys(), writer(dictionary.values(), times)?);
            Box::new(move |row, json, out| write(keys.value(row) as usize, json, out))
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let elements = Render::new(list.values(), times)?;
            sequence(list.offsets(), *b"[]", move |element, out| elements.json(element, out))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (keys, values) =
                (Render::new(map.keys(), times)?, Render::new(map.values(), times)?);
            sequence(map.offsets(), *b"{}", move |entry, out| {
                let start = out.len();
                keys.json(entry, out);
                if out.get(start) != Some(&b'"') {
                    let key = out.split_off(start);
                    put_json(out, &String::from_utf8_lossy(&key));
                }
                out.push(b':');
                values.json(entry, out);
            })
        }
        DataType::Struct(_) => {
            let fields = array.as_struct();
            Render::object(fields.column_names(), fields.columns(), times)?.write
        }
        other => return Err(Error::Failed(format!("{other} cannot be written as text"))),
    })
}

fn primitive<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(T::Native, bool, &mut Vec<u8>) + 'a,
) -> Writer<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, json, out| write(values[row], json, out))
}

fn numbers<T: ArrowPrimitiveType<Native: Serialize>>(array: &dyn Array) -> Writer<'_> {
    primitive::<T>(array, |value, _, out| put_json(out, &value))
}

fn sequence<'a>(
    offsets: &'a OffsetBuffer<i32>,
    [open, close]: [u8; 2],
    item: impl Fn(usize, &mut Vec<u8>) + 'a,
) -> Writer<'a> {
    Box::new(move |row, _, out| {
        let Range { start, end } = offsets[row] as usize..offsets[row + 1] as usize;
        out.push(open);
        for index in start..end {
            out.extend((index > start).then_some(b','));
            item(index, out);
        }
        out.push(close);
    })
}

fn date(epoch_days: i64) -> Option<NaiveDate> {
    let date = NaiveDate::from_epoch_days(epoch_days.try_into().ok()?)?;
    (0..=9999).contains(&date.year()).then_some(date)
}

fn put_date(out: &mut Vec<u8>, date: NaiveDate) {
    let year = date.year().unsigned_abs();
    let ([a, b], [c, d]) = (two_digits(year / 100), two_digits(year));
    let ([m, n], [e, f]) = (two_digits(date.month()), two_digits(date.day()));
    out.extend_from_slice(&[a, b, c, d, b'-', m, n, b'-', e, f]);
}

fn put_time(out: &mut Vec<u8>, epoch_ms: i64) {
    let ms = epoch_ms.rem_euclid(DAY_MS) as u32;
    for (value, after) in [(ms / 3_600_000, b':'), (ms / 60_000 % 60, b':'), (ms / 1000 % 60, b'.')]
    {
        out.extend_from_slice(&two_digits(value));
        out.push(after);
    }
    out.push(two_digits(ms / 100)[1]);
    out.extend_from_slice(&two_digits(ms));
}

/// The last two digits of `value`.
fn two_digits(value: u32) -> [u8; 2] {
    [b'0' + (value / 10 % 10) as u8, b'0' + (value % 10) as u8]
}

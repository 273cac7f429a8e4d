//! Columns to Avro, and the schema that says how. As in ksqlDB, whatever is inside may be null.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Decimal256Type, Float64Type,
    Int32Type, Int64Type, Time32MillisecondType, TimestampMillisecondType,
};
use rowtime_udfs::types::{element_type, entry_types, precision_and_scale, sql_name};
use serde_json::{Value, json};

use crate::error::{Error, Result};

const NAMESPACE: &str = "io.confluent.ksql.avro_schemas";

/// Appends a row that is not NULL.
pub(in crate::record) type Write<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// The schema of what [`writer`] writes. A struct is called `name`, and those inside it after that.
pub(in crate::record) fn describe(data_type: &DataType, name: &str) -> Result<Value, String> {
    let optional =
        |data_type, name: &str| Ok::<_, String>(json!(["null", describe(data_type, name)?]));
    if let Some((precision, scale)) =
        precision_and_scale(data_type).filter(|_| data_type.is_decimal())
    {
        return Ok(
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}),
        );
    } else if let Some((DataType::Utf8, values)) = entry_types(data_type) {
        return Ok(json!({"type": "map", "values": optional(values, name)?}));
    } else if let Some(items) = element_type(data_type) {
        return Ok(json!({"type": "array", "items": optional(items, name)?}));
    }
    Ok(match data_type {
        DataType::Boolean => json!("boolean"),
        DataType::Int32 => json!("int"),
        DataType::Int64 => json!("long"),
        DataType::Float64 => json!("double"),
        DataType::Utf8 => json!("string"),
        DataType::Binary => json!("bytes"),
        DataType::Date32 => json!({"type": "int", "logicalType": "date"}),
        DataType::Time32(_) => json!({"type": "int", "logicalType": "time-millis"}),
        DataType::Timestamp(..) => json!({"type": "long", "logicalType": "timestamp-millis"}),
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|field| {
                let own = field.name();
                if own.starts_with(|c: char| c.is_ascii_digit())
                    || !own.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                {
                    return Err(format!("Avro does not allow the name `{own}`"));
                }
                let inner = optional(field.data_type(), &format!("{name}_{own}"))?;
                Ok(json!({"name": own, "type": inner, "default": null}))
            });
            let fields = fields.collect::<Result<Vec<_>, _>>()?;
            json!({"type": "record", "name": name, "namespace": NAMESPACE, "fields": fields})
        }
        other => return Err(format!("Avro has no type for {}", sql_name(other))),
    })
}

pub(in crate::record) fn writer<'a>(array: &'a dyn Array) -> Result<Write<'a>> {
    Ok(match array.data_type() {
        DataType::Boolean => {
            let values = array.as_boolean();
            Box::new(|row, out| out.push(values.value(row).into()))
        }
        DataType::Int32 => integers::<Int32Type>(array),
        DataType::Int64 => integers::<Int64Type>(array),
        DataType::Date32 => integers::<Date32Type>(array),
        DataType::Time32(_) => integers::<Time32MillisecondType>(array),
        DataType::Timestamp(..) => integers::<TimestampMillisecondType>(array),
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>();
            Box::new(|row, out| out.extend(values.value(row).to_le_bytes()))
        }
        DataType::Decimal128(..) => {
            let values = array.as_primitive::<Decimal128Type>();
            Box::new(|row, out| put_bytes(out, shortest(&values.value(row).to_be_bytes())))
        }
        DataType::Decimal256(..) => {
            let values = array.as_primitive::<Decimal256Type>();
            Box::new(|row, out| put_bytes(out, shortest(&values.value(row).to_be_bytes())))
        }
        DataType::Utf8 => {
            let values = array.as_string::<i32>();
            Box::new(|row, out| put_bytes(out, values.value(row).as_bytes()))
        }
        DataType::Binary => {
            let values = array.as_binary::<i32>();
            Box::new(|row, out| put_bytes(out, values.value(row)))
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            block(list.offsets(), optional(list.values())?)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            block(map.offsets(), each(vec![writer(map.keys())?, optional(map.values())?]))
        }
        DataType::Struct(_) => each(
            array
                .as_struct()
                .columns()
                .iter()
                .map(|field| optional(field))
                .collect::<Result<_>>()?,
        ),
        other => return Err(Error::Failed(format!("{other} cannot be written as Avro"))),
    })
}

/// As a union of `null` and the array's type.
fn optional<'a>(array: &'a dyn Array) -> Result<Write<'a>> {
    let write = writer(array)?;
    Ok(Box::new(move |row, out| {
        put_long(out, array.is_valid(row).into());
        if array.is_valid(row) {
            write(row, out);
        }
    }))
}

fn each<'a>(parts: Vec<Write<'a>>) -> Write<'a> {
    Box::new(move |row, out| parts.iter().for_each(|write| write(row, out)))
}

fn block<'a>(offsets: &'a OffsetBuffer<i32>, item: Write<'a>) -> Write<'a> {
    Box::new(move |row, out| {
        let Range { start, end } = offsets[row] as usize..offsets[row + 1] as usize;
        if end > start {
            put_long(out, (end - start) as i64);
            (start..end).for_each(|index| item(index, out));
        }
        put_long(out, 0);
    })
}

fn integers<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array) -> Write<'_> {
    let values = array.as_primitive::<T>();
    Box::new(|row, out| put_long(out, values.value(row).into()))
}

/// Without the leading bytes that only repeat the sign, as `BigInteger.toByteArray` gives it.
fn shortest(mut bytes: &[u8]) -> &[u8] {
    while let [0, 0..0x80, ..] | [0xFF, 0x80..=0xFF, ..] = bytes {
        bytes = &bytes[1..];
    }
    bytes
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

fn put_long(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

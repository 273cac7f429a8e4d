//! Functions that make JSON text.

use std::fmt::Write;
use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType::{self, Utf8};
use arrow::datatypes::Float64Type;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion_common::Result;
use indexmap::IndexMap;

use super::document::{Json, push_quoted};
use crate::java::JavaDouble;
use crate::kernel::overload::{fixed, variadic};
use crate::kernel::{Batch, Row};
use crate::{Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "JSON_CONCAT",
        family: Family::Json,
        syntax: "JSON_CONCAT(json STRING, ...)",
        description: "If all the arguments are objects, one object in which the last value of \
            each name wins. Otherwise one array of the arrays' elements and the other \
            values. NULL if any argument is.",
        example: "JSON_CONCAT('[1]', '{\"a\": 2}') => [1,{\"a\":2}]",
        overload: |given| variadic(given, 1, Utf8, Utf8, concat),
    },
    Function {
        name: "TO_JSON_STRING",
        family: Family::Json,
        syntax: "TO_JSON_STRING(T)",
        description: "Any value as JSON. NULL is the text `null`, bytes are base64, and dates \
            and times are ISO strings.",
        example: "TO_JSON_STRING(STRUCT(a := ARRAY[1, 2])) => {\"A\":[1,2]}",
        overload: |given| fixed(given, given.get(..1)?, Utf8, to_json),
    },
];

/// Appends `items` between brackets, with commas.
fn push_all<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    mut push: impl FnMut(T, &mut String) -> Row<()>,
) -> Row<()> {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(',');
        }
        push(item, out)?;
    }
    out.push(close);
    Ok(())
}

fn concat(batch: &Batch) -> Result<Outcome> {
    let arguments =
        (0..batch.arguments.len()).map(|index| batch.strings(index)).collect::<Result<Vec<_>>>()?;
    let (mut documents, mut elements, mut members) = (Vec::new(), Vec::new(), IndexMap::new());
    batch.map_strings(|row, out| {
        documents.clear();
        for argument in &arguments {
            documents.push(Json::parse(argument.at(row)?)?);
        }
        if documents.iter().all(|document| document.is_object()) {
            members.clear();
            for document in &documents {
                document.members(|name, value| _ = members.insert(name, value))?;
            }
            return push_all(['{', '}'], &members, out, |(name, value), out| {
                push_quoted(name, out);
                out.push(':');
                value.push_compact(out)
            });
        }
        elements.clear();
        for document in &documents {
            if document.is_array() {
                document.elements(|element| elements.push(element))?;
            } else {
                elements.push(*document);
            }
        }
        push_all(['[', ']'], &elements, out, |element, out| element.push_compact(out))
    })
}

fn to_json(batch: &Batch) -> Result<Outcome> {
    let argument = batch.argument(0)?;
    let write = writer(&argument.array)?;
    batch.map_strings(|row, out| write(argument.index(row), out))
}

/// Appends the value at an index of one array.
type Writer<'a> = Box<dyn Fn(usize, &mut String) -> Row<()> + 'a>;

fn writer(array: &dyn Array) -> Result<Writer<'_>> {
    let write = value_writer(array)?;
    let Some(nulls) = array.logical_nulls() else { return Ok(write) };
    Ok(Box::new(
        move |index, out| {
            if nulls.is_null(index) { Ok(out.write_str("null")?) } else { write(index, out) }
        },
    ))
}

fn value_writer(array: &dyn Array) -> Result<Writer<'_>> {
    let run = |offsets: &[i32], index: usize| -> Range<usize> {
        offsets[index] as usize..offsets[index + 1] as usize
    };
    Ok(match array.data_type() {
        Utf8 => Box::new(|index, out| {
            push_quoted(array.as_string::<i32>().value(index), out);
            Ok(())
        }),
        DataType::Binary => Box::new(|index, out| {
            out.push('"');
            BASE64_STANDARD.encode_string(array.as_binary::<i32>().value(index), out);
            Ok(out.write_char('"')?)
        }),
        DataType::Float64 => Box::new(|index, out| {
            let value = array.as_primitive::<Float64Type>().value(index);
            let quote = if value.is_finite() { "" } else { "\"" };
            Ok(write!(out, "{quote}{}{quote}", JavaDouble(value))?)
        }),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let element = writer(lists.values())?;
            Box::new(move |index, out| {
                push_all(['[', ']'], run(lists.offsets(), index), out, &element)
            })
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let (key, value) = (writer(maps.keys())?, writer(maps.values())?);
            Box::new(move |index, out| {
                push_all(['{', '}'], run(maps.offsets(), index), out, |entry, out| {
                    let start = out.len();
                    key(entry, out)?;
                    if !out[start..].starts_with('"') {
                        push_quoted(&out.split_off(start), out);
                    }
                    out.push(':');
                    value(entry, out)
                })
            })
        }
        DataType::Struct(fields) => {
            let writers = array
                .as_struct()
                .columns()
                .iter()
                .map(|column| writer(column))
                .collect::<Result<Vec<_>>>()?;
            Box::new(move |index, out| {
                push_all(['{', '}'], fields.iter().zip(&writers), out, |(field, write), out| {
                    push_quoted(field.name(), out);
                    out.push(':');
                    write(index, out)
                })
            })
        }
        other => {
            const OPTIONS: FormatOptions =
                FormatOptions::new().with_timestamp_format(Some("%Y-%m-%dT%H:%M:%S%.3f"));
            let formatter = ArrayFormatter::try_new(array, &OPTIONS)?;
            let quote = if other.is_temporal() { "\"" } else { "" };
            Box::new(move |index, out| {
                out.push_str(quote);
                formatter.value(index).write(out).map_err(|error| error.to_string())?;
                Ok(out.write_str(quote)?)
            })
        }
    })
}

//! Records' headers, in each of the shapes that writers give them.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use itertools::Itertools;
use rowtime_udfs::types::{array, canonical, map, structure};
use serde_json::Value;

use crate::dataflow::flatten;
use crate::error::Result;
use crate::record::Header;
use crate::source::conform::{Spelling, convert};

/// Each row's headers, from a list of keys and values, a map, or JSON text.
pub(super) fn read(stored: &ArrayRef) -> Result<Vec<Vec<Header>>> {
    let stored = flatten(stored)?;
    if let Some(text) = stored.as_string_opt::<i32>() {
        return Ok(text.iter().map(|text| text.map(from_json).unwrap_or_default()).collect());
    }
    let converted = |to| Ok::<_, crate::Error>(convert(&stored, &to, Spelling::default())?.array);
    let (all, offsets, pairs) = match canonical(stored.data_type()) {
        Some(DataType::Map(..)) => {
            let all = converted(map(DataType::Utf8, DataType::Binary))?;
            (all.clone(), all.as_map().offsets().clone(), all.as_map().entries().clone())
        }
        _ => {
            let all = converted(array(structure([
                ("key", DataType::Utf8),
                ("value", DataType::Binary),
            ])))?;
            let lists = all.as_list::<i32>();
            (all.clone(), lists.offsets().clone(), lists.values().as_struct().clone())
        }
    };
    let (keys, values) = (pairs.column(0).as_string::<i32>(), pairs.column(1).as_binary::<i32>());
    let header = |i: usize| Header {
        key: keys.value(i).into(),
        value: values.is_valid(i).then(|| values.value(i).into()),
    };
    let row = |row: usize| match all.is_valid(row) {
        true => (offsets[row] as usize..offsets[row + 1] as usize).map(header).collect(),
        false => Vec::new(),
    };
    Ok((0..all.len()).map(row).collect())
}

/// An object, a list of objects with a key and a value, or kcat's flat list of names and values.
fn from_json(text: &str) -> Vec<Header> {
    let header = |key: &str, value: &Value| Header {
        key: key.into(),
        value: match value {
            Value::Null => None,
            Value::String(text) => Some(text.clone().into()),
            other => Some(other.to_string().into()),
        },
    };
    match serde_json::from_str(text).unwrap_or_default() {
        Value::Object(pairs) => pairs.iter().map(|(key, value)| header(key, value)).collect(),
        Value::Array(pairs) if pairs.iter().all(Value::is_object) => pairs
            .iter()
            .filter_map(|pair| Some(header(pair["key"].as_str()?, &pair["value"])))
            .collect(),
        Value::Array(flat) => flat
            .iter()
            .tuples()
            .filter_map(|(key, value)| Some(header(key.as_str()?, value)))
            .collect(),
        _ => Vec::new(),
    }
}

//! JSON text to an ARRAY, MAP or STRUCT of text, one level at a time.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, ListBuilder, MapBuilder, StringArray, StringBuilder,
    StructArray,
};
use arrow::buffer::NullBuffer;
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Field};
use indexmap::IndexMap;

use super::names::Name;
use crate::dataflow::flatten;
use crate::error::Result;
use crate::record::json;

/// A JSON value as a text column holds it: a string's contents, and otherwise the JSON itself.
pub(crate) fn cell(json: &str) -> Option<Cow<'_, str>> {
    (json != "null").then(|| json::unquote(json).unwrap_or(json.into()))
}

/// Splits each text into the parts that `shape` has. One of another shape becomes NULL.
pub(super) fn split(text: &StringArray, shape: &DataType) -> Result<ArrayRef> {
    Ok(match shape {
        DataType::Struct(fields) => {
            let names: Vec<_> = fields.iter().map(|field| Name::unquoted(field.name())).collect();
            Arc::new(objects(text, &names)?)
        }
        DataType::Map(..) => {
            let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
            let mut entries = IndexMap::new();
            for text in text {
                let read = text.and_then(|text| {
                    json::fields(text, |key, value| entries.extend([(key, value)]))
                });
                for (key, value) in entries.drain(..) {
                    maps.keys().append_value(key);
                    maps.values().append_option(cell(value));
                }
                maps.append(read.is_some())?;
            }
            Arc::new(maps.finish())
        }
        _ => {
            let mut lists = ListBuilder::new(StringBuilder::new());
            for text in text {
                let push = |element| lists.values().append_option(cell(element));
                let read = text.and_then(|text| json::elements(text, push));
                lists.append(read.is_some());
            }
            Arc::new(lists.finish())
        }
    })
}

/// The named fields of each JSON object, as text.
pub(crate) fn objects(text: &StringArray, names: &[Name]) -> Result<StructArray> {
    let mut columns: Vec<_> = names.iter().map(|_| StringBuilder::new()).collect();
    let mut cells = vec![None; names.len()];
    let mut split = |text| {
        let read = json::fields(text, |key, value| {
            if let Some(slot) = slot_of(names, &key) {
                cells[slot] = cell(value);
            }
        });
        columns.iter_mut().zip(&mut cells).for_each(|(to, cell)| to.append_option(cell.take()));
        read.is_some()
    };
    let nulls: NullBuffer = text.iter().map(|text| split(text.unwrap_or_default())).collect();
    let fields = names.iter().map(|name| Field::new(&name.text, DataType::Utf8, true));
    let columns = columns.iter_mut().map(|column| Arc::new(column.finish()) as _).collect();
    let len = nulls.len();
    Ok(StructArray::try_new_with_length(fields.collect(), columns, Some(nulls), len)?)
}

/// Which of `names` a JSON field fills.
pub(crate) fn slot_of(names: &[Name], key: &str) -> Option<usize> {
    let exact = names.iter().position(|name| name.text == key);
    exact.or_else(|| names.iter().position(|name| name.matches(key)))
}

/// A field of structs, or of JSON objects.
pub(crate) fn child(parent: &ArrayRef, name: &str) -> Result<Option<ArrayRef>> {
    let (parent, name) = (flatten(parent)?, Name::unquoted(name));
    if let Some(text) = parent.as_string_opt() {
        return Ok(Some(objects(text, &[name])?.column(0).clone()));
    }
    let Some(parent) = parent.as_struct_opt() else { return Ok(None) };
    let Some(index) = name.find(parent.fields())? else { return Ok(None) };
    Ok(Some(match arrow::array::Array::nulls(parent) {
        Some(nulls) => nullif(parent.column(index), &BooleanArray::new(!nulls.inner(), None))?,
        None => parent.column(index).clone(),
    }))
}

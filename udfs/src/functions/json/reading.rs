//! Functions that look into JSON text.

use arrow::array::BooleanArray;
use arrow::datatypes::DataType::{self, Boolean, Float64, Int32, Int64, Utf8};
use arrow::datatypes::{Float64Type, Int32Type, Int64Type};
use datafusion_common::Result;
use indexmap::{IndexMap, IndexSet};
use serde::de::IgnoredAny;

use super::document::Json;
use super::path::Path;
use crate::kernel::Batch;
use crate::kernel::overload::fixed;
use crate::types::{array, map};
use crate::{Call, Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "EXTRACTJSONFIELD",
        family: Family::Json,
        syntax: "EXTRACTJSONFIELD(json STRING, path STRING)",
        description: "The value at a path such as `$.a[0][\"b c\"]`: a string's contents, or \
            anything else as JSON, so a JSON null is the text `null`. Arrays count \
            from 0. NULL if nothing is there.",
        example: "EXTRACTJSONFIELD('{\"a\": [5, 6]}', '$.a[1]') => 6",
        overload: |given| fixed(given, &[Utf8, Utf8], Utf8, extract),
    },
    Function {
        name: "IS_JSON_STRING",
        family: Family::Json,
        syntax: "IS_JSON_STRING(STRING)",
        description: "Whether the text is exactly one JSON value. False for NULL.",
        example: "IS_JSON_STRING('{\"a\": }') => false",
        overload: |given| fixed(given, &[Utf8], Boolean, is_json),
    },
    Function {
        name: "JSON_ARRAY_CONTAINS",
        family: Family::Json,
        syntax: "JSON_ARRAY_CONTAINS(json STRING, STRING | BIGINT | DOUBLE | BOOLEAN)",
        description: "Whether a JSON array holds the value. Integers match only integers, and \
            NULL matches a JSON null. False for anything but an array.",
        example: "JSON_ARRAY_CONTAINS('[1, \"2\"]', 2) => false",
        overload: contains_overload,
    },
    Function {
        name: "JSON_ARRAY_LENGTH",
        family: Family::Json,
        syntax: "JSON_ARRAY_LENGTH(json STRING)",
        description: "The number of elements of a JSON array; NULL for other JSON.",
        example: "JSON_ARRAY_LENGTH('[1, [2, 3]]') => 2",
        overload: |given| fixed(given, &[Utf8], Int32, length),
    },
    Function {
        name: "JSON_ITEMS",
        family: Family::Json,
        syntax: "JSON_ITEMS(json STRING)",
        description: "The elements of a JSON array, each as JSON; NULL for other JSON.",
        example: "JSON_ITEMS('[1, {\"a\": 2}]') => [1, {\"a\":2}]",
        overload: |given| fixed(given, &[Utf8], array(Utf8), items),
    },
    Function {
        name: "JSON_KEYS",
        family: Family::Json,
        syntax: "JSON_KEYS(json STRING)",
        description: "The names in a JSON object; NULL for other JSON.",
        example: "JSON_KEYS('{\"a\": 1, \"b\": {\"c\": 2}}') => [a, b]",
        overload: |given| fixed(given, &[Utf8], array(Utf8), keys),
    },
    Function {
        name: "JSON_RECORDS",
        family: Family::Json,
        syntax: "JSON_RECORDS(json STRING)",
        description: "A JSON object as a map, with values as `EXTRACTJSONFIELD` gives them; NULL \
            for other JSON.",
        example: "JSON_RECORDS('{\"a\": \"x\", \"b\": [1]}') => {a=x, b=[1]}",
        overload: |given| fixed(given, &[Utf8], map(Utf8, Utf8), records),
    },
];

fn extract(batch: &Batch) -> Result<Outcome> {
    let (texts, paths) = (batch.strings(0)?, batch.compiled(1, Path::compile)?);
    batch.map_strings(|row, out| {
        let text = texts.at(row)?;
        paths.at(row)?.find(Json::parse(text)?)?.push_unquoted(out)
    })
}

fn is_json(batch: &Batch) -> Result<Outcome> {
    let texts = batch.strings(0)?;
    batch.map_booleans(|row| {
        Ok(texts.get(row).is_some_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok()))
    })
}

fn contains_overload(given: &[DataType]) -> Option<Call> {
    let of =
        |wanted, body: fn(&Batch) -> Result<Outcome>| fixed(given, &[Utf8, wanted], Boolean, body);
    of(Utf8, |batch| {
        let wanted = batch.strings(1)?;
        contains(
            batch,
            |row| wanted.get(row),
            |json, wanted| json.string().is_ok_and(|text| text == wanted),
        )
    })
    .or_else(|| {
        of(Int64, |batch| {
            let wanted = batch.numbers::<Int64Type>(1)?;
            contains(batch, |row| wanted.get(row), |json, wanted| json.text().parse() == Ok(wanted))
        })
    })
    .or_else(|| {
        of(Float64, |batch| {
            let wanted = batch.numbers::<Float64Type>(1)?;
            let is_equal = |json: Json, wanted| {
                json.text().contains(['.', 'e', 'E']) && json.text().parse() == Ok(wanted)
            };
            contains(batch, |row| wanted.get(row), is_equal)
        })
    })
    .or_else(|| {
        of(Boolean, |batch| {
            let wanted = batch.column::<BooleanArray>(1)?;
            contains(batch, |row| wanted.get(row), |json, wanted| json.text().parse() == Ok(wanted))
        })
    })
}

fn contains<T: Copy>(
    batch: &Batch,
    wanted: impl Fn(usize) -> Option<T>,
    is_equal: impl Fn(Json, T) -> bool,
) -> Result<Outcome> {
    let texts = batch.strings(0)?;
    batch.map_booleans(|row| {
        let (wanted, mut found) = (wanted(row), false);
        let visit = |element: Json| {
            found |= wanted.map_or(element.text() == "null", |wanted| is_equal(element, wanted))
        };
        let is_array =
            texts.at(row).and_then(Json::parse).and_then(|json| json.elements(visit)).is_ok();
        Ok(is_array && found)
    })
}

fn length(batch: &Batch) -> Result<Outcome> {
    let texts = batch.strings(0)?;
    batch.map_numbers::<Int32Type>(|row| {
        let mut length = 0;
        Json::parse(texts.at(row)?)?.elements(|_| length += 1)?;
        Ok(length)
    })
}

fn items(batch: &Batch) -> Result<Outcome> {
    let texts = batch.strings(0)?;
    let (mut elements, mut text) = (Vec::new(), String::new());
    batch.map_pieces(|row, pieces| {
        elements.clear();
        Json::parse(texts.at(row)?)?.elements(|element| elements.push(element))?;
        for element in &elements {
            text.clear();
            element.push_compact(&mut text)?;
            pieces.push(&text);
        }
        Ok(())
    })
}

fn keys(batch: &Batch) -> Result<Outcome> {
    let (texts, mut names) = (batch.strings(0)?, IndexSet::new());
    batch.map_pieces(|row, pieces| {
        names.clear();
        Json::parse(texts.at(row)?)?.members(|name, _| _ = names.insert(name))?;
        names.iter().for_each(|name| pieces.push(name.as_bytes()));
        Ok(())
    })
}

fn records(batch: &Batch) -> Result<Outcome> {
    let texts = batch.strings(0)?;
    let (mut members, mut text) = (IndexMap::new(), String::new());
    batch.map_pairs(|row, (keys, values)| {
        members.clear();
        Json::parse(texts.at(row)?)?.members(|name, value| _ = members.insert(name, value))?;
        for (name, value) in &members {
            text.clear();
            value.push_unquoted(&mut text)?;
            keys.push(name.as_bytes());
            values.push(&text);
        }
        Ok(())
    })
}

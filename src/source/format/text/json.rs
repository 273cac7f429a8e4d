//! JSON Lines: an object on each line.

use std::borrow::Cow;

use foldhash::HashMap;
use serde::de::IgnoredAny;

use super::infer::{Inferred, MAX_FIELDS, Shape};
use super::passage::Passage;
use super::table::Table;
use crate::error::{Error, Result};
use crate::record::json;
use crate::source::conform::nested::cell;
use crate::source::format::Columns;
use crate::source::rows::Stored;

/// Refuses JSON that is not laid out in lines.
pub(super) fn check_start(start: &str, newline: u8) -> Result<(), String> {
    let (shape, filter) = match start.split(char::from(newline)).next().map(str::trim_end) {
        Some(line) if line.starts_with('[') => ("one JSON array", ".[]"),
        Some("{") => ("indented JSON", "."),
        _ => return Ok(()),
    };
    Err(format!("it is {shape}, and not an object on each line; jq -c '{filter}' converts it"))
}

/// The lines that should be objects. Those that start with `%` are kcat's remarks.
fn records(passage: &Passage, newline: u8) -> impl Iterator<Item = (u64, &str)> {
    passage.lines(newline).filter(|(_, text)| !text.starts_with('%'))
}

/// The columns are those that some line of the passage has.
pub(super) fn decode(passage: &Passage, newline: u8, columns: &Columns) -> Result<Stored> {
    let mut table = Table::new(passage);
    let mut column_of_slot = HashMap::default();
    let mut column_of_name: HashMap<Cow<str>, Option<usize>> = HashMap::default();
    // Lines mostly repeat the names of the line before, in the same order, which saves hashing.
    let mut expected: Vec<(Cow<str>, Option<usize>)> = Vec::new();
    let mut values: Vec<Option<&str>> = Vec::new();
    for (line, text) in records(passage, newline) {
        let mut position = 0;
        let read = json::fields(text, |name, value| {
            if expected.get(position).is_none_or(|(known, _)| *known != name) {
                let column = *column_of_name.entry(name.clone()).or_insert_with(|| {
                    let slot = column_of_slot.entry(columns.slot_of(&name)?);
                    Some(*slot.or_insert_with(|| {
                        values.push(None);
                        table.add_column(&name)
                    }))
                });
                expected.truncate(position);
                expected.push((name, column));
            }
            if let Some(column) = expected[position].1 {
                values[column] = Some(value);
            }
            position += 1;
        });
        match read {
            Some(()) => table.push(line, text, values.iter().map(|value| cell((*value)?))),
            None => table.reject(line, text, &fault(text)),
        }
        values.fill(None);
    }
    table.finish()
}

fn fault(text: &str) -> String {
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => "it is not a JSON object".into(),
        Err(error) if error.is_eof() => "its JSON is cut short".into(),
        Err(error) => format!("it is not valid JSON at character {}", error.column()),
    }
}

pub(super) fn infer(
    sample: impl Iterator<Item = Result<Passage>>,
    newline: u8,
) -> Result<Inferred> {
    let mut shape = Shape::Object(Default::default());
    for passage in sample {
        for (line, text) in records(&passage?, newline) {
            if json::fields(text, |_, _| ()).is_some() {
                shape.add_json(text.trim_ascii(), line, 0);
            }
        }
    }
    match shape {
        Shape::Object(fields) if fields.len() <= MAX_FIELDS => Ok(fields.into_iter().collect()),
        _ => Err(Error::Invalid(format!(
            "the JSON has more than {MAX_FIELDS} different fields; declare the ones to read"
        ))),
    }
}

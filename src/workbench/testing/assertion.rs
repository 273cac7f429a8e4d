//! ASSERT VALUES, ASSERT NULL VALUES, ASSERT STREAM and ASSERT TABLE.

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use itertools::Itertools;
use rowtime_udfs::types::sql_name;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::plan::{Described, Outline, value_of};
use crate::record::{Format, Render, Times};
use crate::sql::ast::{Assertion, Constraint, Create, Row};
use crate::sql::{Span, SqlError, SqlResult};

/// One record of a stream or table.
pub(super) struct Record {
    pub row: RecordBatch,
    pub rowtime: i64,
    pub is_tombstone: bool,
}

/// What is compared, what was expected of it, and what was found.
type Comparison = [String; 3];

/// `next` is the target's next record.
pub(super) fn check(
    assertion: &Assertion,
    outline: &Outline,
    next: Option<Record>,
    span: Span,
) -> SqlResult<()> {
    let (subject, comparisons) = match assertion {
        Assertion::Relation(create) => {
            (create.name.to_string(), definition(create, outline.find(&create.name)?)?)
        }
        Assertion::Values(row) | Assertion::Tombstone(row) => {
            let (relation, name) = (outline.find(&row.target)?, &row.target);
            let record = next.ok_or_else(|| {
                SqlError::new(format!("{name} has no further record"), span)
                    .with_help("each ASSERT takes one record that earlier inserts caused; a window closes only when a later row comes")
            })?;
            let is_tombstone = matches!(assertion, Assertion::Tombstone(_));
            (format!("the next record of {name}"), values(row, is_tombstone, relation, &record)?)
        }
    };
    if comparisons.iter().all(|[_, expected, found]| agree(expected, found)) {
        return Ok(());
    }
    Err(SqlError::new(format!("{subject} is not as expected"), span)
        .with_help(side_by_side(&comparisons)))
}

/// A map's entries may come in any order.
fn agree(expected: &str, found: &str) -> bool {
    let sorted = |text: &str| text.bytes().sorted_unstable().collect_vec();
    let parsed = |text| serde_json::from_str::<Value>(text).ok();
    expected == found
        || sorted(expected) == sorted(found)
            && parsed(expected).is_some_and(|value| Some(value) == parsed(found))
}

fn side_by_side(comparisons: &[Comparison]) -> String {
    let heading = ["", "expected", "found"].map(String::from);
    let rows = || [&heading].into_iter().chain(comparisons);
    let padded = |row: &Comparison, column: usize| {
        let width = rows().map(|row| row[column].width()).max().unwrap_or(0);
        format!("{}{}", row[column], " ".repeat(width - row[column].width()))
    };
    let lines = rows().enumerate().map(|(index, row)| {
        let mark = if index == 0 || agree(&row[1], &row[2]) { ' ' } else { '≠' };
        format!("\n    {mark} {}  {}  {}", padded(row, 0), padded(row, 1), row[2])
    });
    format!("≠ marks what differs{}", lines.format(""))
}

/// As in ksqlDB, a column that is left out must be NULL, and ROWTIME counts only if it is named.
fn values(
    row: &Row,
    is_tombstone: bool,
    relation: &Described,
    record: &Record,
) -> SqlResult<Vec<Comparison>> {
    let own = &relation.columns
        [..if is_tombstone { relation.key_columns } else { relation.columns.len() }];
    let names = match &row.columns[..] {
        [] => own.iter().map(|(name, _)| name).collect_vec(),
        columns => columns.iter().map(|column| &column.name).collect(),
    };
    if names.len() != row.values.len() {
        let message = format!(
            "expected a value for each of {}, but found {}",
            names.iter().format(", "),
            row.values.len()
        );
        return Err(SqlError::new(message, row.target.span));
    }
    let pseudo =
        &["ROWTIME", "WINDOWSTART", "WINDOWEND"][..if relation.window.is_some() { 3 } else { 1 }];
    let pseudo = pseudo.iter().filter(|name| names.iter().any(|named| named == name));
    let pseudo = pseudo.map(|&name| (name.to_owned(), DataType::Int64));
    let compared = pseudo.chain(own.iter().cloned()).unique().collect_vec();
    if let Some(unknown) =
        row.columns.iter().find(|column| compared.iter().all(|(name, _)| *name != column.name))
    {
        let message = format!(
            "{} has no {} {unknown}",
            row.target,
            if is_tombstone { "key column" } else { "column" }
        );
        return Err(SqlError::new(message, unknown.span)
            .suggest(&unknown.name, compared.iter().map(|column| &column.0)));
    }

    let mut comparisons = Vec::new();
    if is_tombstone || record.is_tombstone {
        let kind = |is_tombstone| if is_tombstone { "a tombstone" } else { "a row" }.into();
        comparisons.push(["record".into(), kind(is_tombstone), kind(record.is_tombstone)]);
    }
    let rowtime: ArrayRef = std::sync::Arc::new(Int64Array::from(vec![record.rowtime]));
    for (name, data_type) in compared {
        let expr = names.iter().position(|named| **named == name).map(|index| &row.values[index]);
        let expected = expr.map(|expr| value_of(expr, &name, &data_type)).transpose()?;
        let expected = expected.and_then(|value| value.to_array().ok());
        let found =
            if name == "ROWTIME" { Some(&rowtime) } else { record.row.column_by_name(&name) };
        let [expected, found] =
            [expected.as_ref(), found].map(|value| json(value, row.target.span));
        comparisons.push([name, expected?, found?]);
    }
    Ok(comparisons)
}

fn json(value: Option<&ArrayRef>, span: Span) -> SqlResult<String> {
    let Some(value) = value.filter(|value| value.logical_null_count() == 0) else {
        return Ok("NULL".into());
    };
    let mut text = Vec::new();
    let render =
        Render::new(value, Times::Iso).map_err(|error| SqlError::new(error.to_string(), span))?;
    render.json(0, &mut text);
    Ok(String::from_utf8_lossy(&text).into_owned())
}

fn definition(create: &Create, relation: &Described) -> SqlResult<Vec<Comparison>> {
    let typed = |name: &str, data_type, is_key| {
        format!("{name} {}{}", sql_name(data_type), if is_key { " KEY" } else { "" })
    };
    let written = create.columns.iter().map(|column| {
        (column, matches!(column.constraint, Some(Constraint::Key | Constraint::PrimaryKey)))
    });
    let expected = written
        .sorted_by_key(|&(_, is_key)| !is_key)
        .map(|(it, is_key)| typed(&it.name.name, &it.data_type, is_key));
    let found = relation
        .columns
        .iter()
        .enumerate()
        .map(|(at, (name, data_type))| typed(name, data_type, at < relation.key_columns));

    let mut comparisons = vec![["kind".into(), create.kind.to_string(), relation.kind.to_string()]];
    for (pair, number) in
        expected.zip_longest(found).zip(1..).filter(|_| !create.columns.is_empty())
    {
        let (expected, found) = pair.or("none".into(), "none".into());
        comparisons.push([format!("column {number}"), expected, found]);
    }
    let [key, value] = [relation.encoding.key, relation.encoding.value].map(format_name);
    for property in &create.properties {
        let (name, upper) = (&property.name, property.value.trim_matches('`').to_uppercase());
        let (expected, found) = match &*name.name {
            "KAFKA_TOPIC" => (property.value.clone(), relation.topic.clone()),
            "KEY_FORMAT" => (upper, key.into()),
            "VALUE_FORMAT" => (upper, value.into()),
            "FORMAT" => (upper, [key, value].iter().dedup().join(" and ")),
            "TIMESTAMP" => {
                (upper, relation.time_column.as_deref().map_or("none".into(), str::to_uppercase))
            }
            _ => {
                let help =
                    "ASSERT compares KAFKA_TOPIC, FORMAT, KEY_FORMAT, VALUE_FORMAT and TIMESTAMP";
                return Err(
                    SqlError::new(format!("{name} cannot be asserted"), name.span).with_help(help)
                );
            }
        };
        comparisons.push([name.name.clone(), expected, found]);
    }
    Ok(comparisons)
}

fn format_name(format: Format) -> &'static str {
    match format {
        Format::None => "NONE",
        Format::Kafka => "KAFKA",
        Format::Delimited(_) => "DELIMITED",
        Format::Json => "JSON",
        Format::JsonSr => "JSON_SR",
        Format::Avro => "AVRO",
        Format::Protobuf => "PROTOBUF",
    }
}

//! The columns that an undeclared source gets from its files.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use rowtime_udfs::types::{canonical, common_type, structure};

use super::Name;

/// Every column of any of `files` that SQL has a type for, in the order first seen, each in a type
/// that holds its values from all of them.
pub(crate) fn sql_schema(files: impl IntoIterator<Item = Fields>) -> SchemaRef {
    let settle = |(name, data_type)| match data_type {
        DataType::Null => Field::new(name, DataType::Utf8, true),
        other => Field::new(name, other, true),
    };
    Arc::new(Schema::new(union(files).into_iter().map(settle).collect::<Fields>()))
}

fn union(files: impl IntoIterator<Item = Fields>) -> Vec<(String, DataType)> {
    let mut columns: Vec<(String, DataType)> = Vec::new();
    for fields in files {
        let earlier = columns.len();
        for field in &fields {
            let Some(data_type) = canonical(field.data_type()) else { continue };
            let name = Name::unquoted(field.name());
            let exact = columns.iter().position(|(known, _)| *known == name.text);
            match exact.or_else(|| columns[..earlier].iter().position(|(k, _)| name.matches(k))) {
                Some(index) => columns[index].1 = widen(&columns[index].1, &data_type),
                None => columns.push((name.text, data_type)),
            }
        }
    }
    columns
}

fn widen(known: &DataType, other: &DataType) -> DataType {
    match (known, other) {
        _ if known == other => known.clone(),
        (DataType::Struct(known), DataType::Struct(other)) => {
            structure(union([known.clone(), other.clone()]))
        }
        _ if known.is_string() || other.is_string() => DataType::Utf8,
        _ => common_type(known, other).unwrap_or_else(|| known.clone()),
    }
}

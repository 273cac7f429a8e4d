//! The model's records as SQL sources.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::prelude::*;
use serde_json::{Value, json};

use crate::model::Record;

/// The sources' names and topics, by [`Record::source`].
pub const SOURCES: [&str; 3] = ["A", "B", "C"];

/// How the model's keys appear in SQL.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Keys {
    Int,
    BigInt,
    Text,
    Composite,
}

impl Keys {
    pub fn random(rng: &mut StdRng) -> Self {
        *[Self::Int, Self::BigInt, Self::Text, Self::Composite].choose(rng).unwrap()
    }

    pub fn columns(self) -> &'static [&'static str] {
        if self == Self::Composite { &["K", "K2"] } else { &["K"] }
    }

    fn types(self) -> &'static [&'static str] {
        match self {
            Self::Int => &["INT"],
            Self::BigInt => &["BIGINT"],
            Self::Text => &["STRING"],
            Self::Composite => &["INT", "STRING"],
        }
    }

    /// Texts are short and long, and sort as their keys do.
    fn values(self, key: u32) -> Vec<Value> {
        let text = |key: u32| format!("{key:05}{}", "-".repeat(key as usize % 4 * 7));
        match self {
            Self::Int => vec![json!(key)],
            Self::BigInt => vec![json!(i64::from(key) << 33)],
            Self::Text => vec![json!(text(key))],
            Self::Composite => vec![json!(key / 2), json!(text(key % 2))],
        }
    }

    /// The key's columns as a result shows them.
    pub fn cells(self, key: u32) -> Vec<String> {
        let cell = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.values(key).into_iter().map(cell).collect()
    }

    /// `ON` for two sources with these keys.
    pub fn equal(self, left: &str, right: &str) -> String {
        self.columns().iter().map(|key| format!("{left}.{key} = {right}.{key}")).join(" AND ")
    }

    pub fn stream(self, source: usize) -> String {
        self.declare("STREAM", "KEY", source)
    }

    pub fn table(self, source: usize) -> String {
        self.declare("TABLE", "PRIMARY KEY", source)
    }

    /// The record's value is `V`. `D` is a tenth of it, and `F` is the key that it refers to.
    fn declare(self, kind: &str, key: &str, source: usize) -> String {
        let keys = self.columns().iter().zip(self.types());
        format!(
            "CREATE {kind} {name} ({}, ID INT, V INT, D DOUBLE, F {}) \
             WITH (KAFKA_TOPIC='{name}', FORMAT='JSON');\n",
            keys.map(|(column, of)| format!("{column} {of} {key}")).join(", "),
            self.types()[0],
            name = SOURCES[source],
        )
    }

    pub fn record_log(self, records: &[Record]) -> String {
        let line = |record: &Record| {
            let key = record.key.map(|key| match &self.values(key)[..] {
                [first, second] => json!({"K": first, "K2": second}),
                single => single[0].clone(),
            });
            let refers_to = record.value.map(|key| self.values(key).remove(0));
            let value =
                json!({"ID": record.id, "V": record.value, "D": tenth(record), "F": refers_to});
            let value = (!record.tombstone).then_some(value);
            let topic = SOURCES[record.source];
            json!({"topic": topic, "timestamp": record.time, "key": key, "value": value})
        };
        records.iter().map(|record| format!("{}\n", line(record))).collect()
    }

    /// Writes a stream without its tombstones. Each row group has its own dictionary of strings,
    /// and a composite key that is NULL is so in one column only.
    pub fn write_parquet(self, records: &[Record], path: &Path) {
        let rows = || records.iter().filter(|record| !record.tombstone);
        let mut columns: Vec<(&str, ArrayRef)> = vec![
            ("ROWTIME", Arc::new(Int64Array::from_iter_values(rows().map(|row| row.time)))),
            ("ID", Arc::new(Int32Array::from_iter_values(rows().map(|row| row.id as i32)))),
            ("V", Arc::new(Int32Array::from_iter(rows().map(|row| Some(row.value? as i32))))),
            ("D", Arc::new(Float64Array::from_iter(rows().map(tenth)))),
        ];
        for (at, (name, of)) in self.columns().iter().zip(self.types()).enumerate() {
            let present = |row: &Record| row.key.is_some() || row.id % self.types().len() != at;
            let cell =
                |row: &Record| present(row).then(|| self.cells(row.key.unwrap_or(0)).remove(at));
            let data_type = match *of {
                "INT" => DataType::Int32,
                "BIGINT" => DataType::Int64,
                _ => DataType::Utf8,
            };
            columns
                .push((name, cast(&StringArray::from_iter(rows().map(cell)), &data_type).unwrap()));
        }
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let properties =
            WriterProperties::builder().set_max_row_group_row_count(Some(records.len() / 5 + 1));
        let file = File::create(path).unwrap();
        let mut writer =
            ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
    }
}

fn tenth(record: &Record) -> Option<f64> {
    record.value.map(|value| f64::from(value) / 10.0)
}

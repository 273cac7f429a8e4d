//! The columns of an archive that the script does not declare.

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Fields};
use arrow::json::reader::infer_json_schema_from_iterator;
use serde_json::Value;

use super::Layout;
use super::layout::chunks;
use crate::error::{Error, Result};
use crate::source::format::{DataFile, ReadOptions};
use crate::source::location::Entry;

impl Layout {
    /// The columns of the values in one file. Those of JSON payloads come from its first rows.
    pub fn value_fields(&self, entry: &Entry, options: &ReadOptions) -> Result<Fields> {
        let stored = DataFile::open(entry, options)?.schema()?.fields().clone();
        let Some(value) = &self.value else { return Ok(stored) };
        if let Some(DataType::Struct(fields)) = value.type_in(&stored) {
            return Ok(fields);
        }
        let undeclared = |why: &str| {
            Error::Invalid(format!(
                "{} is {}, whose columns cannot be inferred since {why}. Declare them with CREATE \
                 STREAM, or pass --read NAME=layout=plain for its rows as they are stored.",
                entry.name, self.writer
            ))
        };
        if entry.len.is_none() {
            return Err(undeclared("a pipe can be read only once"));
        }
        let batch = chunks(entry, options)?.next().transpose()?;
        let Some(payloads) = batch.map(|batch| value.read(&batch)).transpose()?.flatten() else {
            return Ok(Fields::empty());
        };
        let payloads = cast(&self.payloads(payloads), &DataType::Binary)?;
        let mut payloads = payloads.as_binary::<i32>().iter().flatten().peekable();
        let is_empty = payloads.peek().is_none();
        let objects = payloads
            .filter_map(|bytes| serde_json::from_slice(bytes).ok().filter(Value::is_object));
        match infer_json_schema_from_iterator(objects.map(Ok)) {
            Ok(schema) if is_empty || !schema.fields().is_empty() => Ok(schema.fields().clone()),
            _ => Err(undeclared("its values are not JSON objects of one shape")),
        }
    }
}

//! The columns of a source that the script does not declare.

use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::source::bindings::Reading;
use crate::source::conform::sql_schema;
use crate::source::format::DataFile;
use crate::source::location::Entry;

/// How many files are looked at: the first, the last, and others evenly between.
const SAMPLED_FILES: usize = 64;

pub(in crate::source) fn infer_schema(entries: &[Entry], reading: &Reading) -> Result<SchemaRef> {
    let sampled = (0..SAMPLED_FILES).map(|n| n * (entries.len() - 1) / (SAMPLED_FILES - 1)).dedup();
    let fields = |index: usize| {
        Ok::<_, Error>(DataFile::open(&entries[index], &reading.format)?.schema()?.fields().clone())
    };
    Ok(sql_schema(sampled.map(fields).collect::<Result<Vec<_>>>()?))
}

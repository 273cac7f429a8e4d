//! The columns of a source that the script does not declare.

use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use crate::error::Result;
use crate::source::archive::Layout;
use crate::source::bindings::{Listing, Reading};
use crate::source::conform::sql_schema;
use crate::source::format::{DataFile, INFERENCE_BYTES};
use crate::source::location::Entry;

/// How many files are looked at: the first, the last, and others evenly between.
const SAMPLED_FILES: usize = 64;

/// Also gives notes on the types, for the summary.
pub(in crate::source) fn infer_schema(
    listing: &Listing,
    reading: &Reading,
    names: &[&str],
) -> Result<(SchemaRef, Vec<String>)> {
    let (layout, _) = Layout::recognise(listing, reading, names)?;
    let entries: Vec<&Entry> = match layout.as_ref().and_then(|layout| layout.segments.as_ref()) {
        Some(segments) => segments.iter().filter(|s| !s.is_tombstones).map(|s| &s.entry).collect(),
        None => listing.entries.iter().collect(),
    };
    let last = entries.len().saturating_sub(1);
    let sampled = (0..SAMPLED_FILES).map(|n| n * last / (SAMPLED_FILES - 1)).dedup();
    let (share, mut notes) = (INFERENCE_BYTES / entries.len().clamp(1, SAMPLED_FILES), Vec::new());
    let fields = |index: usize| match &layout {
        Some(layout) => layout.value_fields(entries[index], &reading.format),
        None => {
            let (schema, own) = DataFile::open(entries[index], &reading.format)?.infer(share)?;
            if notes.is_empty() {
                notes = own;
            }
            Ok(schema.fields().clone())
        }
    };
    Ok((sql_schema(sampled.take(entries.len()).map(fields).collect::<Result<Vec<_>>>()?), notes))
}

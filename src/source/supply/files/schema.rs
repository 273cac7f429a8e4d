//! The columns of a source that the script does not declare.

use std::collections::HashSet;

use arrow::datatypes::{Fields, SchemaRef};
use itertools::Itertools;

use super::each_file;
use crate::dataflow::Workers;
use crate::error::Result;
use crate::source::archive::Layout;
use crate::source::bindings::{Listing, Reading};
use crate::source::conform::sql_schema;
use crate::source::format::{DataFile, INFERENCE_BYTES};
use crate::source::location::Entry;

/// How many files' rows are looked at, where types must be inferred from them: the first, the last,
/// and others evenly between. Files that state their types are all looked at.
const SAMPLED_FILES: usize = 64;

/// Also gives notes on the types, for the summary.
pub(in crate::source) fn infer_schema(
    listing: &Listing,
    reading: &Reading,
    names: &[&str],
    workers: &Workers,
) -> Result<(SchemaRef, Vec<String>)> {
    let (layout, _) = Layout::recognise(listing, reading, names)?;
    let mut entries: Vec<Entry> = match layout.as_ref().and_then(|layout| layout.segments.as_ref())
    {
        Some(segments) => {
            segments.iter().filter(|s| !s.is_tombstones).map(|s| s.entry.clone()).collect()
        }
        None => listing.entries.to_vec(),
    };
    let Some(first) = entries.first() else { return Ok((sql_schema([]), Vec::new())) };
    let envelope = layout.filter(|layout| layout.value.is_some());
    let is_encoded = envelope.iter().flat_map(|it| &it.value).any(|it| !it.data_type.is_nested());
    if is_encoded || DataFile::open(first, &reading.format)?.is_text() {
        let sampled = (0..SAMPLED_FILES).map(|n| n * (entries.len() - 1) / (SAMPLED_FILES - 1));
        entries = sampled.dedup().map(|index| entries[index].clone()).collect();
    }
    let (share, options) =
        (INFERENCE_BYTES / entries.len().min(SAMPLED_FILES), reading.format.clone());
    let inferred = each_file(entries, workers, move |entry| match &envelope {
        Some(layout) => Ok((layout.value_fields(entry, &options)?, Vec::new())),
        None => {
            let (schema, notes) = DataFile::open(entry, &options)?.infer(share)?;
            Ok((schema.fields().clone(), notes))
        }
    });
    let (mut notes, mut valued) = (Vec::new(), HashSet::new());
    let schema = inferred.process_results(|files| {
        let fields = files.map(|(fields, own)| {
            if notes.is_empty() {
                notes = own;
            }
            fields
        });
        sql_schema(fields.dedup().inspect(|fields: &Fields| {
            let typed = fields.iter().filter(|field| !field.data_type().is_null());
            valued.extend(typed.map(|field| field.name().to_uppercase()));
        }))
    })?;
    let names = schema.fields().iter().map(|field| field.name());
    let unseen = names.filter(|name| !valued.contains(&name.to_uppercase())).join(", ");
    if !unseen.is_empty() {
        let location = &listing.location;
        notes.push(format!("{location}: a column with no values is taken for a STRING: {unseen}"));
    }
    Ok((schema, notes))
}

//! Which columns and rows of a file to read.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, RecordBatchOptions, StringArray};
use arrow::array::{DictionaryArray, new_null_array};
use arrow::datatypes::{DataType, Field, Fields, Schema};

use super::scan::Chunk;
use crate::error::Result;
use crate::source::rows::{Places, Stored};

/// The columns to read. Those that a file lacks are missing from its batches.
#[derive(Clone, Default)]
pub(crate) enum Columns {
    #[default]
    All,
    /// Those whose stored name the function gives a number. JSON fields that get the same number,
    /// as `id` and `ID` may, fill one column.
    Chosen(Numbering),
    /// A text file's lines as they are, in one column. Another format gives all its columns.
    Lines,
}

impl Columns {
    pub(super) fn slot_of(&self, name: &str) -> Option<usize> {
        match self {
            Self::Chosen(slot_of) => slot_of(name),
            _ => None,
        }
    }

    pub(super) fn includes(&self, name: &str) -> bool {
        !matches!(self, Self::Chosen(_)) || self.slot_of(name).is_some()
    }

    pub(super) fn indexes(&self, fields: &Fields) -> Vec<usize> {
        (0..fields.len()).filter(|&index| self.includes(fields[index].name())).collect()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Request {
    pub columns: Columns,
    /// Added to each row's line or row number, which counts from 1, to make its place.
    pub first_place: u64,
    /// Only the rows after this line or row.
    pub after_line: u64,
    /// Of a Parquet file, only these row groups, in rising order.
    pub row_groups: Option<Vec<usize>>,
}

impl Request {
    /// Decodes `chunk`, and adds the values of the file's partition folders as columns.
    pub(super) fn decode(
        &self,
        chunk: Chunk,
        partition: &[(String, Option<String>)],
    ) -> Result<Stored> {
        let mut stored = (chunk.decode)()?;
        let len = stored.batch.num_rows();
        let (skipped, places) = match &stored.places {
            Places::From(first) => {
                let skipped = (self.after_line + 1).saturating_sub(*first).min(len as u64);
                (skipped as usize, Places::From(self.first_place + first + skipped))
            }
            Places::Each(lines) => {
                let skipped = lines.partition_point(|&line| line <= self.after_line);
                let places = lines[skipped..].iter().map(|line| self.first_place + line);
                (skipped, Places::Each(places.collect()))
            }
        };
        stored.places = places;
        if skipped > 0 {
            stored.batch = stored.batch.slice(skipped, len - skipped);
            stored.malformed.retain(|(row, _)| *row >= skipped);
            stored.malformed.iter_mut().for_each(|(row, _)| *row -= skipped);
        }
        for (key, value) in partition.iter().filter(|(key, _)| self.columns.includes(key)) {
            stored.batch = with_constant(&stored.batch, key, value.as_deref())?;
        }
        Ok(stored)
    }
}

/// `batch` with one more column, unless it has one of that name.
fn with_constant(batch: &RecordBatch, name: &str, value: Option<&str>) -> Result<RecordBatch> {
    let (fields, len) = (batch.schema_ref().fields(), batch.num_rows());
    if fields.iter().any(|field| field.name().eq_ignore_ascii_case(name)) {
        return Ok(batch.clone());
    }
    let constant: ArrayRef = match value {
        Some(value) => Arc::new(DictionaryArray::try_new(
            Int32Array::from_value(0, len),
            Arc::new(StringArray::from(vec![value])),
        )?),
        None => new_null_array(&DataType::Utf8, len),
    };
    let field = Arc::new(Field::new(name, constant.data_type().clone(), true));
    let schema = Schema::new(fields.iter().cloned().chain([field]).collect::<Fields>());
    let columns = batch.columns().iter().cloned().chain([constant]).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(len));
    Ok(RecordBatch::try_new_with_options(schema.into(), columns, &options)?)
}

type Numbering = Arc<dyn Fn(&str) -> Option<usize> + Send + Sync>;

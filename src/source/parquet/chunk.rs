//! One column of one row group, decoded from its start to its end.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Int32Type;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::basic::Encoding;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;

use super::{ParquetFile, guarded};
use crate::error::Error;

pub(super) struct Chunk {
    file: ParquetFile,
    group: usize,
    column: usize,
    batch_size: usize,
    /// Made by the first job, so that no buffer exists before it is needed.
    reader: Option<ParquetRecordBatchReader>,
    dictionary: Option<ArrayRef>,
}

impl Chunk {
    pub fn new(file: &ParquetFile, group: usize, column: usize, batch_size: usize) -> Self {
        Self { file: file.clone(), group, column, batch_size, reader: None, dictionary: None }
    }

    /// The next `rows` values, as arrays of the batch size. Only the chunk's last may be shorter.
    pub fn decode(&mut self, rows: usize) -> Result<Vec<ArrayRef>, Error> {
        let sizes = batch_sizes(rows, self.batch_size);
        guarded(|| sizes.map(|rows| self.next(rows)).collect()).map_err(|cause| {
            let (name, column) = (&self.file.0.name, self.file.schema().field(self.column).name());
            let group = self.group;
            Error::Failed(format!(
                "cannot read {name}: column {column} of row group {group} is damaged ({cause})"
            ))
        })
    }

    fn next(&mut self, rows: usize) -> Result<ArrayRef> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => self.reader.insert(self.open()?),
        };
        let batch = reader.next().transpose()?.filter(|batch| batch.num_rows() == rows);
        let array = batch.and_then(|batch| batch.columns().first().cloned()).ok_or_else(|| {
            ParquetError::General("it does not hold as many rows as the footer says".into())
        })?;
        Ok(self.share_dictionary(array))
    }

    fn open(&self) -> Result<ParquetRecordBatchReader> {
        let footer = &self.file.0;
        let leaves = footer.plain.parquet_schema();
        let leaf =
            (0..leaves.num_columns()).find(|&i| leaves.get_column_root_idx(i) == self.column);
        let group = &self.file.row_groups()[self.group];
        let keyed = leaf.is_some_and(|leaf| has_only_keys(group.column(leaf)));
        let metadata = if keyed { &footer.keyed } else { &footer.plain };
        ParquetRecordBatchReaderBuilder::new_with_metadata(footer.storage.clone(), metadata.clone())
            .with_projection(ProjectionMask::roots(leaves, [self.column]))
            .with_row_groups(vec![self.group])
            .with_batch_size(self.batch_size)
            .build()
    }

    /// The crate wraps the same buffers in a new array for each batch.
    fn share_dictionary(&mut self, array: ArrayRef) -> ArrayRef {
        let Some(keyed) = array.as_dictionary_opt::<Int32Type>() else { return array };
        match &self.dictionary {
            Some(known) if known.to_data().ptr_eq(&keyed.values().to_data()) => {
                Arc::new(keyed.with_values(known.clone()))
            }
            _ => {
                self.dictionary = Some(keyed.values().clone());
                array
            }
        }
    }
}

/// Whether every page refers to the dictionary. Writers give one up when it grows too large.
fn has_only_keys(chunk: &ColumnChunkMetaData) -> bool {
    let is_key = |e: Encoding| matches!(e, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
    match chunk.page_encoding_stats_mask() {
        Some(data_pages) => data_pages.encodings().all(is_key),
        None => chunk.encodings().any(is_key),
    }
}

pub(super) fn batch_sizes(rows: usize, batch_size: usize) -> impl Iterator<Item = usize> {
    (0..rows).step_by(batch_size).map(move |start| batch_size.min(rows - start))
}

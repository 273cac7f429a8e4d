//! Parquet files as record batches, in stored order.

mod chunk;
mod guard;
mod scan;
mod storage;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use datafusion::datasource::file_format::parquet::Int96Coercer;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::ChunkReader;

use crate::dataflow::Runtime;
use crate::error::{Error, Result};
use chunk::Chunk;
pub(crate) use guard::guarded;
pub(crate) use scan::ParquetScan;
use storage::Storage;

/// A Parquet file whose footer has been read. Clones share it.
#[derive(Clone)]
pub(crate) struct ParquetFile(Arc<Footer>);

struct Footer {
    name: String,
    storage: Storage,
    /// Reads top-level strings as `Utf8`.
    plain: ArrowReaderMetadata,
    /// Reads top-level strings as dictionaries.
    keyed: ArrowReaderMetadata,
    row_counts: Vec<usize>,
}

impl ParquetFile {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let storage = File::open(path).and_then(Storage::of_file);
        Self::load(storage.map_err(|e| Error::Failed(format!("cannot open {name}: {e}")))?, name)
    }

    /// `name` is what errors call the file.
    pub fn from_bytes(name: impl Into<String>, bytes: Bytes) -> Result<Self> {
        Self::from_reader(name, bytes)
    }

    /// Only the reader's `len` and `get_bytes` are called, from several threads at once.
    pub fn from_reader(
        name: impl Into<String>,
        reader: impl ChunkReader + 'static,
    ) -> Result<Self> {
        Self::load(Storage::of_reader(reader), name.into())
    }

    fn load(storage: Storage, name: String) -> Result<Self> {
        let footer = guarded(|| {
            let stored = ArrowReaderMetadata::load(&storage, ArrowReaderOptions::new())?;
            let stored = with_int96_as_millis(stored)?;
            let row_counts = stored.metadata().row_groups().iter().map(row_count);
            Ok(Footer {
                plain: with_strings_as(&stored, &DataType::Utf8)?,
                keyed: with_strings_as(&stored, &string_dictionary())?,
                row_counts: row_counts.collect::<Result<_, _>>()?,
                name: name.clone(),
                storage,
            })
        });
        footer.map(|footer| Self(Arc::new(footer))).map_err(|cause| {
            Error::Failed(format!(
                "cannot read {name}: it is truncated, damaged or not Parquet ({cause})"
            ))
        })
    }

    /// Top-level strings are `Utf8` here, though a batch may hold them as a dictionary.
    pub fn schema(&self) -> &SchemaRef {
        self.0.plain.schema()
    }

    /// The number of rows in each row group.
    pub fn row_counts(&self) -> &[usize] {
        &self.0.row_counts
    }

    /// A column's minimum and maximum in each row group, null where the file does not say.
    pub fn bounds(&self, column: usize) -> Result<(ArrayRef, ArrayRef)> {
        let (schema, leaves) = (self.schema(), self.0.plain.parquet_schema());
        let name = schema.field(column).name();
        guarded(|| {
            let statistics = StatisticsConverter::try_new(name, schema, leaves)?;
            let groups = self.row_groups();
            Ok((statistics.row_group_mins(groups)?, statistics.row_group_maxes(groups)?))
        })
        .map_err(|cause| {
            Error::Failed(format!(
                "{}: the statistics of {name} are damaged ({cause})",
                self.0.name
            ))
        })
    }

    /// The given columns of the given row groups, both in the order given, decoded ahead on the
    /// workers. A batch never spans two row groups.
    ///
    /// A string column is `Dictionary(Int32, Utf8)` where it is stored so, and the batches of a row
    /// group then share one array of values.
    pub fn read(
        &self,
        columns: &[usize],
        row_groups: impl IntoIterator<Item = usize>,
        runtime: &Runtime,
    ) -> ParquetScan {
        ParquetScan::new(self.clone(), columns.to_vec(), row_groups.into_iter().collect(), runtime)
    }

    /// Every row of the given columns, decoded on this thread, so a job may call it.
    pub fn read_whole(&self, columns: &[usize], batch_size: usize) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        for (group, &rows) in self.row_counts().iter().enumerate() {
            let decode = |&column| Chunk::new(self, group, column, batch_size).decode(rows);
            let arrays = columns.iter().map(decode).collect::<Result<_>>()?;
            batches.extend(scan::assemble(self.schema(), columns, arrays, rows, batch_size)?);
        }
        Ok(batches)
    }

    fn row_groups(&self) -> &[RowGroupMetaData] {
        self.0.plain.metadata().row_groups()
    }
}

/// A count that is too low would drop rows unnoticed, so it is checked against the columns' own.
fn row_count(group: &RowGroupMetaData) -> Result<usize, ParquetError> {
    let mut flat = group.columns().iter().filter(|c| c.column_descr().max_rep_level() == 0);
    let rows = u32::try_from(group.num_rows()).ok();
    let rows = rows.filter(|&rows| flat.all(|chunk| chunk.num_values() == i64::from(rows)));
    let wrong = || ParquetError::General("a row group's row count is wrong".into());
    rows.map(|rows| rows as usize).ok_or_else(wrong)
}

fn string_dictionary() -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
}

/// In nanoseconds, which is the default, an INT96 time such as 9999-12-31 wraps round unnoticed.
fn with_int96_as_millis(stored: ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    let coercer =
        Int96Coercer::new(stored.parquet_schema(), stored.schema(), &TimeUnit::Millisecond);
    let Some(schema) = coercer.coerce() else { return Ok(stored) };
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    ArrowReaderMetadata::try_new(stored.metadata().clone(), options)
}

/// Overrides whichever Arrow string type the writer noted in the file.
fn with_strings_as(
    stored: &ArrowReaderMetadata,
    string: &DataType,
) -> Result<ArrowReaderMetadata, ParquetError> {
    let is_string = |field: &Field| match field.data_type() {
        DataType::Dictionary(_, values) => values.is_string(),
        other => other.is_string(),
    };
    let retype = |field: &Arc<Field>| match is_string(field) {
        true => Arc::new(Field::clone(field).with_data_type(string.clone())),
        false => field.clone(),
    };
    let fields: Vec<_> = stored.schema().fields().iter().map(retype).collect();
    if fields[..] == stored.schema().fields()[..] {
        return Ok(stored.clone());
    }
    let schema = Schema::new_with_metadata(fields, stored.schema().metadata().clone());
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    ArrowReaderMetadata::try_new(stored.metadata().clone(), options)
}

//! Writes Parquet, encoding column chunks on the workers.
//!
//! Rows are gathered into row groups by their contents alone, and each column chunk is encoded
//! whole by one job. So the bytes do not depend on threads, batch sizes or dictionaries.

mod chunk;
mod decimals;
mod gather;
mod labels;
mod numbers;
mod packing;
mod resume;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::{Compression, Encoding};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use crate::dataflow::{Lane, Promise, Workers};
use crate::error::{Error, Result};
use chunk::Chunk;
use gather::{Gatherer, RowGroup, join};

pub(crate) struct ParquetWriter<W: Write + Send + 'static> {
    file: Lane<SerializedFileWriter<W>>,
    /// The latest row group on its way into `file`.
    storing: Option<Promise<Result<()>>>,
    row_groups: usize,
    leaves: SchemaDescriptor,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    workers: Workers,
    gatherer: Gatherer,
    /// Row groups being encoded, oldest first.
    encoding: VecDeque<Vec<Promise<Result<Encoded>>>>,
}

/// One column of a row group.
enum Encoded {
    Flat(Box<Chunk>),
    Leaves(Vec<ArrowColumnChunk>),
}

impl<W: Write + Send + 'static> ParquetWriter<W> {
    pub fn try_new(writer: W, schema: SchemaRef, workers: Workers) -> Result<Self> {
        let schema = Arc::new(without_dictionaries(&schema));
        let (file, factory) =
            ArrowWriter::try_new(writer, schema.clone(), Some(properties(&schema)))
                .and_then(ArrowWriter::into_serialized_writer)?;
        let gatherer = Gatherer::new(schema.fields().len());
        let (leaves, file) = (file.schema_descr().clone(), workers.lane(file));
        Ok(Self {
            file,
            storing: None,
            row_groups: 0,
            leaves,
            factory,
            schema,
            workers,
            gatherer,
            encoding: VecDeque::new(),
        })
    }

    /// Takes one array for each column. A string column may be a dictionary in any batch.
    pub fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.gatherer.push(columns)?.into_iter().try_for_each(|group| self.encode(group))
    }

    /// Writes the remaining rows and the footer, and gives the writer back.
    pub fn finish(mut self) -> Result<W> {
        if let Some(group) = self.gatherer.take() {
            self.encode(group)?;
        }
        self.settle()?;
        Ok(self.file.into_state().into_inner()?)
    }

    fn encode(&mut self, group: RowGroup) -> Result<()> {
        let index = self.row_groups;
        self.row_groups += 1;
        let mut leaves: Vec<Vec<_>> = group.iter().map(|_| Vec::new()).collect();
        for (leaf, writer) in self.factory.create_column_writers(index)?.into_iter().enumerate() {
            let schema = &self.leaves;
            leaves[schema.get_column_root_idx(leaf)].push((schema.column(leaf), writer));
        }
        let columns = self.schema.fields().iter().cloned().zip(group).zip(leaves);
        let jobs = columns.map(|((field, pieces), writers)| {
            self.workers.spawn(move || encode_column(&field, &pieces, writers))
        });
        self.encoding.push_back(jobs.collect());
        self.store(self.workers.threads().div_ceil(self.schema.fields().len()))
    }

    /// Writes out encoded row groups, waiting for them until at most `keep` are left.
    fn store(&mut self, keep: usize) -> Result<()> {
        loop {
            let must_wait = self.encoding.len() > keep;
            let due = |jobs: &mut Vec<Promise<_>>| must_wait || jobs.iter().all(Promise::is_ready);
            let Some(jobs) = self.encoding.pop_front_if(due) else { return Ok(()) };
            let columns = jobs.into_iter().map(Promise::wait).collect::<Result<Vec<_>>>()?;
            self.storing.take().map_or(Ok(()), Promise::wait)?;
            self.storing = Some(self.file.submit(|file| append(file, columns)));
        }
    }

    /// Waits until every full row group is in the file.
    fn settle(&mut self) -> Result<()> {
        self.store(0)?;
        self.storing.take().map_or(Ok(()), Promise::wait)
    }
}

fn append<W: Write + Send>(
    file: &mut SerializedFileWriter<W>,
    columns: Vec<Encoded>,
) -> Result<()> {
    let mut group = file.next_row_group()?;
    for column in columns {
        match column {
            Encoded::Flat(chunk) => group.append_column(&chunk.bytes, chunk.closed)?,
            Encoded::Leaves(leaves) => {
                leaves.into_iter().try_for_each(|leaf| leaf.append_to_row_group(&mut group))?
            }
        }
    }
    group.close()?;
    Ok(())
}

/// For the columns that are left to the crate. A string or integer column is one of those only once
/// it has proved too varied for a dictionary.
fn properties(schema: &Schema) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for field in schema.fields() {
        let encoding = match field.data_type() {
            DataType::Utf8 => Encoding::PLAIN,
            other if numbers::suits(other) => Encoding::DELTA_BINARY_PACKED,
            _ => continue,
        };
        properties = properties
            .set_column_dictionary_enabled(field.name().clone().into(), false)
            .set_column_encoding(field.name().clone().into(), encoding);
    }
    properties.build()
}

fn encode_column(
    field: &Field,
    pieces: &[ArrayRef],
    writers: Vec<(ColumnDescPtr, ArrowColumnWriter)>,
) -> Result<Encoded> {
    let flat = match (&writers[..], field.data_type()) {
        ([(leaf, _)], DataType::Utf8) => labels::encode(leaf, pieces)?,
        ([(leaf, _)], DataType::Decimal128(..)) => decimals::encode(leaf, pieces)?,
        ([(leaf, _)], other) if numbers::suits(other) => numbers::encode(leaf, pieces)?,
        _ => None,
    };
    if let Some(chunk) = flat {
        return Ok(Encoded::Flat(Box::new(chunk)));
    }
    let leaves = compute_leaves(field, &join(pieces)?)?;
    let encode = |((_, mut writer), leaf): ((_, ArrowColumnWriter), _)| {
        writer.write(&leaf)?;
        Ok(writer.close()?)
    };
    writers.into_iter().zip(leaves).map(encode).collect::<Result<_>>().map(Encoded::Leaves)
}

fn without_dictionaries(schema: &Schema) -> Schema {
    let fields = schema.fields().iter().map(|field| match field.data_type() {
        DataType::Dictionary(_, values) => Field::clone(field).with_data_type(*values.clone()),
        _ => Field::clone(field),
    });
    Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone())
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(cause) => Self::Failed(cause.to_string()),
            other => Self::Failed(other.to_string()),
        }
    }
}

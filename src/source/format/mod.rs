//! A file of any format as batches, in stored order.
//!
//! Text formats give STRING columns, which the caller converts to the types that it wants. A row
//! that cannot be split into columns is kept, and marked as malformed.

mod avro;
mod input;
mod ipc;
mod options;
mod parquet;
mod request;
mod scan;
mod text;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use super::conform::same_name;
use super::location::Entry;
use super::parquet::ParquetFile;
use super::rows::Stored;
use crate::dataflow::Runtime;
use crate::error::Result;
use avro::AvroFile;
use input::Input;
use ipc::IpcFile;
pub(crate) use options::{Format, ReadOptions};
pub(crate) use request::{Columns, Request};
use scan::Chunks;
pub(crate) use scan::Scan;
pub(crate) use text::INFERENCE_BYTES;
use text::TextFile;

/// A file whose footer, header or first lines have been read. A job may open one.
#[derive(Clone)]
pub(crate) struct DataFile {
    entry: Entry,
    input: Input,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Parquet(ParquetFile),
    Arrow(IpcFile),
    Avro(AvroFile),
    Text(TextFile),
}

impl DataFile {
    pub fn open(entry: &Entry, options: &ReadOptions) -> Result<Self> {
        let input = Input::open(entry)?;
        let format = if options.format.is_some() { options.format } else { input.format()? };
        let body = match format {
            Some(Format::Parquet) => Body::Parquet(parquet::open(&input)?),
            Some(Format::Arrow) => Body::Arrow(IpcFile::open(&input)?),
            Some(Format::Avro) => Body::Avro(AvroFile::open(&input)?),
            text => Body::Text(TextFile::open(&input, text, options)?),
        };
        Ok(Self { entry: entry.clone(), input, body })
    }

    pub fn format(&self) -> Format {
        match &self.body {
            Body::Parquet(_) => Format::Parquet,
            Body::Arrow(_) => Format::Arrow,
            Body::Avro(_) => Format::Avro,
            Body::Text(file) => file.format,
        }
    }

    /// Whether its values are all text, so that any type but STRING was inferred.
    pub fn is_text(&self) -> bool {
        matches!(self.body, Body::Text(_))
    }

    /// Whether its numbers are written like `1,5`.
    pub fn has_decimal_commas(&self) -> bool {
        matches!(&self.body, Body::Text(file) if file.has_decimal_commas())
    }

    /// For its statistics.
    pub fn parquet(&self) -> Option<&ParquetFile> {
        match &self.body {
            Body::Parquet(file) => Some(file),
            _ => None,
        }
    }

    /// What was assumed where the file could have meant something else, for the run's summary.
    pub fn notes(&self) -> Vec<String> {
        let Body::Text(file) = &self.body else { return Vec::new() };
        file.notes().iter().map(|note| format!("{}: {note}", self.entry.name)).collect()
    }

    /// Its columns, then those of its partition folders. Where the format has no types, they are
    /// inferred from the first lines.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.infer(0)?.0)
    }

    /// The same, from at least `sample_bytes` of text. The notes say why a column is a STRING, if
    /// it began as something else.
    pub fn infer(&self, sample_bytes: usize) -> Result<(SchemaRef, Vec<String>)> {
        let mut notes = Vec::new();
        let stored = match &self.body {
            Body::Parquet(file) => file.schema().fields().clone(),
            Body::Arrow(file) => file.schema.fields().clone(),
            Body::Avro(file) => file.schema.fields().clone(),
            Body::Text(file) => {
                let inferred = file.infer(&self.input, sample_bytes)?;
                notes.extend(
                    inferred.notes.iter().map(|note| format!("{}: {note}", self.entry.name)),
                );
                inferred.fields
            }
        };
        let folders = self.entry.partition.iter().map(|(key, _)| key);
        let folders = folders.filter(|key| !stored.iter().any(|f| same_name(f.name(), key)));
        let folders = folders.map(|key| Arc::new(Field::new(key, DataType::Utf8, true)));
        Ok((
            Arc::new(Schema::new(stored.iter().cloned().chain(folders).collect::<Fields>())),
            notes,
        ))
    }

    /// Decodes ahead on the workers, where `then` also runs on each chunk, and gives its results in
    /// order. A chunk may hold no row, or more than the batch size. A job must not call this.
    pub fn scan<T: Send + 'static>(
        &self,
        request: Request,
        runtime: &Runtime,
        then: impl Fn(Stored) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Scan<T>> {
        let chunks = self.chunks(&request, Some(runtime), runtime.batch_size)?;
        let partition = self.entry.partition.clone();
        let finish = Arc::new(move |chunk| then(request.decode(chunk, &partition)?));
        let rows = self.parquet().map(|file| file.row_counts().iter().sum::<usize>().max(1));
        let (input, len) = (self.input.clone(), self.entry.len);
        let fraction = Box::new(move |line| match rows {
            Some(rows) => Some(line as f64 / rows as f64),
            None => Some((input.position() as f64 / len?.max(1) as f64).min(1.0)),
        });
        Ok(Scan::new(chunks, finish, fraction, &runtime.workers))
    }

    /// The same rows, decoded on this thread, so a job may call it. It suits small files.
    pub fn read_whole(&self, request: &Request, batch_size: usize) -> Result<Vec<Stored>> {
        let chunks = self.chunks(request, None, batch_size)?;
        chunks.map(|chunk| request.decode(chunk?, &self.entry.partition)).collect()
    }

    fn chunks(
        &self,
        request: &Request,
        runtime: Option<&Runtime>,
        batch_size: usize,
    ) -> Result<Chunks> {
        let (input, columns) = (&self.input, &request.columns);
        let chunks = match &self.body {
            Body::Parquet(file) => parquet::chunks(file, request, runtime, batch_size)?,
            Body::Arrow(file) => file.chunks(input, columns, batch_size)?,
            Body::Avro(file) => file.chunks(input, columns, batch_size)?,
            Body::Text(file) => file.chunks(input, columns)?,
        };
        let after_line = request.after_line;
        Ok(Box::new(
            chunks.filter(move |chunk| !matches!(chunk, Ok(c) if c.last_line <= after_line)),
        ))
    }
}

//! A file of any format as batches, in stored order.
//!
//! Text formats give STRING columns, which the caller converts to the types that it wants. A row
//! that cannot be split into columns is kept, and marked as malformed.

mod options;
mod parquet;
mod request;
mod scan;

use std::io::Read;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::ipc::reader::{FileReader, StreamReader};

use super::location::{Content, Entry};
use super::parquet::ParquetFile;
use super::rows::Stored;
use crate::dataflow::Runtime;
use crate::error::{Error, Result};
pub(crate) use options::{Format, ReadOptions};
pub(crate) use request::{Columns, Request};
pub(crate) use scan::Scan;
use scan::{Chunk, Chunks};

/// A file whose footer, header or first lines have been read. A job may open one.
#[derive(Clone)]
pub(crate) struct DataFile {
    entry: Entry,
    content: Content,
    parquet: Option<ParquetFile>,
}

impl DataFile {
    pub fn open(entry: &Entry, _options: &ReadOptions) -> Result<Self> {
        let content = entry.content()?;
        let mut magic = Vec::new();
        content.peek()?.take(4).read_to_end(&mut magic)?;
        let parquet = match &content {
            _ if magic != b"PAR1" => None,
            Content::Held(bytes) => Some(ParquetFile::from_bytes(&entry.name, bytes.clone())?),
            Content::File(path) => Some(ParquetFile::open(path)?),
            Content::Pipe(_) => return Err(Error::Invalid("Parquet cannot be piped yet".into())),
        };
        Ok(Self { entry: entry.clone(), content, parquet })
    }

    pub fn format(&self) -> Format {
        if self.parquet.is_some() { Format::Parquet } else { Format::Arrow }
    }

    /// Whether its values are all text, so that any type but STRING was inferred.
    pub fn is_text(&self) -> bool {
        matches!(self.format(), Format::Csv | Format::JsonLines)
    }

    /// Whether its numbers are written like `1,5`.
    pub fn has_decimal_commas(&self) -> bool {
        false
    }

    /// For its statistics.
    pub fn parquet(&self) -> Option<&ParquetFile> {
        self.parquet.as_ref()
    }

    /// Its columns, then those of its partition folders. Where the format has no types, they are
    /// inferred from the first rows, which is slow beside opening a small file.
    pub fn schema(&self) -> Result<SchemaRef> {
        let stored = match &self.parquet {
            Some(file) => file.schema().clone(),
            None => self.arrow(None)?.schema(),
        };
        let folders = self.entry.partition.iter().map(|(key, _)| key);
        let folders = folders.filter(|key| stored.index_of(key).is_err());
        let folders = folders.map(|key| Arc::new(Field::new(key, DataType::Utf8, true)));
        Ok(Arc::new(Schema::new(
            stored.fields().iter().cloned().chain(folders).collect::<Fields>(),
        )))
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
        let fraction = Box::new(move |line| Some(line as f64 / rows? as f64));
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
        let after_line = request.after_line;
        let chunks = match &self.parquet {
            Some(file) => parquet::chunks(file, request, runtime, batch_size)?,
            None => {
                let columns = request.columns.indexes(self.arrow(None)?.schema().fields());
                Chunk::each_of(self.arrow(Some(columns))?.map(|batch| Ok(batch?)), 0)
            }
        };
        Ok(Box::new(
            chunks.filter(move |chunk| !matches!(chunk, Ok(c) if c.last_line <= after_line)),
        ))
    }

    fn arrow(
        &self,
        columns: Option<Vec<usize>>,
    ) -> Result<Box<dyn arrow::array::RecordBatchReader + Send>> {
        let mut bytes = Vec::new();
        self.content.peek()?.read_to_end(&mut bytes)?;
        Ok(match bytes.starts_with(b"ARROW1") {
            true => Box::new(FileReader::try_new(std::io::Cursor::new(bytes), columns)?),
            false => Box::new(StreamReader::try_new(std::io::Cursor::new(bytes), columns)?),
        })
    }
}

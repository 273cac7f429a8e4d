//! Arrow IPC files and streams.

use std::io::{BufReader, Seek, SeekFrom, Write};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{FileWriter, StreamWriter};

use super::{Outlet, Sink, row_count};
use crate::dataflow::snapshot::{Loader, Saver};
use crate::dataflow::{Runtime, flatten};
use crate::error::Result;

/// Smaller batches are joined, since each costs a header and a reader's attention.
const SMALL_BATCH: usize = Runtime::DEFAULT_BATCH_SIZE / 2;

/// A file starts with `ARROW1`, padded to the default alignment, and goes on as a stream does.
const FILE_HEADER_BYTES: u64 = 64;

pub(super) struct IpcWriter {
    framing: Framing,
    batches: BatchCoalescer,
}

enum Framing {
    File(FileWriter<Outlet>),
    Stream(StreamWriter<Outlet>),
}

impl IpcWriter {
    pub fn file(outlet: Outlet, schema: SchemaRef) -> Result<Self> {
        Ok(Self::new(Framing::File(FileWriter::try_new(outlet, &schema)?), schema))
    }

    pub fn stream(outlet: Outlet, schema: SchemaRef) -> Result<Self> {
        Ok(Self::new(Framing::Stream(StreamWriter::try_new(outlet, &schema)?), schema))
    }

    fn new(framing: Framing, schema: SchemaRef) -> Self {
        let batches = BatchCoalescer::new(schema, Runtime::DEFAULT_BATCH_SIZE);
        Self { framing, batches: batches.with_biggest_coalesce_batch_size(Some(SMALL_BATCH)) }
    }

    fn write_completed(&mut self) -> Result<()> {
        while let Some(batch) = self.batches.next_completed_batch() {
            match &mut self.framing {
                Framing::File(writer) => writer.write(&batch)?,
                Framing::Stream(writer) => writer.write(&batch)?,
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.batches.finish_buffered_batch()?;
        self.write_completed()?;
        Ok(match &mut self.framing {
            Framing::File(writer) => writer.flush(),
            Framing::Stream(writer) => writer.flush(),
        }?)
    }
}

impl Sink for IpcWriter {
    fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        if row_count(columns) > 0 {
            let columns = columns.iter().map(flatten).collect::<Result<_>>()?;
            self.batches.push_batch(RecordBatch::try_new(self.batches.schema(), columns)?)?;
        }
        self.write_completed()
    }

    fn save(&mut self, _: Saver) -> Result<()> {
        self.flush()
    }

    /// A file's footer lists its batches, so its writer must see them again.
    fn restore(&mut self, _: Loader) -> Result<()> {
        if let Framing::File(writer) = &mut self.framing {
            let mut written = writer.get_ref().written()?;
            written.seek(SeekFrom::Start(FILE_HEADER_BYTES))?;
            let mut batches = StreamReader::try_new(BufReader::new(written), None)?;
            batches.try_for_each(|batch| writer.write(&batch?))?;
        }
        self.flush()
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.flush()?;
        let mut outlet = match self.framing {
            Framing::File(writer) => writer.into_inner()?,
            Framing::Stream(writer) => writer.into_inner()?,
        };
        Ok(outlet.flush()?)
    }
}

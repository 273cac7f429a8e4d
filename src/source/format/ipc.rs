//! Arrow IPC files and streams.
//!
//! The messages are cut apart here, because Arrow's own readers allocate whatever length a damaged
//! one states, and that aborts the process.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::iter::from_fn;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::{read_dictionary, read_footer_length, read_record_batch};
use arrow::ipc::{self, root_as_footer, root_as_message};
use itertools::Itertools;

use super::Columns;
use super::input::Input;
use super::scan::{Chunk, Chunks};
use crate::error::Result;
use crate::source::location::Seekable;

const FORMAT: &str = "Arrow IPC";

/// No LZ4 or zstd buffer grows by more than this factor.
const MAX_EXPANSION: i64 = 1 << 15;

#[derive(Clone)]
pub(super) struct IpcFile {
    /// With where each message starts, dictionaries first. A stream has no such index.
    index: Option<(Seekable, Vec<u64>)>,
    pub schema: SchemaRef,
}

struct Message {
    header: Vec<u8>,
    body: Buffer,
}

type Messages = Box<dyn FnMut() -> Result<Option<Message>, ArrowError> + Send>;

impl IpcFile {
    pub fn open(input: &Input) -> Result<Self> {
        if !input.magic()?.starts_with(b"ARROW1") {
            let mut bytes = BufReader::new(input.peek()?);
            return input.decoding(FORMAT, || {
                let first = Message::read(&mut bytes)?.ok_or_else(damaged)?;
                Ok(Self { index: None, schema: schema_of(first.header()?.header_as_schema())? })
            });
        }
        let stored = input.by_position()?;
        let mut bytes = stored.open().map_err(|error| input.failed(error))?;
        input.decoding(FORMAT, || {
            let mut trailer = [0; 10];
            bytes.seek(SeekFrom::End(-10))?;
            bytes.read_exact(&mut trailer)?;
            let len = read_footer_length(trailer)? as i64;
            bytes.seek(SeekFrom::End(-10 - len))?;
            let footer = read_exactly(&mut bytes, len)?;
            let footer = root_as_footer(&footer).map_err(|_| damaged())?;
            let blocks = [footer.dictionaries(), footer.recordBatches()].into_iter().flatten();
            let starts = blocks.flatten().map(|block| block.offset() as u64).collect();
            Ok(Self { index: Some((stored, starts)), schema: schema_of(footer.schema())? })
        })
    }

    pub fn chunks(&self, input: &Input, columns: &Columns, batch_size: usize) -> Result<Chunks> {
        let (schema, columns) = (self.schema.clone(), columns.indexes(self.schema.fields()));
        let (mut next_message, mut dictionaries) = (self.messages(input)?, HashMap::new());
        let mut next_batch = move || {
            while let Some(message) = next_message()? {
                if let Some(batch) = message.decode(&schema, &columns, &mut dictionaries)? {
                    return Ok(Some(batch));
                }
            }
            Ok(None)
        };
        let input = input.clone();
        let batches = from_fn(move || input.decoding(FORMAT, &mut next_batch).transpose());
        // A whole table is often stored as one batch.
        let slices = move |batch: RecordBatch| {
            let rows = batch.num_rows();
            (0..rows).step_by(batch_size).map(move |at| batch.slice(at, batch_size.min(rows - at)))
        };
        Ok(Chunk::each_of(batches.map_ok(slices).flatten_ok(), 0))
    }

    fn messages(&self, input: &Input) -> Result<Messages> {
        let Some((stored, starts)) = &self.index else {
            let mut bytes = BufReader::new(input.read()?);
            return Ok(Box::new(move || Message::read(&mut bytes)));
        };
        let bytes = input.counted(stored.open().map_err(|error| input.failed(error))?);
        let (mut bytes, mut starts) = (BufReader::new(bytes), starts.clone().into_iter());
        Ok(Box::new(move || {
            let Some(start) = starts.next() else { return Ok(None) };
            bytes.seek(SeekFrom::Start(start))?;
            Message::read(&mut bytes)?.ok_or_else(damaged).map(Some)
        }))
    }
}

impl Message {
    /// `None` at the end of a stream, which need not be marked.
    fn read(from: &mut impl BufRead) -> Result<Option<Self>, ArrowError> {
        let mut word = [0xFF; 4];
        if from.fill_buf()?.is_empty() {
            return Ok(None);
        }
        while word == [0xFF; 4] {
            from.read_exact(&mut word)?;
        }
        if word == [0; 4] {
            return match from.fill_buf()?.is_empty() {
                true => Ok(None),
                false => Err(ArrowError::IpcError("more follows the end of the stream".into())),
            };
        }
        let header = read_exactly(from, i32::from_le_bytes(word).into())?;
        let len = root_as_message(&header).map_err(|_| damaged())?.bodyLength();
        Ok(Some(Self { header, body: read_exactly(from, len)?.into() }))
    }

    fn header(&self) -> Result<ipc::Message<'_>, ArrowError> {
        root_as_message(&self.header).map_err(|_| damaged())
    }

    /// Its rows, or `None` if it is the schema or adds to `dictionaries`.
    fn decode(
        &self,
        schema: &SchemaRef,
        columns: &[usize],
        dictionaries: &mut HashMap<i64, ArrayRef>,
    ) -> Result<Option<RecordBatch>, ArrowError> {
        let (header, body) = (self.header()?, &self.body);
        if let Some(dictionary) = header.header_as_dictionary_batch() {
            self.check_expansion(dictionary.data().ok_or_else(damaged)?)?;
            read_dictionary(body, dictionary, schema, dictionaries, &header.version())?;
        } else if let Some(batch) = header.header_as_record_batch() {
            self.check_expansion(batch)?;
            let (schema, version) = (schema.clone(), &header.version());
            return read_record_batch(body, batch, schema, dictionaries, Some(columns), version)
                .map(Some);
        } else if schema_of(header.header_as_schema())? != *schema {
            return Err(damaged());
        }
        Ok(None)
    }

    /// A compressed buffer starts with its full length.
    fn check_expansion(&self, batch: ipc::RecordBatch) -> Result<(), ArrowError> {
        let is_too_long = |buffer: &ipc::Buffer| {
            let start = self.body.get(buffer.offset() as usize..).and_then(<[u8]>::first_chunk);
            let limit = buffer.length().saturating_mul(MAX_EXPANSION);
            buffer.length() > 0 && start.is_none_or(|&start| i64::from_le_bytes(start) > limit)
        };
        match batch.compression().is_some()
            && batch.buffers().into_iter().flatten().any(is_too_long)
        {
            true => Err(damaged()),
            false => Ok(()),
        }
    }
}

fn schema_of(stored: Option<ipc::Schema>) -> Result<SchemaRef, ArrowError> {
    let stored = stored.filter(|schema| schema.endianness().equals_to_target_endianness());
    Ok(fb_to_schema(stored.ok_or_else(damaged)?).into())
}

/// Memory grows with what is really there, and not with `len`.
fn read_exactly(from: &mut impl Read, len: i64) -> Result<Vec<u8>, ArrowError> {
    let len = u64::try_from(len).map_err(|_| damaged())?;
    let mut bytes = Vec::with_capacity(len.min(16 << 20) as usize);
    match from.take(len).read_to_end(&mut bytes)? as u64 == len {
        true => Ok(bytes),
        false => Err(ArrowError::IpcError("it ends within a message".into())),
    }
}

fn damaged() -> ArrowError {
    ArrowError::IpcError("a message makes no sense".into())
}

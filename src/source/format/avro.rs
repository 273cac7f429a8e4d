//! Avro container files.
//!
//! The blocks are cut apart here, so that they decode in parallel, and because Arrow's reader takes
//! a file that ends within a block for a complete one.

use std::io::{self, BufRead, BufReader, Read};
use std::iter::from_fn;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow_avro::reader::{ReaderBuilder, read_header_info};
use arrow_avro::schema::SCHEMA_METADATA_KEY;
use bytes::Bytes;
use serde_json::{Value, json};

use super::Columns;
use super::input::Input;
use super::scan::{Chunk, Chunks};
use crate::error::Result;
use crate::source::rows::{Places, Stored};

const FORMAT: &str = "Avro";
const MAGIC_BYTES: usize = 4;
const SYNC_BYTES: usize = 16;

#[derive(Clone)]
pub(super) struct AvroFile {
    /// Ends with the marker that also ends each block.
    header: Bytes,
    /// The length of the file's own header.
    blocks_start: usize,
    pub schema: SchemaRef,
}

struct Block {
    rows: usize,
    /// As stored, from its row count to its marker.
    bytes: Vec<u8>,
}

impl AvroFile {
    pub fn open(input: &Input) -> Result<Self> {
        let (first_look, second_look) = (BufReader::new(input.peek()?), input.peek()?);
        input.decoding(FORMAT, || {
            let mut header = Vec::new();
            let info = read_header_info(first_look)?;
            let blocks_start = second_look.take(info.header_len()).read_to_end(&mut header)?;
            wrap_bare_values(&mut header, &info.writer_schema()?.json_string);
            let schema = ReaderBuilder::new().build(&header[..])?.schema();
            Ok(Self { header: header.into(), blocks_start, schema })
        })
    }

    pub fn chunks(&self, input: &Input, columns: &Columns, batch_size: usize) -> Result<Chunks> {
        let mut bytes = BufReader::new(input.read()?);
        let mut header = vec![0; self.blocks_start];
        bytes.read_exact(&mut header).map_err(|error| input.failed(error))?;
        let (file, input) = (self.clone(), input.clone());
        let columns = columns.indexes(self.schema.fields());
        let mut last_line = 0;
        let mut next = move || {
            let (mut blocks, first_line) = (Vec::new(), last_line + 1);
            while last_line + 1 - first_line < batch_size as u64
                && let Some(block) = file.next_block(&mut bytes).map_err(|e| input.failed(e))?
            {
                last_line += block.rows as u64;
                blocks.extend((block.rows > 0).then_some(block));
            }
            if blocks.is_empty() {
                return Ok(None);
            }
            let (file, input, columns) = (file.clone(), input.clone(), columns.clone());
            let decode = move || {
                let batch = input.decoding(FORMAT, || file.decode(&blocks, &columns))?;
                Ok(Stored::new(batch, Places::From(first_line)))
            };
            Ok(Some(Chunk { last_line, decode: Box::new(decode) }))
        };
        Ok(Box::new(from_fn(move || next().transpose())))
    }

    fn next_block(&self, from: &mut impl BufRead) -> io::Result<Option<Block>> {
        if from.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        let rows = read_length(from, &mut bytes)?;
        let rest = read_length(from, &mut bytes)? + SYNC_BYTES;
        if from.take(rest as u64).read_to_end(&mut bytes)? < rest {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match bytes.ends_with(&self.header[self.header.len() - SYNC_BYTES..]) {
            true => Ok(Some(Block { rows, bytes })),
            false => Err(damaged()),
        }
    }

    /// One block at a time, since the reader never returns from one with more bytes than rows.
    fn decode(&self, blocks: &[Block], columns: &[usize]) -> Result<RecordBatch, ArrowError> {
        let decode = |block: &Block| {
            let builder = ReaderBuilder::new().with_batch_size(block.rows);
            let stored = Read::chain(&self.header[..], &block.bytes[..]);
            let batch = builder.with_projection(columns.to_vec()).build(stored)?.next();
            batch.transpose()?.filter(|b| b.num_rows() == block.rows).ok_or(damaged().into())
        };
        if columns.is_empty() {
            let rows = blocks.iter().map(|block| block.rows).sum();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            return RecordBatch::try_new_with_options(
                self.schema.project(&[])?.into(),
                vec![],
                &options,
            );
        }
        let batches: Vec<_> = blocks.iter().map(decode).collect::<Result<_, ArrowError>>()?;
        concat_batches(batches[0].schema_ref(), &batches)
    }
}

/// Makes bare values, such as a sink's string keys, the one field of a record, which is encoded the
/// same. The header gains a first entry for the schema, and that is the one that Arrow finds.
fn wrap_bare_values(header: &mut Vec<u8>, schema: &str) {
    let Ok(schema) = serde_json::from_str::<Value>(schema) else { return };
    if schema["type"] == "record" {
        return;
    }
    let fields = json!([{"name": "value", "type": schema}]);
    let record = json!({"type": "record", "name": "rowtime_row", "fields": fields}).to_string();
    let mut entries = Vec::new();
    write_length(1, &mut entries);
    for text in [SCHEMA_METADATA_KEY, &record] {
        write_length(text.len(), &mut entries);
        entries.extend(text.as_bytes());
    }
    header.splice(MAGIC_BYTES..MAGIC_BYTES, entries);
}

fn write_length(length: usize, to: &mut Vec<u8>) {
    let mut zigzag = 2 * length;
    while zigzag >= 0x80 {
        to.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    to.push(zigzag as u8);
}

/// Reads a zigzag varint that fits an `i32` and is not negative, and keeps its bytes in `copy`.
fn read_length(from: &mut impl Read, copy: &mut Vec<u8>) -> io::Result<usize> {
    let mut zigzag = 0u64;
    for shift in (0..32).step_by(7) {
        let mut byte = [0];
        from.read_exact(&mut byte)?;
        copy.extend(byte);
        zigzag |= u64::from(byte[0] & 0x7F) << shift;
        if byte[0] < 0x80 && zigzag.is_multiple_of(2) && zigzag <= u32::MAX.into() {
            return Ok((zigzag / 2) as usize);
        } else if byte[0] < 0x80 {
            break;
        }
    }
    Err(damaged())
}

fn damaged() -> io::Error {
    io::Error::other("a block of its rows is damaged")
}

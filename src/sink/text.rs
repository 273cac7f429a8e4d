//! JSON Lines, CSV and TSV.

use std::collections::HashMap;
use std::mem::take;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, SchemaRef};

use super::lines::{CHUNK_ROWS, Compression, Lines};
use super::{Outlet, Sink, row_count};
use crate::dataflow::Workers;
use crate::dataflow::snapshot::{Loader, Saver};
use crate::error::Result;
use crate::record::{Render, Times};

const EXTENSION_KEY: &str = "ARROW:extension:name";
const JSON_EXTENSION: &str = "arrow.json";

/// A STRING column whose values are JSON, which JSON Lines embeds rather than quotes.
pub(crate) fn json_field(name: &str) -> Field {
    let metadata = HashMap::from([(EXTENSION_KEY.into(), JSON_EXTENSION.into())]);
    Field::new(name, DataType::Utf8, true).with_metadata(metadata)
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Dialect {
    Json,
    /// With a header line, and nested values as JSON. NULL is nothing, and empty text is `""`.
    Separated(u8),
}

pub(super) struct TextWriter {
    lines: Lines,
    next: Chunk,
}

struct Chunk {
    schema: SchemaRef,
    dialect: Dialect,
    text: Vec<u8>,
    batches: Vec<Vec<ArrayRef>>,
    rows: usize,
}

impl TextWriter {
    pub fn try_new(
        outlet: Outlet,
        schema: SchemaRef,
        dialect: Dialect,
        compression: Compression,
        workers: &Workers,
    ) -> Result<Self> {
        let mut text = Vec::new();
        if let Dialect::Separated(separator) = dialect {
            for (index, field) in schema.fields().iter().enumerate() {
                text.extend((index > 0).then_some(separator));
                let start = text.len();
                text.extend_from_slice(field.name().as_bytes());
                quote_from(start, &mut text, separator);
            }
            text.push(b'\n');
        }
        let next = Chunk { schema, dialect, text, batches: Vec::new(), rows: 0 };
        Ok(Self { lines: Lines::new(outlet, compression, workers), next })
    }
}

impl Sink for TextWriter {
    fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let next = &mut self.next;
        next.batches.push(columns.to_vec());
        next.rows += row_count(columns);
        if next.rows < CHUNK_ROWS {
            return Ok(());
        }
        let full = next.take();
        self.lines.push(|| full.into_text())
    }

    fn save(&mut self, _: Saver) -> Result<()> {
        self.lines.flush(self.next.take().into_text()?)
    }

    /// The header has been written.
    fn restore(&mut self, _: Loader) -> Result<()> {
        self.next.text.clear();
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.lines.flush(self.next.into_text()?)
    }
}

impl Chunk {
    fn take(&mut self) -> Self {
        Self {
            schema: self.schema.clone(),
            dialect: self.dialect,
            text: take(&mut self.text),
            batches: take(&mut self.batches),
            rows: take(&mut self.rows),
        }
    }

    fn into_text(mut self) -> Result<Vec<u8>> {
        for columns in take(&mut self.batches) {
            match self.dialect {
                Dialect::Json => self.put_objects(&columns)?,
                Dialect::Separated(separator) => self.put_separated(&columns, separator)?,
            }
        }
        Ok(self.text)
    }

    fn put_objects(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let fields = self.schema.fields().iter().zip(columns).map(|(field, column)| {
            let render = Render::new(column, Times::Iso)?;
            let is_json = field.extension_type_name() == Some(JSON_EXTENSION);
            Ok((field.name(), if is_json { render.verbatim() } else { render }))
        });
        let object = Render::fields(fields.collect::<Result<Vec<_>>>()?);
        for row in 0..row_count(columns) {
            object.json(row, &mut self.text);
            self.text.push(b'\n');
        }
        Ok(())
    }

    fn put_separated(&mut self, columns: &[ArrayRef], separator: u8) -> Result<()> {
        let fields = columns.iter().map(|column| {
            Ok((Render::new(column, Times::Iso)?, !column.data_type().is_primitive()))
        });
        let (fields, text) = (fields.collect::<Result<Vec<_>>>()?, &mut self.text);
        for row in 0..row_count(columns) {
            for (index, (render, is_free_text)) in fields.iter().enumerate() {
                text.extend((index > 0).then_some(separator));
                let start = text.len();
                render.text(row, text);
                // A lone NULL is quoted too, because readers skip blank lines.
                if if render.is_null(row) { fields.len() == 1 } else { *is_free_text } {
                    quote_from(start, text, separator);
                }
            }
            text.push(b'\n');
        }
        Ok(())
    }
}

/// Quotes the field at the end of `text`, if it needs it.
fn quote_from(start: usize, text: &mut Vec<u8>, separator: u8) {
    let field = &text[start..];
    let is_special = |byte: &u8| [separator, b'"', b'\n', b'\r'].contains(byte);
    if !field.is_empty() && !field.iter().any(is_special) {
        return;
    }
    let field = text.split_off(start);
    text.push(b'"');
    for byte in field {
        text.extend((byte == b'"').then_some(byte));
        text.push(byte);
    }
    text.push(b'"');
}

//! Columns to a record's key or value, in the logical form of a record log.

use arrow::array::ArrayRef;

use super::{Encoding, Format, Render, Times, delimited, put_json};
use crate::error::Result;

/// Writes the keys, or the values, of one batch as ksqlDB's serializers do.
pub(crate) struct Encoder<'a> {
    layout: Layout<'a>,
    /// The columns of a key that is null when they all are.
    key_columns: Vec<Render<'a>>,
}

enum Layout<'a> {
    Null,
    Json(Render<'a>),
    Delimited(Line<'a>),
}

struct Line<'a> {
    fields: Vec<Render<'a>>,
    delimiter: char,
    field: Vec<u8>,
    line: String,
}

impl<'a> Encoder<'a> {
    pub fn keys(encoding: &Encoding, names: &[String], columns: &'a [ArrayRef]) -> Result<Self> {
        let layout = Layout::new(encoding.key, false, names, columns)?;
        let may_be_null = columns.len() == 1 || !encoding.always_keyed;
        Ok(Self { layout, key_columns: if may_be_null { renders(columns)? } else { Vec::new() } })
    }

    pub fn values(encoding: &Encoding, names: &[String], columns: &'a [ArrayRef]) -> Result<Self> {
        let layout = Layout::new(encoding.value, encoding.wrap_single_value, names, columns)?;
        Ok(Self { layout, key_columns: Vec::new() })
    }

    pub fn is_null(&self, row: usize) -> bool {
        let is_null_key =
            !self.key_columns.is_empty() && self.key_columns.iter().all(|key| key.is_null(row));
        match &self.layout {
            Layout::Null => true,
            Layout::Json(render) => is_null_key || render.is_null(row),
            Layout::Delimited(_) => is_null_key,
        }
    }

    /// Appends the payload of `row` as JSON.
    pub fn write(&mut self, row: usize, out: &mut Vec<u8>) {
        let is_null = self.is_null(row);
        match &mut self.layout {
            Layout::Json(render) if !is_null => render.json(row, out),
            Layout::Delimited(line) if !is_null => put_json(out, line.of(row)),
            _ => out.extend_from_slice(b"null"),
        }
    }

    /// Appends a payload that is not null, as a topic holds it if its format is text.
    #[cfg(feature = "kafka")]
    pub fn write_text(&mut self, row: usize, out: &mut Vec<u8>) {
        match &mut self.layout {
            Layout::Delimited(line) => out.extend_from_slice(line.of(row).as_bytes()),
            _ => self.write(row, out),
        }
    }
}

impl Line<'_> {
    fn of(&mut self, row: usize) -> &str {
        let Self { fields, delimiter, field, line } = self;
        line.clear();
        for (index, render) in fields.iter().enumerate() {
            line.extend((index > 0).then_some(*delimiter));
            if !render.is_null(row) {
                field.clear();
                render.text(row, field);
                let text = String::from_utf8_lossy(field);
                delimited::push_field(line, &text, index == 0, *delimiter);
            }
        }
        line
    }
}

impl<'a> Layout<'a> {
    fn new(
        format: Format,
        wraps_one: bool,
        names: &[String],
        columns: &'a [ArrayRef],
    ) -> Result<Self> {
        Ok(match (format, columns) {
            (Format::None, _) | (_, []) => Self::Null,
            (Format::Delimited(delimiter), _) => {
                let fields = renders(columns)?;
                Self::Delimited(Line { fields, delimiter, field: Vec::new(), line: String::new() })
            }
            (_, [column]) if format == Format::Kafka || !wraps_one => {
                Self::Json(Render::new(column, Times::Numbers)?)
            }
            _ => Self::Json(Render::object(names, columns, Times::Numbers)?),
        })
    }
}

fn renders(columns: &[ArrayRef]) -> Result<Vec<Render<'_>>> {
    columns.iter().map(|column| Render::new(column, Times::Numbers)).collect()
}

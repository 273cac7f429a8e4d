//! CSV and TSV.

mod header;
mod sniff;
mod split;

use std::borrow::Cow;

use super::infer::{Inferred, Shape};
use super::passage::Passage;
use super::table::Table;
use crate::error::Result;
use crate::source::conform::Spelling;
use crate::source::format::Columns;
use crate::source::rows::Stored;
use split::Cell;
pub(super) use split::Dialect;

/// How one file is written.
pub(super) struct Layout {
    pub dialect: Dialect,
    pub decimal_comma: bool,
    /// What was assumed, where the file could have meant something else.
    pub notes: Vec<String>,
    names: Vec<String>,
    /// The most fields that a row may have. Those after the named ones must be empty.
    width: usize,
    /// The line that the header starts on, or 0, and its text.
    header: (u64, String),
    /// Whether `""` is NULL, as it is when a writer quotes every field. Otherwise it is empty text.
    quotes_nulls: bool,
    null: Option<String>,
}

impl Layout {
    pub fn decode(&self, passage: &Passage, columns: &Columns) -> Result<Stored> {
        let mut table = Table::new(passage);
        let mut chosen: Vec<_> = (0..self.names.len()).collect();
        chosen.retain(|&index| columns.includes(&self.names[index]));
        for &index in &chosen {
            table.add_column(&self.names[index]);
        }
        self.rows(passage, |line, text, cells| match cells {
            Ok(cells) => table.push(line, text, chosen.iter().map(|&i| self.value(cells[i]))),
            Err(why) => table.reject(line, text, &why),
        });
        table.finish()
    }

    pub fn infer(&self, sample: impl Iterator<Item = Result<Passage>>) -> Result<Inferred> {
        let spelling = Spelling {
            decimal_comma: self.decimal_comma,
            is_inferred: true,
            ..Spelling::default()
        };
        let mut shapes: Vec<_> = self.names.iter().map(|_| Shape::default()).collect();
        for passage in sample {
            self.rows(&passage?, |line, _, cells| {
                for (shape, &cell) in shapes.iter_mut().zip(cells.unwrap_or_default()) {
                    shape.add_text(&self.value(cell).unwrap_or_default(), line, spelling);
                }
            });
        }
        Ok(self.names.iter().zip(shapes).collect())
    }

    /// Calls `each` with the line, text and cells of every row below the header that is not blank.
    fn rows<'a>(
        &self,
        passage: &'a Passage,
        mut each: impl FnMut(u64, &'a str, Result<&[Cell<'a>], String>),
    ) {
        let (header_line, header_text) = &self.header;
        let columns = self.names.len();
        let (mut records, mut cells) =
            (self.dialect.records(&passage.text, passage.first_line), Vec::new());
        while let Some(record) = records.next(&mut cells) {
            // A lone `""` is how a file of one column writes NULL.
            let is_blank = |cell: &Cell| cell.is_blank() && !(cell.is_quoted && columns == 1);
            if record.line <= *header_line || (record.fault.is_none() && cells.iter().all(is_blank))
            {
                continue;
            }
            let fits = (columns..=self.width).contains(&cells.len())
                && cells[columns..].iter().all(|cell| cell.is_blank());
            let row = match record.fault {
                Some(fault) => Err(fault.into()),
                None if !fits => {
                    Err(format!("expected {columns} fields, and it has {}", cells.len()))
                }
                None if columns > 1 && record.text == header_text => {
                    Err("it repeats the header".into())
                }
                None => Ok(&cells[..]),
            };
            each(record.line, record.text, row);
        }
    }

    fn value<'a>(&self, cell: Cell<'a>) -> Option<Cow<'a, str>> {
        let is_null = cell.raw.is_empty() || self.null.as_deref() == Some(cell.raw);
        (!is_null || (cell.is_quoted && !self.quotes_nulls)).then(|| cell.text())
    }
}

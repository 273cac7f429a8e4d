//! Gathers a passage's records into STRING columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringBuilder};

use super::passage::Passage;
use crate::error::Result;
use crate::record::excerpt;
use crate::source::rows::{Places, Stored, named_batch};

pub(super) const NOT_UTF8: &str =
    "it is not UTF-8; name the file's encoding, as in --read NAME=encoding=windows-1252";

pub(super) struct Table<'a> {
    passage: &'a Passage,
    columns: Vec<(String, StringBuilder)>,
    lines: Vec<u64>,
    malformed: Vec<(usize, String)>,
}

impl<'a> Table<'a> {
    pub fn new(passage: &'a Passage) -> Self {
        let lines = Vec::with_capacity(passage.line_count);
        Self { passage, columns: Vec::new(), lines, malformed: Vec::new() }
    }

    /// Gives the column's index. It is NULL in the rows so far.
    pub fn add_column(&mut self, name: &str) -> usize {
        let rows = self.passage.line_count;
        let mut column = StringBuilder::with_capacity(rows, rows * 16);
        column.append_nulls(self.lines.len());
        self.columns.push((name.into(), column));
        self.columns.len() - 1
    }

    /// Adds the row that the passage has as `record`, given a cell for each column.
    pub fn push<S: AsRef<str>>(
        &mut self,
        line: u64,
        record: &str,
        cells: impl IntoIterator<Item = Option<S>>,
    ) {
        if self.passage.is_garbled(record) {
            return self.reject(line, record, NOT_UTF8);
        }
        for ((_, column), cell) in self.columns.iter_mut().zip(cells) {
            column.append_option(cell);
        }
        self.lines.push(line);
    }

    pub fn reject(&mut self, line: u64, record: &str, why: &str) {
        self.columns.iter_mut().for_each(|(_, column)| column.append_null());
        self.malformed.push((self.lines.len(), format!("{why}: {}", excerpt(record.trim_end()))));
        self.lines.push(line);
    }

    pub fn finish(self) -> Result<Stored> {
        let columns = self.columns.into_iter();
        let columns =
            columns.map(|(name, mut column)| (name, Arc::new(column.finish()) as ArrayRef));
        let batch = named_batch(columns, self.lines.len())?;
        let places = match self.lines[..] {
            [first, .., last] if last - first + 1 == self.lines.len() as u64 => Places::From(first),
            _ => Places::Each(self.lines.into()),
        };
        Ok(Stored { malformed: self.malformed, ..Stored::new(batch, places) })
    }
}

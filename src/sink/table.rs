//! A result as aligned columns, for people to read.

use std::borrow::Cow;
use std::io::Write;

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::{Outlet, Sink, row_count};
use crate::dataflow::snapshot::{self, Loader, Saver};
use crate::error::Result;
use crate::record::{Render, Times};

/// These first rows settle the columns' widths. Later ones are printed as they come.
const MEASURED_ROWS: usize = 1000;

/// A longer value sticks out of its column, rather than widening every row.
const MAX_WIDTH: usize = 80;

pub(super) struct TableWriter {
    outlet: Outlet,
    names: Vec<String>,
    is_numeric: Vec<bool>,
    max_rows: usize,
    rows: usize,
    /// The rows before `widths` is settled.
    held: Vec<Vec<String>>,
    widths: Option<Vec<usize>>,
}

impl TableWriter {
    pub fn new(outlet: Outlet, schema: &Schema, max_rows: Option<usize>) -> Self {
        let fields = schema.fields();
        Self {
            outlet,
            names: fields.iter().map(|field| printable(field.name()).into()).collect(),
            is_numeric: fields.iter().map(|field| field.data_type().is_numeric()).collect(),
            max_rows: max_rows.unwrap_or(usize::MAX),
            rows: 0,
            held: Vec::new(),
            widths: None,
        }
    }

    /// Prints the held rows, after the heading if they are the first.
    fn print_held(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        let mut text = String::new();
        if self.widths.is_none() {
            let width = |column: usize| {
                let cells = held.iter().chain([&self.names]).map(|row| row[column].width());
                cells.max().unwrap_or(0).min(MAX_WIDTH)
            };
            self.widths = Some((0..self.names.len()).map(width).collect());
            text =
                self.rule(['┌', '┬', '┐']) + &self.line(&self.names) + &self.rule(['├', '┼', '┤']);
        }
        text.extend(held.iter().map(|row| self.line(row)));
        Ok(self.outlet.write_all(text.as_bytes())?)
    }

    fn line(&self, cells: &[String]) -> String {
        let mut line = String::new();
        for ((cell, width), &is_numeric) in
            cells.iter().zip(self.widths.iter().flatten()).zip(&self.is_numeric)
        {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            let (left, right) = if is_numeric { (&padding, cell) } else { (cell, &padding) };
            line.extend(["│ ", left, right, " "]);
        }
        line + "│\n"
    }

    fn rule(&self, [left, between, right]: [char; 3]) -> String {
        let mut dashes = self.widths.iter().flatten().map(|width| "─".repeat(width + 2));
        format!("{left}{}{right}\n", dashes.join(&between.to_string()))
    }
}

impl Sink for TableWriter {
    fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let shown = row_count(columns).min(self.max_rows.saturating_sub(self.rows));
        self.rows += row_count(columns);
        let renders = columns.iter().map(|column| Render::new(column, Times::Iso));
        let renders = renders.collect::<Result<Vec<_>>>()?;
        let mut text = Vec::new();
        for row in 0..shown {
            let cell = |render: &Render<'_>| {
                text.clear();
                render.text(row, &mut text);
                let text = String::from_utf8_lossy(&text);
                if render.is_null(row) { "NULL".into() } else { printable(&text).into_owned() }
            };
            let cells = renders.iter().map(cell).collect();
            if self.held.len() == MEASURED_ROWS {
                self.print_held()?;
            }
            self.held.push(cells);
        }
        Ok(())
    }

    fn save(&mut self, saver: Saver) -> Result<()> {
        self.outlet.flush()?;
        saver(&snapshot::to_bytes(&(self.rows, &self.held, &self.widths))?)
    }

    fn restore(&mut self, loader: Loader) -> Result<()> {
        (self.rows, self.held, self.widths) = snapshot::from_bytes(&loader()?)?;
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.print_held()?;
        let mut end = self.rule(['└', '┴', '┘']);
        if self.rows > self.max_rows {
            end += &format!("The first {} of {} rows.\n", self.max_rows, self.rows);
        }
        self.outlet.write_all(end.as_bytes())?;
        Ok(self.outlet.flush()?)
    }
}

/// `text` with escapes such as `\n` for the characters that could steer a terminal.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if steers(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

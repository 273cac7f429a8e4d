//! A result as aligned columns, for people to read.

use std::borrow::Cow;
use std::io::Write;

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;
use itertools::Itertools;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Outlet, Sink, row_count};
use crate::dataflow::snapshot::{self, Loader, Saver};
use crate::error::Result;
use crate::record::{Render, Times};

/// These first rows settle the columns' widths. Later ones are printed as they come.
const MEASURED_ROWS: usize = 1000;

/// A longer value sticks out of its column, rather than widening every row.
const MAX_WIDTH: usize = 80;

/// To fit a screen, columns are cut down to this width, which holds a timestamp, and then hidden.
const CUT_WIDTH: usize = 23;

pub(crate) struct TableWriter {
    /// The screen's width, if lines must fit it.
    pub max_width: Option<usize>,
    outlet: Outlet,
    names: Vec<String>,
    is_numeric: Vec<bool>,
    max_rows: usize,
    rows: usize,
    /// The rows before `widths` is settled.
    held: Vec<Vec<String>>,
    /// Each column that is shown, with its width.
    widths: Option<Vec<(usize, usize)>>,
}

impl TableWriter {
    pub fn new(outlet: Outlet, schema: &Schema, max_rows: Option<usize>) -> Self {
        let fields = schema.fields();
        Self {
            max_width: None,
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
            let mut widths = (0..self.names.len()).map(width).enumerate().collect();
            self.max_width.inspect(|&screen| fit(&mut widths, screen));
            self.widths = Some(widths);
            text =
                self.rule(['┌', '┬', '┐']) + &self.line(&self.names) + &self.rule(['├', '┼', '┤']);
        }
        text.extend(held.iter().map(|row| self.line(row)));
        Ok(self.outlet.write_all(text.as_bytes())?)
    }

    fn line(&self, cells: &[String]) -> String {
        let mut line = String::new();
        for &(column, width) in self.widths.iter().flatten() {
            let cell = &cut(&cells[column], self.max_width.map_or(usize::MAX, |_| width));
            let (cell, is_numeric) = (&**cell, self.is_numeric[column]);
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            let (left, right) = if is_numeric { (&*padding, cell) } else { (cell, &*padding) };
            line.extend(["│ ", left, right, " "]);
        }
        line + "│\n"
    }

    fn rule(&self, [left, between, right]: [char; 3]) -> String {
        let mut dashes = self.widths.iter().flatten().map(|(_, width)| "─".repeat(width + 2));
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
        let is_hidden = |column| self.widths.iter().flatten().all(|shown| shown.0 != column);
        let hidden = self.names.iter().enumerate().filter(|(column, _)| is_hidden(*column));
        let hidden = hidden.map(|(_, name)| name).join(", ");
        if let Some(screen) = self.max_width.filter(|_| !hidden.is_empty()) {
            end += &format!("{}\n", cut(&format!("No room for {hidden}"), screen));
        }
        self.outlet.write_all(end.as_bytes())?;
        Ok(self.outlet.flush()?)
    }
}

/// Hides columns from the middle, since a result ends with its window, and narrows the widest.
fn fit(widths: &mut Vec<(usize, usize)>, screen: usize) {
    let line = |widths: &[(usize, usize)], most: usize| {
        widths.iter().map(|&(_, width)| width.min(most) + 3).sum::<usize>() + 1
    };
    while widths.len() > 1 && line(widths, CUT_WIDTH) > screen {
        widths.remove(widths.len() / 2);
    }
    let most = (1..=MAX_WIDTH).rfind(|&most| line(widths, most) <= screen).unwrap_or(1);
    widths.iter_mut().for_each(|(_, width)| *width = most.min(*width));
}

fn cut(text: &str, width: usize) -> Cow<'_, str> {
    if width == usize::MAX || text.width() <= width {
        return text.into();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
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

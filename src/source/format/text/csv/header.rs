//! Finds the header beneath any title, and names the columns.

use super::sniff::Row;
use crate::record::excerpt;
use crate::source::conform::{Spelling, parse};

/// How many rows may stand above the header.
const MAX_TITLE_ROWS: usize = 30;

/// The index of the first row that names most of the table's `width` columns.
pub(super) fn find(rows: &[Row], width: usize) -> Result<usize, String> {
    let rows = &rows[..rows.len().min(MAX_TITLE_ROWS + 1)];
    let names = |row: &Row| if holds_data(row) { 0 } else { filled(row).min(width) };
    let most = rows.iter().map(names).max().unwrap_or_default();
    let header = rows.iter().position(|row| 3 * names(row) > 2 * most);
    // Anything above it that is as wide is a row of the table, and skipping it would lose data.
    let is_title = |row: &Row| filled(row) < most;
    header.filter(|&header| rows[..header].iter().all(is_title)).ok_or_else(|| {
        let row = rows.iter().find(|row| !is_title(row)).unwrap_or(&rows[0]);
        format!(
            "it seems to have no header, since line {} holds data: {}. Name the columns with --read \
             NAME=columns=a,b,c, or say how many lines are above the header with --read NAME=skip=N",
            row.line,
            excerpt(row.text.trim_end())
        )
    })
}

/// A column with no name is called like `column3`, unless it is at the end and wholly empty.
pub(super) fn names(header: &Row, rows: &[Row]) -> Vec<String> {
    let used = |row: &Row| row.cells.iter().rposition(|cell| !cell.is_blank()).map_or(0, |i| i + 1);
    let full_rows = rows.iter().filter(|row| row.cells.len() == header.cells.len());
    let width = full_rows.chain([header]).map(used).max().unwrap_or_default();
    let cells = header.cells[..width].iter().zip(1..);
    cells
        .map(|(cell, number)| match cell.text().trim() {
            "" => format!("column{number}"),
            name => name.into(),
        })
        .collect()
}

/// The first cell counts even when empty, because dataframes leave their index unnamed.
fn filled(row: &Row) -> usize {
    1 + row.cells.iter().skip(1).filter(|cell| !cell.is_blank()).count()
}

fn holds_data(row: &Row) -> bool {
    row.cells.iter().map(|cell| cell.raw.trim_ascii()).any(|text| {
        let is_number = |decimal_comma| {
            Spelling { decimal_comma, ..Spelling::default() }.double(text).is_some()
        };
        text.bytes().any(|byte| byte.is_ascii_digit())
            && (is_number(false) || is_number(true) || parse::calendar_time(text).is_some())
    })
}

//! Text for people: aligned columns, and times.

use chrono::DateTime;
use console::{Alignment, measure_text_width, pad_str};
use itertools::Itertools;

/// `layout` has a `<` or a `>` for each column, for the side that its cells keep to. Cells may be
/// styled. A column that is empty throughout is left out.
pub(super) fn aligned(indent: &str, layout: &str, rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| measure_text_width(cell)).max()
    };
    let columns = layout.chars().enumerate().map(|(column, side)| {
        (width(column).unwrap_or(0), if side == '>' { Alignment::Right } else { Alignment::Left })
    });
    let columns = columns.collect_vec();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&columns).filter(|(_, (width, _))| *width > 0);
        let mut cells = cells.map(|(cell, &(width, side))| pad_str(cell, width, side, None));
        format!("{indent}{}", cells.join("  ")).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// In UTC, with milliseconds only if there are some.
pub(super) fn time(ms: i64) -> String {
    let time = DateTime::from_timestamp_millis(ms);
    time.map_or(ms.to_string(), |time| time.format("%Y-%m-%d %H:%M:%S%.f").to_string())
}

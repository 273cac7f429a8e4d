//! Works out a file's layout from its first lines.

use std::cmp::Reverse;

use itertools::Itertools;

use super::split::{Cell, Dialect};
use super::{Layout, header};
use crate::source::format::ReadOptions;
use crate::source::format::text::passage::Passage;
use crate::source::format::text::table::NOT_UTF8;

/// In order of preference.
const DELIMITERS: [u8; 4] = *b",\t;|";

/// How many rows decide the delimiter.
const DELIMITER_ROWS: usize = 100;

/// What R, MySQL and others write for NULL, even among text.
const NULL_MARKS: [&str; 6] = ["NA", "\\N", "NULL", "null", "N/A", "#N/A"];

/// A record that is well formed and not blank.
pub(super) struct Row<'a> {
    pub line: u64,
    pub text: &'a str,
    pub cells: Vec<Cell<'a>>,
}

impl Layout {
    pub fn of(head: &Passage, newline: u8, options: &ReadOptions) -> Result<Self, String> {
        // Excel's own way to state the delimiter.
        let stated = head.lines(newline).next().and_then(|(line, text)| {
            let &[delimiter] = text.strip_prefix("sep=")?.as_bytes() else { return None };
            Some((line, delimiter))
        });
        let skipped = options.skip.map(|lines| lines as u64).or(stated.map(|(line, _)| line));
        let skipped = skipped.unwrap_or(0);
        let delimiters = options.delimiter.or(stated.map(|(_, delimiter)| delimiter));
        let delimiters = if delimiters.is_some() { delimiters.as_slice() } else { &DELIMITERS };
        let (dialect, width) = best_dialect(head, skipped, newline, delimiters);
        let rows: Vec<_> = rows(head, skipped, dialect).collect();

        let mut notes = Vec::new();
        let (names, header, rows) = match &options.columns {
            Some(names) => (names.clone(), (skipped, String::new()), &rows[..]),
            None if rows.is_empty() => (Vec::new(), (skipped, String::new()), &rows[..]),
            None => {
                let at = if options.skip.is_some() { 0 } else { header::find(&rows, width)? };
                let (header, rows) = (&rows[at], &rows[at + 1..]);
                if head.is_garbled(header.text) {
                    return Err(NOT_UTF8.into());
                }
                let mut above = head.lines(newline).take_while(|(line, _)| *line < header.line);
                if above.any(|(line, text)| line > skipped && has_words(text)) {
                    notes.push(format!(
                        "the header is line {}; what is above it was skipped",
                        header.line
                    ));
                }
                (header::names(header, rows), (header.line, header.text.into()), rows)
            }
        };
        let cells = || rows.iter().flat_map(|row| &row.cells);
        let decimal_comma = match options.decimal_comma {
            Some(stated) => stated,
            None => dialect.delimiter != b',' && has_decimal_commas(cells(), dialect, &mut notes),
        };
        let null = options.null.clone().or_else(|| null_mark(rows, &names, &mut notes));
        let quotes_all = header.1.starts_with('"') && cells().all(|cell| cell.is_quoted);
        let quotes_nulls = quotes_all || names.len() == 1;
        let width = width.max(names.len());
        Ok(Self { dialect, decimal_comma, notes, names, width, header, quotes_nulls, null })
    }
}

fn has_words(text: &str) -> bool {
    text.contains(char::is_alphanumeric)
}

fn rows(head: &Passage, skipped: u64, dialect: Dialect) -> impl Iterator<Item = Row<'_>> {
    let mut records = dialect.records(&head.text, head.first_line);
    let all = std::iter::from_fn(move || {
        let mut cells = Vec::new();
        records.next(&mut cells).map(|record| (record, cells))
    });
    all.filter(move |(record, _)| record.line > skipped && record.fault.is_none())
        .map(|(record, cells)| Row { line: record.line, text: record.text, cells })
        .filter(|row| !row.cells.iter().all(|cell| cell.is_blank()))
}

/// The dialect in which the most rows have the same number of fields, and that number.
fn best_dialect(head: &Passage, skipped: u64, newline: u8, delimiters: &[u8]) -> (Dialect, usize) {
    let trials = delimiters.iter().map(|&delimiter| {
        let tight = Dialect { delimiter, newline, is_padded: false };
        let padded = Dialect { is_padded: delimiter != b' ', ..tight };
        let sample: Vec<_> = rows(head, skipped, padded).take(DELIMITER_ROWS).collect();
        let widths = sample.iter().map(|row| row.cells.len());
        let counts = widths.clone().counts();
        let width = widths.min_by_key(|width| Reverse((counts[width], *width > 1))).unwrap_or(1);
        // The first full row is the header, or as good as one for this purpose.
        let first =
            sample.iter().find(|row| row.cells.len() == width && !row.cells[width - 1].is_blank());
        let is_padded = first.is_some_and(|row| {
            let mut fields = row.text.split(char::from(delimiter)).skip(1);
            width > 1 && delimiter != b' ' && fields.all(|field| field.starts_with(' '))
        });
        (Dialect { is_padded, ..tight }, width, counts.get(&width).copied())
    });
    let best = trials.min_by_key(|&(_, width, rows)| Reverse((width > 1, rows, width)));
    let (dialect, width, _) = best.expect("there is a delimiter to try");
    (dialect, width)
}

/// Counts only the numbers that can be read in one way: `1,5` and `1.234,5`, but not `1,234`.
fn has_decimal_commas<'a>(
    cells: impl Iterator<Item = &'a Cell<'a>>,
    dialect: Dialect,
    notes: &mut Vec<String>,
) -> bool {
    let (mut commas, mut points, mut unclear) = (0, 0, None);
    for cell in cells {
        let text = cell.raw.trim_ascii().trim_start_matches('-');
        let Some(at) = text.rfind([',', '.']) else { continue };
        let (whole, mark, fraction) = (&text[..at], text.as_bytes()[at], &text[at + 1..]);
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
        let digits =
            whole.replace([if mark == b',' { '.' } else { ',' }, ' ', '\u{A0}', '\u{202F}'], "");
        if !is_digits(&digits) || !is_digits(fraction) {
            continue;
        }
        match (fraction.len() == 3 && whole.len() <= 3 && whole != "0", mark) {
            (false, b',') => commas += 1,
            (false, _) => points += 1,
            (true, b'.') => unclear = unclear.or(Some(text)),
            (true, _) => {}
        }
    }
    if let (Some(text), 0, 0, b';') = (unclear, commas, points, dialect.delimiter) {
        notes.push(format!(
            "the point in {text} was read as a decimal point; --read NAME=decimal=point confirms that"
        ));
    }
    commas > points
}

/// The word that stands for NULL among text too. `NA` may be Namibia, so it counts only if the file
/// never leaves a field empty and uses the word where no text could be meant: in a column of
/// numbers, or bare in one whose text is quoted.
fn null_mark(rows: &[Row], names: &[String], notes: &mut Vec<String>) -> Option<String> {
    let is_mark = |cell: &Cell| !cell.is_quoted && NULL_MARKS.contains(&cell.raw);
    let (mut proven, mut among_text, mut has_gaps) = (None, None, false);
    for (index, name) in names.iter().enumerate() {
        let cells = rows.iter().filter_map(|row| row.cells.get(index));
        has_gaps |= cells.clone().any(|cell| cell.raw.is_empty() && !cell.is_quoted);
        let Some(mark) = cells.clone().find(|cell| is_mark(cell)) else { continue };
        let mut others = cells.filter(|cell| !is_mark(cell) && !cell.raw.is_empty()).peekable();
        let is_numeric =
            |cell: &Cell| cell.raw.bytes().all(|b| b.is_ascii_digit() || b"-.,".contains(&b));
        let has_others = others.peek().is_some();
        if has_others && others.clone().all(|cell| cell.is_quoted || is_numeric(cell)) {
            proven = proven.or(Some(mark.raw));
        } else {
            among_text = among_text.or(Some((name, mark.raw)));
        }
    }
    let null = proven.filter(|_| !has_gaps);
    notes.extend(among_text.map(|(name, mark)| match null == Some(mark) {
        true => format!("{mark} was read as NULL in column {name} too; --read NAME=null= keeps it as text"),
        false => format!("{mark} in column {name} is text if that is a STRING; --read NAME=null={mark} makes it NULL"),
    }));
    null.map(String::from)
}

//! Splits delimited text into records and fields, as RFC 4180 has them.
//!
//! A quote means something only at the start of a field. One that is not closed properly spoils its
//! own line, and never the lines after it.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memchr2, memrchr};

#[derive(Debug, Clone, Copy)]
pub(in crate::source::format::text) struct Dialect {
    pub delimiter: u8,
    pub newline: u8,
    /// Whether spaces around a field are there only for looks.
    pub is_padded: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Cell<'a> {
    /// Within any quotes, and still with its own quotes doubled.
    pub raw: &'a str,
    pub is_quoted: bool,
}

pub(super) struct Record<'a> {
    /// The line that it starts on.
    pub line: u64,
    pub text: &'a str,
    pub fault: Option<&'static str>,
}

pub(super) struct Records<'a> {
    dialect: Dialect,
    rest: &'a str,
    line: u64,
}

/// How a field that starts with a quote goes on.
enum Quoted {
    /// The closing quote is at `quote`, and the field ends at `end`.
    Closed {
        quote: usize,
        end: usize,
    },
    Unclosed,
    TextAfterQuote,
}

impl<'a> Cell<'a> {
    pub fn text(self) -> Cow<'a, str> {
        match self.is_quoted && self.raw.contains('"') {
            true => self.raw.replace("\"\"", "\"").into(),
            false => self.raw.into(),
        }
    }

    pub fn is_blank(self) -> bool {
        self.raw.trim_ascii_start().is_empty()
    }
}

impl Dialect {
    pub(super) fn records(self, text: &str, first_line: u64) -> Records<'_> {
        Records { dialect: self, rest: text, line: first_line }
    }

    /// The length of the whole records that `lines` starts with. It looks only at the quotes.
    pub fn whole_records(self, lines: &[u8]) -> usize {
        // `from` is never within quotes.
        let (mut whole, mut from) = (0, 0);
        while let Some(quote) = memchr(b'"', &lines[from..]).map(|found| from + found) {
            let before = &lines[from..quote];
            whole = memrchr(self.newline, before).map_or(whole, |end| from + end + 1);
            let mut earlier = lines[whole..quote].iter().rev();
            let previous = earlier.find(|&&byte| !(self.is_padded && byte == b' '));
            from = quote + 1;
            if previous.is_none_or(|&byte| byte == self.delimiter) {
                match self.quoted(lines, quote) {
                    Quoted::Closed { end, .. } => from = end,
                    Quoted::Unclosed => return whole,
                    Quoted::TextAfterQuote if self.has_plain_quotes() => {}
                    Quoted::TextAfterQuote => from = self.line_end(lines, quote),
                }
            }
        }
        lines.len()
    }

    /// Most writers of TSV quote nothing, so a stray quote there is just a character.
    fn has_plain_quotes(self) -> bool {
        self.delimiter == b'\t'
    }

    fn quoted(self, text: &[u8], opening: usize) -> Quoted {
        let mut from = opening + 1;
        while let Some(quote) = memchr(b'"', &text[from..]).map(|found| from + found) {
            if text.get(quote + 1) == Some(&b'"') {
                from = quote + 2;
                continue;
            }
            let ends_field = |byte: &u8| [self.delimiter, self.newline].contains(byte);
            let is_space = |byte: &&u8| matches!(byte, b' ' | b'\r') && !ends_field(byte);
            let end = quote + 1 + text[quote + 1..].iter().take_while(is_space).count();
            return match text.get(end).is_none_or(ends_field) {
                true => Quoted::Closed { quote, end },
                false => Quoted::TextAfterQuote,
            };
        }
        Quoted::Unclosed
    }

    fn line_end(self, text: &[u8], from: usize) -> usize {
        memchr(self.newline, &text[from..]).map_or(text.len(), |found| from + found)
    }
}

impl<'a> Records<'a> {
    /// The next record, whose fields replace `cells`.
    pub fn next(&mut self, cells: &mut Vec<Cell<'a>>) -> Option<Record<'a>> {
        let (text, bytes, dialect) = (self.rest, self.rest.as_bytes(), self.dialect);
        if text.is_empty() {
            return None;
        }
        cells.clear();
        let (line, mut start, mut fault) = (self.line, 0, None);
        let end = loop {
            while dialect.is_padded && bytes.get(start) == Some(&b' ') {
                start += 1;
            }
            let quoted = (bytes.get(start) == Some(&b'"')).then(|| dialect.quoted(bytes, start));
            let end = match quoted {
                Some(Quoted::Closed { quote, end }) => {
                    cells.push(Cell { raw: &text[start + 1..quote], is_quoted: true });
                    self.line += memchr_iter(dialect.newline, &bytes[start..quote]).count() as u64;
                    end
                }
                Some(_) if !dialect.has_plain_quotes() => {
                    fault = Some("a quote is not closed, or one within a field is not doubled");
                    dialect.line_end(bytes, start)
                }
                _ => {
                    let found = memchr2(dialect.delimiter, dialect.newline, &bytes[start..]);
                    let end = found.map_or(text.len(), |found| start + found);
                    let mut raw = &text[start..end];
                    if bytes.get(end) != Some(&dialect.delimiter) {
                        raw = raw.trim_end_matches('\r');
                    }
                    if dialect.is_padded {
                        raw = raw.trim_end_matches(' ');
                    }
                    cells.push(Cell { raw, is_quoted: false });
                    end
                }
            };
            if bytes.get(end) != Some(&dialect.delimiter) {
                break end;
            }
            start = end + 1;
        };
        self.rest = text.get(end + 1..).unwrap_or_default();
        self.line += 1;
        Some(Record { line, text: &text[..end], fault })
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn split(dialect: Dialect, text: &str) -> Vec<Option<Vec<String>>> {
        let (mut records, mut cells, mut all) = (dialect.records(text, 1), Vec::new(), Vec::new());
        while let Some(record) = records.next(&mut cells) {
            all.push(
                record.fault.is_none().then(|| cells.iter().map(|c| c.text().into()).collect()),
            );
        }
        all
    }

    #[test]
    fn cutting_text_never_changes_its_records() {
        let mut random = StdRng::seed_from_u64(5);
        for _ in 0..20_000 {
            let delimiter = *b",\t".choose(&mut random).unwrap();
            let dialect = Dialect { delimiter, newline: b'\n', is_padded: random.random() };
            let alphabet = [delimiter, b'"', b'"', b'\n', b'\r', b' ', b'a'];
            let text: String =
                (0..16).map(|_| *alphabet.choose(&mut random).unwrap() as char).collect();
            let lines = text[..random.random_range(0..=16)].rfind('\n').map_or(0, |end| end + 1);
            let (front, back) = text.split_at(dialect.whole_records(&text.as_bytes()[..lines]));
            let parts = [split(dialect, front), split(dialect, back)].concat();
            assert_eq!(parts, split(dialect, &text), "{front:?} then {back:?}");
        }
    }
}

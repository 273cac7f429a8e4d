//! Cuts text into passages of whole records. Where the cuts fall depends on the text alone.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr, memchr_iter, memrchr};

use super::csv::Dialect;
use crate::error::Result;
use crate::source::format::ReadOptions;
use crate::source::format::input::{ByteReader, Input};

/// Small enough for a passage and its columns to stay in a core's cache.
const PASSAGE_BYTES: usize = 512 << 10;

/// How much is looked at to find a file's layout.
const HEAD_BYTES: usize = 64 << 10;

const MAX_RECORD_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    /// Each line, which ends with this byte, is a record.
    Lines(u8),
    Csv(Dialect),
}

/// A passage that has not been checked to be UTF-8.
pub(super) struct RawPassage {
    bytes: Vec<u8>,
    first_line: u64,
    pub last_line: u64,
}

pub(super) struct Passage {
    pub text: String,
    pub first_line: u64,
    /// At least the number of its records.
    pub line_count: usize,
    /// Where `text` has a replacement character for bytes that are not UTF-8.
    garbled: Vec<usize>,
}

pub(super) struct Passages {
    input: Input,
    /// `None` once it has ended.
    reader: Option<ByteReader>,
    syntax: Syntax,
    /// Read, but not yet in a passage.
    held: Vec<u8>,
    lines: u64,
}

impl Passages {
    pub fn new(input: &Input, bytes: ByteReader, options: &ReadOptions, syntax: Syntax) -> Self {
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(options.encoding).bom_override(true).strip_bom(true).utf8_passthru(true);
        let reader = Some(Box::new(decoder.build(bytes)) as _);
        Self { input: input.clone(), reader, syntax, held: Vec::new(), lines: 0 }
    }

    /// The first lines, and the byte that ends a line.
    pub fn head(input: &Input, options: &ReadOptions) -> Result<(Passage, u8)> {
        let mut passages = Self::new(input, input.peek()?, options, Syntax::Lines(b'\n'));
        passages.fill(HEAD_BYTES).map_err(|error| input.failed(error))?;
        // An old Mac file may still have a line feed within a quoted field.
        let count = |byte| memchr_iter(byte, &passages.held).count();
        let newline = if count(b'\r') > 2 * count(b'\n') { b'\r' } else { b'\n' };
        passages.syntax = Syntax::Lines(newline);
        let head = passages.cut(HEAD_BYTES).map_err(|error| input.failed(error))?;
        Ok((head.into_passage(), newline))
    }

    /// The first passages, at least one, until they come to `len` bytes.
    pub fn sample(mut self, len: usize) -> impl Iterator<Item = Result<Passage>> {
        let mut left = len.max(1);
        std::iter::from_fn(move || {
            let raw = (left > 0).then(|| self.next_of(HEAD_BYTES))??;
            left = raw.as_ref().map_or(0, |raw| left.saturating_sub(raw.bytes.len()));
            Some(raw.map(RawPassage::into_passage))
        })
    }

    fn next_of(&mut self, len: usize) -> Option<Result<RawPassage>> {
        match self.cut(len) {
            Ok(passage) => (!passage.bytes.is_empty()).then_some(Ok(passage)),
            Err(error) => {
                (self.reader, self.held) = (None, Vec::new());
                Some(Err(self.input.failed(error)))
            }
        }
    }

    fn fill(&mut self, len: usize) -> io::Result<()> {
        let wanted = len.saturating_sub(self.held.len());
        if let Some(reader) = &mut self.reader {
            self.held.reserve_exact(wanted);
            if reader.take(wanted as u64).read_to_end(&mut self.held)? < wanted {
                self.reader = None;
            }
        }
        Ok(())
    }

    /// The whole records in the next `len` bytes, or in more if the first is longer.
    fn cut(&mut self, mut len: usize) -> io::Result<RawPassage> {
        let (Syntax::Lines(newline) | Syntax::Csv(Dialect { newline, .. })) = self.syntax;
        let end = loop {
            self.fill(len)?;
            let lines = &self.held[..memrchr(newline, &self.held).map_or(0, |last| last + 1)];
            let end = match self.syntax {
                _ if self.reader.is_none() => break self.held.len(),
                Syntax::Lines(_) => lines.len(),
                Syntax::Csv(dialect) => dialect.whole_records(lines),
            };
            match end {
                1.. => break end,
                0 if len < MAX_RECORD_BYTES => len *= 2,
                // A quote that is open for so long is never closed, and spoils only its own line.
                0 => break 1 + memchr(newline, lines).ok_or_else(|| self.too_long())?,
            }
        };
        let rest = self.held.split_off(end);
        let bytes = std::mem::replace(&mut self.held, rest);
        let first_line = self.lines + 1;
        let unended = bytes.last().is_some_and(|&last| last != newline);
        self.lines += memchr_iter(newline, &bytes).count() as u64 + u64::from(unended);
        Ok(RawPassage { bytes, first_line, last_line: self.lines })
    }

    fn too_long(&self) -> io::Error {
        let (line, limit) = (self.lines + 1, MAX_RECORD_BYTES >> 20);
        io::Error::other(format!("line {line} is longer than the limit of {limit} MiB"))
    }
}

impl Iterator for Passages {
    type Item = Result<RawPassage>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_of(PASSAGE_BYTES)
    }
}

impl RawPassage {
    pub fn into_passage(self) -> Passage {
        let mut garbled = Vec::new();
        let text = String::from_utf8(self.bytes).unwrap_or_else(|error| {
            let mut text = String::new();
            for part in error.as_bytes().utf8_chunks() {
                text.push_str(part.valid());
                if !part.invalid().is_empty() {
                    garbled.push(text.len());
                    text.push(char::REPLACEMENT_CHARACTER);
                }
            }
            text
        });
        let line_count = (self.last_line + 1 - self.first_line) as usize;
        Passage { text, first_line: self.first_line, line_count, garbled }
    }
}

impl Passage {
    /// The lines that are not blank, each with its number and without its ending.
    pub fn lines(&self, newline: u8) -> impl Iterator<Item = (u64, &str)> {
        let mut start = 0;
        let ends = memchr_iter(newline, self.text.as_bytes()).chain([self.text.len()]);
        let lines = ends.map(move |end| {
            let line = &self.text[std::mem::replace(&mut start, end + 1)..end];
            line.strip_suffix('\r').unwrap_or(line)
        });
        (self.first_line..).zip(lines).filter(|(_, line)| !line.trim_ascii_start().is_empty())
    }

    /// Whether `part`, a slice of this passage's text, was not all UTF-8.
    pub fn is_garbled(&self, part: &str) -> bool {
        let start = part.as_ptr().addr() - self.text.as_ptr().addr();
        let next = self.garbled.get(self.garbled.partition_point(|&at| at < start));
        next.is_some_and(|&at| at < start + part.len())
    }
}

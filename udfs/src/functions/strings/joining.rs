//! Functions that join, split and replace.

use arrow::array::BinaryArray;
use arrow::datatypes::DataType::Utf8;
use datafusion_common::Result;
use indexmap::IndexMap;
use memchr::memchr_iter;
use memchr::memmem::Finder;

use crate::kernel::overload::{fixed, string_or_bytes, variadic};
use crate::kernel::{Batch, Column, Miss};
use crate::types::{array, map};
use crate::{Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "CONCAT",
        family: Family::Strings,
        syntax: "CONCAT(STRING, ...)\n\
            CONCAT(BYTES, ...)",
        description: "The arguments joined, skipping NULLs.",
        example: "CONCAT('row', NULL, 'time') => rowtime",
        overload: |given| string_or_bytes(|of| variadic(given, 1, of.clone(), of, concat)),
    },
    Function {
        name: "CONCAT_WS",
        family: Family::Strings,
        syntax: "CONCAT_WS(separator STRING, STRING, ...)\n\
            CONCAT_WS(separator BYTES, BYTES, ...)",
        description: "The arguments joined with a separator, skipping NULLs. NULL if the \
            separator is.",
        example: "CONCAT_WS('/', 'a', NULL, 'b') => a/b",
        overload: |given| {
            string_or_bytes(|of| variadic(given, 2, of.clone(), of, concat_separated))
        },
    },
    Function {
        name: "REPLACE",
        family: Family::Strings,
        syntax: "REPLACE(STRING, old STRING, new STRING)",
        description: "The text with every occurrence of `old` replaced.",
        example: "REPLACE('1.2.3', '.', '::') => 1::2::3",
        overload: |given| fixed(given, &[Utf8, Utf8, Utf8], Utf8, replace),
    },
    Function {
        name: "SPLIT",
        family: Family::Strings,
        syntax: "SPLIT(STRING, delimiter STRING)\n\
            SPLIT(BYTES, delimiter BYTES)",
        description: "The parts between delimiters, empty ones included. An empty delimiter \
            gives each character or byte.",
        example: "SPLIT('a,,b', ',') => [a, , b]",
        overload: |given| {
            string_or_bytes(|of| fixed(given, &[of.clone(), of.clone()], array(of), split))
        },
    },
    Function {
        name: "SPLIT_TO_MAP",
        family: Family::Strings,
        syntax: "SPLIT_TO_MAP(STRING, entry_delimiter STRING, key_delimiter STRING)",
        description: "Splits text into entries, and each into a key and a value. Entries with no \
            key delimiter are skipped, and a repeated key takes its last value. NULL \
            if a delimiter is empty or the two are the same.",
        example: "SPLIT_TO_MAP('a:1;b:2', ';', ':') => {a=1, b=2}",
        overload: |given| fixed(given, &[Utf8, Utf8, Utf8], map(Utf8, Utf8), split_to_map),
    },
];

fn parts_from(batch: &Batch, first: usize) -> Result<Vec<Column<BinaryArray>>> {
    (first..batch.arguments.len()).map(|index| batch.bytes(index)).collect()
}

fn concat(batch: &Batch) -> Result<Outcome> {
    let parts = parts_from(batch, 0)?;
    batch.map_bytes(|row, out| {
        parts.iter().filter_map(|part| part.get(row)).for_each(|part| out.extend_from_slice(part));
        Ok(())
    })
}

fn concat_separated(batch: &Batch) -> Result<Outcome> {
    let (separators, parts) = (batch.bytes(0)?, parts_from(batch, 1)?);
    batch.map_bytes(|row, out| {
        let (separator, mut before) = (separators.at(row)?, [].as_slice());
        for part in parts.iter().filter_map(|part| part.get(row)) {
            out.extend_from_slice(std::mem::replace(&mut before, separator));
            out.extend_from_slice(part);
        }
        Ok(())
    })
}

/// Splits at a delimiter, preparing its search again only when it changes.
struct Splitter<'d> {
    finder: Finder<'d>,
    is_text: bool,
}

impl<'d> Splitter<'d> {
    fn new(batch: &Batch) -> Result<Self> {
        Ok(Self {
            finder: Finder::new(&[]),
            is_text: *batch.argument(0)?.array.data_type() == Utf8,
        })
    }

    /// Visits at least one part. An empty delimiter lies between characters, or between bytes.
    fn split<'t>(&mut self, text: &'t [u8], delimiter: &'d [u8], mut visit: impl FnMut(&'t [u8])) {
        let mut start = 0;
        let mut cut = |at| visit(&text[std::mem::replace(&mut start, at + delimiter.len())..at]);
        if delimiter.is_empty() {
            let is_continuation = |at: &usize| self.is_text && text[*at] & 0xC0 == 0x80;
            (1..text.len()).filter(|at| !is_continuation(at)).for_each(&mut cut);
        } else if let [byte] = *delimiter {
            memchr_iter(byte, text).for_each(&mut cut);
        } else {
            if self.finder.needle() != delimiter {
                self.finder = Finder::new(delimiter);
            }
            self.finder.find_iter(text).for_each(&mut cut);
        }
        cut(text.len());
    }
}

fn replace(batch: &Batch) -> Result<Outcome> {
    let (texts, olds, news) = (batch.bytes(0)?, batch.bytes(1)?, batch.bytes(2)?);
    let mut splitter = Splitter::new(batch)?;
    batch.map_bytes(|row, out| {
        let (text, old, new) = (texts.at(row)?, olds.at(row)?, news.at(row)?);
        // Java finds an empty string at both ends too.
        let at_ends = if old.is_empty() { new } else { &[] };
        let mut before = at_ends;
        splitter.split(text, old, |part| {
            out.extend_from_slice(std::mem::replace(&mut before, new));
            out.extend_from_slice(part);
        });
        if !text.is_empty() {
            out.extend_from_slice(at_ends);
        }
        Ok(())
    })
}

fn split(batch: &Batch) -> Result<Outcome> {
    let (texts, delimiters) = (batch.bytes(0)?, batch.bytes(1)?);
    let mut splitter = Splitter::new(batch)?;
    batch.map_pieces(|row, pieces| {
        splitter.split(texts.at(row)?, delimiters.at(row)?, |part| pieces.push(part));
        Ok(())
    })
}

fn split_to_map(batch: &Batch) -> Result<Outcome> {
    let (texts, outer, inner) = (batch.strings(0)?, batch.strings(1)?, batch.strings(2)?);
    let mut entries = IndexMap::new();
    batch.map_pairs(|row, (keys, values)| {
        let (text, outer, inner) = (texts.at(row)?, outer.at(row)?, inner.at(row)?);
        if outer.is_empty() || inner.is_empty() || outer == inner {
            return Err(Miss::Null);
        }
        entries.extend(text.split(outer).filter_map(|entry| {
            let mut parts = entry.split(inner);
            parts.next().zip(parts.next())
        }));
        for (key, value) in entries.drain(..) {
            keys.push(key);
            values.push(value);
        }
        Ok(())
    })
}

//! What the user may say about a file with `--read NAME=KEY=VALUE`.

use encoding_rs::Encoding;

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Parquet,
    /// An IPC file or stream.
    Arrow,
    Avro,
    JsonLines,
    /// With any delimiter.
    Csv,
}

impl Format {
    /// The format that has this name or extension.
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "parquet" | "pq" => Self::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Self::Arrow,
            "avro" => Self::Avro,
            "jsonl" | "ndjson" | "json" => Self::JsonLines,
            "csv" | "tsv" => Self::Csv,
            _ => return None,
        })
    }
}

/// What is `None` is worked out from each file.
#[derive(Debug, Clone, Default)]
pub(crate) struct ReadOptions {
    pub(super) format: Option<Format>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) delimiter: Option<u8>,
    pub(super) decimal_comma: Option<bool>,
    /// The lines above the header.
    pub(super) skip: Option<usize>,
    /// The columns of a file that has no header.
    pub(super) columns: Option<Vec<String>>,
    /// Text that is NULL even in a STRING column.
    pub(super) null: Option<String>,
}

impl ReadOptions {
    pub const KEYS: [&str; 7] =
        ["format", "encoding", "delimiter", "decimal", "skip", "columns", "null"];

    /// Takes the option if `key` is one of [`Self::KEYS`], and says whether it was.
    pub fn set(&mut self, key: &str, value: &str) -> Result<bool> {
        let wrong = |choices: &str| Error::Invalid(format!("{key}={value}: give {choices}"));
        match key.to_ascii_lowercase().as_str() {
            "format" => {
                let choices = || wrong("parquet, arrow, avro, jsonl, csv or tsv");
                self.format = Some(Format::named(value).ok_or_else(choices)?);
                self.delimiter =
                    self.delimiter.or(value.eq_ignore_ascii_case("tsv").then_some(b'\t'));
            }
            "encoding" => {
                let encoding = Encoding::for_label_no_replacement(value.as_bytes());
                let choices = || wrong("an encoding such as utf-8, utf-16le or windows-1252");
                self.encoding = Some(encoding.ok_or_else(choices)?);
            }
            "delimiter" => {
                self.delimiter = Some(match value.as_bytes() {
                    b"tab" | b"\\t" => b'\t',
                    &[byte] if !b"\"\r\n".contains(&byte) => byte,
                    _ => return Err(wrong("one ASCII character, or tab")),
                });
            }
            "decimal" => {
                self.decimal_comma = Some(match value {
                    "comma" | "," => true,
                    "point" | "." => false,
                    _ => return Err(wrong("comma or point")),
                });
            }
            "skip" => self.skip = Some(value.parse().map_err(|_| wrong("a number of lines"))?),
            "columns" => self.columns = Some(value.split(',').map(|n| n.trim().into()).collect()),
            "null" => self.null = Some(value.into()),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

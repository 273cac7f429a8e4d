//! The output formats, their names, and the writer of each.

use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;

use super::ipc::IpcWriter;
use super::lines::Compression;
use super::parquet::ParquetWriter;
use super::table::TableWriter;
use super::text::{Dialect, TextWriter};
use super::{Outlet, Sink};
use crate::dataflow::Workers;
use crate::dataflow::snapshot::{Loader, Saver};
use crate::error::{Error, Result};

/// How a result's rows are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// `.parquet`
    Parquet,
    /// `.arrow`: an Arrow IPC file.
    Arrow,
    /// `.arrows`: an Arrow IPC stream.
    ArrowStream,
    /// `.jsonl`: a JSON object on each line.
    JsonLines,
    /// `.csv`
    Csv,
    /// `.tsv`
    Tsv,
    /// Aligned columns, for people to read.
    Table {
        /// Rows beyond this many are only counted.
        max_rows: Option<usize>,
    },
}

/// Each format's first name is the one that rowtime gives its own files.
const NAMES: [(&str, Format); 13] = [
    ("parquet", Format::Parquet),
    ("pq", Format::Parquet),
    ("arrow", Format::Arrow),
    ("feather", Format::Arrow),
    ("ipc", Format::Arrow),
    ("arrows", Format::ArrowStream),
    ("jsonl", Format::JsonLines),
    ("ndjson", Format::JsonLines),
    ("json", Format::JsonLines),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("txt", Format::Table { max_rows: None }),
    ("table", Format::Table { max_rows: None }),
];

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        known.map(|(_, format)| *format).ok_or_else(|| {
            Error::Invalid(
                "the formats are parquet, arrow, arrows, jsonl, csv, tsv and table".into(),
            )
        })
    }
}

impl Format {
    /// Whether the format is text, rather than bytes that would garble a terminal.
    pub fn is_text(self) -> bool {
        !matches!(self, Self::Parquet | Self::Arrow | Self::ArrowStream)
    }
}

/// What a file's name says of it, as `a.csv.gz` says CSV and gzip.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FileType {
    format: Format,
    compression: Compression,
}

impl FileType {
    /// Such as `csv.gz`.
    pub fn extension(self) -> String {
        let format = NAMES.iter().find(|(_, format)| *format == self.format);
        let compression = match self.compression {
            Compression::None => "",
            Compression::Gzip => ".gz",
            Compression::Zstd => ".zst",
        };
        format!("{}{compression}", format.map_or("txt", |(name, _)| name))
    }

    /// `fallback` is the format where the name gives none.
    pub fn of(path: &Path, fallback: Option<Format>) -> Result<Self> {
        let extension = |path: &Path| Some(path.extension()?.to_str()?.to_ascii_lowercase());
        let compression = Compression::named(&extension(path).unwrap_or_default());
        let inner =
            if compression == Compression::None { path.into() } else { path.with_extension("") };
        let named = extension(&inner).and_then(|extension| extension.parse().ok());
        let path = path.display();
        let format = named.or(fallback).ok_or_else(|| {
            Error::Invalid(format!(
                "the name {path} does not say which format to write; end it in .parquet, .arrow, \
                 .arrows, .jsonl, .csv or .tsv, or give --format"
            ))
        })?;
        let compressible = matches!(format, Format::JsonLines | Format::Csv | Format::Tsv);
        if compression != Compression::None && !compressible {
            return Err(Error::Invalid(format!(
                "cannot write {path}: only .jsonl, .csv and .tsv files take .gz or .zst"
            )));
        }
        Ok(Self { format, compression })
    }

    pub fn open(
        self,
        outlet: Outlet,
        schema: SchemaRef,
        workers: &Workers,
    ) -> Result<Box<dyn Sink>> {
        let dialect = match self.format {
            Format::Parquet => {
                return Ok(Box::new(ParquetWriter::try_new(outlet, schema, workers.clone())?));
            }
            Format::Arrow => return Ok(Box::new(IpcWriter::file(outlet, schema)?)),
            Format::ArrowStream => return Ok(Box::new(IpcWriter::stream(outlet, schema)?)),
            Format::Table { max_rows } => {
                return Ok(Box::new(TableWriter::new(outlet, &schema, max_rows)));
            }
            Format::JsonLines => Dialect::Json,
            Format::Csv => Dialect::Separated(b','),
            Format::Tsv => Dialect::Separated(b'\t'),
        };
        Ok(Box::new(TextWriter::try_new(outlet, schema, dialect, self.compression, workers)?))
    }
}

impl Sink for ParquetWriter<Outlet> {
    fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        ParquetWriter::write(self, columns)
    }

    fn save(&mut self, saver: Saver) -> Result<()> {
        ParquetWriter::save(self, saver)
    }

    fn restore(&mut self, loader: Loader) -> Result<()> {
        ParquetWriter::restore(self, loader)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(ParquetWriter::finish(*self)?.flush()?)
    }
}

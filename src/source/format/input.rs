//! A file's bytes once they are decompressed, and the format that they are in.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::error::ArrowError;
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use parquet::errors::ParquetError;

use super::Format;
use crate::error::{Error, Result};
use crate::source::location::{Content, Entry, Seekable};
use crate::source::parquet::guarded;

pub(super) type ByteReader = Box<dyn Read + Send>;

const MAGIC_BYTES: u64 = 8;

/// Files that hold tables but that rowtime cannot read, by their first bytes.
const FOREIGN: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "a zip archive or a spreadsheet: unpack it, or save it as CSV"),
    (b"\xD0\xCF\x11\xE0", "a spreadsheet: save it as CSV"),
    (b"BZh91AY", "compressed with bzip2: decompress it, or use gzip or zstd"),
    (b"\xFD7zXZ", "compressed with xz: decompress it, or use gzip or zstd"),
    (b"\x82SNAPPY", "compressed with Snappy: decompress it, or use gzip or zstd"),
    (b"\x04\x22\x4D\x18", "compressed with LZ4: decompress it, or use gzip or zstd"),
];

#[derive(Clone)]
pub(super) struct Input {
    pub name: Arc<str>,
    content: Content,
    compression: Option<Compression>,
    /// How far the latest [`Self::read`] has come, in stored bytes.
    position: Arc<AtomicU64>,
}

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
}

impl Input {
    pub fn open(entry: &Entry) -> Result<Self> {
        let content = entry.content().map_err(|error| cannot_read(&entry.name, error))?;
        let (name, position) = (entry.name.as_str().into(), Arc::default());
        let mut input = Self { name, content, compression: None, position };
        input.compression = match input.magic()?[..] {
            [0x1F, 0x8B, ..] => Some(Compression::Gzip),
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => {
                Some(Compression::Zstd)
            }
            _ => None,
        };
        Ok(input)
    }

    /// The first few bytes.
    pub fn magic(&self) -> Result<Vec<u8>> {
        let mut magic = Vec::new();
        self.peek()?.take(MAGIC_BYTES).read_to_end(&mut magic).map_err(|e| self.failed(e))?;
        Ok(magic)
    }

    /// The format that the first bytes prove, or else the one that the name suggests.
    pub fn format(&self) -> Result<Option<Format>> {
        let magic = self.magic()?;
        if let Some((_, what)) = FOREIGN.iter().find(|(start, _)| magic.starts_with(start)) {
            return Err(Error::Invalid(format!("{} is {what}", self.name)));
        }
        Ok(match magic[..] {
            [b'P', b'A', b'R', b'1', ..0x20, ..] => Some(Format::Parquet),
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0] | [0xFF, 0xFF, 0xFF, 0xFF, ..] => {
                Some(Format::Arrow)
            }
            [b'O', b'b', b'j', 1, ..] => Some(Format::Avro),
            _ => {
                let extensions = self.name.rsplit('.');
                extensions.take(1 + usize::from(self.compression.is_some())).find_map(Format::named)
            }
        })
    }

    /// The bytes from the start. A pipe can give them only once.
    pub fn read(&self) -> Result<ByteReader> {
        self.decompress(self.content.read().map(|stored| Box::new(self.counted(stored)) as _))
    }

    /// The same, for a look at the start.
    pub fn peek(&self) -> Result<ByteReader> {
        self.decompress(self.content.peek())
    }

    /// For a format that ends with its index. What cannot be read by position is held in memory.
    pub fn by_position(&self) -> Result<Seekable> {
        if let (None, Content::Seekable(stored)) = (self.compression, &self.content) {
            return Ok(stored.clone());
        }
        let mut bytes = Vec::new();
        self.peek()?.read_to_end(&mut bytes).map_err(|error| self.failed(error))?;
        Ok(Seekable::Held(Bytes::from(bytes)))
    }

    /// Makes what is read from `stored` count towards [`Self::position`].
    pub fn counted<R>(&self, stored: R) -> Counted<R> {
        self.position.store(0, Ordering::Relaxed);
        Counted { inner: stored, position: self.position.clone() }
    }

    pub fn position(&self) -> u64 {
        self.position.load(Ordering::Relaxed)
    }

    pub fn failed(&self, cause: io::Error) -> Error {
        cannot_read(&self.name, cause)
    }

    /// Runs one of Arrow's readers of `format`, which may fail or panic on a damaged file.
    pub fn decoding<T>(
        &self,
        format: &str,
        decode: impl FnOnce() -> Result<T, ArrowError>,
    ) -> Result<T> {
        let external = |error| ParquetError::External(Box::new(error));
        guarded(|| decode().map_err(external)).map_err(|cause| {
            let name = &self.name;
            Error::Failed(format!(
                "cannot read {name}: it is truncated, damaged or not {format} ({cause})"
            ))
        })
    }

    fn decompress(&self, stored: io::Result<ByteReader>) -> Result<ByteReader> {
        let open = || -> io::Result<ByteReader> {
            Ok(match self.compression {
                None => stored?,
                Some(Compression::Gzip) => Box::new(MultiGzDecoder::new(stored?)),
                Some(Compression::Zstd) => Box::new(zstd::Decoder::with_buffer(
                    BufReader::with_capacity(1 << 16, stored?),
                )?),
            })
        };
        open().map_err(|error| self.failed(error))
    }
}

fn cannot_read(name: &str, cause: io::Error) -> Error {
    Error::Failed(match cause.kind() {
        io::ErrorKind::UnexpectedEof => format!("cannot read {name}: it is truncated"),
        _ => format!("cannot read {name}: {cause}"),
    })
}

pub(super) struct Counted<R> {
    inner: R,
    position: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(out)?;
        self.position.fetch_add(len as u64, Ordering::Relaxed);
        Ok(len)
    }
}

impl<R: Seek> Seek for Counted<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }
}

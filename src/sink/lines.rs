//! Text that is made and compressed on the workers, and written in order.

use std::collections::VecDeque;
use std::io::Write;

use flate2::write::GzEncoder;

use super::Outlet;
use crate::dataflow::{Promise, Workers, take_due};
use crate::error::Result;

/// Rows wait until this many can be made into text together.
pub(super) const CHUNK_ROWS: usize = 4096;

/// Each chunk is a gzip member or a zstd frame of its own, which both formats allow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    pub fn named(extension: &str) -> Self {
        match extension {
            "gz" | "gzip" => Self::Gzip,
            "zst" | "zstd" => Self::Zstd,
            _ => Self::None,
        }
    }

    fn apply(self, text: Vec<u8>) -> Result<Vec<u8>> {
        Ok(match self {
            Self::None => text,
            Self::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(&text)?;
                encoder.finish()?
            }
            Self::Zstd => zstd::bulk::compress(&text, zstd::DEFAULT_COMPRESSION_LEVEL)?,
        })
    }
}

pub(super) struct Lines {
    outlet: Outlet,
    compression: Compression,
    workers: Workers,
    chunks: VecDeque<Promise<Result<Vec<u8>>>>,
}

impl Lines {
    pub fn new(outlet: Outlet, compression: Compression, workers: &Workers) -> Self {
        Self { outlet, compression, workers: workers.clone(), chunks: VecDeque::new() }
    }

    pub fn push(&mut self, make: impl FnOnce() -> Result<Vec<u8>> + Send + 'static) -> Result<()> {
        let compression = self.compression;
        self.chunks.push_back(self.workers.spawn(move || compression.apply(make()?)));
        self.write_until(2 * (self.workers.threads() - 1))
    }

    /// Writes every chunk and then `last`, which is made on this thread, so that a short output
    /// starts no other.
    pub fn flush(&mut self, last: Vec<u8>) -> Result<()> {
        self.write_until(0)?;
        // A compressed file needs one chunk, even if that is empty.
        if !last.is_empty() || self.outlet.is_empty() {
            self.outlet.write_all(&self.compression.apply(last)?)?;
        }
        Ok(self.outlet.flush()?)
    }

    /// Writes the chunks that are ready, and waits for more until at most `keep` are left.
    fn write_until(&mut self, keep: usize) -> Result<()> {
        while let Some(chunk) = take_due(&mut self.chunks, keep) {
            self.outlet.write_all(&chunk?)?;
        }
        Ok(())
    }
}

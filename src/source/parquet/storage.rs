//! A file's bytes, read by position so that threads never share an offset.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

/// A file up to this size is read in one call, and holds no descriptor afterwards.
const SMALL_FILE_BYTES: u64 = 64 << 10;

/// Enough for a page header with its statistics, and for the end of a footer.
const HEADER_BYTES: u64 = 1 << 10;

#[derive(Clone)]
pub(super) struct Storage {
    len: u64,
    fetch: Arc<dyn Fn(u64, usize) -> Result<Bytes> + Send + Sync>,
}

/// Reads on from a position, a little at a time.
pub(super) struct Cursor {
    storage: Storage,
    next: u64,
    held: Bytes,
}

impl Storage {
    pub fn of_reader(reader: impl ChunkReader + 'static) -> Self {
        Self { len: reader.len(), fetch: Arc::new(move |start, len| reader.get_bytes(start, len)) }
    }

    pub fn of_file(mut file: File) -> io::Result<Self> {
        let len = file.metadata()?.len();
        // A pipe's length is 0, so it too is read whole.
        if len <= SMALL_FILE_BYTES {
            let mut bytes = Vec::with_capacity(len as usize);
            file.read_to_end(&mut bytes)?;
            return Ok(Self::of_reader(Bytes::from(bytes)));
        }
        #[cfg(not(unix))]
        let file = parking_lot::Mutex::new(file);
        let fetch = move |start, len| {
            let mut bytes = vec![0; len];
            read_at(&file, start, &mut bytes)?;
            Ok(bytes.into())
        };
        Ok(Self { len, fetch: Arc::new(fetch) })
    }
}

#[cfg(unix)]
fn read_at(file: &File, start: u64, bytes: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, start)
}

#[cfg(not(unix))]
fn read_at(file: &parking_lot::Mutex<File>, start: u64, bytes: &mut [u8]) -> io::Result<()> {
    let mut file = file.lock();
    io::Seek::seek(&mut *file, io::SeekFrom::Start(start))?;
    file.read_exact(bytes)
}

impl Length for Storage {
    fn len(&self) -> u64 {
        self.len
    }
}

impl ChunkReader for Storage {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor> {
        Ok(Cursor { storage: self.clone(), next: start, held: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        if start.saturating_add(len as u64) > self.len {
            return Err(ParquetError::EOF("it refers to bytes past its end".into()));
        }
        (self.fetch)(start, len)
    }
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.held.is_empty() && self.next < self.storage.len {
            let len = HEADER_BYTES.max(out.len() as u64).min(self.storage.len - self.next);
            self.held = self.storage.get_bytes(self.next, len as usize)?;
            self.next += len;
        }
        (&mut self.held).reader().read(out)
    }
}

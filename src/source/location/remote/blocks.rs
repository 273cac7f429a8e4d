//! A remote object read by position, in blocks that are fetched ahead.
//!
//! Every reader moves forwards: a text file's through the object, and a Parquet column's through its
//! own stretch. So entering a block asks for the next ones, and passing its end forgets it.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use indexmap::IndexMap;
use parking_lot::Mutex;
use parquet::file::reader::{ChunkReader, Length};

use super::Object;

pub(super) const BLOCK_BYTES: u64 = 1 << 20;

/// The most blocks that are asked for beyond the one being read.
const MAX_AHEAD: u64 = 4;

/// The most blocks that one open object holds.
const MAX_HELD: usize = 64;

type Block = LazyLock<io::Result<Bytes>, Box<dyn FnOnce() -> io::Result<Bytes> + Send>>;

#[derive(Clone)]
pub(crate) struct Blocks {
    object: Object,
    /// By number, oldest first.
    held: Arc<Mutex<IndexMap<u64, Arc<Block>>>>,
}

pub(crate) struct Cursor {
    blocks: Blocks,
    position: u64,
}

impl Blocks {
    pub(super) fn new(object: Object) -> Self {
        Self { object, held: Arc::default() }
    }

    pub fn cursor(&self, position: u64) -> Cursor {
        Cursor { blocks: self.clone(), position }
    }

    /// Up to `len` bytes from `start`, but no further than the end of their block.
    fn piece(&self, start: u64, len: usize) -> io::Result<Bytes> {
        if start >= self.len() {
            return Ok(Bytes::new());
        }
        let (number, offset) = (start / BLOCK_BYTES, (start % BLOCK_BYTES) as usize);
        let block = if number == 0 { self.object.head.clone() } else { self.block(number)? };
        let end = block.len().min(offset + len);
        if end == BLOCK_BYTES as usize {
            let blocks = self.len().div_ceil(BLOCK_BYTES);
            (number + 1..blocks.min(number + 1 + MAX_AHEAD))
                .for_each(|next| drop(self.ask_for(next)));
            // The block itself stays for now: a look at a page's header reads past where it ends.
            self.held.lock().shift_remove(&number.saturating_sub(1));
        }
        Ok(block.slice(offset.min(end)..end))
    }

    fn block(&self, number: u64) -> io::Result<Bytes> {
        match &**self.ask_for(number) {
            Ok(bytes) => Ok(bytes.clone()),
            Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
        }
    }

    fn ask_for(&self, number: u64) -> Arc<Block> {
        let mut held = self.held.lock();
        if held.len() >= MAX_HELD && !held.contains_key(&number) {
            held.shift_remove_index(0);
        }
        let start = || {
            let request = self.object.fetch(number);
            Arc::new(Block::new(Box::new(|| request.wait())))
        };
        held.entry(number).or_insert_with(start).clone()
    }
}

impl Length for Blocks {
    fn len(&self) -> u64 {
        self.object.meta.size
    }
}

impl ChunkReader for Blocks {
    type T = Cursor;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Cursor> {
        Ok(self.cursor(start))
    }

    fn get_bytes(&self, start: u64, len: usize) -> parquet::errors::Result<Bytes> {
        let mut bytes = vec![0; len];
        self.cursor(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let piece = self.blocks.piece(self.position, out.len())?;
        out[..piece.len()].copy_from_slice(&piece);
        self.position += piece.len() as u64;
        Ok(piece.len())
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.blocks.len().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

//! A file's bytes, wherever they are.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::{Buf, Bytes};

use super::{Entry, Origin, Pipe};

/// A file up to this size is fetched in one call, and holds no descriptor afterwards.
const SMALL_FILE_BYTES: u64 = 256 << 10;

#[derive(Clone)]
pub(crate) enum Content {
    Held(Bytes),
    File(PathBuf),
    Pipe(Arc<Pipe>),
}

impl Entry {
    pub fn content(&self) -> io::Result<Content> {
        let is_small = self.len.is_some_and(|len| len <= SMALL_FILE_BYTES);
        Ok(match &self.origin {
            Origin::Local(path) if is_small => Content::Held(std::fs::read(path)?.into()),
            Origin::Local(path) => Content::File(path.clone()),
            Origin::Pipe(pipe) => Content::Pipe(pipe.clone()),
        })
    }
}

impl Content {
    /// The bytes from the start. A pipe can give them only once.
    pub fn read(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Held(bytes) => Box::new(bytes.clone().reader()),
            Self::File(path) => Box::new(File::open(path)?),
            Self::Pipe(pipe) => pipe.read()?,
        })
    }

    /// The same, for a look at the start. A pipe keeps what is read in memory.
    pub fn peek(&self) -> io::Result<Box<dyn Read + Send>> {
        match self {
            Self::Pipe(pipe) => Ok(pipe.clone().peek()),
            _ => self.read(),
        }
    }
}

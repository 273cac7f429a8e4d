//! A file's bytes, wherever they are.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

#[cfg(feature = "cloud")]
use super::remote::Object;
use super::{Entry, Origin, Pipe};

/// A file up to this size is read in one call, and holds no descriptor afterwards.
const SMALL_FILE_BYTES: u64 = 256 << 10;

#[derive(Clone)]
pub(crate) enum Content {
    Seekable(Seekable),
    Pipe(Arc<Pipe>),
    /// On a server that gives only whole files.
    #[cfg(feature = "cloud")]
    Download(Object),
}

/// Bytes that can be read from any position.
#[derive(Clone)]
pub(crate) enum Seekable {
    Held(Bytes),
    File(PathBuf),
    #[cfg(feature = "cloud")]
    Remote(Object),
}

pub(crate) trait ReadSeek: Read + Seek + Send {}

impl<T: Read + Seek + Send> ReadSeek for T {}

impl Entry {
    pub fn content(&self) -> io::Result<Content> {
        let is_small = self.len.is_some_and(|len| len <= SMALL_FILE_BYTES);
        Ok(Content::Seekable(match &self.origin {
            Origin::Local(path) if is_small => Seekable::Held(std::fs::read(path)?.into()),
            Origin::Local(path) => Seekable::File(path.clone()),
            Origin::Pipe(pipe) => return Ok(Content::Pipe(pipe.clone())),
            #[cfg(feature = "cloud")]
            Origin::Remote(object) => return object.content(),
        }))
    }
}

impl Content {
    /// The bytes from the start. A pipe can give them only once.
    pub fn read(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Seekable(stored) => stored.open()?,
            Self::Pipe(pipe) => pipe.read()?,
            #[cfg(feature = "cloud")]
            Self::Download(object) => Box::new(object.download()?),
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

impl Seekable {
    pub fn open(&self) -> io::Result<Box<dyn ReadSeek>> {
        Ok(match self {
            Self::Held(bytes) => Box::new(Cursor::new(bytes.clone())),
            Self::File(path) => Box::new(File::open(path)?),
            #[cfg(feature = "cloud")]
            Self::Remote(object) => Box::new(object.blocks().cursor(0)),
        })
    }
}

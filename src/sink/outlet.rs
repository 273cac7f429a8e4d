//! Where an output's bytes go: a staged file, a device or pipe, or standard output.

use std::fmt;
use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Take, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Staging;
use crate::checkpoint::Draft;
use crate::error::{Error, Result};

const BUFFER_BYTES: usize = 1 << 16;

/// What an output's location turns out to be.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Place {
    Stdout,
    /// Such as `/dev/null` or a FIFO: written as the run goes, since it cannot be replaced.
    Device(PathBuf),
    /// A file or folder, which may not exist yet.
    Stored {
        /// As the user wrote it.
        path: PathBuf,
        /// Absolute, and with no links, so that a link is written through and not replaced.
        real: PathBuf,
    },
}

impl Place {
    pub fn of(path: &Path) -> Result<Self> {
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            return Ok(Self::Stdout);
        }
        if let Some((scheme, _)) = path.to_string_lossy().split_once("://") {
            return Err(Error::Invalid(format!(
                "cannot write to {scheme}:// locations; write a local file and copy it there"
            )));
        }
        let is_descriptor = path.starts_with("/dev/fd") || path == Path::new("/dev/stderr");
        if is_descriptor || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Ok(Self::Device(path.into()));
        }
        let real = path.canonicalize().or_else(|missing| {
            let absolute = std::path::absolute(path)?;
            let (folder, name) = absolute.parent().zip(absolute.file_name()).ok_or(missing)?;
            io::Result::Ok(folder.canonicalize()?.join(name))
        });
        match real {
            Ok(real) => Ok(Self::Stored { path: path.into(), real }),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::Invalid(format!(
                "cannot write {}: its folder does not exist",
                path.display()
            ))),
            Err(error) => Err(cannot_write(path.display(), &error).into()),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Stdout => Path::new("-"),
            Self::Device(path) | Self::Stored { path, .. } => path,
        }
    }

    pub fn open(&self, staging: &Staging) -> Result<Outlet> {
        let opened: io::Result<Box<dyn Write + Send>> = match self {
            Self::Stdout => Ok(Box::new(io::stdout())),
            Self::Device(path) => {
                OpenOptions::new().append(true).open(path).map(|file| Box::new(file) as _)
            }
            Self::Stored { real, .. } if real.is_dir() => {
                return Err(Error::Invalid(format!(
                    "{self} is a folder; name a file, or give --partition-by to write a folder"
                )));
            }
            Self::Stored { real, .. } => staging.file(real).map(|file| Box::new(file) as _),
        };
        Ok(Outlet::new(opened.map_err(|error| cannot_write(self, &error))?, self.to_string()))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdout => f.write_str("standard output"),
            Self::Device(path) | Self::Stored { path, .. } => path.display().fmt(f),
        }
    }
}

/// A buffered writer whose errors name the output. When a pipe's reader leaves, as `head` does,
/// that is no error: the rest is discarded, and the [`Hangup`] says so.
pub(crate) struct Outlet {
    writer: BufWriter<Box<dyn Write + Send>>,
    name: String,
    hangup: Hangup,
    /// If `writer` writes a draft: that, and who else is given its bytes.
    drafted: Option<(Draft, Option<Box<Outlet>>)>,
    is_empty: bool,
}

/// Whether an outlet's reader has left.
#[derive(Debug, Clone, Default)]
pub(crate) struct Hangup(Arc<AtomicBool>);

impl Hangup {
    pub fn happened(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Outlet {
    fn new(writer: Box<dyn Write + Send>, name: String) -> Self {
        let writer = BufWriter::with_capacity(BUFFER_BYTES, writer);
        Self { writer, name, hangup: Hangup::default(), drafted: None, is_empty: true }
    }

    pub(super) fn file(file: File, name: String) -> Self {
        Self::new(Box::new(file), name)
    }

    /// Continues `draft`. What is new goes to `echo` too.
    pub(super) fn drafted(draft: Draft, echo: Option<Self>) -> Self {
        Self {
            is_empty: draft.is_empty(),
            drafted: Some((draft.clone(), echo.map(Box::new))),
            ..Self::new(Box::new(draft.clone()), draft.path().display().to_string())
        }
    }

    pub fn hangup(&self) -> Hangup {
        match &self.drafted {
            Some((_, Some(echo))) => echo.hangup(),
            _ => self.hangup.clone(),
        }
    }

    /// Whether nothing has been written, by this run or by one that it continues.
    pub(super) fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// What a draft holds.
    pub(super) fn written(&self) -> io::Result<Take<File>> {
        self.drafted.as_ref().ok_or(ErrorKind::Unsupported)?.0.read()
    }

    fn attempt(&mut self, action: impl Fn(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        if let Some((draft, Some(echo))) = &mut self.drafted
            && !draft.is_replaying()
        {
            action(echo)?;
        }
        if self.hangup.happened() {
            return Ok(());
        }
        action(&mut self.writer).or_else(|error| {
            if error.kind() != ErrorKind::BrokenPipe {
                return Err(cannot_write(&self.name, &error));
            }
            self.hangup.0.store(true, Ordering::Relaxed);
            Ok(())
        })
    }
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_empty &= bytes.is_empty();
        self.attempt(|writer| writer.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(|writer| writer.flush())
    }
}

pub(super) fn cannot_write(name: impl fmt::Display, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {name}: {error}"))
}

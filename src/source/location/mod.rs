//! A location (a file, folder, glob, URL or `-`) as a list of files, and each file's bytes.

mod content;
mod local;
mod names;
mod pipe;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result};
pub(crate) use content::Content;
pub(crate) use names::natural_order;
use pipe::Pipe;

/// One of a location's files, not yet opened.
#[derive(Clone)]
pub(crate) struct Entry {
    /// Its path or URL, with no secret in it.
    pub name: String,
    /// Its size in bytes, unless it is a pipe.
    pub len: Option<u64>,
    /// The `key=value` folders in its path, outermost first.
    pub partition: Vec<(String, Option<String>)>,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Local(PathBuf),
    Pipe(Arc<Pipe>),
}

impl Entry {
    /// Where it is, if it is a local file.
    pub fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::Local(path) => Some(path),
            _ => None,
        }
    }

    /// The last part of its name.
    pub fn file_name(&self) -> &str {
        self.name.rsplit(['/', std::path::MAIN_SEPARATOR]).next().unwrap_or_default()
    }
}

/// The files of `location` in natural name order, of which there is at least one.
///
/// Hidden files, and the markers that writers leave beside their data, are left out.
pub(crate) fn list(location: &str) -> Result<Vec<Entry>> {
    let mut entries = local::list(location)?;
    if entries.is_empty() {
        return Err(Error::Invalid(format!("there are no data files in {location}")));
    }
    entries.sort_by(|a, b| natural_order(&a.name, &b.name));
    Ok(entries)
}

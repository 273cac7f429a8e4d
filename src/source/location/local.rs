//! Lists local files, folders and globs.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::names::{GLOB, WILDCARDS, is_asked_for, is_hidden, partition_values, refuse_table};
use super::{Entry, Origin, Pipe};
use crate::error::{Error, Result};

pub(super) fn list(location: &str) -> Result<Vec<Entry>> {
    if location == "-" {
        return Ok(vec![piped("standard input", Pipe::at(None))]);
    }
    let path = Path::new(location);
    let mut entries = Vec::new();
    match path.metadata() {
        Ok(found) if found.is_file() || found.is_dir() => walk(path, &mut entries)?,
        Ok(_) => entries.push(piped(location, Pipe::at(Some(path)))),
        Err(_) if location.contains(WILDCARDS) => {
            for path in matches(location)? {
                walk(&path, &mut entries)?;
            }
            // `**` matches both a folder and the files in it.
            entries.sort_by(|a, b| a.name.cmp(&b.name));
            entries.dedup_by(|a, b| a.name == b.name);
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Err(Error::Invalid(format!("{location} does not exist")));
        }
        Err(error) => return Err(cannot_list(path, error)),
    }
    Ok(entries)
}

fn piped(name: &str, pipe: std::sync::Arc<Pipe>) -> Entry {
    Entry { name: name.into(), len: None, partition: Vec::new(), origin: Origin::Pipe(pipe) }
}

/// The paths that `pattern` matches, without those where a wildcard matched a hidden name.
fn matches(pattern: &str) -> Result<Vec<PathBuf>> {
    let paths = glob::glob_with(pattern, GLOB)
        .map_err(|error| Error::Invalid(format!("{pattern} is not a valid glob: {}", error.msg)))?;
    let is_wanted = |path: &PathBuf| {
        let mut names = path.iter().map(|name| name.to_string_lossy());
        names.all(|name| !is_hidden(&name) || is_asked_for(&name, pattern))
    };
    let paths = paths.map(|path| {
        path.map_err(|error| cannot_list(error.path(), io::Error::from(error.error().kind())))
    });
    Ok(paths.collect::<Result<Vec<_>>>()?.into_iter().filter(is_wanted).collect())
}

/// Adds `root` if it is a file, and otherwise every file beneath it.
fn walk(root: &Path, entries: &mut Vec<Entry>) -> Result<()> {
    let failed = |error: walkdir::Error| {
        let path = error.path().unwrap_or(root).to_owned();
        cannot_list(&path, io::Error::from(error))
    };
    let mut walk = WalkDir::new(root).follow_links(true).into_iter();
    while let Some(found) = walk.next() {
        let is_skipped = |path: &Path| {
            path != root && path.file_name().is_some_and(|name| is_hidden(&name.to_string_lossy()))
        };
        let found = match found {
            // Such as the dangling link that an editor makes as a lock.
            Err(error) if error.path().is_some_and(is_skipped) => continue,
            found => found.map_err(failed)?,
        };
        if found.depth() > 0 {
            refuse_table(&found.file_name().to_string_lossy(), &root.to_string_lossy())?;
        }
        if is_skipped(found.path()) {
            if found.file_type().is_dir() {
                walk.skip_current_dir();
            }
        } else if found.file_type().is_file() {
            let name = found.path().display().to_string();
            entries.push(Entry {
                len: Some(found.metadata().map_err(failed)?.len()),
                partition: partition_values(&name),
                name,
                origin: Origin::Local(found.into_path()),
            });
        }
    }
    Ok(())
}

fn cannot_list(path: &Path, error: io::Error) -> Error {
    Error::Failed(format!("cannot read {}: {error}", path.display()))
}

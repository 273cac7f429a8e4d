//! Outputs appear whole or not at all.
//!
//! Each is written under a hidden name beside its target. When all have finished they are renamed
//! together; until then, earlier outputs are untouched. Creating, committing and discarding share
//! one lock, so a signal's thread may discard at any moment.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::outlet::cannot_write;
use crate::error::{Error, Result};

/// The unfinished outputs of a run. Clones share them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Staging(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    entries: Vec<Entry>,
    discarded: bool,
}

#[derive(Debug)]
struct Entry {
    hidden: PathBuf,
    target: PathBuf,
}

impl Staging {
    /// A file that will become `target`, with the permissions of the one that it replaces.
    pub(super) fn file(&self, target: &Path) -> io::Result<File> {
        let earlier = target.metadata().ok().map(|earlier| earlier.permissions());
        if earlier.as_ref().is_some_and(|earlier| earlier.readonly()) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
        }
        let file = self.stage(target, |hidden| File::create_new(hidden))?;
        earlier.map_or(Ok(()), |earlier| file.set_permissions(earlier))?;
        Ok(file)
    }

    /// A folder that will take the place of `target`.
    pub(super) fn folder(&self, target: &Path) -> io::Result<PathBuf> {
        self.stage(target, |hidden| fs::create_dir(hidden).map(|()| hidden.into()))
    }

    /// A file at any depth inside a staged folder.
    pub(super) fn part(&self, path: &Path) -> io::Result<File> {
        self.unless_discarded(|_| {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::create_new(path)
        })
    }

    /// Puts every output in its place.
    pub fn commit(&self) -> Result<()> {
        let mut state = self.0.lock();
        if state.discarded {
            return Err(Error::Cancelled);
        }
        while let Some(entry) = state.entries.last() {
            entry.commit().map_err(|error| cannot_write(entry.target.display(), &error))?;
            state.entries.pop();
        }
        Ok(())
    }

    /// Removes whatever is not committed, and allows nothing more.
    pub fn discard(&self) {
        let mut state = self.0.lock();
        state.discarded = true;
        for Entry { hidden, .. } in state.entries.drain(..) {
            // The run has failed already, and that error is the one to show.
            fs::remove_file(&hidden).or_else(|_| fs::remove_dir_all(&hidden)).ok();
        }
    }

    pub fn is_discarded(&self) -> bool {
        self.0.lock().discarded
    }

    fn stage<T>(
        &self,
        target: &Path,
        create: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        self.unless_discarded(|state| {
            let hidden = hidden_beside(target);
            let created = create(&hidden)?;
            state.entries.push(Entry { hidden, target: target.into() });
            Ok(created)
        })
    }

    fn unless_discarded<T>(
        &self,
        action: impl FnOnce(&mut State) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut state = self.0.lock();
        if state.discarded { Err(io::Error::other(Error::Cancelled)) } else { action(&mut state) }
    }
}

impl Entry {
    fn commit(&self) -> io::Result<()> {
        if !(self.hidden.is_dir() && self.target.is_dir()) {
            return fs::rename(&self.hidden, &self.target);
        }
        let earlier = hidden_beside(&self.target);
        fs::rename(&self.target, &earlier)?;
        match fs::rename(&self.hidden, &self.target) {
            Ok(()) => fs::remove_dir_all(earlier),
            Err(error) => fs::rename(earlier, &self.target).and(Err(error)),
        }
    }
}

/// The name is short whatever the target's, and readers of a folder skip it for its leading dot.
fn hidden_beside(target: &Path) -> PathBuf {
    target.with_file_name(format!(".rowtime-{:016x}.tmp", rand::random::<u64>()))
}

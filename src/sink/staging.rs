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
use twox_hash::XxHash64;

use super::outlet::cannot_write;
use crate::error::{Error, Result};

/// The unfinished outputs of a run. Clones share them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Staging(Arc<Mutex<State>>);

/// Removes whatever has not been committed by then.
pub(crate) struct DiscardOnDrop(pub Staging);

impl Drop for DiscardOnDrop {
    fn drop(&mut self) {
        self.0.discard();
    }
}

#[derive(Debug, Default)]
struct State {
    entries: Vec<Entry>,
    discarded: bool,
    /// See [`Staging::belong_to`].
    owner: Option<u64>,
}

#[derive(Debug)]
struct Entry {
    hidden: PathBuf,
    target: PathBuf,
}

impl Staging {
    /// Takes the same hidden names as the last run that held the lock on this state folder, and so
    /// clears away whatever that run left when it was killed.
    pub fn belong_to(&self, state_folder: &Path) {
        self.0.lock().owner = Some(hash(0, state_folder));
    }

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

    /// Has `original` itself become `target`, with the permissions of the file that it replaces.
    pub(super) fn link(&self, original: &Path, target: &Path) -> io::Result<()> {
        if let Ok(earlier) = target.metadata() {
            fs::set_permissions(original, earlier.permissions())?;
        }
        self.stage(target, |hidden| fs::hard_link(original, hidden))
    }

    /// A folder that will take the place of `target`.
    pub(super) fn folder(&self, target: &Path) -> io::Result<PathBuf> {
        self.stage(target, |hidden| fs::create_dir(hidden).map(|()| hidden.into()))
    }

    /// A file at any depth inside a staged folder.
    pub(super) fn part<T>(
        &self,
        path: &Path,
        create: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        self.unless_discarded(|_| {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            create(path)
        })
    }

    /// Leaves `target` as it is after all.
    pub(super) fn withdraw(&self, target: &Path) {
        let mut state = self.0.lock();
        state.entries.extract_if(.., |entry| entry.target == target).for_each(Entry::remove);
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
        state.entries.drain(..).for_each(Entry::remove);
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
            let number = state.owner.map_or_else(rand::random, |owner| hash(owner, target));
            let hidden = hidden_beside(target, number);
            if state.owner.is_some() {
                let left_over = Entry { hidden: hidden.clone(), target: target.into() };
                fs::remove_dir_all(left_over.earlier()).ok();
                left_over.remove();
            }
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
    /// Where a folder that is being replaced waits to be removed.
    fn earlier(&self) -> PathBuf {
        self.hidden.with_extension("old")
    }

    /// A failure here is never the error to show, and leaves only a hidden file.
    fn remove(self) {
        fs::remove_file(&self.hidden).or_else(|_| fs::remove_dir_all(&self.hidden)).ok();
    }

    fn commit(&self) -> io::Result<()> {
        if !(self.hidden.is_dir() && self.target.is_dir()) {
            return fs::rename(&self.hidden, &self.target);
        }
        let earlier = self.earlier();
        fs::rename(&self.target, &earlier)?;
        match fs::rename(&self.hidden, &self.target) {
            Ok(()) => fs::remove_dir_all(earlier),
            Err(error) => fs::rename(earlier, &self.target).and(Err(error)),
        }
    }
}

/// The name is short whatever the target's, and readers of a folder skip it for its leading dot.
fn hidden_beside(target: &Path, number: u64) -> PathBuf {
    target.with_file_name(format!(".rowtime-{number:016x}.tmp"))
}

fn hash(seed: u64, path: &Path) -> u64 {
    XxHash64::oneshot(seed, path.as_os_str().as_encoded_bytes())
}

//! Outputs in the making. Each is encoded once, into a file that only grows.
//!
//! A checkpoint *marks* how long each draft is. Whatever follows the mark is cut off before a run
//! continues: it is either the work of a run that died, or a footer and the rows of open windows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Take, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crc32fast::Hasher;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::file::{Fault, checksum};
use super::writeback::Writeback;

/// By the draft's name, which is its path in the folder.
pub(super) type Marks = BTreeMap<String, Mark>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark {
    bytes: u64,
    crc32: u32,
    /// Whether it is finished, and leaves the folder once a checkpoint has marked it.
    #[serde(default)]
    is_sealed: bool,
}

/// Clones share the drafts.
#[derive(Clone)]
pub(crate) struct Drafts {
    folder: Arc<Path>,
    state: Arc<Mutex<State>>,
}

struct State {
    written: Marks,
    /// As of the latest checkpoint.
    marked: Marks,
    /// While writers are being restored, they write again what their drafts hold already.
    is_replaying: bool,
    writeback: Writeback,
}

/// Appends to one draft.
#[derive(Clone)]
pub(crate) struct Draft {
    drafts: Drafts,
    name: String,
    file: Arc<File>,
}

impl Drafts {
    /// Checks the drafts against a checkpoint's marks, and cuts them back to those. Then whatever
    /// is written is ignored until [`Self::end_replay`]. With no checkpoint, it removes them all.
    pub(super) fn open(folder: PathBuf, marks: Option<Marks>) -> Result<Self, Fault> {
        let (is_replaying, mut marked) = (marks.is_some(), marks.unwrap_or_default());
        marked.retain(|name, mark| !mark.is_sealed || folder.join(name).exists());
        for (name, mark) in &marked {
            let damaged = |how| Fault::Damaged(format!("{} {how}", folder.join(name).display()));
            let file = File::open(folder.join(name)).map_err(|error| match error.kind() {
                ErrorKind::NotFound => damaged("is missing"),
                _ => error.into(),
            })?;
            if file.metadata()?.len() < mark.bytes || checksum(file.take(mark.bytes))? != mark.crc32
            {
                return Err(damaged("has changed"));
            }
        }
        fs::create_dir_all(&folder)?;
        let state =
            State { written: Marks::new(), marked, is_replaying, writeback: Writeback::default() };
        let drafts = Self { folder: folder.into(), state: Arc::new(Mutex::new(state)) };
        drafts.rewind()?;
        Ok(drafts)
    }

    /// Whether writers are being restored.
    pub fn is_replaying(&self) -> bool {
        self.state.lock().is_replaying
    }

    pub fn end_replay(&self) {
        self.state.lock().is_replaying = false;
    }

    /// Continues the draft called `name`, or starts it. The name may have folders in it.
    pub fn draft(&self, name: String) -> io::Result<Draft> {
        let path = self.path(&name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::options().append(true).create(true).open(path)?;
        self.state.lock().written.entry(name.clone()).or_default();
        Ok(Draft { drafts: self.clone(), name, file: file.into() })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// The names of the drafts beneath `folder`, without that part.
    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let inside = |name: &String| Some(name.strip_prefix(folder)?.strip_prefix('/')?.into());
        self.state.lock().written.keys().filter_map(inside).collect()
    }

    /// What has been written to a draft so far.
    pub fn read(&self, name: &str) -> io::Result<Take<File>> {
        let mark = self.state.lock().written.get(name).copied().unwrap_or_default();
        Ok(File::open(self.path(name))?.take(mark.bytes))
    }

    pub fn seal(&self, name: &str) {
        self.state.lock().written.entry(name.into()).and_modify(|mark| mark.is_sealed = true);
    }

    /// Moves a sealed draft to `target`, unless an earlier run has.
    pub fn release(&self, name: &str, target: &Path) -> io::Result<()> {
        let mut state = self.state.lock();
        state.written.remove(name);
        if state.marked.remove(name).is_none() {
            return Ok(());
        }
        let (draft, folder) = (self.path(name), target.parent().unwrap_or(target));
        if fs::rename(&draft, target).is_ok() {
            return sync_folder(folder);
        }
        // It is on another file system.
        let hidden = folder.join(".rowtime-part.tmp");
        fs::copy(&draft, &hidden)?;
        File::open(&hidden)?.sync_data()?;
        fs::rename(hidden, target)?;
        sync_folder(folder).and_then(|()| fs::remove_file(draft))
    }

    /// Forgets whatever was written since the latest checkpoint.
    pub fn rewind(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        state.written = state.marked.clone();
        cut_back(&self.folder, "", &state.marked)
    }

    /// Puts all that has been written on disk, for a checkpoint with the marks that it returns.
    pub(super) fn sync(&self) -> io::Result<Marks> {
        let mut state = self.state.lock();
        state.writeback.wait()?;
        let mut folders = BTreeSet::new();
        for (name, mark) in &state.written {
            let earlier = state.marked.get(name);
            if earlier != Some(mark) {
                File::options().append(true).open(self.path(name))?.sync_data()?;
            }
            folders.extend(Path::new(name).ancestors().skip(1).filter(|_| earlier.is_none()));
        }
        folders.into_iter().try_for_each(|folder| sync_folder(&self.folder.join(folder)))?;
        Ok(state.written.clone())
    }

    /// Notes that a checkpoint with these marks is in force.
    pub(super) fn mark(&self, marks: Marks) {
        self.state.lock().marked = marks;
    }
}

impl Draft {
    /// Whether what is written now is ignored.
    pub fn is_replaying(&self) -> bool {
        self.drafts.is_replaying()
    }

    pub fn is_empty(&self) -> bool {
        self.drafts.state.lock().written.get(&self.name).is_none_or(|mark| mark.bytes == 0)
    }

    /// What has been written so far.
    pub fn read(&self) -> io::Result<Take<File>> {
        self.drafts.read(&self.name)
    }

    pub fn path(&self) -> PathBuf {
        self.drafts.path(&self.name)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut state = self.drafts.state.lock();
        if !state.is_replaying
            && let Some(mark) = state.written.get_mut(&self.name)
        {
            self.file.write_all(bytes)?;
            let mut hasher = Hasher::new_with_initial(mark.crc32);
            hasher.update(bytes);
            *mark =
                Mark { bytes: mark.bytes + bytes.len() as u64, crc32: hasher.finalize(), ..*mark };
            state.writeback.wrote(bytes.len(), &self.file)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `prefix` is the start of the names of the drafts in `folder`.
fn cut_back(folder: &Path, prefix: &str, marks: &Marks) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (name, found) = (format!("{prefix}{}", entry.file_name().display()), entry.metadata()?);
        match marks.get(&name) {
            Some(mark) if found.len() == mark.bytes => {}
            Some(mark) => File::options().write(true).open(entry.path())?.set_len(mark.bytes)?,
            None if found.is_dir() => cut_back(&entry.path(), &format!("{name}/"), marks)?,
            None => fs::remove_file(entry.path())?,
        }
    }
    Ok(())
}

/// Puts a folder's list of names on disk, on the systems where that takes asking.
pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

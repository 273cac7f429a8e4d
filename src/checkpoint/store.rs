//! Opens a state folder for one process, and replaces its checkpoint.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::drafts::{Drafts, Marks, sync_folder};
use super::file::{Fault, Pieces, Writer};
use super::identity::Identity;
use crate::dataflow::snapshot::Saver;
use crate::error::{Error, Result};

const LOCK: &str = "rowtime.lock";
const CHECKPOINT: &str = "rowtime.checkpoint";
const NEXT_CHECKPOINT: &str = "rowtime.checkpoint.new";
const DRAFTS: &str = "rowtime.drafts";

pub(crate) struct Store {
    folder: PathBuf,
    identity: Identity,
    drafts: Drafts,
    /// The system releases it however the process ends.
    _lock: File,
}

/// The checkpoint that a folder held when it was opened.
pub(crate) struct Saved {
    /// Whether the run that took it had closed every window, so that nothing may follow.
    pub is_flushed: bool,
    pub pieces: Pieces,
}

/// A checkpoint that is on disk but not yet in force. Dropping it withdraws it.
pub(crate) struct Prepared<'a> {
    store: &'a Store,
    marks: Marks,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    identity: Identity,
    flushed: bool,
    drafts: Marks,
}

impl Store {
    /// Creates the folder if there is none. If it is refused, nothing in it has changed.
    pub fn open(folder: &Path, identity: Identity) -> Result<(Self, Option<Saved>)> {
        let lock = lock(folder)?;
        let refusal = |fault| refusal(folder, fault);
        let (mut saved, mut marks) = (None, None);
        if let Some((manifest, pieces)) = read(&folder.join(CHECKPOINT)).map_err(refusal)? {
            if let Some(changed) = identity.difference(&manifest.identity) {
                return Err(Error::Invalid(format!(
                    "{changed} has changed since the state in {} was saved; undo the change, or \
                     start again with an empty --state folder",
                    folder.display()
                )));
            }
            saved = Some(Saved { is_flushed: manifest.flushed, pieces });
            marks = Some(manifest.drafts);
        }
        let drafts = Drafts::open(folder.join(DRAFTS), marks).map_err(refusal)?;
        Ok((Self { folder: folder.into(), identity, drafts, _lock: lock }, saved))
    }

    /// What the store keeps in `folder`, whether or not it exists yet.
    pub fn paths(folder: &Path) -> [PathBuf; 4] {
        [LOCK, CHECKPOINT, NEXT_CHECKPOINT, DRAFTS].map(|name| folder.join(name))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn drafts(&self) -> &Drafts {
        &self.drafts
    }

    /// Writes a checkpoint of the pieces that `save` gives, and of the drafts as it leaves them.
    pub fn prepare(
        &self,
        flushed: bool,
        save: impl FnOnce(Saver) -> Result<()>,
    ) -> Result<Prepared<'_>> {
        let failed = |error| self.cannot_save(error);
        let mut prepared = Prepared { store: self, marks: Marks::new() };
        let mut writer = Writer::create(&self.folder.join(NEXT_CHECKPOINT)).map_err(failed)?;
        save(&mut |piece| writer.piece(piece).map_err(failed))?;
        let drafts = self.drafts.sync().map_err(failed)?;
        let manifest = Manifest { identity: self.identity.clone(), flushed, drafts };
        let json = serde_json::to_vec(&manifest).map_err(io::Error::from);
        json.and_then(|json| writer.finish(&json)).map_err(failed)?;
        prepared.marks = manifest.drafts;
        Ok(prepared)
    }

    fn cannot_save(&self, error: io::Error) -> Error {
        Error::Failed(format!(
            "cannot save a checkpoint in {}: {error}; once that is put right, the same command \
             continues from the last one",
            self.folder.display()
        ))
    }
}

impl Prepared<'_> {
    pub fn commit(mut self) -> Result<()> {
        let Store { folder, drafts, .. } = self.store;
        let failed = |error| self.store.cannot_save(error);
        fs::rename(folder.join(NEXT_CHECKPOINT), folder.join(CHECKPOINT)).map_err(failed)?;
        drafts.mark(std::mem::take(&mut self.marks));
        sync_folder(folder).map_err(failed)
    }
}

impl Drop for Prepared<'_> {
    fn drop(&mut self) {
        // After a commit there is none. One that cannot be removed is overwritten by the next.
        fs::remove_file(self.store.folder.join(NEXT_CHECKPOINT)).ok();
    }
}

fn lock(folder: &Path) -> Result<File> {
    let name = folder.display();
    let unusable = |error| Error::Failed(format!("cannot keep state in {name}: {error}"));
    let mut builder = DirBuilder::new();
    // State holds the input's rows, which may be more private than the umask says.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
            Error::Invalid(format!("--state takes a folder, which {name} is not"))
        }
        _ => unusable(error),
    })?;
    let file = File::options().append(true).create(true).open(folder.join(LOCK));
    let file = file.map_err(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::Failed(format!(
            "the state in {name} is locked: another run is using it; wait for that one, or give \
             this one its own --state folder"
        ))),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
    }
}

fn read(checkpoint: &Path) -> Result<Option<(Manifest, Pieces)>, Fault> {
    let (manifest, pieces) = match File::open(checkpoint) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => Pieces::open(file?)?,
    };
    let damaged = |error| Fault::Damaged(format!("its checkpoint has a bad manifest: {error}"));
    Ok(Some((serde_json::from_slice(&manifest).map_err(damaged)?, pieces)))
}

fn refusal(folder: &Path, fault: Fault) -> Error {
    let folder = folder.display();
    Error::Failed(match fault {
        Fault::Unreadable(error) => format!("cannot open the state in {folder}: {error}"),
        Fault::Damaged(how) => format!(
            "the state in {folder} is damaged: {how}; restore the folder from a copy, or start \
             again with an empty one"
        ),
        Fault::OtherVersion { found, known } => format!(
            "the checkpoint in {folder} has format version {found}, and this rowtime reads version \
             {known}; use the release that wrote it, or start again with an empty --state folder"
        ),
    })
}

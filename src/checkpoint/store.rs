//! Opens a state folder for one process, and replaces its checkpoint.

use std::cell::Cell;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::drafts::{Drafts, Marks, sync_folder};
use super::file::{Fault, Pieces, Writer};
use super::identity::Identity;
use super::partner::{Partner, promotes};
use crate::dataflow::snapshot::Saver;
use crate::error::{Error, Result};

const LOCK: &str = "rowtime.lock";
const CHECKPOINT: &str = "rowtime.checkpoint";
const NEXT_CHECKPOINT: &str = "rowtime.checkpoint.new";
const DRAFTS: &str = "rowtime.drafts";
const ID: &str = "rowtime.id";

pub(crate) struct Store {
    folder: PathBuf,
    identity: Identity,
    drafts: Drafts,
    partner: Option<Arc<dyn Partner>>,
    /// How many the partner has committed.
    transactions: Cell<u64>,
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
    transactions: u64,
    /// Whether the partner has been asked to commit, after which only it can say what counts.
    is_in_doubt: bool,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    identity: Identity,
    flushed: bool,
    drafts: Marks,
    #[serde(default)]
    transactions: u64,
}

impl Store {
    /// Creates the folder if there is none. If it is refused, nothing in it has changed.
    pub fn open(
        folder: &Path,
        identity: Identity,
        partner: Option<Arc<dyn Partner>>,
    ) -> Result<(Self, Option<Saved>)> {
        let lock = lock(folder)?;
        let refusal = |fault| refusal(folder, fault);
        let mut found = read(&folder.join(CHECKPOINT)).map_err(refusal)?;
        let check = |found: &Option<(Manifest, Pieces)>| {
            if let Some(changed) =
                found.as_ref().and_then(|(it, _)| identity.difference(&it.identity))
            {
                return Err(Error::Invalid(format!(
                    "{changed} has changed since the state in {} was saved; undo the change, or \
                     start again with an empty --state folder",
                    folder.display()
                )));
            }
            Ok(())
        };
        check(&found)?;
        if let Some(partner) = &partner {
            found = settle(folder, found, &**partner)?;
            check(&found)?;
        }
        let (mut saved, mut marks, transactions) = (None, None, Cell::new(0));
        if let Some((manifest, pieces)) = found {
            saved = Some(Saved { is_flushed: manifest.flushed, pieces });
            marks = Some(manifest.drafts);
            transactions.set(manifest.transactions);
        }
        let drafts = Drafts::open(folder.join(DRAFTS), marks).map_err(refusal)?;
        Ok((
            Self { folder: folder.into(), identity, drafts, partner, transactions, _lock: lock },
            saved,
        ))
    }

    /// What the store keeps in `folder`, whether or not it exists yet.
    pub fn paths(folder: &Path) -> [PathBuf; 5] {
        [LOCK, CHECKPOINT, NEXT_CHECKPOINT, DRAFTS, ID].map(|name| folder.join(name))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn drafts(&self) -> &Drafts {
        &self.drafts
    }

    /// When the partner's open transaction began, if it has one.
    pub fn transaction_start(&self) -> Option<Instant> {
        self.partner.as_ref()?.open_since()
    }

    /// Writes a checkpoint of the pieces that `save` gives, and of the drafts as it leaves them.
    pub fn prepare(
        &self,
        flushed: bool,
        save: impl FnOnce(Saver) -> Result<()>,
    ) -> Result<Prepared<'_>> {
        let failed = |error| self.cannot_save(error);
        let mut prepared =
            Prepared { store: self, marks: Marks::new(), transactions: 0, is_in_doubt: false };
        let mut writer = Writer::create(&self.folder.join(NEXT_CHECKPOINT)).map_err(failed)?;
        save(&mut |piece| writer.piece(piece).map_err(failed))?;
        let drafts = self.drafts.sync().map_err(failed)?;
        let transactions = self.transactions.get() + u64::from(self.transaction_start().is_some());
        let manifest = Manifest { identity: self.identity.clone(), flushed, drafts, transactions };
        let json = serde_json::to_vec(&manifest).map_err(io::Error::from);
        json.and_then(|json| writer.finish(&json)).map_err(failed)?;
        (prepared.marks, prepared.transactions) = (manifest.drafts, transactions);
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
        let Store { folder, drafts, partner, transactions, .. } = self.store;
        let failed = |error| self.store.cannot_save(error);
        if let Some(partner) = partner.as_ref().filter(|_| self.transactions > transactions.get()) {
            sync_folder(folder).map_err(failed)?;
            self.is_in_doubt = true;
            partner.commit(self.transactions)?;
            transactions.set(self.transactions);
        }
        fs::rename(folder.join(NEXT_CHECKPOINT), folder.join(CHECKPOINT)).map_err(failed)?;
        drafts.mark(std::mem::take(&mut self.marks));
        sync_folder(folder).map_err(failed)
    }
}

impl Drop for Prepared<'_> {
    fn drop(&mut self) {
        // After a commit there is none. One that cannot be removed is overwritten by the next.
        if !self.is_in_doubt {
            fs::remove_file(self.store.folder.join(NEXT_CHECKPOINT)).ok();
        }
    }
}

/// The checkpoint that agrees with what `partner` has committed: `found`, or the one after it.
fn settle(
    folder: &Path,
    found: Option<(Manifest, Pieces)>,
    partner: &dyn Partner,
) -> Result<Option<(Manifest, Pieces)>> {
    let unreadable = |error: io::Error| refusal(folder, error.into());
    let committed = partner.recover(&id(folder).map_err(unreadable)?)?;
    // One that is not whole was never offered to the partner.
    let next = read(&folder.join(NEXT_CHECKPOINT)).ok().flatten();
    let [in_force, in_next] = [&found, &next].map(|it| it.as_ref().map(|(it, _)| it.transactions));
    let is_promoted = promotes(in_force.unwrap_or(0), in_next, committed).map_err(|reason| {
        Error::Failed(format!(
            "the run in {} cannot continue without losing or repeating results: {reason}; start \
             again with an empty --state folder and new topics",
            folder.display()
        ))
    })?;
    if !is_promoted {
        return Ok(found);
    }
    let renamed = fs::rename(folder.join(NEXT_CHECKPOINT), folder.join(CHECKPOINT));
    renamed.and_then(|()| sync_folder(folder)).map_err(unreadable)?;
    Ok(next)
}

/// A random name, which stays the same from the folder's first run on.
fn id(folder: &Path) -> io::Result<String> {
    let (path, new) = (folder.join(ID), format!("{:016x}", rand::random::<u64>()));
    match fs::read_to_string(&path) {
        Ok(id) if id.len() == new.len() => return Ok(id),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let mut file = File::create(path)?;
    file.write_all(new.as_bytes())?;
    file.sync_data().and_then(|()| sync_folder(folder)).map(|()| new)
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

//! Opens a run's outputs. Without `--state` they are staged beside their places. With it they are
//! drafts in the state folder, from which their places are filled when the run ends.
//!
//! A pipe or terminal cannot take anything back, so it is given its draft from the first byte, as
//! the run goes. Every run then prints all results so far.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use super::outlet::cannot_write;
use super::{Outlet, Place, Staging};
use crate::checkpoint::Drafts;
use crate::error::{Error, Result};

pub(crate) struct Publisher {
    staging: Staging,
    drafts: Option<Drafts>,
    /// A draft's name is its index here.
    places: Vec<(Place, Shape)>,
}

#[derive(Clone, Copy)]
enum Shape {
    File,
    Folder,
    /// A folder whose parts are put in place one by one.
    Rolling,
}

/// Where the files of a folder output are made.
pub(super) struct Folder {
    workshop: Workshop,
    /// Where finished parts go, if it rolls.
    target: Option<PathBuf>,
}

enum Workshop {
    Staged { root: PathBuf, staging: Staging, name: String },
    Drafted { root: String, drafts: Drafts },
}

impl Publisher {
    pub fn new(staging: &Staging, drafts: Option<&Drafts>) -> Self {
        Self { staging: staging.clone(), drafts: drafts.cloned(), places: Vec::new() }
    }

    pub fn file(&mut self, place: &Place) -> Result<Outlet> {
        let mut outlet = place.open(&self.staging)?;
        let Some(drafts) = &self.drafts else { return Ok(outlet) };
        let name = self.places.len().to_string();
        self.places.push((place.clone(), Shape::File));
        let failed = |error| cannot_write(drafts.path(&name).display(), &error);
        let draft = drafts.draft(name.clone()).map_err(failed)?;
        if let Place::Stored { real, .. } = place {
            // It was opened only to learn at the start whether it can be written.
            self.staging.withdraw(real);
            return Ok(Outlet::drafted(draft, None));
        }
        io::copy(&mut draft.read()?, &mut outlet)?;
        outlet.flush()?;
        Ok(Outlet::drafted(draft, Some(outlet)))
    }

    /// `real` is that of `place`.
    pub(super) fn folder(&mut self, place: &Place, real: &Path) -> Result<Folder> {
        Ok(Folder { workshop: self.workshop(place, real, Shape::Folder)?, target: None })
    }

    /// A folder that is only added to, so that it must be empty unless the run is a continuation.
    pub(super) fn rolling_folder(&mut self, place: &Place, real: &Path) -> Result<Folder> {
        let is_empty =
            fs::read_dir(real).map_or(!real.exists(), |mut names| names.next().is_none());
        if !is_empty && !self.drafts.as_ref().is_some_and(Drafts::is_replaying) {
            return Err(Error::Invalid(format!(
                "--follow adds parts to a folder, and {place} is already there; name a new or empty \
                 folder, or continue the run that wrote it with its --state"
            )));
        }
        fs::create_dir_all(real).map_err(|error| cannot_write(place, &error))?;
        let workshop = self.workshop(place, real, Shape::Rolling)?;
        Ok(Folder { workshop, target: Some(real.into()) })
    }

    fn workshop(&mut self, place: &Place, real: &Path, shape: Shape) -> Result<Workshop> {
        let index = self.places.len();
        self.places.push((place.clone(), shape));
        let root = self.staging.folder(real).map_err(|error| cannot_write(place, &error))?;
        let Some(drafts) = self.drafts.clone() else {
            let (staging, name) = (self.staging.clone(), place.to_string());
            return Ok(Workshop::Staged { root, staging, name });
        };
        self.staging.withdraw(real);
        Ok(Workshop::Drafted { root: index.to_string(), drafts })
    }

    /// Puts every output in its place, unless the same bytes are there already. A draft that will
    /// never change again is linked rather than copied: a part, or with `is_flushed` any.
    pub fn publish(self, is_flushed: bool) -> Result<()> {
        for place in &self.places {
            if let (Place::Stored { real, .. }, Shape::Rolling) = place {
                self.staging.withdraw(real);
            }
        }
        let Some(drafts) = &self.drafts else { return self.staging.commit() };
        for (index, (place, shape)) in self.places.iter().enumerate() {
            let (name, Place::Stored { real, .. }) = (index.to_string(), place) else { continue };
            let staged = match shape {
                Shape::File => self.stage_file(&drafts.path(&name), real, is_flushed),
                Shape::Folder => self.stage_folder(drafts, &name, real),
                Shape::Rolling => Ok(()),
            };
            staged.map_err(|error| cannot_write(place, &error))?;
        }
        self.staging.commit()?;
        Ok(drafts.rewind()?)
    }

    fn stage_file(&self, draft: &Path, target: &Path, may_link: bool) -> io::Result<()> {
        if is_copy(draft, target) || may_link && self.staging.link(draft, target).is_ok() {
            return Ok(());
        }
        io::copy(&mut File::open(draft)?, &mut self.staging.file(target)?).map(drop)
    }

    fn stage_folder(&self, drafts: &Drafts, name: &str, target: &Path) -> io::Result<()> {
        let folder = drafts.path(name);
        let parts = drafts.names_in(name);
        let is_there = |part| is_copy(&folder.join(part), &target.join(part));
        if count_files(target).is_ok_and(|files| files == parts.len()) && parts.iter().all(is_there)
        {
            return Ok(());
        }
        let root = self.staging.folder(target)?;
        for part in &parts {
            let (draft, staged) = (folder.join(part), root.join(part));
            let link = |path: &Path| fs::hard_link(&draft, path);
            let copy = |path: &Path| fs::copy(&draft, path).map(drop);
            self.staging.part(&staged, |path| link(path).or_else(|_| copy(path)))?;
        }
        Ok(())
    }
}

impl Folder {
    /// `path` is relative, with `/` between its names.
    pub fn part(&self, path: &str) -> io::Result<Outlet> {
        match &self.workshop {
            Workshop::Staged { root, staging, name } => {
                let file = staging.part(&root.join(path), |path| File::create_new(path));
                Ok(Outlet::file(file.map_err(|error| cannot_write(name, &error))?, name.clone()))
            }
            Workshop::Drafted { root, drafts } => {
                let name = format!("{root}/{path}");
                let failed = |error| cannot_write(drafts.path(&name).display(), &error);
                Ok(Outlet::drafted(drafts.draft(name.clone()).map_err(failed)?, None))
            }
        }
    }

    pub fn is_drafted(&self) -> bool {
        matches!(self.workshop, Workshop::Drafted { .. })
    }

    /// Says that a part is finished.
    pub fn seal(&self, path: &str) {
        if let (Workshop::Drafted { root, drafts }, Some(_)) = (&self.workshop, &self.target) {
            drafts.seal(&format!("{root}/{path}"));
        }
    }

    /// Moves a finished part to its place, if the folder rolls.
    pub fn release(&self, path: &str) -> io::Result<()> {
        let Some(target) = self.target.as_ref().map(|folder| folder.join(path)) else {
            return Ok(());
        };
        let moved = target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| {
            match &self.workshop {
                Workshop::Staged { root, .. } => fs::rename(root.join(path), &target),
                Workshop::Drafted { root, drafts } => {
                    drafts.release(&format!("{root}/{path}"), &target)
                }
            }
        });
        moved.map_err(|error| cannot_write(target.display(), &error))
    }
}

/// Whether both files can be read, and hold the same bytes.
fn is_copy(original: &Path, other: &Path) -> bool {
    let compare = || {
        let (original, mut other) = (File::open(original)?, File::open(other)?);
        let mut is_same = original.metadata()?.len() == other.metadata()?.len();
        let (mut original, mut theirs) = (BufReader::with_capacity(1 << 16, original), Vec::new());
        while is_same && let ours @ [_, ..] = original.fill_buf()? {
            theirs.resize(ours.len(), 0);
            other.read_exact(&mut theirs)?;
            is_same = ours == theirs;
            original.consume(theirs.len());
        }
        io::Result::Ok(is_same)
    };
    compare().unwrap_or(false)
}

fn count_files(folder: &Path) -> io::Result<usize> {
    let count = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        if entry.file_type()?.is_dir() { count_files(&entry.path()) } else { Ok(1) }
    };
    fs::read_dir(folder)?.map(count).sum()
}

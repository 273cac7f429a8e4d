//! Tells whether the files that a saved reader had begun are still the same.
//!
//! A file is known by its name within its location, its size and a checksum, so a folder may be
//! moved or copied. The checksum is not read again while the file's time of change is as it was.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, is_separator};
use std::time::SystemTime;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::source::bookmark::{Bookmark, changed};
use crate::source::location::Entry;

/// A file is checked in this many evenly spread blocks, which cover all of it up to 16 MiB.
const BLOCKS: u64 = 64;
const BLOCK_BYTES: u64 = 256 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Identity {
    name: String,
    len: Option<u64>,
    /// Of a local file.
    content: Option<(Option<SystemTime>, u32)>,
}

pub(super) struct Identities {
    location: String,
    /// By number.
    known: BTreeMap<usize, Identity>,
}

impl Identities {
    pub fn new(location: &str) -> Self {
        Self { location: location.into(), known: BTreeMap::new() }
    }

    /// Those of the files that `bookmark` has begun.
    pub fn of(
        &mut self,
        entries: &IndexMap<usize, Entry>,
        bookmark: &Bookmark,
    ) -> Result<&BTreeMap<usize, Identity>> {
        for (number, entry) in entries {
            if bookmark.files.contains_key(number) && !self.known.contains_key(number) {
                if entry.len.is_none() {
                    return Err(Error::Invalid(format!(
                        "{} is a pipe, which cannot be read again, so its state cannot be saved",
                        entry.name
                    )));
                }
                let content = entry
                    .path()
                    .map(|path| Ok::<_, Error>((modified(path), checksum(entry, path)?)));
                let (name, content) = (self.name_of(entry).into(), content.transpose()?);
                self.known.insert(*number, Identity { name, len: entry.len, content });
            }
        }
        Ok(&self.known)
    }

    /// Gives `entries` the numbers that they had in `saved`, and the others new ones. If they are
    /// read `in_name_order`, no new file may come before an old one.
    pub fn recognise(
        &mut self,
        saved: BTreeMap<usize, Identity>,
        entries: Vec<Entry>,
        in_name_order: bool,
    ) -> Result<IndexMap<usize, Entry>> {
        let mut unmatched: HashMap<_, _> =
            saved.iter().map(|(&number, known)| (known.name.as_str(), (number, known))).collect();
        let first_new = saved.keys().next_back().map_or(0, |last| last + 1);
        let (mut numbered, mut next_new) = (IndexMap::new(), first_new);
        for entry in entries {
            let number = match unmatched.remove(self.name_of(&entry)) {
                Some((_, known)) if !known.fits(&entry)? => {
                    return Err(changed(&entry.name, "has changed"));
                }
                Some((number, _)) => number,
                None => {
                    next_new += 1;
                    next_new - 1
                }
            };
            numbered.insert(number, entry);
        }
        if let Some(name) = unmatched.keys().min() {
            return Err(changed(name, &format!("has gone from {}", self.location)));
        }
        let mut head = numbered.iter().take(saved.len());
        if let Some((_, entry)) = head.find(|(number, _)| in_name_order && **number >= first_new) {
            return Err(changed(&entry.name, "comes before files that have been read, and is new"));
        }
        self.known = saved;
        Ok(numbered)
    }

    fn name_of<'a>(&self, entry: &'a Entry) -> &'a str {
        match entry.name.strip_prefix(&self.location) {
            Some("") => entry.file_name(),
            Some(within) => within.trim_start_matches(is_separator),
            None => &entry.name,
        }
    }
}

impl Identity {
    fn fits(&self, entry: &Entry) -> Result<bool> {
        Ok(self.len == entry.len
            && match (self.content, entry.path()) {
                (Some((time, sum)), Some(path)) => {
                    (time.is_some() && time == modified(path)) || sum == checksum(entry, path)?
                }
                _ => true,
            })
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}

fn checksum(entry: &Entry, path: &Path) -> Result<u32> {
    let len = entry.len.unwrap_or(0);
    let blocks = len.div_ceil(BLOCK_BYTES).min(BLOCKS);
    let read = || -> io::Result<u32> {
        let (mut file, mut hasher, mut bytes) =
            (File::open(path)?, crc32fast::Hasher::new(), Vec::new());
        for block in 0..blocks {
            file.seek(SeekFrom::Start(
                len.saturating_sub(BLOCK_BYTES) * block / (blocks - 1).max(1),
            ))?;
            bytes.clear();
            Read::take(&mut file, BLOCK_BYTES).read_to_end(&mut bytes)?;
            hasher.update(&bytes);
        }
        Ok(hasher.finalize())
    };
    read().map_err(|error| Error::Failed(format!("cannot read {}: {error}", entry.name)))
}

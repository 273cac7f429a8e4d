//! Bindings for another machine: the very files and columns that this one found.

use std::path::PathBuf;

use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};

use super::bindings::Listing;
use super::location::{Allowed, without_secrets};
use super::{Bindings, Input, SourceSpec};
use crate::error::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct Pinned {
    inputs: Vec<(String, String)>,
    order_by: Vec<(String, String)>,
    options: Vec<(String, String)>,
    itemize: bool,
    /// What relative paths start from.
    folder: PathBuf,
    locations: Vec<Location>,
}

#[derive(Serialize, Deserialize)]
struct Location {
    location: String,
    /// Each name and size, or none if the run does not read it.
    files: Vec<(String, u64)>,
    /// As an Arrow stream.
    inferred: Option<Vec<u8>>,
}

impl Bindings {
    /// From now on, `sources` have the files that they have now.
    pub fn pin(&self, sources: &[SourceSpec]) -> Result<Pinned> {
        let mut read = Vec::new();
        for source in sources {
            if let Some(Input::Location(location)) = self.input(source)? {
                let listing = self.list(&location)?;
                self.listings.lock().insert(location.clone(), listing);
                read.push(location);
            }
        }
        let pin = |(location, listing): (&String, &Listing)| {
            let entries = listing.entries.iter().filter(|_| read.contains(location));
            let files = entries.map(|entry| match entry.len {
                Some(len) => Ok((entry.name.clone(), len)),
                None => Err(Error::Invalid(format!("workers cannot read {}, a pipe", entry.name))),
            });
            let inferred = listing.inferred.as_ref();
            let inferred = inferred.map(|it| StreamWriter::try_new(Vec::new(), it)?.into_inner());
            let (files, inferred) = (files.collect::<Result<_>>()?, inferred.transpose()?);
            Ok(Location { location: location.clone(), files, inferred })
        };
        let inputs = self.inputs.iter().filter_map(|(name, input)| match input {
            Input::Location(location) => Some((name.clone(), location.clone())),
            Input::Batches(..) => None,
        });
        Ok(Pinned {
            inputs: inputs.collect(),
            order_by: self.order_by.clone(),
            options: self.options.clone(),
            itemize: self.itemize,
            folder: std::env::current_dir()?,
            locations: self.listings.lock().iter().map(pin).collect::<Result<_>>()?,
        })
    }
}

impl Pinned {
    /// Bindings that can read these files and no others.
    pub fn open(self, allowed: &Allowed) -> Result<Bindings> {
        let Self { inputs, order_by, options, itemize, folder, locations } = self;
        let inputs = inputs.into_iter().map(|(name, at)| (name, Input::Location(at))).collect();
        let mut bindings =
            Bindings { inputs, order_by, options, itemize, is_pinned: true, ..Bindings::default() };
        for Location { location, files, inferred } in locations {
            let inferred = inferred.as_deref().map(|it| StreamReader::try_new(it, None));
            let listing = Listing {
                location: without_secrets(&location).into(),
                entries: allowed.entries(&location, &files, &folder)?.into(),
                inferred: inferred.transpose()?.map(|stream| stream.schema()),
                notes: Vec::new(),
            };
            bindings.listings.get_mut().insert(location, listing);
        }
        Ok(bindings)
    }
}

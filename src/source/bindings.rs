//! Which input each name is bound to, and what the user has said about it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use parking_lot::Mutex;

use super::SourceSpec;
use super::archive::{Layout, Mapping};
use super::conform::{same_name, sql_schema};
use super::format::ReadOptions;
use super::location::{self, Entry};
use super::supply::{OpenBatches, infer_schema};
use crate::dataflow::Workers;
use crate::error::{Error, Result};
use crate::kafka::{Address, Kafka};

/// Where a source's rows are.
#[derive(Clone)]
pub(crate) enum Input {
    /// A file, folder, glob, URL or topic, or `-` for standard input.
    Location(String),
    Batches(SchemaRef, OpenBatches),
}

impl Input {
    pub fn in_memory(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self::Batches(schema, Arc::new(move |_| Ok(Box::new(batches.clone().into_iter().map(Ok)))))
    }

    fn topic(&self) -> Option<&str> {
        match self {
            Self::Location(location) if Address::is_one(location) => Some(location),
            _ => None,
        }
    }
}

/// The arguments about input. Each name is a source's or a topic's, in any letter case.
#[derive(Default)]
pub(crate) struct Bindings {
    /// `--input`
    pub inputs: Vec<(String, Input)>,
    /// `--order-by`: a column, or `file` to confirm the stored order.
    pub order_by: Vec<(String, String)>,
    /// `--read NAME=KEY=VALUE`, as a name and `KEY=VALUE`: the format, a CSV's dialect, or where an
    /// archive keeps a part of its records, such as `offset=meta.position`.
    pub options: Vec<(String, String)>,
    /// `--records`
    pub records: Option<PathBuf>,
    /// Whether dropped rows are kept for `Reader::take_dropped`. The reader then fetches the
    /// columns that the plan leaves out, which must not decide whether a row is malformed.
    pub itemize: bool,
    /// `--threads`
    pub threads: Option<usize>,
    pub kafka: Kafka,
    /// Under `--follow`, how long a partition with nothing to read is waited for.
    pub follow: Option<Duration>,
    /// Whether any output is of records, which take the headers of those that caused them.
    pub passes_headers: bool,
    /// By location. The planner and the reader must see the same files, and share one pipe.
    pub(super) listings: Mutex<HashMap<String, Listing>>,
    /// Whether `listings` came from another machine, and are all that may be read.
    pub(super) is_pinned: bool,
}

/// A location's files.
#[derive(Clone)]
pub(super) struct Listing {
    /// With no secret in it.
    pub location: String,
    pub entries: Arc<[Entry]>,
    /// The columns that the planner was given, if it asked.
    pub inferred: Option<SchemaRef>,
    /// On those columns' types.
    pub notes: Vec<String>,
}

/// What `--order-by` says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Order {
    Unstated,
    Stored,
    By(String),
}

impl Order {
    pub fn column(&self) -> Option<&str> {
        match self {
            Self::By(column) => Some(column),
            _ => None,
        }
    }
}

/// What `--read` says.
#[derive(Default)]
pub(super) struct Reading {
    pub format: ReadOptions,
    pub archive: Mapping,
}

impl Bindings {
    /// By default, one for each core.
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// The names that are bound.
    pub fn names(&self) -> Vec<String> {
        self.inputs.iter().map(|(name, _)| name.clone()).collect()
    }

    /// Binds `name` to just these files, which are read in natural name order.
    pub fn bind_files(&mut self, name: &str, paths: &[PathBuf]) -> Result<()> {
        let listed = paths.iter().map(|path| location::list(&path.to_string_lossy()));
        let mut entries: Vec<_> = listed.flatten_ok().try_collect()?;
        entries.sort_by(|a, b| location::natural_order(&a.name, &b.name));
        let location = format!("the table {name}");
        self.inputs.push((name.into(), Input::Location(location.clone())));
        let listing = Listing {
            location: location.clone(),
            entries: entries.into(),
            inferred: None,
            notes: Vec::new(),
        };
        self.listings.get_mut().insert(location, listing);
        Ok(())
    }

    /// Whether the files bound to `name` are an archive whose columns wrap its records' own.
    pub fn holds_envelopes(&self, name: &str) -> Result<bool> {
        let Some(Input::Location(location)) = self.bound_to(name)? else { return Ok(false) };
        let (layout, _) =
            Layout::recognise(&self.list(location)?, &self.reading(&[name])?, &[name])?;
        Ok(layout.is_some_and(|layout| layout.value.is_some()))
    }

    /// The columns, in SQL types, of the input bound to `name`.
    pub fn schema(&self, name: &str) -> Result<Option<SchemaRef>> {
        match self.bound_to(name)? {
            Some(Input::Location(location)) => self.infer(location, &[name]).map(Some),
            Some(Input::Batches(schema, _)) => Ok(Some(sql_schema([schema.fields().clone()]))),
            None => Ok(None),
        }
    }

    /// The same, for `WITH (PATH=…)`.
    pub fn schema_at(&self, path: &Path) -> Result<SchemaRef> {
        self.infer(&path.to_string_lossy(), &[])
    }

    /// Adds to a complaint about a STRING why any inferred column became one.
    pub fn with_notes(&self, error: Error) -> Error {
        match error {
            Error::Invalid(message) if message.contains("STRING") => {
                let listings = self.listings.lock();
                let notes = listings.values().flat_map(|listing| &listing.notes).sorted();
                Error::Invalid(notes.fold(message, |all, note| format!("{all}\n  = note: {note}")))
            }
            other => other,
        }
    }

    fn infer(&self, location: &str, names: &[&str]) -> Result<SchemaRef> {
        let listing = self.list(location)?;
        if let Some(schema) = listing.inferred.clone().filter(|_| self.is_pinned) {
            return Ok(schema);
        }
        let workers = Workers::new(self.threads());
        let (schema, notes) = infer_schema(&listing, &self.reading(names)?, names, &workers)?;
        let listing = Listing { inferred: Some(schema.clone()), notes, ..listing };
        self.listings.lock().insert(location.into(), listing);
        Ok(schema)
    }

    /// Has each location listed afresh when it is next read.
    #[cfg(feature = "cli")]
    pub fn forget_listings(&self) {
        self.listings.lock().clear();
        #[cfg(feature = "kafka")]
        self.kafka.forget_extents();
    }

    pub(super) fn list(&self, location: &str) -> Result<Listing> {
        if let Some(listing) = self.listings.lock().get(location) {
            return Ok(listing.clone());
        }
        if self.is_pinned {
            return Err(Error::Failed("the job does not list the files of an input".into()));
        }
        let entries = location::list(location)?.into();
        Ok(Listing {
            location: location::without_secrets(location).into(),
            entries,
            inferred: None,
            notes: Vec::new(),
        })
    }

    /// The source's input. If it has an archive and then a topic, that is the topic.
    pub fn input(&self, spec: &SourceSpec) -> Result<Option<Input>> {
        if let Some(address) = self.topic(spec)? {
            return Ok(Some(Input::Location(address.to_string())));
        }
        let path = || Some(Input::Location(spec.path.as_ref()?.to_string_lossy().into()));
        Ok(self.bound(&spec.names())?.0.cloned().or_else(path))
    }

    /// The Kafka topic that the source reads. One that a query writes is read only if it is named.
    pub fn topic(&self, spec: &SourceSpec) -> Result<Option<Address>> {
        if spec.is_written && spec.path.is_none() {
            return Ok(self.bound(&spec.names())?.1);
        }
        self.topic_of(&spec.name, spec.topic.as_deref(), spec.path.as_deref())
    }

    /// What is bound to the source, or else its `PATH`, or else `topic` on the bootstrap servers.
    pub fn topic_of(
        &self,
        name: &str,
        topic: Option<&str>,
        path: Option<&Path>,
    ) -> Result<Option<Address>> {
        let names = [name].into_iter().chain(topic).collect_vec();
        match (self.bound(&names)?, path, self.kafka.servers.as_deref().zip(topic)) {
            ((None, None), Some(path), _) => Address::parse(&path.to_string_lossy()),
            ((None, None), None, Some((servers, topic))) => Address::new(servers, topic).map(Some),
            ((_, address), ..) => Ok(address),
        }
    }

    /// The files that are read before the source's topic.
    #[cfg(feature = "kafka")]
    pub(super) fn archive(&self, spec: &SourceSpec) -> Result<Option<&str>> {
        match self.bound(&spec.names())?.0 {
            Some(Input::Location(location)) => Ok(Some(location)),
            Some(Input::Batches(..)) => Err(Error::Invalid(format!(
                "{} has two inputs, and only an archive can come before a topic",
                spec.name
            ))),
            None => Ok(None),
        }
    }

    /// What is bound to the first of `names` that anything is: rows, a topic, or both.
    fn bound(&self, names: &[&str]) -> Result<(Option<&Input>, Option<Address>)> {
        for name in names {
            let topics = given(&self.inputs, &[name]).filter_map(Input::topic);
            let topic = topics.at_most_one().map_err(|_| {
                Error::Invalid(format!("{name} has two topics. Declare a stream for each."))
            })?;
            let found = (self.bound_to(name)?, topic.map(Address::parse).transpose()?.flatten());
            if found.0.is_some() || found.1.is_some() {
                return Ok(found);
            }
        }
        Ok((None, None))
    }

    /// Leaves out a topic.
    fn bound_to(&self, name: &str) -> Result<Option<&Input>> {
        let inputs = given(&self.inputs, &[name]).filter(|input| input.topic().is_none());
        inputs.at_most_one().map_err(|_| {
            Error::Invalid(format!(
                "{name} has two inputs. To read several files, give their folder, or a glob in quotes."
            ))
        })
    }

    pub(super) fn order(&self, spec: &SourceSpec) -> Order {
        match given(&self.order_by, &spec.names()).last() {
            Some(file) if file.eq_ignore_ascii_case("file") => Order::Stored,
            Some(column) => Order::By(column.trim_matches(['`', '"']).into()),
            None => Order::Unstated,
        }
    }

    pub(super) fn reading(&self, names: &[&str]) -> Result<Reading> {
        let mut reading = Reading::default();
        for option in given(&self.options, names) {
            let is_known = match option.split_once('=') {
                Some((key, value)) => {
                    reading.format.set(key, value)? || reading.archive.set(key, value)?
                }
                None => false,
            };
            if !is_known {
                let keys = ReadOptions::KEYS.iter().chain(&Mapping::KEYS).join(", ");
                return Err(Error::Invalid(format!(
                    "--read takes NAME=KEY=VALUE, and `{option}` starts with none of its keys: {keys}"
                )));
            }
        }
        Ok(reading)
    }

    /// Refuses an option about a name that nothing reads, since it would be ignored.
    pub(super) fn check_names(&self, specs: &[SourceSpec]) -> Result<()> {
        let bound = self.inputs.iter().map(|(name, _)| name.as_str());
        let known: Vec<_> = specs.iter().flat_map(SourceSpec::names).chain(bound).collect();
        for (flag, options) in [("--order-by", &self.order_by), ("--read", &self.options)] {
            let is_stray = |name: &&String| !known.iter().any(|known| same_name(known, name));
            if let Some(name) = options.iter().map(|(name, _)| name).find(is_stray) {
                let sources = specs.iter().map(|spec| &spec.name).join(", ");
                return Err(Error::Invalid(format!(
                    "{flag} names {name}, which the run does not read. Its sources are {sources}."
                )));
            }
        }
        Ok(())
    }
}

/// The values that are given for any of `names`.
fn given<'a, T>(
    options: &'a [(String, T)],
    names: &[&str],
) -> impl Iterator<Item = &'a T> + use<'a, T> {
    let is_named = |given: &str| names.iter().any(|name| same_name(name, given));
    let values = options.iter().filter(|(name, _)| is_named(name)).map(|(_, value)| value);
    values.collect::<Vec<_>>().into_iter()
}

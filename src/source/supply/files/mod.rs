//! A source whose rows are in files: plain ones, or a Kafka topic's archive.

mod arrange;
mod chain;
mod dataset;
mod identity;
#[cfg(feature = "cluster")]
mod lanes;
mod range;
mod schema;
#[cfg(feature = "kafka")]
mod seam;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use indexmap::IndexMap;
use itertools::Itertools;

pub(in crate::source) use schema::infer_schema;
#[cfg(feature = "kafka")]
pub(super) use seam::Seams;

use super::Supply;
use crate::dataflow::{Promise, Reason, Runtime, Workers, snapshot};
use crate::error::Result;
use crate::source::bindings::Order;
use crate::source::bookmark::{PartitionMark, changed};
use crate::source::conform::Clock;
use crate::source::location::Entry;
use crate::source::order::Feed;
use crate::source::rows::file_and_line;
use crate::source::tally::Tally;
use crate::source::{Bindings, Rows, SourceSpec, TimeRange};
use dataset::Dataset;
use identity::Identities;
#[cfg(feature = "cluster")]
pub(in crate::source) use lanes::Findings;
#[cfg(feature = "cluster")]
pub(crate) use lanes::Lanes;

pub(in crate::source) struct Files {
    index: usize,
    dataset: Arc<Dataset>,
    /// In natural order, each under its number, which stays the same from run to run.
    entries: IndexMap<usize, Entry>,
    bytes: Option<u64>,
    order: Order,
    runtime: Runtime,
    identities: Identities,
    is_resumed: bool,
    /// Built at the first read, from the bookmark as it then is.
    feed: Option<Box<dyn Feed>>,
}

impl Files {
    pub fn open(
        (index, spec): (usize, &SourceSpec),
        location: &str,
        bindings: &Bindings,
        range: TimeRange,
        runtime: &Runtime,
    ) -> Result<Self> {
        let (listing, order) = (bindings.list(location)?, bindings.order(spec));
        let (dataset, entries) = Dataset::open(spec, &listing, &order, bindings, range)?;
        Ok(Self {
            index,
            dataset: Arc::new(dataset),
            bytes: entries.iter().map(|entry| entry.len).sum(),
            entries: entries.into_iter().enumerate().collect(),
            order,
            runtime: runtime.clone(),
            identities: Identities::new(&listing.location),
            is_resumed: false,
            feed: None,
        })
    }
}

impl Supply for Files {
    fn clocks(&self) -> Vec<(usize, &Clock)> {
        vec![(self.index, self.dataset.conformer.clock())]
    }

    fn next(&mut self, tallies: &mut [Tally]) -> Result<Option<Vec<(usize, Rows)>>> {
        let tally = &mut tallies[self.index];
        let mut feed = self.feed.take().map_or_else(|| self.arrange(tally), Ok)?;
        let rows = feed.next(tally);
        self.feed = Some(feed);
        let rows = rows?;
        if rows.is_none() && tally.rows() > 0 && !self.is_resumed {
            self.dataset.check_columns()?;
        }
        Ok(rows.map(|rows| vec![(self.index, rows)]))
    }

    fn locate(&self, place: u64) -> String {
        let (file, line) = file_and_line(place);
        let name = self.entries.get(&file).map_or("", |entry| &entry.name);
        format!("{name} {} {line}", if self.dataset.is_text { "line" } else { "row" })
    }

    fn save(&mut self, tallies: &mut [Tally]) -> Result<Vec<u8>> {
        let bookmark = &mut tallies[self.index].bookmark;
        self.feed.iter().for_each(|feed| feed.held(&mut bookmark.held));
        let identities = self.identities.of(&self.entries, bookmark)?;
        snapshot::to_bytes(&(self.order.column(), identities, &*self.dataset.last_dropped.lock()))
    }

    fn resume(&mut self, saved: &[u8], _: &mut [Tally]) -> Result<()> {
        let (column, identities, last_dropped): (Option<&str>, _, _) = snapshot::from_bytes(saved)?;
        *self.dataset.last_dropped.lock() = last_dropped;
        if column != self.order.column() {
            return Err(changed("--order-by", "has changed"));
        }
        let entries = std::mem::take(&mut self.entries).into_values().collect();
        self.entries = self.identities.recognise(
            identities,
            entries,
            self.is_plain() || self.order == Order::Stored,
        )?;
        self.is_resumed = true;
        Ok(())
    }

    fn is_plain(&self) -> bool {
        !self.dataset.layout().is_some_and(|layout| layout.states_order())
    }

    fn guesses_order(&self) -> bool {
        self.is_plain() && self.order == Order::Unstated
    }

    fn horizon(&mut self, range: TimeRange) -> Result<Option<i64>> {
        self.find_horizon(range)
    }

    fn extent(&self) -> Option<(u64, u64)> {
        Some((self.dataset.bytes_read.load(Ordering::Relaxed), self.bytes?))
    }

    #[cfg(feature = "cluster")]
    fn as_files(&self) -> Option<(usize, &Files)> {
        Some((self.index, self))
    }

    fn paths(&self) -> Vec<PathBuf> {
        self.entries.values().filter_map(|entry| Some(entry.path()?.into())).collect()
    }

    fn notes(&self, tallies: &[Tally]) -> Vec<String> {
        let (source, skipped) = (&self.dataset.source, tallies[self.index].bookmark.skipped);
        let skipped = (skipped > 0).then(|| {
            format!("{skipped} rows of {source} were too early for --from, and were not read")
        });
        let assumed = self.dataset.notes.lock().clone().into_values().flatten();
        self.archive_notes(&tallies[self.index]).into_iter().chain(skipped).chain(assumed).collect()
    }
}

/// What `look` makes of each of `entries`, in order. The workers call it, a little ahead.
fn each_file<T: Send + 'static>(
    entries: Vec<Entry>,
    workers: &Workers,
    look: impl Fn(&Entry) -> Result<T> + Send + Sync + 'static,
) -> impl Iterator<Item = Result<T>> {
    let job_files = (entries.len() / (8 * workers.threads())).clamp(1, 64);
    let (look, mut entries, mut jobs) = (Arc::new(look), entries.into_iter(), VecDeque::new());
    let next_job = move || {
        while jobs.len() < 2 * workers.threads() && entries.len() > 0 {
            let (look, entries) = (look.clone(), entries.by_ref().take(job_files).collect_vec());
            jobs.push_back(workers.spawn(move || entries.iter().map(&*look).collect_vec()));
        }
        jobs.pop_front().map(Promise::wait)
    };
    std::iter::from_fn(next_job).flatten()
}

impl Files {
    fn archive_notes(&self, tally: &Tally) -> Vec<String> {
        let (source, partitions) = (&self.dataset.source, &tally.bookmark.partitions);
        let Some(layout) = self.dataset.layout().filter(|_| !partitions.is_empty()) else {
            return Vec::new();
        };
        let plural = if partitions.len() == 1 { "" } else { "s" };
        let mut notes = vec![format!(
            "{source} was read as {}, of {} partition{plural}",
            layout.writer,
            partitions.len()
        )];
        let is_counted = partitions.values().any(|partition| partition.reached.len() > 1);
        if is_counted {
            notes.push(format!(
                "a partition of {source} lies in several folders, whose rows have no offsets, so \
                 their order across folders is an estimate"
            ));
        }
        // A row that was dropped or skipped never reached its partition, but was not missing.
        let unseen = tally.rejects.total() - tally.rejects.counts[Reason::Duplicate as usize];
        let missing =
            partitions.values().map(PartitionMark::missing_offsets).fold(0, u64::saturating_add);
        if missing > unseen && tally.bookmark.skipped == 0 {
            let gap =
                partitions.iter().find_map(|(number, seen)| Some((number, *seen.gaps.first()?)));
            let example =
                gap.filter(|_| unseen == 0 && !is_counted).map(|(number, (before, after))| {
                    format!(", first between {before} and {after} of partition {number}")
                });
            notes.push(format!(
                "{source} has gaps: {} offsets are missing{}. Compaction and transactions leave \
                 gaps, and so does a lost file",
                missing - unseen,
                example.unwrap_or_default()
            ));
        }
        notes
    }
}

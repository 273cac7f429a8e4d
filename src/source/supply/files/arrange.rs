//! Chooses how a source's files are put in arrival order.
//!
//! | Files | Order |
//! |---|---|
//! | Plain | One after another |
//! | Named for a partition and an offset | Each partition's files merged by offset, as they fall due |
//! | With partitions and offsets in columns | All rows sorted, partition by partition |
//!
//! Partitions are then merged by timestamp, and `--order-by` sorts the result.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use twox_hash::XxHash64;

use super::Files;
use super::chain::Chain;
use crate::error::Result;
use crate::source::Rows;
use crate::source::bindings::Order;
use crate::source::bookmark::{RunId, changed};
use crate::source::location::Entry;
use crate::source::order::{
    Feed, Interleave, Partition, Repeats, Run, Sorted, Sorter, merge_partitions,
};
use crate::source::rows::file_and_line;
use crate::source::supply::Supply;
use crate::source::tally::Tally;

/// Some of the source's files, with their numbers.
type Chosen<'a> = [(&'a usize, &'a Entry)];

/// An archive's partitions by number, each in the order of its offsets.
type Partitions = (BTreeMap<i64, Box<dyn Feed>>, Arc<Repeats>);

impl Files {
    pub(super) fn arrange(&self, tally: &mut Tally) -> Result<Box<dyn Feed>> {
        let files: Vec<_> = self.entries.iter().collect();
        let Some(key) = self.dataset.conformer.sort_column() else {
            return self.unsorted(&files, tally);
        };
        match self.sort(&files, Sorter::new(key, None, &self.runtime), Self::unsorted, tally)?.pop()
        {
            Some((_, strays)) if !strays.is_empty() => Err(changed(
                &self.locate(strays[0].places.get(0)),
                "sorts before rows that have been processed, and is new",
            )),
            Some((sorted, _)) => Ok(Box::new(sorted)),
            None => self.chained(&[], tally),
        }
    }

    fn chained(&self, files: &Chosen, tally: &mut Tally) -> Result<Box<dyn Feed>> {
        Ok(Box::new(Chain::new(
            files.iter().copied(),
            &tally.bookmark,
            &self.dataset,
            &self.runtime,
        )))
    }

    pub(super) fn unsorted(&self, files: &Chosen, tally: &mut Tally) -> Result<Box<dyn Feed>> {
        if self.is_plain() || self.order == Order::Stored {
            return self.chained(files, tally);
        }
        let (by_offset, repeats) = self.by_partition(files, tally)?;
        let partition =
            |(number, by_offset)| Partition { number, by_offset, repeats: repeats.clone() };
        Ok(Box::new(merge_partitions(by_offset.into_iter().map(partition).collect())))
    }

    #[cfg(feature = "kafka")]
    pub(in crate::source::supply) fn partitions(&self, tally: &mut Tally) -> Result<Partitions> {
        self.by_partition(&self.entries.iter().collect::<Vec<_>>(), tally)
    }

    fn by_partition(&self, files: &Chosen, tally: &mut Tally) -> Result<Partitions> {
        let repeats = Arc::new(self.repeats(files));
        let mut by_offset = BTreeMap::<i64, Box<dyn Feed>>::new();
        if self.dataset.layout().is_some_and(|layout| layout.segments.is_some()) {
            for (number, runs) in self.runs(files, tally)? {
                by_offset.insert(number, Box::new(Interleave::new(runs, repeats.width, 1)));
            }
        } else {
            let sorter = Sorter::new(repeats.width + 1, Some(repeats.width), &self.runtime);
            for (sorted, strays) in self.sort(files, sorter, Self::chained, tally)? {
                strays
                    .iter()
                    .for_each(|rows| repeats.reject(sorted.partition, rows, 0..rows.len(), tally));
                by_offset.insert(sorted.partition, Box::new(sorted));
            }
        }
        Ok((by_offset, repeats))
    }

    /// A run for each file, by partition.
    fn runs(&self, files: &Chosen, tally: &mut Tally) -> Result<BTreeMap<i64, Vec<Run>>> {
        let mut runs = BTreeMap::<_, Vec<_>>::new();
        for &(number, entry) in files {
            let Some(segment) = self.dataset.segment(entry) else { continue };
            runs.entry(segment.partition).or_default().push(Run {
                id: Some(RunId::File(*number)),
                first: Some(segment.first_offset),
                feed: self.chained(&[(number, entry)], tally)?,
            });
        }
        Ok(runs)
    }

    fn repeats(&self, files: &Chosen) -> Repeats {
        let (dataset, mut tracks) = (&self.dataset, HashMap::new());
        for &(number, entry) in files.iter().filter(|(_, entry)| dataset.counts_offsets(entry)) {
            let folder =
                dataset.segment(entry).map_or("", |segment| segment.folder(&dataset.location));
            tracks.insert(*number, XxHash64::oneshot(0, folder.as_bytes()));
        }
        let names: Vec<_> = dataset.conformer.columns().iter().map(|c| c.name.clone()).collect();
        let width = names.len() + usize::from(dataset.conformer.sort_column().is_some());
        Repeats { location: dataset.location.clone(), names, width, tracks }
    }

    /// Sorts what `read` gives, and passes over what earlier runs took. Each partition comes with
    /// the rows of new files that sorted among those.
    fn sort(
        &self,
        files: &Chosen,
        mut sorter: Sorter,
        read: fn(&Self, &Chosen, &mut Tally) -> Result<Box<dyn Feed>>,
        tally: &mut Tally,
    ) -> Result<Vec<(Sorted, Vec<Rows>)>> {
        let counted = tally.bookmark.files.clone();
        let old: Vec<_> = files.iter().copied().filter(|(n, _)| counted.contains_key(n)).collect();
        if !old.is_empty() {
            let uncounted = &mut Tally::default();
            sorter.read(read(self, &old, uncounted)?, uncounted)?;
        }
        sorter.read(read(self, files, tally)?, tally)?;
        let is_new = |place| !counted.contains_key(&file_and_line(place).0);
        let resume = |mut sorted: Sorted| {
            let strays = sorted.resume(tally, is_new)?;
            Ok((sorted, strays))
        };
        sorter.finish()?.into_iter().map(resume).collect()
    }
}

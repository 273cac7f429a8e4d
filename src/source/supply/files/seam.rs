//! Where an archive ends, so that its topic can take over.

use std::mem::discriminant;
use std::ops::Range;
use std::sync::Arc;

use super::Files;
use super::dataset::Dataset;
use crate::error::{Error, Result};
use crate::kafka::Address;
use crate::source::bookmark::Bookmark;
use crate::source::conform::Clock;
use crate::source::supply::Supply;

pub(in crate::source::supply) struct Seams {
    dataset: Arc<Dataset>,
    /// The number, partition and first offset of each file whose offsets are only counted.
    counted: Vec<(usize, i64, i64)>,
}

impl Files {
    /// Refuses files that cannot be the start of the topic at `address`, whose rows use `clock`.
    pub(in crate::source::supply) fn check_can_precede(
        &self,
        address: &Address,
        clock: &Clock,
    ) -> Result<()> {
        let lacking = if self.is_plain() {
            "partitions and offsets"
        } else if discriminant(self.dataset.conformer.clock()) != discriminant(clock) {
            "record timestamps; take ROWTIME from a column that both have, with --time"
        } else {
            return Ok(());
        };
        let location = &self.dataset.location;
        Err(Error::Invalid(format!("{address} cannot follow {location}, which has no {lacking}")))
    }

    pub(in crate::source::supply) fn seams(&self) -> Seams {
        let counted = self.entries.iter().filter(|(_, entry)| self.dataset.counts_offsets(entry));
        let counted = counted.filter_map(|(&number, entry)| {
            self.dataset.segment(entry).map(|it| (number, it.partition, it.first_offset))
        });
        Seams { dataset: self.dataset.clone(), counted: counted.collect() }
    }
}

impl Seams {
    /// Once the files of `partition` have been read: a range that ends with the offset after their
    /// last, and holds those at the end that were only counted. `None` if they had no row.
    pub fn of(&self, partition: i64, bookmark: &Bookmark) -> Result<Option<Range<i64>>> {
        let mark = bookmark.partitions.get(&partition);
        if mark.is_some_and(|mark| mark.reached.len() > 1) {
            return Err(Error::Invalid(format!(
                "cannot tell where {} ends: partition {partition} lies in several folders, whose \
                 rows have no offsets",
                self.dataset.location
            )));
        }
        let counted = self.counted.iter().filter(|file| file.1 == partition);
        let counted = counted.filter_map(|&(number, _, first)| {
            Some(first..first + bookmark.files.get(&number)?.rows as i64)
        });
        let dropped = self.dataset.last_dropped.lock().get(&partition).copied();
        let last = mark.and_then(|mark| Some(mark.range?.1)).max(dropped);
        Ok(counted.max_by_key(|offsets| offsets.end).or(last.map(|last| last + 1..last + 1)))
    }
}

//! A source's files as **lanes**: parts that can be read apart, and merged by time afterwards.
//!
//! An archive has a lane for each partition. Plain files are one lane, in **pieces** that follow
//! each other, so that several machines can still decode them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::Ordering;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::chain::{Chain, Part};
use super::dataset::Dataset;
use super::range::bounds;
use super::{Files, each_file};
use crate::error::Result;
use crate::source::bindings::Order;
use crate::source::bookmark::Bookmark;
use crate::source::conform::millis;
use crate::source::format::DataFile;
use crate::source::location::Entry;
use crate::source::order::Feed;
use crate::source::supply::Supply;
use crate::source::tally::Tally;

/// Small files and row groups are joined up to this, or less if that leaves too few pieces.
const PIECE_BYTES: u64 = 8 << 20;
const PIECES_EACH: u64 = 8;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Lanes {
    /// The rows must be sorted before their order is known.
    Sorted,
    /// The files of each, from the lowest.
    Partitions(Vec<Vec<usize>>),
    Pieces(Vec<Piece>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Piece {
    files: Range<usize>,
    /// If it is not all of its one file.
    part: Option<Part>,
}

/// What reading has shown of the files themselves.
#[derive(Serialize, Deserialize)]
pub(in crate::source) struct Findings {
    bytes_read: u64,
    notes: BTreeMap<String, Vec<String>>,
    sightings: Vec<bool>,
    topic: Option<String>,
}

impl Lanes {
    /// How many lanes there are, and how many pieces each has.
    pub(in crate::source) fn shape(&self) -> (usize, usize) {
        match self {
            Self::Sorted => (1, 1),
            Self::Partitions(files) => (files.len(), 1),
            Self::Pieces(pieces) => (1, pieces.len()),
        }
    }
}

impl fmt::Display for Lanes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self, self.shape()) {
            (Self::Sorted, _) => write!(f, "on one worker, since its rows must be sorted"),
            (Self::Partitions(_), (1, _)) => write!(f, "on one worker, since it has one partition"),
            (Self::Partitions(_), (lanes, _)) => write!(f, "split into {lanes} partitions"),
            (_, (_, ..=1)) => {
                write!(f, "on one worker, since it has one file or row group to read")
            }
            (_, (_, pieces)) => write!(f, "split into {pieces} runs of files or row groups"),
        }
    }
}

impl Files {
    /// Counts in `tally` the rows that `--from` leaves out of every piece.
    pub fn lanes(&self, readers: usize, tally: &mut Tally) -> Result<Lanes> {
        if self.dataset.conformer.sort_column().is_some() {
            return Ok(Lanes::Sorted);
        }
        if self.is_plain() || self.order == Order::Stored {
            return self.pieces(readers, tally).map(Lanes::Pieces);
        }
        let mut files = BTreeMap::<i64, Vec<usize>>::new();
        for (number, partition) in self.look_at_each(partition_of).enumerate() {
            let Some(partition) = partition? else { return Ok(Lanes::Sorted) };
            files.entry(partition).or_default().push(number);
        }
        Ok(Lanes::Partitions(files.into_values().collect()))
    }

    /// The rows may have further columns, after those that the source fetches.
    pub fn read(
        &self,
        lanes: &Lanes,
        (lane, piece): (usize, usize),
        tally: &mut Tally,
    ) -> Result<Box<dyn Feed>> {
        match lanes {
            Lanes::Sorted => self.arrange(tally),
            Lanes::Partitions(files) => {
                let files = files[lane].iter().filter_map(|&it| self.entries.get_index(it));
                self.unsorted(&files.collect_vec(), tally)
            }
            Lanes::Pieces(pieces) => {
                let Piece { files, part } = pieces[piece].clone();
                let files = self.entries.get_range(files).into_iter().flatten();
                let chain = Chain::new(files, &Bookmark::default(), &self.dataset, &self.runtime);
                Ok(Box::new(chain.only(part)))
            }
        }
    }

    /// The bytes are those read since the last call.
    pub fn findings(&self) -> Findings {
        let Dataset { bytes_read, notes, conformer, archive, .. } = &*self.dataset;
        Findings {
            bytes_read: bytes_read.swap(0, Ordering::Relaxed),
            notes: notes.lock().clone(),
            topic: archive.as_ref().and_then(|archive| archive.topic().cloned()),
            sightings: conformer.sightings().map(|seen| seen.load(Ordering::Relaxed)).collect(),
        }
    }

    /// As if this had read what another reader of the same files has.
    pub fn learn(&self, findings: Findings) -> Result<()> {
        self.dataset.bytes_read.fetch_add(findings.bytes_read, Ordering::Relaxed);
        findings.notes.into_iter().for_each(|(file, notes)| self.dataset.note(file, notes));
        for (seen, there) in self.dataset.conformer.sightings().zip(findings.sightings) {
            seen.fetch_or(there, Ordering::Relaxed);
        }
        let topic = self.dataset.archive.as_ref().zip(findings.topic);
        topic.map_or(Ok(()), |(archive, topic)| archive.sight_topic(&self.dataset.location, topic))
    }

    pub fn check_columns(&self) -> Result<()> {
        self.dataset.check_columns()
    }

    fn look_at_each<T: Send + 'static>(
        &self,
        look: impl Fn(&Dataset, &Entry) -> Result<T> + Send + Sync + 'static,
    ) -> impl Iterator<Item = Result<T>> {
        let (entries, dataset) = (self.entries.values().cloned().collect(), self.dataset.clone());
        each_file(entries, &self.runtime.workers, move |entry| look(&dataset, entry))
    }

    fn pieces(&self, readers: usize, tally: &mut Tally) -> Result<Vec<Piece>> {
        let bytes = (self.bytes.unwrap_or(0) / (PIECES_EACH * readers as u64)).min(PIECE_BYTES);
        let cuts = self.look_at_each(move |dataset, entry| cut(dataset, entry, bytes));
        let (mut pieces, mut room) = (Vec::<Piece>::new(), 0);
        for ((number, entry), cut) in self.entries.values().enumerate().zip(cuts) {
            let files = number..number + 1;
            if let Some((parts, skipped)) = cut? {
                let piece = |part| Piece { files: files.clone(), part: Some(part) };
                pieces.extend(parts.into_iter().map(piece));
                tally.bookmark.skipped += skipped;
                room = 0;
                continue;
            }
            match pieces.last_mut().filter(|_| room > 0) {
                Some(last) => last.files.end = files.end,
                None => {
                    pieces.push(Piece { files, part: None });
                    room = bytes;
                }
            }
            room = room.saturating_sub(entry.len.unwrap_or(0));
        }
        Ok(pieces)
    }
}

/// The one partition of all the file's rows, if its name, its statistics or its folder says.
fn partition_of(dataset: &Dataset, entry: &Entry) -> Result<Option<i64>> {
    if let Some(segment) = dataset.segment(entry) {
        return Ok(Some(segment.partition));
    }
    let column = dataset.layout().and_then(|layout| layout.partition.as_ref()?.whole_column());
    let Some(column) = column.filter(|_| !dataset.is_text) else { return Ok(None) };
    let file = DataFile::open(entry, &dataset.options)?;
    let Some(file) = file.parquet() else { return Ok(None) };
    if column.find(file.schema().fields())?.is_none() {
        let folder = entry.partition.iter().filter(|(key, _)| column.matches(key)).exactly_one();
        return Ok(folder.ok().and_then(|(_, value)| value.as_ref()?.parse().ok()));
    }
    let spans = bounds(file, Some(column), millis)?.into_iter().flatten();
    Ok(spans.flat_map(<[i64; 2]>::from).all_equal_value().ok())
}

/// A large Parquet file in parts of about `bytes`, with the number of rows that `--from` skips.
fn cut(dataset: &Dataset, entry: &Entry, bytes: u64) -> Result<Option<(Vec<Part>, u64)>> {
    let len = entry.len.unwrap_or(0);
    if len <= bytes || dataset.is_text || dataset.counts_offsets(entry) {
        return Ok(None);
    }
    let file = DataFile::open(entry, &dataset.options)?;
    let Some(rows) = file.parquet().map(|file| file.row_counts()) else { return Ok(None) };
    let in_range = dataset.groups_in_range(entry, &file)?;
    let (groups, skipped) = in_range.unwrap_or_else(|| ((0..rows.len()).collect(), 0));
    let row_bytes = len as f64 / rows.iter().sum::<usize>().max(1) as f64;
    let mut parts = Vec::<Part>::new();
    for group in groups {
        let mut part = parts.pop_if(|last| last.bytes < bytes).unwrap_or_default();
        part.row_groups.push(group);
        part.bytes += (rows[group] as f64 * row_bytes) as u64;
        parts.push(part);
    }
    Ok(Some((parts, skipped)))
}

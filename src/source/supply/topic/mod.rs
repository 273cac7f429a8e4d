//! A source whose records are in a Kafka topic, perhaps after those in its archive.
//!
//! The client fetches every partition ahead, and the workers decode what it has. The partitions
//! are then merged just as an archive's are, so the order owes nothing to when a fetch returns.

mod cursor;
mod decode;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Files, Supply};
use crate::dataflow::{Runtime, Workers, snapshot};
use crate::error::{Error, Result};
use crate::kafka::{Address, Consumer};
use crate::record::Header;
use crate::source::bindings::Order;
use crate::source::bookmark::changed;
use crate::source::conform::Clock;
use crate::source::order::{Feed, Interleave, Pace, Partition, Repeats, merge_partitions};
use crate::source::rows::{file_and_line, place};
use crate::source::tally::Tally;
use crate::source::{Bindings, Rows, SourceSpec, TimeRange};
use cursor::Cursor;
use decode::Decoding;

/// In a record's place, a partition counts as a file with a number from here on.
const FIRST_FILE: usize = 1 << 23;

/// How often `--follow` asks whether partitions have been added, and how long it waits to hear.
const SURVEY_EVERY: Duration = Duration::from_secs(5);
const SURVEY_TIMEOUT: Duration = Duration::from_millis(250);

pub(in crate::source) struct Topic {
    index: usize,
    shared: Arc<Shared>,
    archive: Option<Files>,
    /// Of each partition, the offsets that it held at the start.
    extents: Vec<Range<i64>>,
    /// Where `--from` lets each partition start.
    starts: Vec<i64>,
    /// Built at the first read, from the marks as they then are.
    merge: Option<(Interleave, Arc<Repeats>)>,
    /// By place, the headers of the latest rows.
    headers: HashMap<u64, Vec<Header>>,
    surveyed: Instant,
}

/// What the cursors of a topic's partitions have in common.
struct Shared {
    address: Address,
    consumer: Arc<Consumer>,
    decoding: Decoding,
    workers: Workers,
    /// The idle timeout of `--follow`.
    follow: Option<Duration>,
    marks: Mutex<Marks>,
}

#[derive(Default, Serialize, Deserialize)]
struct Marks {
    /// Of each partition that has been begun, the offset after the records that have been taken.
    offsets: BTreeMap<i32, i64>,
    /// By place, the headers of the rows that wait in the merge of partitions.
    waiting: HashMap<u64, Vec<Header>>,
}

impl Topic {
    pub fn open(
        source @ (index, spec): (usize, &SourceSpec),
        address: Address,
        bindings: &Bindings,
        range: TimeRange,
        runtime: &Runtime,
    ) -> Result<Self> {
        if bindings.order(spec) != Order::Unstated {
            return Err(Error::Invalid(format!(
                "--order-by cannot change the order of {address}, whose offsets state it"
            )));
        }
        let decoding = Decoding::try_new(spec, &address, bindings)?;
        // An archive is read whole, since its last offsets say where the topic takes over.
        let open =
            |files: &str| Files::open(source, files, bindings, TimeRange::default(), runtime);
        let archive = bindings.archive(spec)?.map(open).transpose()?;
        archive.iter().try_for_each(|files| files.check_can_precede(&address, decoding.clock()))?;

        let extents = bindings.kafka.extents(&address)?;
        let consumer = Consumer::reader(&bindings.kafka, &address, extents.len())?;
        let may_skip =
            !spec.is_table && archive.is_none() && matches!(decoding.clock(), Clock::Record);
        let starts = match range.from.filter(|_| may_skip) {
            Some(from) => {
                let found = consumer.offsets_at(extents.len(), from)?.into_iter().zip(&extents);
                found.map(|(found, held)| found.unwrap_or(held.end).min(held.end)).collect()
            }
            None => extents.iter().map(|held| held.start).collect(),
        };
        let shared = Shared {
            address,
            consumer: Arc::new(consumer),
            decoding,
            workers: runtime.workers.clone(),
            follow: bindings.follow,
            marks: Mutex::default(),
        };
        let (shared, surveyed) = (Arc::new(shared), Instant::now());
        Ok(Self {
            index,
            shared,
            archive,
            extents,
            starts,
            merge: None,
            headers: HashMap::new(),
            surveyed,
        })
    }

    fn arrange(&self, tally: &mut Tally) -> Result<(Interleave, Arc<Repeats>)> {
        let (mut archived, repeats) = match &self.archive {
            Some(files) => files.partitions(tally)?,
            None => {
                let (location, names) =
                    (self.shared.address.to_string(), self.shared.decoding.names());
                let repeats =
                    Repeats { location, width: names.len(), names, tracks: HashMap::new() };
                (BTreeMap::new(), Arc::new(repeats))
            }
        };
        if let Some(stray) = archived.keys().find(|&&number| number >= self.extents.len() as i64) {
            return Err(Error::Invalid(format!(
                "{} is not the archive of {}, which has no partition {stray}",
                repeats.location, self.shared.address
            )));
        }
        let partitions = (0..self.extents.len() as i32).map(|number| {
            let feed = archived.remove(&number.into());
            let seams = self.archive.as_ref().map(Files::seams);
            self.partition(number, feed.zip(seams), &repeats)
        });
        let mut partitions: Vec<_> = partitions.collect();
        partitions.iter_mut().for_each(Feed::prefetch);
        Ok((merge_partitions(partitions), repeats))
    }

    fn partition(
        &self,
        number: i32,
        archive: Option<cursor::Archive>,
        repeats: &Arc<Repeats>,
    ) -> Partition {
        let (held, start) = (self.extents[number as usize].clone(), self.starts[number as usize]);
        let cursor = Cursor::new(self.shared.clone(), number, held, start, archive);
        Partition { number: number.into(), by_offset: Box::new(cursor), repeats: repeats.clone() }
    }

    /// Takes in any partitions that the topic has gained.
    fn survey(&mut self) -> Result<()> {
        let count = self.shared.consumer.partitions_within(SURVEY_TIMEOUT)?.unwrap_or(0);
        for number in self.extents.len()..count {
            self.extents.push(0..0);
            self.starts.push(0);
            let Some((mut merge, repeats)) = self.merge.take() else { continue };
            merge.add(self.partition(number as i32, None, &repeats).into());
            self.merge = Some((merge, repeats));
        }
        self.surveyed = Instant::now();
        Ok(())
    }
}

impl Supply for Topic {
    fn clocks(&self) -> Vec<(usize, &Clock)> {
        vec![(self.index, self.shared.decoding.clock())]
    }

    fn next(&mut self, tallies: &mut [Tally]) -> Result<Option<Vec<(usize, Rows)>>> {
        self.shared.consumer.check()?;
        if self.shared.follow.is_some() && self.surveyed.elapsed() > SURVEY_EVERY {
            self.survey()?;
        }
        let tally = &mut tallies[self.index];
        let merge = self.merge.take().map_or_else(|| self.arrange(tally), Ok)?;
        let Some(rows) = self.merge.insert(merge).0.next(tally)? else { return Ok(None) };
        let waiting = &mut self.shared.marks.lock().waiting;
        let places =
            (0..if waiting.is_empty() { 0 } else { rows.len() }).map(|row| rows.places.get(row));
        self.headers = places.filter_map(|place| waiting.remove_entry(&place)).collect();
        Ok(Some(vec![(self.index, rows)]))
    }

    fn pace(&self) -> Pace {
        self.merge.as_ref().map_or(Pace::Flowing, |(merge, _)| merge.pace())
    }

    fn locate(&self, place: u64) -> String {
        let (file, offset) = file_and_line(place);
        match file.checked_sub(FIRST_FILE) {
            Some(number) => {
                format!("{} partition {number} offset {offset}", self.shared.address.topic)
            }
            None => self.archive.iter().map(|files| files.locate(place)).collect(),
        }
    }

    fn save(&mut self, tallies: &mut [Tally]) -> Result<Vec<u8>> {
        let files = self.archive.as_mut().map(|files| files.save(tallies)).transpose()?;
        let held = &mut tallies[self.index].bookmark.held;
        self.merge.iter().for_each(|(merge, _)| merge.held(held));
        let marks = self.shared.marks.lock();
        snapshot::to_bytes(&(&self.shared.address.topic, files, &*marks, &self.headers))
    }

    fn resume(&mut self, saved: &[u8], tallies: &mut [Tally]) -> Result<()> {
        let address = &self.shared.address;
        let another = || changed(&format!("the input that is now {address}"), "has changed");
        let (topic, files, marks, headers): (&str, Option<Vec<u8>>, Marks, _) =
            snapshot::from_bytes(saved).map_err(|_| another())?;
        if topic != address.topic || files.is_some() != self.archive.is_some() {
            return Err(another());
        }
        for (&number, &next) in &marks.offsets {
            let held = self.extents.get(number as usize).filter(|held| next <= held.end);
            let how = match held {
                None => "has lost its latest records",
                Some(held) if next < held.start => "has had unread records deleted",
                Some(_) => continue,
            };
            return Err(changed(&format!("partition {number} of {address}"), how));
        }
        (*self.shared.marks.lock(), self.headers) = (marks, headers);
        let mut archive = self.archive.iter_mut().zip(files);
        archive.try_for_each(|(archive, saved)| archive.resume(&saved, tallies))
    }

    fn extent(&self) -> Option<(u64, u64)> {
        if self.shared.follow.is_some() || self.archive.is_some() {
            return None;
        }
        let offsets = &self.shared.marks.lock().offsets;
        let partitions = self.extents.iter().zip(&self.starts).zip(0..);
        Some(partitions.fold((0, 0), |(read, all), ((held, start), number)| {
            let next = offsets.get(&number).unwrap_or(start).max(start);
            (read + next.abs_diff(*start), all + held.end.abs_diff(*start))
        }))
    }

    fn headers(&self, place: u64) -> &[Header] {
        self.headers.get(&place).map_or(&[], Vec::as_slice)
    }

    fn paths(&self) -> Vec<PathBuf> {
        self.archive.iter().flat_map(Files::paths).collect()
    }

    fn notes(&self, tallies: &[Tally]) -> Vec<String> {
        let starts = self.starts.iter().zip(&self.extents);
        let skipped: u64 = starts.map(|(start, held)| start.abs_diff(held.start)).sum();
        let skipped = (skipped > 0).then(|| {
            let topic = &self.shared.address.topic;
            format!("{skipped} offsets of {topic} were too early for --from, and were not read")
        });
        self.archive.iter().flat_map(|files| files.notes(tallies)).chain(skipped).collect()
    }
}

fn place_of(partition: i32, offset: i64) -> u64 {
    place(FIRST_FILE + partition as usize, file_and_line(offset as u64).1)
}

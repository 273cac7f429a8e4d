//! Files read one after another, each in stored order.
//!
//! A large file is decoded by many jobs. Small files are read several to a job, from opening to
//! conforming, so the driving thread never waits on their system calls.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::dataset::Dataset;
use crate::dataflow::{Promise, Runtime};
use crate::error::Result;
use crate::source::Rows;
use crate::source::bookmark::Bookmark;
use crate::source::conform::Conformed;
use crate::source::format::{DataFile, Request, Scan};
use crate::source::location::Entry;
use crate::source::order::Feed;
use crate::source::rows::{file_and_line, place};
use crate::source::tally::Tally;

/// A job reads files until they come to this many bytes. A larger file is scanned.
const JOB_BYTES: u64 = 256 << 10;
const JOB_FILES: usize = 32;

/// A file of more rows is scanned too, however well it is compressed.
const JOB_ROWS: usize = 128 << 10;

/// Batches shorter than this are joined, though that flattens their dictionaries.
const SHORT_BATCH_ROWS: usize = 2048;

pub(super) struct Chain {
    dataset: Arc<Dataset>,
    runtime: Runtime,
    unopened: VecDeque<Task>,
    opening: VecDeque<Promise<Result<Vec<Opened>>>>,
    opened: VecDeque<Opened>,
    scanning: Option<Scanning>,
}

struct Task {
    number: usize,
    entry: Entry,
    after_line: u64,
    part: Option<Part>,
}

/// Some of a Parquet file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Part {
    pub row_groups: Vec<usize>,
    /// Their share of its size.
    pub bytes: u64,
}

struct Opened {
    task: Task,
    /// The rows that `--from` leaves unread.
    skipped: u64,
    content: Content,
}

enum Content {
    Read(VecDeque<Conformed>),
    Large(Box<DataFile>, Request),
}

struct Scanning {
    scan: Scan<Conformed>,
    bytes_counted: u64,
}

impl Chain {
    /// Of what `bookmark` says is left of `files`.
    pub fn new<'a>(
        files: impl IntoIterator<Item = (&'a usize, &'a Entry)>,
        bookmark: &Bookmark,
        dataset: &Arc<Dataset>,
        runtime: &Runtime,
    ) -> Self {
        let mut unopened = VecDeque::new();
        for (&number, entry) in files {
            let mark = bookmark.files.get(&number).copied().unwrap_or_default();
            if mark.is_finished {
                dataset.bytes_read.fetch_add(entry.len.unwrap_or(0), Ordering::Relaxed);
            } else {
                unopened.push_back(Task {
                    number,
                    entry: entry.clone(),
                    after_line: mark.line,
                    part: None,
                });
            }
        }
        let (dataset, runtime, (opening, opened)) =
            (dataset.clone(), runtime.clone(), Default::default());
        Self { dataset, runtime, unopened, opening, opened, scanning: None }
    }

    /// Of only `part` of its first file, if that is given.
    #[cfg(feature = "cluster")]
    pub fn only(mut self, part: Option<Part>) -> Self {
        if let Some(first) = self.unopened.front_mut() {
            first.part = part;
        }
        self
    }

    /// The next batch of the first opened file, or `None` once that has been closed.
    fn read(&mut self, tally: &mut Tally) -> Result<Option<Rows>> {
        let Some(Opened { task, skipped, content }) = self.opened.front_mut() else {
            return Ok(None);
        };
        let len = task.part.as_ref().map_or(task.entry.len.unwrap_or(0), |part| part.bytes);
        let bytes_read = &self.dataset.bytes_read;
        let conformed = match (content, &mut self.scanning) {
            (Content::Read(batches), _) => batches.pop_front(),
            (Content::Large(..), Some(Scanning { scan, bytes_counted })) => {
                let bytes = (scan.fraction().unwrap_or(0.0).min(1.0) * len as f64) as u64;
                bytes_read.fetch_add(bytes.saturating_sub(*bytes_counted), Ordering::Relaxed);
                *bytes_counted = bytes.max(*bytes_counted);
                scan.next().transpose()?
            }
            (Content::Large(file, request), scanning) => {
                let conform = self.dataset.conformer_of(&task.entry, file)?;
                let scan = file.scan(request.clone(), &self.runtime, conform)?;
                *scanning = Some(Scanning { scan, bytes_counted: 0 });
                return self.read(tally);
            }
        };
        let bookmark = &mut tally.bookmark;
        let mark = bookmark.files.entry(task.number).or_insert_with(|| {
            bookmark.skipped += *skipped;
            Default::default()
        });
        let Some(mut conformed) = conformed else {
            mark.is_finished = true;
            let counted = self.scanning.take().map_or(0, |scanning| scanning.bytes_counted);
            bytes_read.fetch_add(len.saturating_sub(counted), Ordering::Relaxed);
            self.opened.pop_front();
            return Ok(None);
        };
        mark.line = conformed.last_place.map_or(mark.line, |place| file_and_line(place).1);
        if mark.rows > 0 && self.dataset.counts_offsets(&task.entry) {
            self.dataset.shift_offsets(&mut conformed.rows, mark.rows)?;
        }
        mark.rows += conformed.rows.len() as u64 + conformed.rejects.total();
        Ok(Some(tally.admit(conformed)))
    }

    /// The length of the next batch, if it is in memory. A file that is used up counts as none.
    fn ready_rows(&self) -> Option<usize> {
        match &self.opened.front()?.content {
            Content::Read(batches) => Some(batches.front().map_or(0, |batch| batch.rows.len())),
            Content::Large(..) => None,
        }
    }
}

impl Feed for Chain {
    fn next(&mut self, tally: &mut Tally) -> Result<Option<Rows>> {
        loop {
            if self.opened.is_empty() {
                self.prefetch();
                let Some(job) = self.opening.pop_front() else { return Ok(None) };
                self.prefetch();
                self.opened = job.wait()?.into();
            }
            let Some(rows) = self.read(tally)? else { continue };
            let (mut len, mut parts) = (rows.len(), vec![rows]);
            while let Some(next) = self.ready_rows().filter(|&next| next < SHORT_BATCH_ROWS)
                && (next == 0
                    || (parts[0].len() < SHORT_BATCH_ROWS && len + next <= self.runtime.batch_size))
            {
                parts.extend(self.read(tally)?);
                len += next;
            }
            return Rows::concat(parts);
        }
    }

    fn prefetch(&mut self) {
        while !self.unopened.is_empty()
            && self.opening.len() < 2 * self.runtime.workers.threads() - 1
        {
            let (mut tasks, mut bytes) = (Vec::new(), 0);
            while let Some(task) =
                self.unopened.pop_front_if(|_| bytes < JOB_BYTES && tasks.len() < JOB_FILES)
            {
                bytes += task.entry.len.unwrap_or(JOB_BYTES);
                tasks.push(task);
            }
            let (dataset, batch_size) = (self.dataset.clone(), self.runtime.batch_size);
            let job =
                move || tasks.into_iter().map(|task| task.open(&dataset, batch_size)).collect();
            self.opening.push_back(self.runtime.workers.spawn(job));
        }
    }
}

impl Task {
    fn open(self, dataset: &Arc<Dataset>, batch_size: usize) -> Result<Opened> {
        let file = DataFile::open(&self.entry, &dataset.options)?;
        let (row_groups, skipped) = match &self.part {
            Some(part) => (Some(part.row_groups.clone()), None),
            None => dataset.groups_in_range(&self.entry, &file)?.unzip(),
        };
        let rows: usize = file.parquet().map_or(0, |file| file.row_counts().iter().sum());
        let is_skipped = row_groups.as_ref().is_some_and(Vec::is_empty);
        let request = Request {
            columns: dataset.columns_of(&self.entry),
            first_place: place(self.number, 0),
            after_line: self.after_line,
            row_groups,
        };
        let content = if is_skipped {
            Content::Read(VecDeque::new())
        } else if self.entry.len.is_some_and(|len| len <= JOB_BYTES) && rows <= JOB_ROWS {
            let conform = dataset.conformer_of(&self.entry, &file)?;
            let batches = file.read_whole(&request, batch_size)?.into_iter().map(conform);
            Content::Read(batches.collect::<Result<_>>()?)
        } else {
            Content::Large(file.into(), request)
        };
        Ok(Opened { task: self, skipped: skipped.unwrap_or(0), content })
    }
}

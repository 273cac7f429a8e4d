//! A result as Hive-style folders, such as `date=2024-03-10/hour=08/part-00000.parquet`.
//!
//! Under `--follow` the folder *rolls*: each part appears once it is finished, and there need be no
//! periods.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::str::FromStr;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{Int64Type, SchemaRef};
use chrono::DateTime;
use itertools::Itertools;

use super::publisher::Folder;
use super::{FileType, Place, Publisher, Sink};
use crate::dataflow::Workers;
use crate::dataflow::snapshot::{self, Loader, Saver};
use crate::error::{Error, Result};
use crate::time::DAY_MS;

/// Results come nearly in time order, and within the default grace period of a day they touch 25
/// hours at once. A folder whose file was closed gets another part.
const MAX_OPEN_FILES: usize = 32;

/// Hive's name for a value that it cannot show, here a time beyond the calendar.
const UNKNOWN: &str = "__HIVE_DEFAULT_PARTITION__";

/// How much time each folder of a partitioned output holds, in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Period {
    /// `date=2024-03-10/`
    Date,
    /// `date=2024-03-10/hour=08/`
    Hour,
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "date" | "day" => Ok(Self::Date),
            "hour" => Ok(Self::Hour),
            _ => Err(Error::Invalid("the periods are date and hour".into())),
        }
    }
}

impl Period {
    fn start(self, time: i64) -> i64 {
        let length = if self == Self::Date { DAY_MS } else { DAY_MS / 24 };
        time.saturating_sub(time.rem_euclid(length))
    }

    /// Each level's name and pattern.
    fn levels(self) -> &'static [(&'static str, &'static str)] {
        &[("date", "%Y-%m-%d"), ("hour", "%H")][..if self == Self::Date { 1 } else { 2 }]
    }

    fn folder(self, start: i64) -> String {
        let start = DateTime::from_timestamp_millis(start);
        let mut levels = self.levels().iter().map(|(name, pattern)| match start {
            Some(start) => format!("{name}={}", start.format(pattern)),
            None => format!("{name}={UNKNOWN}"),
        });
        levels.join("/")
    }
}

/// Takes the result's columns and then one more, a BIGINT with the time that places each row.
pub(crate) struct PartitionedWriter {
    folder: Folder,
    period: Option<Period>,
    file_type: FileType,
    schema: SchemaRef,
    workers: Workers,
    /// The least recently used first.
    open: Vec<Part>,
    /// How many parts each subfolder has.
    parts: BTreeMap<String, usize>,
    /// The parts that are finished, and have not been released.
    finished: Vec<String>,
}

struct Part {
    /// Of its period.
    start: i64,
    path: String,
    sink: Box<dyn Sink>,
}

impl PartitionedWriter {
    pub fn try_new(
        place: &Place,
        (period, rolls): (Option<Period>, bool),
        file_type: FileType,
        schema: SchemaRef,
        publisher: &mut Publisher,
        workers: &Workers,
    ) -> Result<Self> {
        let Place::Stored { real, .. } = place else {
            return Err(Error::Invalid(format!(
                "--partition-by writes a folder, which {place} is not"
            )));
        };
        if !rolls && real.exists() && !holds_only_parts(real) {
            return Err(Error::Invalid(format!(
                "{place} would be replaced, but it is not an earlier partitioned output; name a new \
                 or empty folder"
            )));
        }
        let is_level = |name: &&String| {
            period
                .iter()
                .flat_map(|period| period.levels())
                .any(|(level, _)| name.eq_ignore_ascii_case(level))
        };
        if let Some(name) = schema.fields().iter().map(|field| field.name()).find(is_level) {
            return Err(Error::Invalid(format!(
                "the folders of {place} would hide the column {name}; give it another name with AS"
            )));
        }
        Ok(Self {
            folder: if rolls {
                publisher.rolling_folder(place, real)
            } else {
                publisher.folder(place, real)
            }?,
            period,
            file_type,
            schema,
            workers: workers.clone(),
            open: Vec::new(),
            parts: BTreeMap::new(),
            finished: Vec::new(),
        })
    }

    /// Finishes the open parts. Later rows go to new ones.
    pub fn close_parts(&mut self) -> Result<()> {
        std::mem::take(&mut self.open).into_iter().try_for_each(|part| self.close(part))
    }

    pub fn has_open_parts(&self) -> bool {
        !self.open.is_empty()
    }

    /// If the folder rolls, puts the finished parts in their place. Under `--state`, that must come
    /// straight after a checkpoint.
    pub fn release_parts(&mut self) -> Result<()> {
        Ok(self.finished.drain(..).try_for_each(|path| self.folder.release(&path))?)
    }

    fn close(&mut self, part: Part) -> Result<()> {
        part.sink.finish()?;
        self.folder.seal(&part.path);
        self.finished.push(part.path);
        Ok(())
    }

    fn write_part(&mut self, start: i64, columns: &[ArrayRef]) -> Result<()> {
        let mut part = match self.open.iter().position(|part| part.start == start) {
            Some(index) => self.open.remove(index),
            None => self.new_part(start)?,
        };
        part.sink.write(columns)?;
        self.open.push(part);
        Ok(())
    }

    fn new_part(&mut self, start: i64) -> Result<Part> {
        if self.open.len() == MAX_OPEN_FILES {
            let oldest = self.open.remove(0);
            self.close(oldest)?;
        }
        let folder = self.period.map_or(String::new(), |period| period.folder(start) + "/");
        let parts = self.parts.entry(folder.clone()).or_default();
        let path = format!("{folder}part-{parts:05}.{}", self.file_type.extension());
        *parts += 1;
        self.open_part(start, path)
    }

    fn open_part(&self, start: i64, path: String) -> Result<Part> {
        let outlet = self.folder.part(&path)?;
        let sink = self.file_type.open(outlet, self.schema.clone(), &self.workers)?;
        Ok(Part { start, path, sink })
    }
}

impl Sink for PartitionedWriter {
    fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let Some((times, columns)) = columns.split_last() else { return Ok(()) };
        let Some(period) = self.period else { return self.write_part(0, columns) };
        let mut rows_of = BTreeMap::<i64, Vec<u32>>::new();
        for (row, &time) in (0..).zip(times.as_primitive::<Int64Type>().values()) {
            rows_of.entry(period.start(time)).or_default().push(row);
        }
        for (start, rows) in rows_of {
            if rows.len() == times.len() {
                self.write_part(start, columns)?;
            } else {
                self.write_part(start, &take_arrays(columns, &UInt32Array::from(rows), None)?)?;
            }
        }
        Ok(())
    }

    fn save(&mut self, saver: Saver) -> Result<()> {
        let open: Vec<_> = self.open.iter().map(|part| (part.start, &part.path)).collect();
        saver(&snapshot::to_bytes(&(&self.parts, &self.finished, open))?)?;
        self.open.iter_mut().try_for_each(|part| part.sink.save(saver))
    }

    fn restore(&mut self, loader: Loader) -> Result<()> {
        let open: Vec<(i64, String)>;
        (self.parts, self.finished, open) = snapshot::from_bytes(&loader()?)?;
        for (start, path) in open {
            let mut part = self.open_part(start, path)?;
            part.sink.restore(loader)?;
            self.open.push(part);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.close_parts()?;
        if self.folder.is_drafted() { Ok(()) } else { self.release_parts() }
    }
}

/// Whether `folder` holds nothing but what this writer makes.
fn holds_only_parts(folder: &Path) -> bool {
    let is_ours = |entry: fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        match name.split_once('=') {
            Some(("date" | "hour", _)) => is_folder && holds_only_parts(&entry.path()),
            _ => {
                let number = name.strip_prefix("part-").and_then(|rest| rest.split_once('.'));
                !is_folder && number.is_some_and(|(number, _)| number.parse::<u32>().is_ok())
            }
        }
    };
    fs::read_dir(folder).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_ours)))
}

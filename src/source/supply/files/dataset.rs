//! How any of a source's files becomes rows. The workers share it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::kernels::numeric::add_wrapping;
use arrow::datatypes::{DataType, Fields, Int64Type};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::source::archive::{Archive, Layout, Path, Segment};
use crate::source::bindings::{Listing, Order};
use crate::source::conform::nested::slot_of;
use crate::source::conform::{Clock, Conformed, Conformer, Spelling};
use crate::source::format::{Columns, DataFile, Format, ReadOptions};
use crate::source::location::Entry;
use crate::source::rows::Stored;
use crate::source::{Bindings, Origin, Rows, SourceSpec, TimeRange};

const NOTED_FILES: usize = 3;

pub(super) struct Dataset {
    pub source: String,
    pub location: String,
    pub options: ReadOptions,
    pub conformer: Conformer,
    pub archive: Option<Archive>,
    columns: Columns,
    /// Rows before this may be left unread.
    pub from: Option<i64>,
    /// These two are judged by the first file.
    pub is_text: bool,
    fields: Fields,
    is_inferred: bool,
    pub bytes_read: AtomicU64,
    /// Of an archive's partitions, the last offset in any chunk that had a row dropped. Such a row
    /// never reaches its partition, but a topic that follows the archive must not give it again.
    pub last_dropped: Mutex<BTreeMap<i64, i64>>,
    /// What was assumed about the first few files that needed it, by name.
    pub notes: Mutex<BTreeMap<String, Vec<String>>>,
}

impl Dataset {
    /// Also gives the files that hold rows.
    pub fn open(
        spec: &SourceSpec,
        listing: &Listing,
        order: &Order,
        bindings: &Bindings,
        range: TimeRange,
    ) -> Result<(Self, Vec<Entry>)> {
        let reading = bindings.reading(&spec.names())?;
        let (layout, stored) = Layout::recognise(listing, &reading, &spec.names())?;
        let entries: Vec<_> = match layout.as_ref().and_then(|layout| layout.segments.as_ref()) {
            Some(segments) => segments.iter().map(|segment| segment.entry.clone()).collect(),
            None => listing.entries.to_vec(),
        };
        let options = reading.format;
        let first = DataFile::open(&entries[0], &options)?;
        // Of what an envelope holds, only the declared columns are taken out.
        let (fields, loose) = match layout.as_ref().and_then(|layout| layout.value.as_ref()) {
            Some(Path { data_type: DataType::Struct(fields), .. }) => {
                (fields.clone(), Fields::empty())
            }
            Some(_) => (Fields::empty(), Fields::empty()),
            None => (stored.clone(), stored),
        };
        let has_record_time = layout.as_ref().is_some_and(|layout| layout.timestamp.is_some());
        let is_empty = entries.iter().all(|entry| entry.len == Some(0));
        // With no row, nothing shows whether records would have had a time, and none needs one.
        let clock = Clock::choose(spec, &loose, has_record_time)
            .or_else(|error| if is_empty { Ok(Clock::Record) } else { Err(error) })
            .map_err(|error| bindings.with_notes(error))?;
        let conformer =
            Conformer::new(spec, clock, bindings.itemize).sorted_by(order.column(), spec, &loose);
        let mut wanted = conformer.wanted();
        let archive = layout.map(|layout| Archive::new(layout, spec, &wanted));
        if let Some(archive) = &archive {
            wanted = archive.wanted(wanted);
        }
        let dataset = Self {
            source: spec.name.clone(),
            location: listing.location.clone(),
            options,
            conformer,
            archive,
            columns: Columns::Chosen(Arc::new(move |name| slot_of(&wanted, name))),
            from: range.from.filter(|_| !spec.is_table),
            is_text: first.is_text(),
            is_inferred: listing.inferred.is_some(),
            fields,
            bytes_read: AtomicU64::new(0),
            last_dropped: Mutex::default(),
            notes: Mutex::new([(String::new(), listing.notes.clone())].into()),
        };
        dataset.conformer.sight(&dataset.fields);
        // Any line of JSON may bring a new field, so only the end can tell that none does.
        if dataset.archive.is_none()
            && first.format() != Format::JsonLines
            && !dataset.fields.is_empty()
        {
            for entry in entries[1..].iter().rev() {
                if dataset.conformer.unseen().is_some() {
                    dataset
                        .conformer
                        .sight(DataFile::open(entry, &dataset.options)?.schema()?.fields());
                }
            }
            dataset.check_columns()?;
        }
        Ok((dataset, entries))
    }

    /// Refuses a column in use that no file so far has had.
    pub fn check_columns(&self) -> Result<()> {
        let missing = self.conformer.unseen();
        missing.map_or(Ok(()), |column| Err(column.missing_from(&self.location, &self.fields)))
    }

    pub fn layout(&self) -> Option<&Layout> {
        Some(&self.archive.as_ref()?.layout)
    }

    pub fn segment(&self, entry: &Entry) -> Option<&Segment> {
        self.archive.as_ref()?.segment(entry)
    }

    /// The columns to read. A file of tombstones holds keys, which need not be JSON objects.
    pub fn columns_of(&self, entry: &Entry) -> Columns {
        match self.segment(entry) {
            Some(segment) if segment.is_tombstones => Columns::Lines,
            _ => self.columns.clone(),
        }
    }

    /// Whether the offsets in `entry` are only its first, plus the rows before each.
    pub fn counts_offsets(&self, entry: &Entry) -> bool {
        let has_column = self.layout().is_some_and(|layout| layout.offset.is_some());
        self.segment(entry).is_some_and(|segment| segment.is_tombstones || !has_column)
    }

    /// Adds the file's `earlier` rows to offsets that were counted within a chunk.
    pub fn shift_offsets(&self, rows: &mut Rows, earlier: u64) -> Result<()> {
        let declared = self.conformer.columns().iter().positions(|c| c.origin == Origin::Offset);
        for index in declared.chain([rows.columns.len() - 1]) {
            rows.columns[index] =
                add_wrapping(&rows.columns[index], &Int64Array::new_scalar(earlier as i64))?;
        }
        Ok(())
    }

    /// `carried` holds the offsets, after the partitions unless the file's name gives `partition`.
    fn note_dropped(&self, partition: Option<i64>, carried: &[ArrayRef]) {
        let integers = |array: &ArrayRef| array.as_primitive::<Int64Type>().values().clone();
        let Some((partitions, offsets)) = carried.first().zip(carried.last()) else { return };
        let mut last_dropped = self.last_dropped.lock();
        for (&own, &offset) in integers(partitions).iter().zip(&integers(offsets)) {
            let last = last_dropped.entry(partition.unwrap_or(own)).or_insert(offset);
            *last = offset.max(*last);
        }
    }

    pub fn note(&self, file: String, notes: Vec<String>) {
        let mut noted = self.notes.lock();
        noted.entry(file).or_insert(notes);
        if noted.len() > 1 + NOTED_FILES {
            noted.pop_last();
        }
    }

    /// What turns the chunks of `file` into rows, on any thread.
    pub fn conformer_of(
        self: &Arc<Self>,
        entry: &Entry,
        file: &DataFile,
    ) -> Result<impl Fn(Stored) -> Result<Conformed> + Send + Sync + use<>> {
        if let notes @ [_, ..] = &file.notes()[..] {
            self.note(entry.name.clone(), notes.to_vec());
        }
        let spelling = Spelling {
            is_text: file.is_text(),
            is_csv: file.format() == Format::Csv,
            decimal_comma: file.has_decimal_commas(),
            is_inferred: file.is_text() && self.is_inferred,
        };
        let (dataset, name) = (self.clone(), entry.name.clone());
        let around =
            self.archive.as_ref().map(|archive| archive.surroundings(entry, &self.options));
        let around = around.transpose()?;
        let partition = self.segment(entry).map(|segment| segment.partition);
        let conform = move |stored| {
            let (stored, carried) = match dataset.archive.as_ref().zip(around.as_ref()) {
                Some((archive, around)) => archive.unwrap(stored, around)?,
                None => (stored, Vec::new()),
            };
            let conformed = dataset.conformer.conform(stored, spelling, carried.clone())?;
            if conformed.rejects.total() > 0 {
                dataset.note_dropped(partition, &carried);
            }
            Ok(conformed)
        };
        Ok(move |stored| {
            conform(stored).map_err(|error| match error {
                Error::Invalid(why) => Error::Invalid(format!("{name}, {why}")),
                Error::Failed(why) => Error::Failed(format!("{name}: {why}")),
                other => other,
            })
        })
    }
}

//! An archive's stored rows as records: the declared columns, a timestamp, a partition and an offset.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, StringArray, StructArray, UInt64Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, filter_record_batch, take};
use arrow::datatypes::{DataType, Int64Type};

use super::headers;
use super::layout::{Layout, several_topics};
use super::names::Segment;
use super::path::Path;
use super::payload::Part;
use crate::dataflow::{Runtime, flatten};
use crate::error::{Error, Result};
use crate::record::{Decoder, Payload, Record};
use crate::source::conform::{Name, Spelling, convert, nested};
use crate::source::format::{Columns, DataFile, ReadOptions, Request};
use crate::source::location::Entry;
use crate::source::rows::{Places, Stored, file_and_line, named_batch, named_columns};
use crate::source::{Origin, SourceColumn, SourceSpec, TimeSpec};

pub(in crate::source) struct Archive {
    pub layout: Layout,
    source: String,
    /// The index of each segment, by its file's name.
    segments: HashMap<String, usize>,
    key: Part,
    value: Part,
    /// The wanted columns that come from neither.
    positions: Vec<SourceColumn>,
    headers: Vec<SourceColumn>,
    header_decoder: Decoder,
    time: TimeSpec,
    /// The first topic that a row named.
    topic: OnceLock<String>,
}

/// What a file's name and siblings add to its rows.
#[derive(Default)]
pub(in crate::source) struct Surroundings {
    /// The partition and the first offset.
    start: Option<(i64, i64)>,
    is_tombstones: bool,
    keys: Option<ArrayRef>,
    headers: Option<ArrayRef>,
}

impl Archive {
    /// Unwraps the declared columns that have one of the `wanted` names.
    pub fn new(layout: Layout, spec: &SourceSpec, wanted: &[Name]) -> Self {
        let is_wanted = |&i: &usize| wanted.iter().any(|name| name.matches(&spec.columns[i].name));
        let wanted: Vec<_> = (0..spec.columns.len()).filter(is_wanted).collect();
        let of_origin = |is_own: fn(&Origin) -> bool| -> Vec<_> {
            let columns = wanted.iter().map(|&index| &spec.columns[index]);
            columns.filter(|column| is_own(&column.origin)).cloned().collect()
        };
        let headers = of_origin(|origin| matches!(origin, Origin::Headers | Origin::Header(_)));
        let all: Vec<_> = (0..headers.len()).collect();
        let names = layout.segments.iter().flatten().map(|segment| segment.entry.name.clone());
        Self {
            source: spec.name.clone(),
            segments: names.zip(0..).collect(),
            key: Part::new(spec, &wanted, true),
            value: Part::new(spec, &wanted, false),
            positions: of_origin(|origin| matches!(origin, Origin::Partition | Origin::Offset)),
            header_decoder: Decoder::new(&headers, &all, &spec.encoding, None),
            headers,
            time: spec.time.clone(),
            topic: OnceLock::new(),
            layout,
        }
    }

    pub fn segment(&self, entry: &Entry) -> Option<&Segment> {
        Some(&self.layout.segments.as_ref()?[*self.segments.get(&entry.name)?])
    }

    /// The stored columns to read, given the source's own.
    pub fn wanted(&self, own: Vec<Name>) -> Vec<Name> {
        let layout = &self.layout;
        let states_kind = matches!(self.time, TimeSpec::CreateTime | TimeSpec::LogAppendTime);
        let paths = [
            (&layout.partition, layout.segments.is_none()),
            (&layout.offset, true),
            (&layout.timestamp, true),
            (&layout.timestamp_type, states_kind),
            (&layout.key, !self.key.wanted.is_empty()),
            (&layout.value, true),
            (&layout.headers, !self.headers.is_empty()),
            (&layout.topic, true),
        ];
        let paths = paths.into_iter().filter(|(_, is_used)| *is_used).flat_map(|(path, _)| path);
        let own = own.into_iter().filter(|_| layout.value.is_none());
        own.chain(paths.map(|path| path.column.clone())).collect()
    }

    /// Reads the files beside `entry` whole, if the script uses what they hold.
    pub fn surroundings(&self, entry: &Entry, options: &ReadOptions) -> Result<Surroundings> {
        let Some(segment) = self.segment(entry) else { return Ok(Surroundings::default()) };
        let sibling = |entry: Option<&Entry>, is_used: bool| {
            entry.filter(|_| is_used).map(|entry| read_sibling(entry, options)).transpose()
        };
        let keys = if segment.is_tombstones { Some(entry) } else { segment.keys.as_ref() };
        Ok(Surroundings {
            start: Some((segment.partition, segment.first_offset)),
            is_tombstones: segment.is_tombstones,
            keys: sibling(keys, !self.key.wanted.is_empty())?.flatten(),
            headers: sibling(segment.headers.as_ref(), !self.headers.is_empty())?.flatten(),
        })
    }

    /// Also gives the partitions, unless the file's name does, and the offsets. Offsets that are
    /// only counted start again with each chunk.
    pub fn unwrap(&self, stored: Stored, around: &Surroundings) -> Result<(Stored, Vec<ArrayRef>)> {
        let Stored { batch, places, mut malformed, .. } = self.of_topic(stored)?;
        let (layout, len) = (&self.layout, batch.num_rows());
        let read = |path: &Option<Path>| path.as_ref().map_or(Ok(None), |path| path.read(&batch));
        let beside = |sibling: &Option<ArrayRef>, path| match sibling {
            Some(all) => rows_of(all, &places, len).map(Some),
            None => read(path),
        };
        self.check_kind(read(&layout.timestamp_type)?)?;

        let (mut columns, mut deleted) = (Vec::new(), None);
        if around.is_tombstones {
            deleted = Some(BooleanBuffer::new_set(len));
        } else if layout.value.is_some() {
            let values = read(&layout.value)?.unwrap_or_else(|| nulls(len));
            let opened = self.value.open(&layout.payloads(values))?;
            malformed.extend(opened.malformed);
            (columns, deleted) = (opened.columns, opened.absent);
        } else {
            columns = named_columns(&batch);
        }
        let lacks = |columns: &[(String, ArrayRef)], name: &str| {
            !columns.iter().any(|(stored, _)| Name::unquoted(name).matches(stored))
        };
        let keys =
            beside(&around.keys, &layout.key)?.or_else(|| layout.key.as_ref().map(|_| nulls(len)));
        if let Some(keys) =
            keys.filter(|_| self.key.wanted.iter().any(|c| lacks(&columns, &c.name)))
        {
            let opened = self.key.open(&layout.payloads(keys))?;
            malformed.extend(opened.malformed);
            let typed = columns.len();
            for column in opened.columns {
                columns.extend(lacks(&columns[..typed], &column.0).then_some(column));
            }
        }
        if !self.headers.is_empty() {
            columns.retain(|(name, _)| !self.headers.iter().any(|c| Name::of(c).matches(name)));
            columns.extend(self.header_columns(beside(&around.headers, &layout.headers)?, len)?);
        }

        let mut integers = |path: &Option<Path>, part: &str| {
            let stored = read(path)?.unwrap_or_else(|| nulls(len));
            let numbers = convert(&stored, &DataType::Int64, Spelling::default())?.array;
            let numbers = numbers.as_primitive::<Int64Type>();
            let is_bad = |&row: &usize| numbers.is_null(row) || numbers.value(row) < 0;
            malformed.extend(
                (0..len).filter(is_bad).map(|row| (row, format!("it has no valid {part}"))),
            );
            let values = match numbers.null_count() {
                0 => numbers.values().clone(),
                _ => numbers.iter().map(|number| number.unwrap_or(-1)).collect(),
            };
            Ok::<ArrayRef, Error>(Arc::new(Int64Array::new(values, None)))
        };
        let offsets = match (&layout.offset, around.start) {
            (Some(_), _) if !around.is_tombstones => Some(integers(&layout.offset, "offset")?),
            (_, Some((_, first))) => {
                Some(Arc::new(Int64Array::from_iter_values(first..first + len as i64)) as _)
            }
            _ => None,
        };
        let is_asked = self.positions.iter().any(|column| column.origin == Origin::Partition);
        let partitions = match around.start {
            Some(_) if !is_asked => None,
            None if layout.partition.is_some() => Some(integers(&layout.partition, "partition")?),
            start => {
                Some(Arc::new(Int64Array::from_value(start.map_or(0, |start| start.0), len)) as _)
            }
        };
        for column in &self.positions {
            let array = if column.origin == Origin::Offset { &offsets } else { &partitions };
            columns.retain(|(name, _)| !Name::of(column).matches(name));
            columns.extend(array.clone().map(|array| (column.name.clone(), array)));
        }
        let partitions = partitions.filter(|_| around.start.is_none() && offsets.is_some());

        // The first fault of a row is its cause, and the conformer keeps the last.
        malformed.reverse();
        let (batch, record_times) = (named_batch(columns, len)?, read(&layout.timestamp)?);
        let stored = Stored { batch, places, record_times, deleted, malformed };
        Ok((stored, partitions.into_iter().chain(offsets).collect()))
    }

    /// The one that rows have named so far, if none was chosen.
    #[cfg(feature = "cluster")]
    pub fn topic(&self) -> Option<&String> {
        self.topic.get()
    }

    /// Refuses a second topic, which another machine has found in `location`.
    #[cfg(feature = "cluster")]
    pub fn sight_topic(&self, location: &str, topic: String) -> Result<()> {
        let mut topics = [self.topic.get_or_init(|| topic.clone()).clone(), topic];
        topics.sort();
        if topics[0] == topics[1] {
            Ok(())
        } else {
            Err(several_topics(location, &topics, &self.source))
        }
    }

    /// Offsets mean nothing across topics, so rows of a second topic are left out or refused.
    fn of_topic(&self, stored: Stored) -> Result<Stored> {
        let Some(path) = &self.layout.topic else { return Ok(stored) };
        let Some(topics) = path.read(&stored.batch)? else { return Ok(stored) };
        let topics = convert(&topics, &DataType::Utf8, Spelling::default())?.array;
        let topics = topics.as_string::<i32>();
        let Some(first) = topics.iter().flatten().next() else { return Ok(stored) };
        let chosen = self.layout.chosen_topic.as_ref();
        let wanted = chosen.unwrap_or_else(|| self.topic.get_or_init(|| first.into()));
        let Some(other) = topics.iter().flatten().find(|topic| topic != wanted) else {
            return Ok(stored);
        };
        if chosen.is_none() {
            let mut topics = [wanted.clone(), other.into()];
            topics.sort();
            return Err(several_topics("it", &topics, &self.source));
        }
        let keep: Vec<_> =
            topics.iter().map(|topic| topic.is_none_or(|topic| topic == wanted)).collect();
        let kept: Vec<_> = (0..keep.len()).filter(|&row| keep[row]).collect();
        let moved = |(row, why)| Some((kept.binary_search(&row).ok()?, why));
        Ok(Stored {
            batch: filter_record_batch(&stored.batch, &BooleanArray::from(keep))?,
            places: Places::Each(kept.iter().map(|&row| stored.places.get(row)).collect()),
            malformed: stored.malformed.into_iter().filter_map(moved).collect(),
            ..stored
        })
    }

    /// Refuses timestamps that are not of the kind that the script asks for.
    fn check_kind(&self, kinds: Option<ArrayRef>) -> Result<()> {
        let (Some(kinds), TimeSpec::CreateTime | TimeSpec::LogAppendTime) = (kinds, &self.time)
        else {
            return Ok(());
        };
        let kinds = convert(&kinds, &DataType::Utf8, Spelling::default())?.array;
        // Writers spell them `create`, `CREATE_TIME` or 0, and `logappend`, `LOG_APPEND_TIME` or 1.
        let (initials, found) = match self.time {
            TimeSpec::CreateTime => (['l', 'L', '1'], TimeSpec::LogAppendTime),
            _ => (['c', 'C', '0'], TimeSpec::CreateTime),
        };
        if kinds.as_string::<i32>().iter().flatten().any(|kind| kind.starts_with(initials)) {
            return Err(Error::Invalid(format!(
                "its timestamps are {found:?}, but {} asks for {:?}",
                self.source, self.time
            )));
        }
        Ok(())
    }

    fn header_columns(
        &self,
        stored: Option<ArrayRef>,
        len: usize,
    ) -> Result<Vec<(String, ArrayRef)>> {
        let headers = stored.as_ref().map_or_else(|| Ok(vec![Vec::new(); len]), headers::read)?;
        // The decoder gives a record with no value no headers.
        let value = Payload::Bytes(b"{}");
        let records = headers.iter().map(|headers| Record { headers, value, ..Record::default() });
        let decoded = self.header_decoder.decode(&records.collect::<Vec<_>>())?;
        Ok(self.headers.iter().map(|column| column.name.clone()).zip(decoded.columns).collect())
    }
}

fn nulls(len: usize) -> ArrayRef {
    arrow::array::new_null_array(&DataType::Null, len)
}

/// A file of keys or headers as one column, or `None` if it has no row.
fn read_sibling(entry: &Entry, options: &ReadOptions) -> Result<Option<ArrayRef>> {
    // The values of its folders are no part of a key.
    let mut entry = entry.clone();
    entry.partition.clear();
    let file = DataFile::open(&entry, options)?;
    let request = Request { columns: Columns::Lines, ..Request::default() };
    let column = |stored: Stored| match stored.batch.columns() {
        [lines] if file.is_text() => {
            let lines = lines.as_string::<i32>().iter().map(|line| nested::cell(line?.trim()));
            Ok(Arc::new(StringArray::from_iter(lines)) as ArrayRef)
        }
        [only] if stored.batch.schema_ref().field(0).data_type().is_list() => Ok(only.clone()),
        _ => {
            let columns =
                named_columns(&stored.batch).into_iter().map(|(n, a)| Ok((n, flatten(&a)?)));
            let batch = named_batch(columns.collect::<Result<Vec<_>>>()?, stored.batch.num_rows())?;
            Ok(Arc::new(StructArray::from(batch)) as ArrayRef)
        }
    };
    let chunks = file.read_whole(&request, Runtime::DEFAULT_BATCH_SIZE)?.into_iter().map(column);
    let chunks = chunks.collect::<Result<Vec<_>>>()?;
    let chunks: Vec<_> = chunks.iter().map(AsRef::as_ref).collect();
    Ok((!chunks.is_empty()).then(|| concat(&chunks)).transpose()?)
}

/// The rows of a sibling that go with the rows at `places`.
fn rows_of(sibling: &ArrayRef, places: &Places, len: usize) -> Result<ArrayRef> {
    let rows =
        UInt64Array::from_iter_values((0..len).map(|row| file_and_line(places.get(row)).1 - 1));
    if rows.values().last().is_some_and(|&last| last >= sibling.len() as u64) {
        return Err(Error::Failed("its file of keys or headers has fewer rows than it has".into()));
    }
    Ok(take(sibling, &rows, None)?)
}

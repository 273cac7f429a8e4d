//! A record log: one Kafka-like record on each line, in arrival order across all topics.
//!
//! The driving thread only cuts the input into stretches of whole lines. The workers decode them,
//! counting offsets from the stretch's start, and the earlier records are added afterwards.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::compute::kernels::numeric::add_wrapping;
use arrow::datatypes::{Field, Schema, SchemaRef};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::bookmark::changed;
use super::rows::{Places, Stored};
use super::{Origin, SourceSpec, TimeSpec};
use crate::dataflow::{Promise, Workers};
use crate::error::{Error, Result};
use crate::record::{Decoder, Header, Payload, Record};

const STRETCH_BYTES: u64 = 1 << 20;

/// Far above the 1 MB that a Kafka broker accepts by default.
const MAX_LINE_BYTES: u64 = 256 << 20;

pub(super) struct RecordLog {
    name: String,
    input: Option<BufReader<Box<dyn Read + Send>>>,
    sources: Arc<[Source]>,
    workers: Workers,
    decoding: VecDeque<(Promise<Result<Stretch>>, Prefix, u64)>,
    /// The place of the line before the next stretch to be cut.
    place: u64,
    /// The bytes that have been cut.
    prefix: Prefix,
    mark: Mark,
}

/// How far the stretches that have been handed over reach.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Mark {
    prefix: Prefix,
    place: u64,
    /// How many records each source has been given.
    offsets: Vec<i64>,
    unread: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Prefix {
    len: u64,
    checksum: u32,
}

impl Prefix {
    fn extend(&mut self, bytes: &[u8]) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(bytes);
        *self = Self { len: self.len + bytes.len() as u64, checksum: hasher.finalize() };
    }
}

/// Consecutive lines of the log.
pub(super) struct Stretch {
    /// For each source, its records if it has any here.
    pub sources: Vec<Option<Stored>>,
    /// By place, for the records that have any.
    pub headers: Vec<(u64, Vec<Header>)>,
    unread: BTreeMap<String, u64>,
}

struct Source {
    spec: SourceSpec,
    decoder: Decoder,
    schema: SchemaRef,
    /// The ROWOFFSET column.
    offset: Option<usize>,
}

#[derive(Default, Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    topic: Cow<'a, str>,
    key: Option<&'a RawValue>,
    value: Option<&'a RawValue>,
    timestamp: Option<&'a RawValue>,
    log_append_time: Option<&'a RawValue>,
    partition: Option<i32>,
    #[serde(default, deserialize_with = "headers")]
    headers: Vec<Header>,
    window: Option<Window>,
    #[serde(skip)]
    place: u64,
    /// Why this line is not a record.
    #[serde(skip)]
    fault: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
struct Window {
    start: i64,
    end: i64,
}

impl RecordLog {
    /// Reads the records of `specs` from `input`, which messages call `name`. A record's place is
    /// its line. With `itemize`, all declared columns are decoded.
    pub fn new(
        name: String,
        input: Box<dyn Read + Send>,
        specs: &[&SourceSpec],
        itemize: bool,
        workers: &Workers,
    ) -> Self {
        Self {
            name,
            input: Some(BufReader::new(input)),
            sources: specs.iter().map(|spec| Source::new(spec, itemize)).collect(),
            workers: workers.clone(),
            decoding: VecDeque::new(),
            place: 0,
            prefix: Prefix::default(),
            mark: Mark { offsets: vec![0; specs.len()], ..Mark::default() },
        }
    }

    pub fn mark(&self) -> &Mark {
        &self.mark
    }

    pub fn bytes_read(&self) -> u64 {
        self.mark.prefix.len
    }

    /// Skips to `mark`, unless the log no longer starts with the same bytes.
    pub fn resume(&mut self, mark: Mark) -> Result<()> {
        while let Some(input) = self.input.as_mut().filter(|_| self.prefix.len < mark.prefix.len) {
            let mut text = Vec::new();
            let wanted = STRETCH_BYTES.min(mark.prefix.len - self.prefix.len);
            if input.take(wanted).read_to_end(&mut text)? == 0 {
                break;
            }
            self.prefix.extend(&text);
        }
        if self.prefix != mark.prefix {
            return Err(changed(&self.name, "has changed"));
        }
        (self.place, self.mark) = (mark.place, mark);
        Ok(())
    }

    pub fn next_stretch(&mut self) -> Result<Option<Stretch>> {
        while self.decoding.len() < 2 * self.workers.threads() - 1 {
            let Some(text) = self.cut()? else { break };
            let (sources, place) = (self.sources.clone(), self.place);
            self.place += memchr::memchr_iter(b'\n', &text).count() as u64;
            self.prefix.extend(&text);
            let job = self.workers.spawn(move || decode(&text, place, &sources));
            self.decoding.push_back((job, self.prefix, self.place));
        }
        let Some((job, prefix, place)) = self.decoding.pop_front() else { return Ok(None) };
        (self.mark.prefix, self.mark.place) = (prefix, place);
        self.settle(job.wait()?).map(Some)
    }

    /// Says how many records so far were on topics that no source reads, if any were.
    pub fn note(&self) -> Option<String> {
        let (records, more) = (self.mark.unread.values().sum::<u64>(), self.mark.unread.len() > 5);
        let topics = self.mark.unread.keys().take(5).join(", ") + if more { ", …" } else { "" };
        let name = &self.name;
        (records > 0)
            .then(|| format!("no query reads {records} of the records in {name}, on {topics}"))
    }

    /// The next stretch's text, which ends at the end of a line.
    fn cut(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(input) = &mut self.input else { return Ok(None) };
        let mut text = Vec::new();
        let rest_of_line = input
            .take(STRETCH_BYTES)
            .read_to_end(&mut text)
            .and_then(|_| input.take(MAX_LINE_BYTES).read_until(b'\n', &mut text))
            .map_err(|error| Error::Failed(format!("cannot read {}: {error}", self.name)))?;
        if rest_of_line as u64 == MAX_LINE_BYTES {
            return Err(Error::Failed(format!(
                "{} has a line longer than 256 MiB; a record log has one record on each line",
                self.name
            )));
        }
        if rest_of_line == 0 {
            self.input = None;
        }
        Ok((!text.is_empty()).then_some(text))
    }

    /// Does what depends on the earlier stretches.
    fn settle(&mut self, mut stretch: Stretch) -> Result<Stretch> {
        for (topic, records) in std::mem::take(&mut stretch.unread) {
            *self.mark.unread.entry(topic).or_default() += records;
        }
        let sources = self.sources.iter().zip(&mut self.mark.offsets).zip(&mut stretch.sources);
        for ((source, offset), stored) in sources {
            let Some(stored) = stored else { continue };
            let starts_untimed = *offset == 0
                && stored.malformed.first().is_none_or(|(row, _)| *row > 0)
                && stored.record_times.as_ref().is_some_and(|times| times.is_null(0));
            if starts_untimed && source.spec.time == TimeSpec::LogAppendTime {
                return Err(Error::Invalid(format!(
                    "{} asks for LogAppendTime, but its first record in {} has no \"log_append_time\"",
                    source.spec.name, self.name
                )));
            }
            if let Some(index) = source.offset {
                let mut columns = stored.batch.columns().to_vec();
                columns[index] = add_wrapping(&columns[index], &Int64Array::new_scalar(*offset))?;
                stored.batch = RecordBatch::try_new(source.schema.clone(), columns)?;
            }
            *offset += stored.batch.num_rows() as i64;
        }
        Ok(stretch)
    }
}

fn decode(text: &[u8], place: u64, sources: &[Source]) -> Result<Stretch> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let ends = memchr::memchr_iter(b'\n', text).map(|end| end + 1);
    let lines = [0].into_iter().chain(ends).chain([text.len()]).tuple_windows();
    let lines = lines.map(|(start, end)| text[start..end].trim_ascii()).zip(place + 1..);
    let lines: Vec<_> = lines.filter(|(line, _)| !line.is_empty()).map(Line::parse).collect();

    let mut by_topic = BTreeMap::<&str, Vec<&Line<'_>>>::new();
    for line in &lines {
        // A line that names no topic is still reported, as a malformed row of the first source.
        let first = sources.first().filter(|_| line.topic.is_empty() && line.fault.is_some());
        by_topic.entry(first.map_or(&line.topic, Source::topic)).or_default().push(line);
    }
    let stored = sources
        .iter()
        .map(|source| by_topic.get(source.topic()).map(|lines| source.decode(lines)).transpose());
    let stored = stored.collect::<Result<_>>()?;
    sources.iter().for_each(|source| drop(by_topic.remove(source.topic())));
    let unread =
        by_topic.iter().map(|(&topic, lines)| (topic.into(), lines.len() as u64)).collect();
    let headers = lines.into_iter().filter(|line| !line.headers.is_empty());
    let headers = headers.map(|line| (line.place, line.headers)).collect();
    Ok(Stretch { sources: stored, headers, unread })
}

impl Source {
    fn new(spec: &SourceSpec, itemize: bool) -> Self {
        let wanted = spec.decoded(itemize);
        let columns = || wanted.iter().map(|&index| &spec.columns[index]);
        let fields =
            columns().map(|column| Field::new(&column.name, column.data_type.clone(), true));
        Self {
            spec: spec.clone(),
            decoder: Decoder::new(&spec.columns, &wanted, &spec.encoding, spec.window),
            schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            offset: columns().position(|column| column.origin == Origin::Offset),
        }
    }

    fn topic(&self) -> &str {
        self.spec.topic.as_ref().unwrap_or(&self.spec.name)
    }

    fn decode(&self, lines: &[&Line<'_>]) -> Result<Stored> {
        let records = lines.iter().zip(0..).map(|(line, offset)| Record {
            key: line.key.map_or(Payload::Null, Payload::Logical),
            value: line.value.map_or(Payload::Null, Payload::Logical),
            headers: &line.headers,
            window: line.window.map(|window| (window.start, window.end)),
            partition: line.partition.unwrap_or(0),
            offset,
        });
        let decoded = self.decoder.decode(&records.collect::<Vec<_>>())?;
        let faults =
            lines.iter().enumerate().filter_map(|(row, line)| Some((row, line.fault.clone()?)));
        let times = lines.iter().map(|line| {
            let is_append = self.spec.time == TimeSpec::LogAppendTime;
            let time = if is_append { line.log_append_time } else { line.timestamp };
            time?.get().trim_matches('"').parse::<i64>().ok()
        });
        let rows = RecordBatchOptions::new().with_row_count(Some(lines.len()));
        Ok(Stored {
            batch: RecordBatch::try_new_with_options(self.schema.clone(), decoded.columns, &rows)?,
            places: Places::Each(lines.iter().map(|line| line.place).collect()),
            record_times: Some(Arc::new(Int64Array::from_iter(times)) as ArrayRef),
            deleted: decoded.deleted,
            malformed: faults.merge(decoded.malformed).collect(),
        })
    }
}

impl<'a> Line<'a> {
    fn parse((text, place): (&'a [u8], u64)) -> Self {
        let line = serde_json::from_slice(text).unwrap_or_else(|error| {
            let whole: serde_json::Value = serde_json::from_slice(text).unwrap_or_default();
            let error = error.to_string().replace(" at line 1 column ", " at byte ");
            Self {
                topic: whole["topic"].as_str().unwrap_or_default().to_owned().into(),
                fault: Some(format!("the line is not a record: {error}")),
                ..Self::default()
            }
        });
        Self { place, ..line }
    }
}

fn headers<'a, D: Deserializer<'a>>(json: D) -> Result<Vec<Header>, D::Error> {
    #[derive(Deserialize)]
    struct Written {
        key: String,
        value: Option<String>,
    }
    let decode = |Written { key, value }| {
        let value = value.map(|value| STANDARD_PAD_INDIFFERENT.decode(value)).transpose();
        let value =
            value.map_err(|_| serde::de::Error::custom("a header's value is not base64"))?;
        Ok(Header { key, value })
    };
    Option::<Vec<Written>>::deserialize(json)?.into_iter().flatten().map(decode).collect()
}

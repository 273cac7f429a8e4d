//! Where an archive keeps each part of its records.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Fields, Int64Type};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;
use rowtime_udfs::types::canonical;

use super::names::{self, Segment};
use super::path::Path;
use crate::dataflow::Runtime;
use crate::error::{Error, Result};
use crate::source::bindings::{Listing, Reading};
use crate::source::conform::{Spelling, convert, same_name};
use crate::source::format::{DataFile, Format, ReadOptions, Request};
use crate::source::location::Entry;

/// What `--read` says about an archive.
#[derive(Debug, Clone, Default)]
pub(in crate::source) struct Mapping {
    layout: Option<String>,
    topic: Option<String>,
    /// By the index of its key in [`PARTS`].
    parts: [Option<String>; PARTS.len()],
}

const PARTS: [&str; 6] = ["partition", "offset", "timestamp", "key", "value", "headers"];

/// A writer's columns. An empty path is a part that it never writes.
struct Preset {
    name: &'static str,
    writer: &'static str,
    /// It is recognised by having all of these.
    marks: &'static [&'static str],
    parts: [&'static str; PARTS.len()],
    timestamp_type: &'static str,
    topic: &'static str,
}

/// In the order in which they are tried.
const PRESETS: [Preset; 6] = [
    Preset {
        name: "tableflow",
        writer: "a Tableflow table",
        marks: &["$$partition", "$$offset"],
        parts: ["$$partition", "$$offset", "$$timestamp", "$$raw-key", "", "$$headers"],
        timestamp_type: "$$timestamp-type",
        topic: "$$topic",
    },
    Preset {
        name: "redpanda",
        writer: "a Redpanda table",
        marks: &["redpanda.partition", "redpanda.offset"],
        parts: [
            "redpanda.partition",
            "redpanda.offset",
            "redpanda.timestamp",
            "redpanda.key",
            "value",
            "redpanda.headers",
        ],
        timestamp_type: "redpanda.timestamp_type",
        topic: "",
    },
    Preset {
        name: "kcat",
        writer: "a kcat dump",
        marks: &["partition", "offset", "ts", "payload"],
        parts: ["partition", "offset", "ts", "key", "payload", "headers"],
        timestamp_type: "tstype",
        topic: "topic",
    },
    Preset {
        name: "lenses",
        writer: "a Lenses archive",
        marks: &["value", "metadata.partition", "metadata.offset"],
        parts: [
            "metadata.partition",
            "metadata.offset",
            "metadata.timestamp",
            "key",
            "value",
            "headers",
        ],
        timestamp_type: "",
        topic: "metadata.topic",
    },
    Preset {
        name: "spark",
        writer: "a saved Spark Kafka source",
        marks: &["partition", "offset", "value"],
        parts: PARTS,
        timestamp_type: "timestampType",
        topic: "topic",
    },
    Preset {
        name: "columns",
        writer: "a Kafka archive",
        marks: &["partition", "offset"],
        parts: ["partition", "offset", "timestamp", "", "", ""],
        timestamp_type: "",
        topic: "topic",
    },
];

const CONFLUENT: Preset = Preset {
    name: "confluent",
    writer: "a Confluent archive",
    marks: &[],
    parts: [""; PARTS.len()],
    timestamp_type: "",
    topic: "",
};

const AIVEN: Preset = Preset { name: "aiven", writer: "an Aiven archive", ..CONFLUENT };

const AIVEN_ENVELOPE: Preset = Preset { parts: PARTS, ..AIVEN };

pub(in crate::source) struct Layout {
    /// Such as `a kcat dump`.
    pub writer: &'static str,
    pub partition: Option<Path>,
    pub offset: Option<Path>,
    pub timestamp: Option<Path>,
    pub(super) timestamp_type: Option<Path>,
    pub(super) key: Option<Path>,
    /// Without one, the file's own columns are the value's.
    pub value: Option<Path>,
    pub(super) headers: Option<Path>,
    pub(super) topic: Option<Path>,
    /// The topic to read, where rows name theirs.
    pub(super) chosen_topic: Option<String>,
    /// Whether keys and values are in base64, as in Aiven's CSV.
    is_base64: bool,
    /// The files, if their names say what they hold.
    pub segments: Option<Vec<Segment>>,
}

impl Mapping {
    pub const KEYS: [&str; 8] =
        ["layout", "topic", "partition", "offset", "timestamp", "key", "value", "headers"];

    /// Takes the option if `key` is one of [`Self::KEYS`], and says whether it was.
    pub fn set(&mut self, key: &str, value: &str) -> Result<bool> {
        let layouts =
            PRESETS.iter().chain([&CONFLUENT, &AIVEN]).map(|preset| preset.name).chain(["plain"]);
        match key.to_ascii_lowercase().as_str() {
            "layout" if layouts.clone().contains(value) => self.layout = Some(value.into()),
            "layout" => {
                return Err(Error::Invalid(format!(
                    "layout={value}: give one of {}",
                    layouts.format(", ")
                )));
            }
            "topic" => self.topic = Some(value.into()),
            key => match PARTS.iter().position(|part| *part == key) {
                Some(part) => self.parts[part] = Some(value.into()),
                None => return Ok(false),
            },
        }
        Ok(true)
    }

    fn allows(&self, preset: &Preset) -> bool {
        self.layout.as_deref().is_none_or(|layout| layout == preset.name)
    }
}

impl Layout {
    /// `None` for plain files. Also gives the stored columns of the first file that has any.
    ///
    /// Where names show several topics, the one in `names` is read.
    pub fn recognise(
        listing: &Listing,
        reading: &Reading,
        names: &[&str],
    ) -> Result<(Option<Self>, Fields)> {
        let (mapping, location) = (&reading.archive, &listing.location);
        let confluent = names::confluent(&listing.entries).filter(|_| mapping.allows(&CONFLUENT));
        let confluent = confluent.map(|all| of_topic(all, mapping, names, location)).transpose()?;
        let valued = confluent.iter().flatten().filter(|segment| !segment.is_tombstones);
        let mut valued = valued.map(|segment| &segment.entry).collect_vec();
        if valued.is_empty() {
            valued.extend(&*listing.entries);
        }
        let (first, fields) = first_with_columns(&valued, &reading.format)?;

        let (preset, segments) = match confluent {
            Some(segments) => (Some(&CONFLUENT), Some(segments)),
            None => by_columns_or_aiven(listing, reading, names, &fields)?,
        };
        let is_mapped = mapping.parts.iter().any(Option::is_some);
        let preset = match (preset, &mapping.layout) {
            (Some(preset), _) => preset,
            (None, Some(layout)) if layout == "plain" => return Ok((None, fields)),
            (None, Some(layout)) => {
                let found = fields.iter().map(|field| field.name()).join(", ");
                return Err(Error::Invalid(format!(
                    "{location} is not in the {layout} layout: its first file is {}, with the columns {found}",
                    first.file_name()
                )));
            }
            (None, None) if is_mapped => &Preset { writer: "a Kafka archive", ..CONFLUENT },
            (None, None) => return Ok((None, fields)),
        };
        let part = |index: usize| match &mapping.parts[index] {
            Some(path) => Path::require(path, &fields, location).map(Some),
            None => Ok(Path::find(preset.parts[index], &fields)),
        };
        let mut layout = Self {
            writer: preset.writer,
            partition: part(0)?,
            offset: part(1)?,
            timestamp: part(2)?,
            key: part(3)?,
            value: part(4)?,
            headers: part(5)?,
            timestamp_type: Path::find(preset.timestamp_type, &fields),
            topic: Path::find(preset.topic, &fields),
            chosen_topic: mapping.topic.clone(),
            is_base64: preset.name == AIVEN.name
                && DataFile::open(&first, &reading.format)?.format() == Format::Csv,
            segments,
        };
        if preset.name == "redpanda" && mapping.parts[4].is_none() {
            layout.value.take_if(|value| canonical(&value.data_type) != Some(DataType::Binary));
        }
        if let (None, None, Some(segments)) = (&layout.offset, &layout.value, &layout.segments) {
            layout.offset = inserted_offset(segments, &fields, &reading.format)?;
        }
        if layout.partition.is_some() && layout.offset.is_none() && layout.segments.is_none() {
            return Err(Error::Invalid(format!(
                "the partitions of {location} cannot be put in order without offsets; name their \
                 column with --read {}=offset=COLUMN",
                names.first().unwrap_or(&"NAME")
            )));
        }
        Ok((Some(layout), fields))
    }

    /// `stored` keys or values, with any base64 undone. A row that is not base64 is left as it is.
    pub(super) fn payloads(&self, stored: ArrayRef) -> ArrayRef {
        let Some(texts) = stored.as_string_opt::<i32>().filter(|_| self.is_base64) else {
            return stored;
        };
        let decode = |text: &str| STANDARD.decode(text).unwrap_or_else(|_| text.into());
        Arc::new(texts.iter().map(|text| text.map(decode)).collect::<BinaryArray>())
    }

    /// Whether its records say in which order they arrived.
    pub fn states_order(&self) -> bool {
        self.offset.is_some() || self.segments.is_some()
    }
}

/// An empty file of text has no columns but those of its folders, and so says nothing of the others.
fn first_with_columns(entries: &[&Entry], options: &ReadOptions) -> Result<(Entry, Fields)> {
    for &entry in entries {
        let fields = DataFile::open(entry, options)?.schema()?.fields().clone();
        let is_folder = |name: &str| entry.partition.iter().any(|(key, _)| key == name);
        if !fields.iter().all(|field| is_folder(field.name())) {
            return Ok((entry.clone(), fields));
        }
    }
    Ok((entries[0].clone(), Fields::empty()))
}

fn by_columns_or_aiven(
    listing: &Listing,
    reading: &Reading,
    names: &[&str],
    fields: &Fields,
) -> Result<(Option<&'static Preset>, Option<Vec<Segment>>)> {
    let mapping = &reading.archive;
    let fits = |preset: &&Preset| mapping.allows(preset) && has_marks(preset, fields, mapping);
    if let Some(preset) = PRESETS.iter().find(fits) {
        return Ok((Some(preset), None));
    }
    let Some(segments) = names::aiven(&listing.entries).filter(|_| mapping.allows(&AIVEN)) else {
        return Ok((None, None));
    };
    let is_folder = |name: &str| listing.entries[0].partition.iter().any(|(key, _)| key == name);
    let is_part = |name: &str| PARTS.contains(&name) || is_folder(name);
    let is_wrapped = fields.iter().all(|field| is_part(field.name()))
        && Path::find("value", fields).is_some_and(|value| !value.data_type.is_primitive());
    let rows_in = |entry: &Entry| {
        let chunks = chunks(entry, &reading.format)?;
        chunks.map_ok(|batch| batch.num_rows() as u64).sum::<Result<u64>>()
    };
    let has_offsets = is_wrapped && Path::find("offset", fields).is_some();
    if !has_offsets && mapping.layout.is_none() && !names::are_offsets(&segments, rows_in)? {
        return Ok((None, None));
    }
    let segments = of_topic(segments, mapping, names, &listing.location)?;
    Ok((Some(if is_wrapped { &AIVEN_ENVELOPE } else { &AIVEN }), Some(segments)))
}

/// Whether a file with these columns would be taken for an archive.
pub(crate) fn has_archive_columns(fields: &Fields) -> bool {
    PRESETS.iter().any(|preset| has_marks(preset, fields, &Mapping::default()))
}

/// Ordinary data may have columns of the same names, so their types must fit too.
fn has_marks(preset: &Preset, fields: &Fields, mapping: &Mapping) -> bool {
    let type_at = |path: &str| canonical(&Path::find(path, fields)?.data_type);
    let has_type = match type_at(preset.parts[4]) {
        _ if mapping.layout.is_some() || preset.name != "spark" => true,
        Some(DataType::Binary | DataType::Struct(_)) => true,
        Some(DataType::Utf8) => type_at(preset.topic).or(type_at(preset.timestamp_type)).is_some(),
        _ => false,
    };
    let has_offsets = type_at(preset.parts[1]).is_some_and(|offset| offset.is_integer());
    has_type && has_offsets && preset.marks.iter().all(|mark| type_at(mark).is_some())
}

fn of_topic(
    mut segments: Vec<Segment>,
    mapping: &Mapping,
    names: &[&str],
    location: &str,
) -> Result<Vec<Segment>> {
    let topics: Vec<_> = segments.iter().map(|segment| &segment.topic).unique().cloned().collect();
    let is_wanted = |topic: &String| match &mapping.topic {
        Some(chosen) => chosen == topic,
        None => topics.len() == 1 || names.last().is_some_and(|name| same_name(name, topic)),
    };
    segments.retain(|segment| is_wanted(&segment.topic));
    if segments.is_empty() || !segments.iter().map(|segment| &segment.topic).all_equal() {
        return Err(several_topics(location, &topics, names.first().unwrap_or(&"NAME")));
    }
    Ok(segments)
}

pub(super) fn several_topics(location: &str, topics: &[String], source: &str) -> Error {
    Error::Invalid(format!(
        "{location} holds records of {}. Choose one topic with --read {source}=topic={}",
        topics.iter().take(10).join(", "),
        topics[0]
    ))
}

/// A column in which a transform put each record's offset: one so named, that starts at its file's
/// first offset and rises.
fn inserted_offset(
    segments: &[Segment],
    fields: &Fields,
    options: &ReadOptions,
) -> Result<Option<Path>> {
    let named = fields.iter().filter(|field| {
        field.data_type().is_integer() && field.name().to_ascii_lowercase().contains("offset")
    });
    let mut candidates: Vec<_> =
        named.filter_map(|field| Path::find(field.name(), fields)).collect();
    let valued = segments.iter().filter(|segment| !segment.is_tombstones);
    let Some(segment) = valued.max_by_key(|s| s.first_offset).filter(|_| !candidates.is_empty())
    else {
        return Ok(None);
    };
    let Some(batch) = chunks(&segment.entry, options)?.next().transpose()? else { return Ok(None) };
    candidates.retain(|path| {
        let stored = path.read(&batch).ok().flatten();
        let offsets = stored.and_then(|a| convert(&a, &DataType::Int64, Spelling::default()).ok());
        offsets.is_some_and(|offsets| {
            let offsets = offsets.array.as_primitive::<Int64Type>().values();
            offsets.first() == Some(&segment.first_offset) && offsets.is_sorted_by(|a, b| a < b)
        })
    });
    Ok(candidates.pop())
}

/// All of a file's columns, read on this thread.
pub(super) fn chunks(
    entry: &Entry,
    options: &ReadOptions,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    let runtime = Runtime::new(1, Runtime::DEFAULT_BATCH_SIZE);
    DataFile::open(entry, options)?.scan(Request::default(), &runtime, |stored| Ok(stored.batch))
}

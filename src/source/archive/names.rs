//! What an archive's file names say: the topic, the partition and the first offset.

use std::collections::HashMap;

use itertools::Itertools;

use crate::source::location::Entry;

/// A file of one partition's records, in the order of their offsets.
#[derive(Clone)]
pub(in crate::source) struct Segment {
    pub entry: Entry,
    pub topic: String,
    pub partition: i64,
    pub first_offset: i64,
    /// The files beside it, with a row for each of its rows.
    pub keys: Option<Entry>,
    pub headers: Option<Entry>,
    /// Whether its records have no value, so that `entry` holds their keys.
    pub is_tombstones: bool,
}

impl Segment {
    /// Its folder within `location`, which a partitioner may have chosen by time or by a field.
    pub fn folder(&self, location: &str) -> &str {
        let name = self.entry.name.strip_prefix(location).unwrap_or(&self.entry.name);
        name.strip_suffix(self.entry.file_name())
            .unwrap_or("")
            .trim_matches(std::path::is_separator)
    }
}

/// From the innermost outwards.
fn folders(entry: &Entry) -> impl Iterator<Item = &str> {
    entry.name.rsplit(std::path::is_separator).skip(1)
}

/// The files as Confluent's S3 sink names them, unless one is named otherwise.
pub(super) fn confluent(entries: &[Entry]) -> Option<Vec<Segment>> {
    let named = entries.iter().map(|entry| parse(entry, '+'));
    let (mut segments, mut siblings) = (Vec::new(), HashMap::new());
    let stem = |segment: &Segment| {
        let folder = segment.entry.name.strip_suffix(segment.entry.file_name()).map(String::from);
        (folder, segment.topic.clone(), segment.partition, segment.first_offset)
    };
    for (segment, kind) in named.collect::<Option<Vec<_>>>()? {
        let is_tombstones = folders(&segment.entry).take(2).any(|name| name == "tombstone");
        match (kind, is_tombstones) {
            ("", false) | (".keys", true) => segments.push(Segment { is_tombstones, ..segment }),
            _ => drop(siblings.insert((stem(&segment), kind), segment.entry)),
        }
    }
    for segment in &mut segments {
        segment.keys = siblings.remove(&(stem(segment), ".keys"));
        segment.headers = siblings.remove(&(stem(segment), ".headers"));
    }
    (!segments.is_empty()).then_some(segments)
}

/// The files as Aiven's S3 sink names them, unless one is named otherwise.
pub(super) fn aiven(entries: &[Entry]) -> Option<Vec<Segment>> {
    entries.iter().map(|entry| Some(parse(entry, '-')?.0)).collect()
}

/// Whether names like Aiven's are more than a coincidence, as `sales-2024-01` and `part-0-1` are.
/// `rows_in` counts a file's rows.
pub(super) fn are_offsets<E>(
    segments: &[Segment],
    rows_in: impl Fn(&Entry) -> Result<u64, E>,
) -> Result<bool, E> {
    let is_dated = |segment: &Segment| {
        let year = segment.topic.rsplit(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
        segment.partition >= 1000 || year.len() >= 4
    };
    if segments.iter().any(is_dated) {
        return Ok(false);
    }
    let same_partition =
        |(a, b): &(&Segment, &Segment)| (&a.topic, a.partition) == (&b.topic, b.partition);
    // The first pair may overlap or have a gap, so a few are tried.
    let mut pairs = segments.iter().tuple_windows().filter(same_partition).take(4).peekable();
    if pairs.peek().is_none() {
        return Ok(segments.len() > 1 && segments.iter().all(|segment| segment.first_offset == 0));
    }
    for (first, second) in pairs {
        let offsets = second.first_offset.abs_diff(first.first_offset);
        if offsets > 1 && rows_in(&first.entry)? == offsets {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Reads a name such as `orders+3+0000001000.keys.json`, and says which sibling it is, if any.
fn parse(entry: &Entry, separator: char) -> Option<(Segment, &'static str)> {
    let (rest, partition, topic) = entry.file_name().rsplitn(3, separator).collect_tuple()?;
    let (offset, suffix) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
    let segment = Segment {
        entry: entry.clone(),
        topic: topic.into(),
        partition: partition.parse::<u16>().ok()?.into(),
        first_offset: offset.parse().ok().filter(|offset| (0..i64::MAX / 2).contains(offset))?,
        keys: None,
        headers: None,
        is_tombstones: false,
    };
    let kind = [".keys", ".headers"].into_iter().find(|kind| suffix.starts_with(kind));
    Some((segment, kind.unwrap_or("")))
}

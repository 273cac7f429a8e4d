//! What Parquet's statistics let `--from` and `--to` leave unread.
//!
//! A row before the range can go unread anywhere: it raises stream time only to a time that makes
//! no row in the range late. A row after the range cannot, for it may be what makes one late. So
//! reading goes on to the **horizon**: the stream time at the last row that may be in the range.

use std::collections::HashMap;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;

use super::dataset::Dataset;
use super::{Files, each_file};
use crate::error::Result;
use crate::source::TimeRange;
use crate::source::bindings::Order;
use crate::source::conform::{Clock, Name, millis};
use crate::source::format::DataFile;
use crate::source::location::Entry;
use crate::source::parquet::ParquetFile;
use crate::source::supply::Supply;

/// What a file's statistics say.
struct Statistics {
    /// The least and greatest time of each row group.
    spans: Vec<(i64, i64)>,
    /// Of an archive's file, if it can be told.
    last_offset: Option<i64>,
}

impl Dataset {
    /// The row groups that may hold a row at or after `from`, and how many rows the others hold.
    pub fn groups_in_range(
        &self,
        entry: &Entry,
        file: &DataFile,
    ) -> Result<Option<(Vec<usize>, u64)>> {
        let (Some(from), Some(file)) = (self.from, file.parquet()) else { return Ok(None) };
        let Some(spans) = self.spans(entry, file)? else { return Ok(None) };
        let (kept, skipped): (Vec<_>, Vec<_>) = (0..spans.len()).partition(|&i| spans[i].1 >= from);
        if self.counts_offsets(entry) && !kept.is_empty() {
            return Ok(None);
        }
        Ok(Some((kept, skipped.iter().map(|&i| file.row_counts()[i] as u64).sum())))
    }

    /// `None` unless the file has statistics that order as its times do.
    fn spans(&self, entry: &Entry, file: &ParquetFile) -> Result<Option<Vec<(i64, i64)>>> {
        let is_loose = self.layout().is_none_or(|layout| layout.value.is_none());
        match (self.conformer.clock(), self.layout().and_then(|layout| layout.timestamp.as_ref())) {
            _ if self.segment(entry).is_some_and(|segment| segment.is_tombstones) => Ok(None),
            (Clock::Column(time), _) if is_loose && time.pattern.is_none() => {
                bounds(file, Some(&time.name), |stored| time.read(stored))
            }
            (Clock::Record, Some(path)) => bounds(file, path.whole_column(), millis),
            _ => Ok(None),
        }
    }

    fn statistics(&self, entry: &Entry) -> Result<Option<Statistics>> {
        let file = DataFile::open(entry, &self.options)?;
        let Some(file) = file.parquet() else { return Ok(None) };
        let Some(spans) = self.spans(entry, file)? else { return Ok(None) };
        let last_offset =
            match (self.layout().and_then(|l| l.offset.as_ref()), self.segment(entry)) {
                (Some(path), _) => bounds(file, path.whole_column(), millis)?
                    .and_then(|groups| groups.iter().map(|(_, last)| *last).max()),
                (None, segment) => segment
                    .map(|s| s.first_offset + file.row_counts().iter().sum::<usize>() as i64 - 1),
            };
        Ok(Some(Statistics { spans, last_offset }))
    }
}

/// The least and greatest value of each row group, as `read` makes numbers of them.
pub(super) fn bounds(
    file: &ParquetFile,
    column: Option<&Name>,
    read: impl Fn(&ArrayRef) -> Result<Int64Array>,
) -> Result<Option<Vec<(i64, i64)>>> {
    let fields = file.schema().fields();
    let column = column.map(|name| name.find(fields)).transpose()?.flatten().filter(|&index| {
        let data_type = fields[index].data_type();
        data_type.is_signed_integer()
            || matches!(data_type, DataType::Timestamp(..) | DataType::Date32)
    });
    let Some(column) = column else { return Ok(None) };
    let (least, greatest) = file.bounds(column)?;
    let (least, greatest) = (read(&least)?, read(&greatest)?);
    let span = |(least, greatest): (Option<i64>, Option<i64>)| {
        (least.unwrap_or(i64::MIN), greatest.unwrap_or(i64::MAX))
    };
    Ok(Some(least.iter().zip(&greatest).map(span).collect()))
}

impl Files {
    pub(super) fn find_horizon(&self, range: TimeRange) -> Result<Option<i64>> {
        if matches!(self.dataset.conformer.clock(), Clock::Untimed) {
            return Ok(Some(0));
        }
        let in_name_order = self.is_plain() || self.order == Order::Stored;
        let is_named = self.dataset.layout().is_some_and(|layout| layout.segments.is_some());
        if self.dataset.is_text || self.order.column().is_some() || !(in_name_order || is_named) {
            return Ok(None);
        }
        let Some(files) = self.statistics()? else { return Ok(None) };
        let meets = |&(least, greatest): &(i64, i64)| {
            self.dataset.from.is_none_or(|from| greatest >= from)
                && range.to.is_none_or(|to| least < to)
        };
        if in_name_order {
            let spans: Vec<_> = files.iter().flat_map(|file| &file.spans).collect();
            let needed = spans.iter().rposition(|span| meets(span)).map_or(0, |last| last + 1);
            return Ok(Some(spans[..needed].iter().map(|span| span.1).max().unwrap_or(0)));
        }
        // In each partition, the files that start by the last offset that may be in the range.
        let segments = self.entries.values().filter_map(|entry| self.dataset.segment(entry));
        let mut needed = HashMap::new();
        for (segment, file) in
            segments.clone().zip(&files).filter(|(_, f)| f.spans.iter().any(meets))
        {
            let last = needed.entry(segment.partition).or_insert(0);
            *last = file.last_offset.unwrap_or(i64::MAX).max(*last);
        }
        let due = segments.zip(&files).filter(|(segment, _)| {
            needed.get(&segment.partition).is_some_and(|&last| segment.first_offset <= last)
        });
        Ok(Some(due.flat_map(|(_, file)| &file.spans).map(|span| span.1).max().unwrap_or(0)))
    }

    fn statistics(&self) -> Result<Option<Vec<Statistics>>> {
        let (entries, dataset) = (self.entries.values().cloned().collect(), self.dataset.clone());
        each_file(entries, &self.runtime.workers, move |entry| dataset.statistics(entry)).collect()
    }
}

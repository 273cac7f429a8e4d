//! What Parquet's statistics let `--from` and `--to` leave unread.
//!
//! A row before the range can go unread anywhere: it raises stream time only to a time that makes
//! no row in the range late. A row after the range cannot, for it may be what makes one late. So
//! reading goes on to the **horizon**: the stream time at the last row that may be in the range.

use arrow::array::ArrayRef;

use super::Files;
use super::dataset::Dataset;
use crate::error::Result;
use crate::source::TimeRange;
use crate::source::conform::Clock;
use crate::source::format::DataFile;

/// How many files' footers one job reads.
const JOB_FILES: usize = 64;

/// The least and greatest time of each row group.
type Spans = Vec<(i64, i64)>;

impl Dataset {
    /// The row groups that may hold a row at or after `from`, and how many rows the others hold.
    pub fn groups_in_range(&self, file: &DataFile) -> Result<Option<(Vec<usize>, u64)>> {
        let (Some(from), Some(parquet)) = (self.from, file.parquet()) else { return Ok(None) };
        let Some(spans) = self.spans(file)? else { return Ok(None) };
        let (kept, skipped): (Vec<_>, Vec<_>) = (0..spans.len()).partition(|&i| spans[i].1 >= from);
        Ok(Some((kept, skipped.iter().map(|&i| parquet.row_counts()[i] as u64).sum())))
    }

    /// `None` unless the file has statistics that order as its times do.
    fn spans(&self, file: &DataFile) -> Result<Option<Spans>> {
        let (Clock::Column(time), Some(file)) = (self.conformer.clock(), file.parquet()) else {
            return Ok(None);
        };
        let fields = file.schema().fields();
        let Some(column) = time.name.find(fields)? else { return Ok(None) };
        let data_type = fields[column].data_type();
        if time.pattern.is_some() || !(data_type.is_signed_integer() || data_type.is_temporal()) {
            return Ok(None);
        }
        let (least, greatest) = file.bounds(column)?;
        let read = |bounds: &ArrayRef, unknown: i64| -> Result<Vec<i64>> {
            Ok(time.read(bounds)?.iter().map(|bound| bound.unwrap_or(unknown)).collect())
        };
        Ok(Some(read(&least, i64::MIN)?.into_iter().zip(read(&greatest, i64::MAX)?).collect()))
    }
}

impl Files {
    pub(super) fn find_horizon(&self, range: TimeRange) -> Result<Option<i64>> {
        if matches!(self.dataset.conformer.clock(), Clock::Untimed) {
            return Ok(Some(0));
        }
        if self.dataset.is_text || self.order.column().is_some() {
            return Ok(None);
        }
        let Some(files) = self.all_spans()? else { return Ok(None) };
        let range = TimeRange { from: self.dataset.from, ..range };
        Ok(Some(horizon(&files.concat(), range)))
    }

    fn all_spans(&self) -> Result<Option<Vec<Spans>>> {
        let entries: Vec<_> = self.entries.values().cloned().collect();
        let jobs = entries.chunks(JOB_FILES).map(<[_]>::to_vec).map(|entries| {
            let dataset = self.dataset.clone();
            self.runtime.workers.spawn(move || {
                let spans = |entry| dataset.spans(&DataFile::open(entry, &dataset.options)?);
                entries.iter().map(spans).collect::<Result<Option<Vec<_>>>>()
            })
        });
        let files = jobs.collect::<Vec<_>>().into_iter().map(|job| job.wait());
        Ok(files.collect::<Result<Option<Vec<_>>>>()?.map(|files| files.concat()))
    }
}

/// The greatest time up to the last of `spans`, in arrival order, that meets `range`.
fn horizon(spans: &[(i64, i64)], range: TimeRange) -> i64 {
    let needed = spans.iter().rposition(|span| meets(*span, range)).map_or(0, |last| last + 1);
    spans[..needed].iter().map(|span| span.1).max().unwrap_or(0)
}

fn meets((least, greatest): (i64, i64), range: TimeRange) -> bool {
    range.from.is_none_or(|from| greatest >= from) && range.to.is_none_or(|to| least < to)
}

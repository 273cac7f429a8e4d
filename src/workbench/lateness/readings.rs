//! What a gauge has read, and the exact answers that follow from it.
//!
//! Only a row that would lose something with no grace is noted singly, and those notes go to a
//! temporary file. Each question is then a scan of the notes, not of the input.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::delays::Delays;
use super::sessions::Horizons;
use crate::dataflow::{Extent, SpillFile, snapshot};
use crate::error::Result;

/// How many of the latest rows are described.
pub(super) const STRAGGLERS: usize = 5;

/// How many equal stretches of stream time the drops are counted in.
const PERIODS: usize = 120;

const NOTES_IN_MEMORY: usize = 1 << 15;

/// One scan finds this many bits of a need.
const RADIX_BITS: u32 = 16;

/// The least grace periods for one row.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Need {
    /// With less it is late.
    pub kept_ms: i64,
    /// With less it misses some of its windows, or part of its join range.
    pub whole_ms: i64,
}

impl Need {
    pub fn new(kept_ms: i64, whole_ms: i64) -> Self {
        Self { kept_ms: kept_ms.max(0), whole_ms: whole_ms.max(0) }
    }
}

/// One of the rows that need the most grace.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Straggler {
    pub key: String,
    pub rowtime: i64,
    pub stream_time: i64,
    pub grace_ms: i64,
    /// Of the input record that caused it.
    pub place: Option<String>,
    #[serde(skip)]
    pub(super) position: u64,
}

/// What an operator does under one grace period.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Candidate {
    pub grace_ms: i64,
    pub rows: u64,
    pub late: u64,
    pub partly_late: u64,
    /// The late rows in each of [`PERIODS`].
    #[serde(skip)]
    pub timeline: Vec<u64>,
}

#[derive(Default)]
pub(super) struct Readings {
    pub delays: Delays,
    /// From the first row's to the last's.
    pub stream_times: Option<RangeInclusive<i64>>,
    /// The neediest first.
    pub stragglers: Vec<Straggler>,
    /// Present if the needs past the gauge's horizons may be too high.
    pub again: Option<Horizons>,
    /// The rows that are late with no grace.
    pub needy_rows: u64,
    /// The least need above zero, and the greatest.
    pub needs_ms: Option<RangeInclusive<i64>>,
    /// Each with the stream time at which its row came.
    notes: Vec<(i64, Need)>,
    file: SpillFile,
    filed: Vec<Extent>,
}

impl Readings {
    pub fn add(&mut self, times: &[i64], stream_times: &[i64], needs: &[Need]) -> Result<()> {
        let ends = stream_times.first().into_iter().chain(stream_times.last());
        ends.for_each(|&now| widen(&mut self.stream_times, now));
        for ((&time, &now), &need) in times.iter().zip(stream_times).zip(needs) {
            self.delays.add(now - time);
            if need.whole_ms > 0 {
                self.notes.push((now, need));
            }
            if need.kept_ms > 0 {
                self.needy_rows += 1;
                widen(&mut self.needs_ms, need.kept_ms);
            }
        }
        if self.notes.len() >= NOTES_IN_MEMORY {
            self.filed.push(self.file.write(&snapshot::to_bytes(&self.notes)?)?);
            self.notes.clear();
        }
        Ok(())
    }

    /// A row that needs no more than this is not among the stragglers.
    pub fn least_straggler_ms(&self) -> i64 {
        self.stragglers.get(STRAGGLERS - 1).map_or(0, |least| least.grace_ms - 1)
    }

    pub fn add_straggler(&mut self, straggler: Straggler) {
        self.stragglers.push(straggler);
        self.stragglers.sort_by_key(|each| (-each.grace_ms, each.position));
        self.stragglers.truncate(STRAGGLERS);
    }

    /// The outcome of each of `graces`, which rise, with its timeline laid over `axis`.
    pub fn candidates(&self, graces: &[i64], axis: &RangeInclusive<i64>) -> Result<Vec<Candidate>> {
        let rows = self.delays.rows();
        let empty = |&grace_ms| Candidate {
            grace_ms,
            rows,
            late: 0,
            partly_late: 0,
            timeline: vec![0; PERIODS],
        };
        let mut candidates: Vec<Candidate> = graces.iter().map(empty).collect();
        let period_ms = (axis.end() - axis.start()) / PERIODS as i64 + 1;
        // A row is first counted only under the longest grace that is too short for it.
        let too_short =
            |need_ms: i64| graces.partition_point(|&grace| grace < need_ms).checked_sub(1);
        self.scan(|now, need| {
            if let Some(longest) = too_short(need.kept_ms) {
                let period = ((now - axis.start()) / period_ms).clamp(0, PERIODS as i64 - 1);
                candidates[longest].timeline[period as usize] += 1;
            }
            if let Some(longest) = too_short(need.whole_ms) {
                candidates[longest].partly_late += 1;
            }
        })?;
        let (mut timeline, mut incomplete) = (vec![0; PERIODS], 0);
        for candidate in candidates.iter_mut().rev() {
            timeline.iter_mut().zip(&candidate.timeline).for_each(|(sum, late)| *sum += late);
            incomplete += candidate.partly_late;
            candidate.late = timeline.iter().sum();
            candidate.partly_late = incomplete - candidate.late;
            candidate.timeline.clone_from(&timeline);
        }
        Ok(candidates)
    }

    /// The least grace under which at most `allowed` rows are late.
    pub fn least_grace(&self, mut allowed: u64) -> Result<i64> {
        let (mut low, mut high) = (0, self.needs_ms.as_ref().map_or(0, |needs| *needs.end()));
        if allowed == 0 {
            return Ok(high);
        }
        while low < high {
            let shift = ((high - low).ilog2() + 1).saturating_sub(RADIX_BITS);
            let mut cells = vec![0; ((high - low) >> shift) as usize + 1];
            self.scan(|_, Need { kept_ms, .. }| {
                if (low..=high).contains(&kept_ms) {
                    cells[((kept_ms - low) >> shift) as usize] += 1;
                }
            })?;
            let mut cell = cells.len() - 1;
            while cell > 0 && cells[cell] <= allowed {
                allowed -= cells[cell];
                cell -= 1;
            }
            low += (cell as i64) << shift;
            high = high.min(low.saturating_add((1 << shift) - 1));
        }
        Ok(low)
    }

    fn scan(&self, mut visit: impl FnMut(i64, Need)) -> Result<()> {
        for extent in &self.filed {
            let notes: Vec<(i64, Need)> = snapshot::from_bytes(&extent.read()?)?;
            notes.into_iter().for_each(|(now, need)| visit(now, need));
        }
        self.notes.iter().for_each(|&(now, need)| visit(now, need));
        Ok(())
    }
}

#[inline]
fn widen(range: &mut Option<RangeInclusive<i64>>, value: i64) {
    let (start, end) = range.take().map_or((value, value), RangeInclusive::into_inner);
    *range = Some(start.min(value)..=end.max(value));
}

impl fmt::Debug for Readings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Readings").field("rows", &self.delays.rows()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn least_grace_is_exact_over_notes_on_disk() {
        let mut needs: Vec<i64> = (0..70_000).map(|n: i64| n.pow(3) % 900_000_000_007).collect();
        let mut readings = Readings::default();
        for part in needs.chunks(10_000) {
            let zeros = vec![0; part.len()];
            let part: Vec<Need> = part.iter().map(|&ms| Need::new(ms, ms)).collect();
            readings.add(&zeros, &zeros, &part).unwrap();
        }
        assert!(!readings.filed.is_empty());
        needs.sort_unstable_by(|a, b| b.cmp(a));
        for allowed in [0, 1, 700, 69_999] {
            assert_eq!(readings.least_grace(allowed as u64).unwrap(), needs[allowed]);
        }
    }
}

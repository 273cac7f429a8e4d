//! Stream time: how far an operator has got, and what that was as each row arrived.

use arrow::buffer::ScalarBuffer;
use serde::{Deserialize, Serialize};

use crate::kernels::{counts_below, least_and_greatest};

/// The largest times that have reached an operator. Each is −1 before the first row.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Watermark {
    pub stream_time: i64,
    /// For a join, the largest time stored on each side.
    pub sides: [i64; 2],
    /// For an outer join, the stream time of the last row that could release padded rows.
    pub released: i64,
}

impl Default for Watermark {
    fn default() -> Self {
        Self { stream_time: -1, sides: [-1; 2], released: -1 }
    }
}

impl Watermark {
    /// Turns each row's time into the stream time that includes the row.
    pub fn stamp(&mut self, times: &[i64]) -> Vec<i64> {
        running_max(&mut self.stream_time, times)
    }
}

/// For each time, the largest so far, carrying on from `latest`.
pub(crate) fn running_max(latest: &mut i64, times: &[i64]) -> Vec<i64> {
    let mut now = *latest;
    let advance = move |&time: &i64| {
        now = now.max(time);
        now
    };
    let all: Vec<i64> = times.iter().map(advance).collect();
    *latest = all.last().copied().unwrap_or(*latest);
    all
}

/// The least and greatest of `times`. With none, the greatest is below every time.
pub(crate) fn extent(times: &[i64]) -> (i64, i64) {
    least_and_greatest(times).unwrap_or((i64::MAX, i64::MIN))
}

/// The stream time at each row of one step, whichever shard has the row.
///
/// Rows are known by their *ordinal*: their number among all that have reached the operator.
#[derive(Debug, Default)]
pub(crate) struct Clock {
    /// The ordinal of the step's first row.
    pub first: u64,
    /// Never falls. Empty for an operator that keeps no time.
    pub times: ScalarBuffer<i64>,
}

impl Clock {
    #[inline]
    pub fn at(&self, ordinal: u64) -> i64 {
        self.times[(ordinal - self.first) as usize]
    }

    /// At the end of the step.
    pub fn now(&self) -> i64 {
        self.times.last().copied().unwrap_or(-1)
    }

    /// The row at which stream time reaches `time`, if that is in this step.
    pub fn reaches(&self, time: i64) -> Option<u64> {
        self.ordinal(self.times.partition_point(|&now| now < time))
    }

    /// [`Self::reaches`] for each of `times`, which never fall.
    pub fn reaches_each(&self, times: &[i64]) -> impl Iterator<Item = Option<u64>> + use<'_> {
        counts_below(&self.times, times).into_iter().map(|row| self.ordinal(row))
    }

    fn ordinal(&self, row: usize) -> Option<u64> {
        (row < self.times.len()).then_some(self.first + row as u64)
    }
}

//! An operator's accounts: the rows it took, gave and dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::physical_plan::metrics::{Count, Gauge, Time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::drops::{Dropped, Drops};
use super::snapshot;
use crate::error::Result;

/// Why a row was not used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// Every window that the row belongs to had closed.
    Late,
    /// Its time was NULL, negative, unreadable, or too large for its window's end.
    BadTimestamp,
    /// Its grouping key, join key or primary key was NULL.
    NullKey,
    /// It could not be decoded.
    Malformed,
    /// Its partition and offset had been read already.
    Duplicate,
    /// It had no value, and only a table can use that.
    Tombstone,
}

impl Reason {
    /// Every reason, in the order of reports.
    pub const ALL: [Self; 6] = [
        Self::Late,
        Self::BadTimestamp,
        Self::NullKey,
        Self::Malformed,
        Self::Duplicate,
        Self::Tombstone,
    ];

    /// The name in reports and metrics, such as `null_key`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Late => "late",
            Self::BadTimestamp => "bad_timestamp",
            Self::NullKey => "null_key",
            Self::Malformed => "malformed",
            Self::Duplicate => "duplicate",
            Self::Tombstone => "tombstone",
        }
    }
}

/// Clones share the counts.
#[derive(Debug, Clone, Default)]
pub(crate) struct Ledger {
    pub input_rows: Count,
    pub output_rows: Count,
    /// Rows that missed some of their windows, or part of their join range, but not all.
    pub partly_late: Count,
    /// Values that became NULL because their expression failed.
    pub failures: Count,
    pub stream_time: Gauge,
    pub peak_state_bytes: Gauge,
    /// One if the state has moved to disk.
    pub spills: Count,
    pub elapsed: Time,
    dropped: [Count; Reason::ALL.len()],
    details: Arc<Details>,
}

#[derive(Debug, Default)]
struct Details {
    itemized: AtomicBool,
    dropped: Mutex<Drops>,
    first_failure: Mutex<Option<String>>,
}

impl Ledger {
    /// Counts a dropped row. `detail` is called only once [`Self::itemize`] has been.
    pub fn drop_row(&self, reason: Reason, position: u64, detail: impl FnOnce() -> String) {
        self.dropped[reason as usize].add(1);
        if self.is_itemized() {
            self.details.dropped.lock().push(Dropped { position, reason, detail: detail() });
        }
    }

    /// Brings the count up to `total`, for a source, whose reader keeps its accounts.
    pub fn raise_dropped(&self, reason: Reason, total: usize) {
        self.dropped[reason as usize].add(total.saturating_sub(self.dropped(reason)));
    }

    pub fn dropped(&self, reason: Reason) -> usize {
        self.dropped[reason as usize].value()
    }

    /// From now on, keeps each dropped row for [`Self::take_dropped`].
    pub fn itemize(&self) {
        self.details.itemized.store(true, Ordering::Relaxed);
    }

    pub fn is_itemized(&self) -> bool {
        self.details.itemized.load(Ordering::Relaxed)
    }

    /// The dropped rows that have not been taken yet, by position, up to and including `last`.
    pub fn take_dropped(&self, last: u64) -> Result<Vec<Dropped>> {
        self.details.dropped.lock().take_through(last)
    }

    /// Moves the dropped rows to disk, if many have not been taken.
    pub fn spill_dropped(&self) -> Result<()> {
        self.details.dropped.lock().spill_if_many()
    }

    /// Counts a failed expression, and keeps the run's first `message` as an example.
    pub fn fail(&self, message: impl FnOnce() -> String) {
        self.failures.add(1);
        self.details.first_failure.lock().get_or_insert_with(message);
    }

    /// Counts the failures in `later` as coming after its own.
    pub fn add_failures(&self, later: &Self) {
        self.failures.add(later.failures.value());
        self.keep_first_failure(later.first_failure());
    }

    fn keep_first_failure(&self, later: Option<String>) {
        let mut first = self.details.first_failure.lock();
        *first = first.take().or(later);
    }

    pub fn first_failure(&self) -> Option<String> {
        self.details.first_failure.lock().clone()
    }

    fn counts(&self) -> impl Iterator<Item = &Count> {
        let rows = [&self.input_rows, &self.output_rows, &self.partly_late, &self.failures];
        rows.into_iter().chain([&self.spills]).chain(&self.dropped)
    }

    pub fn save(&self) -> Result<Vec<u8>> {
        let counts: Vec<usize> = self.counts().map(Count::value).collect();
        snapshot::to_bytes(&(counts, self.stream_time.value(), self.first_failure()))
    }

    /// Into a ledger that has counted nothing yet.
    pub fn restore(&self, saved: &[u8]) -> Result<()> {
        let (counts, stream_time, failure): (Vec<usize>, _, _) = snapshot::from_bytes(saved)?;
        self.counts().zip(counts).for_each(|(count, saved)| count.add(saved));
        self.stream_time.set(stream_time);
        *self.details.first_failure.lock() = failure;
        Ok(())
    }
}

/// What a ledger has counted, for another to add to its own.
#[cfg(feature = "cluster")]
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    counts: Vec<usize>,
    nanoseconds: usize,
    peak_state_bytes: usize,
    stream_time: usize,
    first_failure: Option<String>,
}

#[cfg(feature = "cluster")]
impl Ledger {
    pub fn totals(&self) -> Totals {
        Totals {
            counts: self.counts().map(Count::value).collect(),
            nanoseconds: self.elapsed.value(),
            peak_state_bytes: self.peak_state_bytes.value(),
            stream_time: self.stream_time.value(),
            first_failure: self.first_failure(),
        }
    }

    /// Adds what another ledger counted between `before` and `now`.
    pub fn add(&self, now: &Totals, before: &Totals) {
        for (index, (count, now)) in self.counts().zip(&now.counts).enumerate() {
            count.add(now - before.counts.get(index).unwrap_or(&0));
        }
        let elapsed = (now.nanoseconds - before.nanoseconds) as u64;
        self.elapsed.add_duration(std::time::Duration::from_nanos(elapsed));
        self.peak_state_bytes.add(now.peak_state_bytes - before.peak_state_bytes);
        self.stream_time.set_max(now.stream_time);
        self.keep_first_failure(now.first_failure.clone());
    }

    /// Keeps rows for [`Self::take_dropped`] that have been counted already.
    pub fn list(&self, rows: impl IntoIterator<Item = Dropped>) {
        let mut dropped = self.details.dropped.lock();
        rows.into_iter().for_each(|row| dropped.push(row));
    }
}

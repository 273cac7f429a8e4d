//! A source's accounts: the rows read, and those dropped before they got a position.

use arrow::array::ArrayRef;
use rowtime_udfs::types::canonical;
use serde::{Deserialize, Serialize};

use super::Rows;
use super::bookmark::Bookmark;
use super::conform::{Conformed, Spelling, convert};
use super::frontier::Frontier;
use crate::dataflow::Reason;
use crate::record::{Render, Times};

/// How many rejected rows of each batch, and of each source, are kept as examples.
pub(super) const EXAMPLES: usize = 3;

/// How many times are looked at to judge their unit.
pub(super) const UNIT_SAMPLE: usize = 1000;

/// A row that its source dropped.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Rejected {
    pub place: u64,
    pub reason: Reason,
    pub detail: String,
    /// A JSON object.
    pub row: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rejects {
    /// By `Reason as usize`.
    pub counts: [u64; Reason::ALL.len()],
    pub listed: Vec<Rejected>,
}

impl Rejects {
    /// `describe` gives the detail and the row. Unless `itemize`, only the first few need them.
    pub fn add(
        &mut self,
        reason: Reason,
        place: u64,
        itemize: bool,
        describe: impl FnOnce() -> (String, String),
    ) {
        self.counts[reason as usize] += 1;
        if itemize || self.listed.len() < EXAMPLES {
            let (detail, row) = describe();
            self.listed.push(Rejected { place, reason, detail, row });
        }
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }
}

/// All that changes as a source is read, so that saving it saves the source.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    #[serde(skip)]
    pub itemize: bool,
    /// The rows that have been given a position.
    pub delivered: u64,
    /// Lists only the rows that nobody has taken yet, and only with `itemize`.
    pub rejects: Rejects,
    /// The first rows that were malformed or had a bad timestamp.
    pub examples: Vec<Rejected>,
    /// The first times in stored order that were numbers of no stated unit.
    pub bare_times: Vec<i64>,
    pub bookmark: Bookmark,
    pub frontier: Frontier,
}

impl Tally {
    /// Counts a batch's rejects, and gives its usable rows.
    pub fn admit(&mut self, conformed: Conformed) -> Rows {
        if conformed.assumes_unit {
            let room = UNIT_SAMPLE - self.bare_times.len();
            self.bare_times.extend(conformed.rows.times.iter().filter(|&&t| t >= 0).take(room));
        }
        self.reject(conformed.rejects);
        conformed.rows
    }

    /// The rows that were delivered or dropped.
    pub fn rows(&self) -> u64 {
        self.delivered + self.rejects.total()
    }

    pub fn reject(&mut self, rejects: Rejects) {
        self.rejects.counts.iter_mut().zip(rejects.counts).for_each(|(sum, count)| *sum += count);
        let is_unreadable =
            |row: &&Rejected| matches!(row.reason, Reason::Malformed | Reason::BadTimestamp);
        let room = EXAMPLES - self.examples.len();
        self.examples.extend(rejects.listed.iter().filter(is_unreadable).take(room).cloned());
        if self.itemize {
            self.rejects.listed.extend(rejects.listed);
        }
    }

    /// How many rows were malformed or had a bad timestamp.
    pub fn unreadable(&self) -> u64 {
        let counts = self.rejects.counts;
        counts[Reason::Malformed as usize] + counts[Reason::BadTimestamp as usize]
    }
}

/// One row as a JSON object, without any column that SQL has no type for.
pub(super) fn render_row(columns: &[(String, ArrayRef)], row: usize) -> String {
    let cell = |column: &ArrayRef| {
        let mut cell = column.slice(row, 1);
        cell = crate::dataflow::flatten(&cell).ok()?;
        Some(convert(&cell, &canonical(cell.data_type())?, Spelling::default()).ok()?.array)
    };
    let (names, cells): (Vec<_>, Vec<_>) =
        columns.iter().filter_map(|(name, column)| Some((name, cell(column)?))).unzip();
    let mut json = Vec::new();
    match Render::object(names, &cells, Times::Iso) {
        Ok(object) => object.json(0, &mut json),
        Err(_) => json.extend(b"{}"),
    }
    String::from_utf8_lossy(&json).into_owned()
}

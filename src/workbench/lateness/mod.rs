//! How many rows each windowed operator would drop under any grace period.
//!
//! Given an operator's input, each row has a least grace that keeps it, and a [`gauge`] finds it.
//! That settles every question about an operator that reads its sources directly, in one pass.
//!
//! A *chained* operator comes after another that has a grace period, so `--grace` changes its
//! input as well. For it, each grace is a *trial*: the operators before it really run with that
//! grace, and feed a gauge. Many trials share a pass.

mod delays;
mod gauge;
mod passes;
mod readings;
mod rule;
mod search;
mod sessions;
mod study;

use serde::Serialize;

pub(crate) use delays::{Band, LADDER, Percentile};
pub(crate) use readings::{Candidate, Straggler};
pub(crate) use study::Study;

/// What `rowtime lateness` found. `--report` writes it as JSON.
#[derive(Debug, Serialize)]
pub(crate) struct Lateness {
    /// Each comes after those that feed it.
    pub operators: Vec<OperatorLateness>,
    pub input_rows: u64,
    pub passes: usize,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct OperatorLateness {
    /// As in the report of a run.
    pub name: String,
    /// Such as `tumbling 1h`.
    pub window: String,
    /// The operators before it that have a grace period.
    pub after: Vec<String>,
    /// Whether `--grace` changes its input in a way that can matter.
    #[serde(skip)]
    pub is_chained: bool,
    /// Under the script's own grace periods, as are the delays and the stragglers.
    pub as_written: Candidate,
    /// In the order asked for.
    pub candidates: Vec<Candidate>,
    pub smallest_grace: Vec<Smallest>,
    pub percentiles: Vec<Percentile>,
    pub histogram: Vec<Band>,
    pub stragglers: Vec<Straggler>,
    /// The stream times that the candidates' timelines span.
    #[serde(skip)]
    pub axis: (i64, i64),
    /// Many more graces, rising, for a chart.
    #[serde(skip)]
    pub curve: Vec<Candidate>,
}

/// The least grace that keeps a share of an operator's rows.
#[derive(Debug, Serialize)]
pub(crate) struct Smallest {
    pub percent: f64,
    /// What that `--grace` does.
    #[serde(flatten)]
    pub outcome: Candidate,
    /// False if the search stopped before it had ruled out every shorter grace.
    pub exhaustive: bool,
    /// As the operator's own GRACE PERIOD, with the rest of the script as it is written.
    pub clause_ms: i64,
}

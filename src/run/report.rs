//! What became of a run's rows.

use std::ops::Index;

use datafusion::physical_plan::ExecutionPlan;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::dataflow::{OperatorExec, Reason, Role};
use crate::source::SourceSummary;

/// The accounts of a run. `--report` writes them as JSON.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// By name, in the order of declaration.
    pub sources: IndexMap<String, SourceReport>,
    /// By name.
    pub outputs: IndexMap<String, OutputReport>,
    /// The totals of all sources and operators. A row that two queries drop counts twice.
    pub dropped: Counts,
    /// Rows that missed some of their windows, or part of their join range, but not all.
    pub partly_late: u64,
    /// Values that became NULL because their expression failed.
    pub failed_expressions: u64,
    /// Each comes after those that feed it.
    pub operators: Vec<OperatorReport>,
    /// By address, if the run was shared among workers.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub workers: IndexMap<String, WorkerReport>,
    /// What the run assumed or skipped.
    pub notes: Vec<String>,
    /// The run's time on the clock.
    pub seconds: f64,
}

/// The accounts of a source.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SourceReport {
    /// The rows read, those dropped included.
    pub rows: u64,
    /// The rows that an incremental run left for the next, which are not among `rows`.
    pub left: u64,
    /// The rows that reached no operator.
    pub dropped: Counts,
}

/// The accounts of an output.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct OutputReport {
    /// The rows written, tombstones included.
    pub rows: u64,
    /// Where they went, unless they stayed in memory.
    pub location: Option<String>,
}

/// The accounts of an operator.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct OperatorReport {
    /// Such as `window aggregate of COUNTS`.
    pub name: String,
    /// Such as `WindowAggregateExec`.
    pub kind: String,
    /// The rows it took, those dropped included.
    pub rows_in: u64,
    /// The rows it gave.
    pub rows_out: u64,
    /// The rows it could not use.
    pub dropped: Counts,
    /// The rows it used only in part.
    pub partly_late: u64,
    /// The values that became NULL because their expression failed.
    pub failed_expressions: u64,
    /// What went wrong with the first of those.
    pub first_failure: Option<String>,
    /// The most memory that its state held.
    pub peak_state_bytes: u64,
    /// Whether its state is on disk, having outgrown the memory limit.
    pub spilled: bool,
}

/// A worker's share of a run.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkerReport {
    /// The usable rows that it decoded.
    pub rows_read: u64,
    /// The rows that its part of the stateful operators took.
    pub rows_applied: u64,
    /// To other workers and to the coordinator.
    pub bytes_sent: u64,
}

/// A number of rows for each [`Reason`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts(pub(crate) [u64; Reason::ALL.len()]);

impl Counts {
    /// For all reasons together.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Every reason with its count, zero or not.
    pub fn iter(&self) -> impl Iterator<Item = (Reason, u64)> {
        Reason::ALL.into_iter().zip(self.0)
    }
}

impl Index<Reason> for Counts {
    type Output = u64;

    fn index(&self, reason: Reason) -> &u64 {
        &self.0[reason as usize]
    }
}

impl Serialize for Counts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(reason, rows)| (reason.name(), rows)))
    }
}

impl Report {
    /// With no outputs or notes yet.
    pub(crate) fn new(sources: Vec<SourceSummary>, nodes: &[&OperatorExec]) -> Self {
        let sources = sources.into_iter().map(|source| {
            let SourceSummary { name, rows, left, dropped } = source;
            (name, SourceReport { rows, left, dropped: Counts(dropped) })
        });
        let sources: Vec<_> = sources.collect();
        let operators = nodes.iter().filter(|node| matches!(node.role, Role::Operator(_)));
        let operators: Vec<_> = operators.map(|node| OperatorReport::new(node)).collect();
        let total = |reason| {
            let at_sources = sources.iter().map(|(_, source)| source.dropped[reason]);
            at_sources.chain(operators.iter().map(|operator| operator.dropped[reason])).sum()
        };
        let dropped = Counts(Reason::ALL.map(total));
        let mut by_name = IndexMap::new();
        sources.into_iter().for_each(|(name, source)| insert(&mut by_name, name, source));
        Self {
            sources: by_name,
            outputs: IndexMap::new(),
            dropped,
            partly_late: operators.iter().map(|operator| operator.partly_late).sum(),
            failed_expressions: operators.iter().map(|operator| operator.failed_expressions).sum(),
            operators,
            workers: IndexMap::new(),
            notes: Vec::new(),
            seconds: 0.0,
        }
    }

    pub(crate) fn add_output(&mut self, name: String, output: OutputReport) {
        insert(&mut self.outputs, name, output);
    }
}

/// A name that is taken gets a number, as when one result goes to two places.
fn insert<T>(entries: &mut IndexMap<String, T>, name: String, entry: T) {
    let numbered = (2..).map(|number| format!("{name} ({number})"));
    let free = [name.clone()].into_iter().chain(numbered).find(|name| !entries.contains_key(name));
    entries.insert(free.unwrap_or_default(), entry);
}

impl OperatorReport {
    pub(crate) fn new(node: &OperatorExec) -> Self {
        let ledger = &node.ledger;
        let once = |rows: usize| if node.is_repeat { 0 } else { rows as u64 };
        Self {
            name: label(node),
            kind: node.name().into(),
            rows_in: ledger.input_rows.value() as u64,
            rows_out: ledger.output_rows.value() as u64,
            dropped: Counts(Reason::ALL.map(|reason| once(ledger.dropped(reason)))),
            partly_late: once(ledger.partly_late.value()),
            failed_expressions: ledger.failures.value() as u64,
            first_failure: ledger.first_failure(),
            peak_state_bytes: ledger.peak_state_bytes.value() as u64,
            spilled: ledger.spills.value() > 0,
        }
    }
}

/// A node in words: the `WindowAggregateExec` for COUNTS is `window aggregate of COUNTS`.
pub(crate) fn label(node: &OperatorExec) -> String {
    let mut words = String::new();
    for letter in node.name().trim_end_matches("Exec").chars() {
        words.extend((letter.is_ascii_uppercase() && !words.is_empty()).then_some(' '));
        words.push(letter.to_ascii_lowercase());
    }
    format!("{words} of {}", node.relation)
}

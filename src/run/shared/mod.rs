//! A run that a team shares: the job that its members get, and what they give back.
//!
//! The coordinator plans the run and writes its outputs, and reads no row of input. Each member
//! compiles the same script, and after each round sends its stretch's results and accounts.

mod coordinator;
mod member;
mod placement;

use std::hash::Hasher;
use std::path::PathBuf;

use arrow::datatypes::TimeUnit;
use datafusion::physical_plan::ExecutionPlan;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::{Run, WorkerReport};
use crate::dataflow::{AtEnd, Node, OperatorExec, Role, Runtime, Totals};
use crate::error::Result;
use crate::operators::Limit;
use crate::plan::{self, Contents, Plan};
use crate::source::{Accounts, Allowed, Lanes, Pinned, Reader, TimeRange};
pub(crate) use coordinator::Members;

const UNITS: [TimeUnit; 4] =
    [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];

/// A run without its outputs. It may hold secrets, in the script or in a location.
#[derive(Serialize, Deserialize)]
struct Job {
    script: String,
    options: Options,
    bindings: Pinned,
    holds_at_end: bool,
    batch_size: usize,
    lanes: Vec<Lanes>,
    /// The [`fingerprint`] that the member's plan must have.
    plan: u64,
}

/// [`plan::Options`], in types that can be sent.
#[derive(Serialize, Deserialize)]
struct Options {
    path: Option<PathBuf>,
    settings: Vec<(String, String)>,
    variables: Vec<(String, String)>,
    times: Vec<(String, String, Option<usize>)>,
    grace_ms: Option<i64>,
    emits_table: Option<bool>,
    range: (Option<i64>, Option<i64>),
    results: Vec<Option<String>>,
}

/// What a member's parcel to the coordinator holds.
#[derive(Serialize, Deserialize)]
enum Given {
    /// Rows of the output with this index.
    Rows(usize),
    Dropped,
    /// The end of a stretch. The batches go with its accounts.
    End(Box<Ending>),
}

#[derive(Serialize, Deserialize)]
struct Ending {
    sources: Accounts,
    /// These two count from the start of the run.
    operators: Vec<Totals>,
    work: WorkerReport,
    is_last: bool,
}

/// What a worker was started with.
pub(crate) struct Means {
    pub allowed: Allowed,
    pub threads: usize,
    pub memory_limit: Option<usize>,
}

impl From<plan::Options> for Options {
    fn from(options: plan::Options) -> Self {
        let plan::Options { path, settings, variables, grace_ms, range, results, .. } = options;
        let index = |unit| UNITS.iter().position(|&known| Some(known) == unit);
        let times =
            options.times.into_iter().map(|(name, column, unit)| (name, column, index(unit)));
        let emits_table = options.emit.map(|emit| emit == Contents::Table);
        Self {
            path,
            settings,
            variables,
            times: times.collect(),
            grace_ms,
            emits_table,
            range,
            results,
        }
    }
}

impl From<Options> for plan::Options {
    fn from(options: Options) -> Self {
        let Options { path, settings, variables, times, grace_ms, emits_table, range, results } =
            options;
        let unit = |index: Option<usize>| UNITS.get(index?).copied();
        let times = times.into_iter().map(|(name, column, it)| (name, column, unit(it))).collect();
        let emit = emits_table.map(|table| if table { Contents::Table } else { Contents::Changes });
        Self { path, settings, variables, times, grace_ms, emit, range, results, ..Self::default() }
    }
}

impl Run {
    fn open_reader(&self, plan: &Plan, runtime: &Runtime) -> Result<Reader> {
        let to = plan.range.to.filter(|_| self.at_end == AtEnd::Flush);
        Reader::open(&plan.sources, &self.bindings, TimeRange { to, ..plan.range }, runtime)
    }
}

fn roots(plan: &Plan) -> Vec<&OperatorExec> {
    plan.outputs.iter().map(|output| &*output.node).collect()
}

/// If `node` is a LIMIT, which is always a result's last, its rows and its input. It counts rows
/// across stretches, so the coordinator applies it.
fn as_limit(node: &OperatorExec) -> Option<(usize, &Node)> {
    let Role::Operator(operator) = &node.role else { return None };
    let limit: &Limit = (&**operator as &dyn std::any::Any).downcast_ref()?;
    Some((limit.rows, &node.inputs[0]))
}

/// Tells builds apart that have one version but plan differently.
fn fingerprint(plan: &Plan) -> u64 {
    let mut hash = XxHash64::default();
    for node in OperatorExec::walk(&roots(plan)) {
        hash.write(node.name().as_bytes());
        if let Role::Operator(operator) = &node.role {
            hash.write(operator.to_string().as_bytes());
        }
        for field in node.schema().fields() {
            hash.write(format!("{} {}", field.name(), field.data_type()).as_bytes());
        }
    }
    hash.finish()
}

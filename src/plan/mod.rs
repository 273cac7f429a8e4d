//! A script's statements, checked and turned into operators.

pub(crate) mod expression;

use std::path::PathBuf;

use arrow::datatypes::{SchemaRef, TimeUnit};

use crate::dataflow::Node;
use crate::error::{Error, Result};
use crate::sink::TopicSpec;
use crate::source::SourceSpec;

/// Checks `script` and builds the operators for the results that `options` asks for.
/// A fault in the script is an [`Error::Invalid`], already rendered with its place.
pub(crate) fn compile(_script: &str, _options: &Options, _inputs: &dyn Inputs) -> Result<Plan> {
    Err(Error::Invalid("the planner is not built yet".into()))
}

/// What the planner asks about the inputs that the user bound.
pub(crate) trait Inputs {
    /// The names that are bound, for suggestions.
    fn names(&self) -> Vec<String>;

    /// The columns, in SQL types, of the input bound to `name` (a source or a topic, in any
    /// letter case), for a source that is undeclared or declared without columns.
    fn schema(&self, name: &str) -> Result<Option<SchemaRef>>;

    /// The same, for `WITH (PATH=…)`.
    fn schema_at(&self, path: &std::path::Path) -> Result<SchemaRef>;
}

/// The arguments that change what a script means.
#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    /// The script's file, for messages and for `PATH`.
    pub path: Option<PathBuf>,
    /// `--set`
    pub settings: Vec<(String, String)>,
    /// `--define`
    pub variables: Vec<(String, String)>,
    /// `--time`: a source, its column, and an integer's unit.
    pub times: Vec<(String, String, Option<TimeUnit>)>,
    /// `--grace`, in milliseconds. `i64::MAX` is unbounded.
    pub grace_ms: Option<i64>,
    /// `--emit`
    pub emit: Option<Contents>,
    /// `--from` and `--to`, in milliseconds.
    pub range: (Option<i64>, Option<i64>),
    /// The results wanted as rows: by name, or `None` for the script's last.
    pub results: Vec<Option<String>>,
    /// Whether every query's records are wanted, each bound for its topic.
    pub topics: bool,
    /// Whether sources give all their columns, as `--dropped` needs.
    pub all_columns: bool,
}

/// What a table's result holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    /// One row for each key and window, as it stands at the end.
    Table,
    /// Every update.
    Changes,
}

/// A compiled script.
#[derive(Debug)]
pub(crate) struct Plan {
    /// The sources in use, in the order of declaration. A source node's index points here.
    pub sources: Vec<SourceSpec>,
    /// One for each of [`Options::results`], then one for each topic.
    pub outputs: Vec<Output>,
    /// For the closing summary, such as the statements that were skipped.
    pub notes: Vec<String>,
    /// What ksqlDB itself would refuse, each rendered with its place.
    pub beyond_ksqldb: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub name: String,
    /// For rows, its schema is exactly what the user gets, `_DELETED` included.
    pub node: Node,
    /// Present if this is one of [`Options::topics`].
    pub topic: Option<TopicSpec>,
}

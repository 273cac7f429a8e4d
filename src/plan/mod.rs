//! A script's statements, checked and turned into operators.

mod catalog;
mod context;
mod encoding;
pub(crate) mod expression;
mod feeds;
mod logical;
#[cfg(feature = "cli")]
mod outline;
mod properties;
mod query;
mod results;
mod settings;
mod statement;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use itertools::Itertools;

use crate::dataflow::Node;
use crate::error::{Error, Result};
use crate::kafka::Address;
use crate::sink::TopicSpec;
use crate::source::{SourceSpec, TimeRange};
use crate::sql::{Span, SqlError, parse_script};
use context::Context;
#[cfg(feature = "cli")]
pub(crate) use outline::{Described, Outline, value_of};
use results::{Wanted, argument_error};
use settings::Settings;
use statement::{Fault, Script, Subject};

/// Checks `script` and builds the operators for the results that `options` asks for.
/// A fault in the script is an [`Error::Invalid`], already rendered with its place.
pub(crate) fn compile(script: &str, options: &Options, inputs: &dyn Inputs) -> Result<Plan> {
    let render = |error: &SqlError| options.render(error, script);
    let planned = read(script, options, inputs).and_then(|script| build(script, render));
    planned.map_err(|fault| options.error(fault, script))
}

/// Takes the statements of `text` in order.
fn read<'c>(text: &str, options: &'c Options, inputs: &'c dyn Inputs) -> Result<Script<'c>, Fault> {
    let mut settings = Settings::default();
    for (key, value) in &options.settings {
        settings
            .set(key, Some(value))
            .map_err(|fault| Error::Invalid(format!("--set: {fault}")))?;
    }
    let (notes, beyond_ksqldb) = Default::default();
    let mut script = Script::new(Context { options, inputs, settings, notes, beyond_ksqldb });
    for (index, statement) in parse_script(text, &options.variables)?.iter().enumerate() {
        script.add(statement, index, text)?;
    }
    Ok(script)
}

/// The operators for the wanted results.
fn build(mut script: Script, render: impl Fn(&SqlError) -> String) -> Result<Plan, Fault> {
    let options = script.context.options;
    let subjects = options.results.iter().map(|name| script.subject(name.as_deref()));
    let subjects: Vec<_> = subjects.try_collect()?;
    feeds::connect(&script.catalog, script.context.inputs, &mut script.graph)?;
    let want = |(index, &subject)| match options.as_records.contains(&index) {
        true => script.records(subject),
        false => Ok(script.result(subject)),
    };
    let mut wanted: Vec<_> = subjects.iter().enumerate().map(want).try_collect()?;
    wanted.extend(options.topics.then(|| script.topics()).into_iter().flatten());
    let Script { mut context, catalog, mut graph, queries, .. } = script;
    let unwanted = (0..queries.len()).filter(|&index| !subjects.contains(&Subject::Query(index)));
    let unwanted = unwanted.map(|index| &queries[index].owner.name).join(", ");
    if !unwanted.is_empty() && !wanted.is_empty() {
        context.notes.push(format!(
            "did not run {unwanted}; a SELECT runs if it is last or --output names it"
        ));
    }
    let declared = catalog.relations.iter().filter(|relation| relation.declaration.is_some());
    for (name, ..) in &options.times {
        if !declared.clone().any(|relation| relation.answers_to(name)) {
            let message = format!("--time: the script has no source {name}");
            return Err(argument_error(&message, name, declared.map(|it| it.name())).into());
        }
    }

    graph.settle(&graph.order()?);
    let (order, roots) = (graph.order()?, wanted.iter().map(|wanted| wanted.step).collect_vec());
    let (nodes, readings) = logical::lower(&graph, &order, &roots);
    let sources =
        readings.into_iter().map(|it| feeds::source_spec(&catalog.relations[it.relation], it));
    let output = |(Wanted { name, topic, .. }, node)| Output { name, node, topic };
    Ok(Plan {
        sources: sources.try_collect()?,
        outputs: wanted.into_iter().zip(nodes).map(output).collect(),
        range: graph.reach(&order, &roots),
        notes: context.notes,
        beyond_ksqldb: context.beyond_ksqldb.iter().map(render).collect(),
    })
}

/// What the planner asks about the inputs that the user bound.
pub(crate) trait Inputs {
    /// The names that are bound, for suggestions.
    fn names(&self) -> Vec<String>;

    /// Whether a source that is bound to nothing still has an input, as under `--records`.
    fn has_every_topic(&self) -> bool;

    /// The columns, in SQL types, of the input bound to `name` (a source or a topic, in any
    /// letter case), for a source that is undeclared or declared without columns.
    fn schema(&self, name: &str) -> Result<Option<SchemaRef>>;

    /// The same, for `WITH (PATH=…)`.
    fn schema_at(&self, path: &std::path::Path) -> Result<SchemaRef>;

    /// The Kafka topic that is read for a source with this name, `KAFKA_TOPIC` and `PATH`.
    fn topic(
        &self,
        _name: &str,
        _topic: Option<&str>,
        _path: Option<&std::path::Path>,
    ) -> Result<Option<Address>> {
        Ok(None)
    }

    /// The type of the Schema Registry's schema with `id`, or else of the latest of `subject`.
    fn registered_type(&self, _subject: &str, _id: Option<u32>) -> Result<Option<DataType>> {
        Ok(None)
    }

    /// The user's scalar function of this upper-case name.
    fn user_function(&self, _name: &str) -> Option<Arc<ScalarUDF>> {
        None
    }

    /// The user's aggregate function of this upper-case name.
    fn user_aggregate(&self, _name: &str) -> Option<Arc<AggregateUDF>> {
        None
    }
}

/// The arguments that change what a script means.
#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    /// The script's file, for messages and for `PATH`.
    pub path: Option<PathBuf>,
    /// How many bytes of the script the user gave earlier, as in the shell. Lines count from there.
    pub preamble: usize,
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
    /// Which of those, by index, are wanted as a topic's records instead.
    pub as_records: Vec<usize>,
    /// Whether every query's records are wanted, each bound for its topic.
    pub topics: bool,
}

impl Options {
    /// `error` with its place in `script`.
    pub fn render(&self, error: &SqlError, script: &str) -> String {
        let file = self.path.as_ref().map_or("SQL".into(), |path| path.to_string_lossy());
        let skipped = if error.span.start < self.preamble { 0 } else { self.preamble };
        let span = Span { start: error.span.start - skipped, end: error.span.end - skipped };
        SqlError { span, ..error.clone() }.render(&file, &script[skipped..])
    }

    fn error(&self, fault: Fault, script: &str) -> Error {
        match fault {
            Fault::Script(error) => Error::Invalid(self.render(&error, script)),
            Fault::Input(error) => error,
        }
    }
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
    /// The input times that can reach the outputs, if the end of input closes everything.
    pub range: TimeRange,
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
    /// Present if this is wanted as records.
    pub topic: Option<TopicSpec>,
}

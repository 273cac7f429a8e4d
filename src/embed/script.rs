//! A script and its options.

use std::sync::Arc;

use arrow::datatypes::{SchemaRef, TimeUnit};
use datafusion::logical_expr::{AggregateUDF, LogicalPlan, ScalarUDF};
use datafusion::prelude::DataFrame;

use super::Pipeline;
use crate::dataflow::AtEnd;
use crate::error::Result;
use crate::plan::{self, Contents};

/// ksqlDB statements and their options, to run in a DataFusion session with
/// [`ksql`](super::SessionContextExt::ksql), or to [`start`](Self::start) and feed by hand.
///
/// A name is a stream's, a table's or a topic's, in any letter case.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Script {
    pub(super) text: String,
    pub(super) options: plan::Options,
    pub(super) at_end: AtEnd,
    pub(super) order_by: Vec<(String, String)>,
    pub(super) inputs: Vec<(String, LogicalPlan)>,
    pub(super) schemas: Vec<(String, SchemaRef)>,
    pub(super) functions: Vec<Arc<ScalarUDF>>,
    pub(super) aggregates: Vec<Arc<AggregateUDF>>,
}

impl Script {
    /// The statements in `text`. Their result is the last query's, unless others are
    /// [named](Self::result).
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Asks for the rows of a named stream or table. A [`Pipeline`] can give several.
    pub fn result(mut self, name: &str) -> Self {
        self.options.results.push(Some(name.into()));
        self
    }

    /// In a session, reads `name` from `rows` rather than from the table of that name.
    pub fn input(mut self, name: &str, rows: DataFrame) -> Self {
        self.inputs.push((name.into(), rows.into_unoptimized_plan()));
        self
    }

    /// In a session, makes a source's rows arrive in the order of `column`, by a stable sort.
    /// `"file"` confirms the stored order, partition after partition. Like `--order-by`.
    pub fn order_by(mut self, name: &str, column: &str) -> Self {
        self.order_by.push((name.into(), column.into()));
        self
    }

    /// For a [`Pipeline`], gives the columns of a stream that the script does not declare.
    pub fn schema(mut self, name: &str, schema: SchemaRef) -> Self {
        self.schemas.push((name.into(), schema));
        self
    }

    /// Takes a source's ROWTIME from `column`, like `--time`. An integer is in milliseconds unless
    /// `unit` is given.
    pub fn time(mut self, name: &str, column: &str, unit: Option<TimeUnit>) -> Self {
        self.options.times.push((name.into(), column.into(), unit));
        self
    }

    /// Lets the script call a scalar function, as it can those of its session. ksqlDB's own
    /// function of the same name comes first.
    pub fn udf(mut self, function: ScalarUDF) -> Self {
        self.functions.push(function.into());
        self
    }

    /// The same, for an aggregate function.
    pub fn udaf(mut self, function: AggregateUDF) -> Self {
        self.aggregates.push(function.into());
        self
    }

    /// Gives a ksqlDB setting, as `SET` does.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.options.settings.push((key.into(), value.into()));
        self
    }

    /// Gives a `${variable}`, as `DEFINE` does.
    pub fn define(mut self, variable: &str, value: &str) -> Self {
        self.options.variables.push((variable.into(), value.into()));
        self
    }

    /// Chooses between a named table's final contents, which a session gives by default, and its
    /// every update, which a [`Pipeline`] does.
    pub fn emit(mut self, contents: Contents) -> Self {
        self.options.emit = Some(contents);
        self
    }

    /// Chooses what the end of input does to open windows.
    pub fn at_end(mut self, at_end: AtEnd) -> Self {
        self.at_end = at_end;
        self
    }

    /// Overrides every grace period. `i64::MAX` is unbounded.
    pub fn grace_ms(mut self, grace_ms: i64) -> Self {
        self.options.grace_ms = Some(grace_ms);
        self
    }

    /// Compiles the script, ready to be given batches.
    pub fn start(self) -> Result<Pipeline> {
        Pipeline::try_new(self)
    }
}

impl<T: Into<String>> From<T> for Script {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

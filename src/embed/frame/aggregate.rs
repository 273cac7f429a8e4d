//! Windowed aggregates with DataFusion's aggregate functions.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{ScalarValue, not_impl_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, Expr, cast, lit, when};

use super::columns::{Columns, is_held_exactly, restore};
use super::{Events, Window, frame_of};
use crate::aggregate::{self, AggregateCall, Argument, CollectLimits, Modifiers};
use crate::dataflow::OperatorExec;
use crate::embed::query::Query;
use crate::expression::Expression;
use crate::operators::{Grouping, Project, Projected};

impl Events {
    /// Aggregates the rows of each key in each window.
    ///
    /// The result has the keys, `window_start`, `window_end` and the aggregates, with the names and
    /// types that [`DataFrame::aggregate`] would give them. An aggregate may be any expression over
    /// aggregate functions. As in ksqlDB, a row with a NULL in any key is dropped and counted.
    ///
    /// ```
    /// # use std::time::Duration;
    /// use datafusion::functions_aggregate::expr_fn::sum;
    /// use datafusion::prelude::*;
    /// use rowtime::{DataFrameExt, Window};
    ///
    /// # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
    /// let views = dataframe!("ts" => [1_000_i64, 9_000, 95_000], "bytes" => [10, 20, 5])?;
    /// let sessions = views.event_time(col("ts")).aggregate(
    ///     Window::session(Duration::from_secs(60)),
    ///     vec![],
    ///     vec![sum(col("bytes")).alias("total")],
    /// )?;
    /// datafusion::assert_batches_eq!(
    ///     [
    ///         "+---------------------+---------------------+-------+",
    ///         "| window_start        | window_end          | total |",
    ///         "+---------------------+---------------------+-------+",
    ///         "| 1970-01-01T00:00:01 | 1970-01-01T00:00:09 | 30    |",
    ///         "| 1970-01-01T00:01:35 | 1970-01-01T00:01:35 | 5     |",
    ///         "+---------------------+---------------------+-------+",
    ///     ],
    ///     &sessions.collect().await?
    /// );
    /// # Ok(()) }
    /// ```
    pub fn aggregate(
        self,
        window: Window,
        keys: Vec<Expr>,
        aggregates: Vec<Expr>,
    ) -> Result<DataFrame> {
        let time = self.time.clone();
        let mut columns = Columns::try_new(self)?;
        let zone = match columns.type_of(&time)? {
            DataType::Timestamp(_, zone) => zone,
            _ => None,
        };
        let (mut grouping, mut selected) = (Grouping { keys: vec![], calls: vec![] }, Vec::new());
        for key in keys {
            let key = columns.resolve(key)?;
            selected.push(named_as(restore(selected.len(), columns.type_of(&key)?), &key));
            grouping.keys.push(columns.define(&key)?.0);
        }
        let mut calls = Calls { columns, grouping };
        let results = aggregates.into_iter().map(|expr| calls.replace_in(expr));
        let results = results.collect::<Result<Vec<_>>>()?;
        let Calls { columns, grouping } = calls;
        let bounds = grouping.keys.len() + grouping.calls.len();
        for (index, name) in (bounds..).zip(["window_start", "window_end"]) {
            let data_type = DataType::Timestamp(TimeUnit::Millisecond, zone.clone());
            selected.push(restore(index, data_type).alias(name));
        }
        selected.extend(results);

        let (state, name) = (columns.state.clone(), columns.table_name()?);
        let side = columns.finish(0, name.clone())?;
        let mut root = window.aggregate(grouping, side.node)?;
        if window.has_tombstones() {
            let schema = root.schema();
            let kept = schema.fields().iter().enumerate().map(|(index, field)| {
                let column = Expression::column(index, field.name(), field.data_type().clone());
                (field.name().clone(), Projected::Key(column))
            });
            let columns = kept.chain([("_DELETED".into(), Projected::Deleted)]).collect();
            root = OperatorExec::operator(&name, Project { columns }, vec![root]);
            selected.push(restore(bounds + 2, DataType::Boolean).alias("_deleted"));
        }
        frame_of(Query::new(root, vec![side.spec], vec![side.table]), selected, state)
    }
}

fn named_as(value: Expr, written: &Expr) -> Expr {
    let (relation, name) = written.qualified_name();
    value.alias_qualified(relation, name)
}

/// Gathers the operator's calls.
struct Calls {
    columns: Columns,
    grouping: Grouping,
}

impl Calls {
    /// `expr` over the operator's results instead of aggregate functions.
    fn replace_in(&mut self, expr: Expr) -> Result<Expr> {
        let written = self.columns.resolve(expr)?;
        let replaced = written.clone().unalias().transform_down(|part| match &part {
            Expr::AggregateFunction(function) => {
                let result = self.call(function, &part)?;
                Ok(Transformed::new(result, true, TreeNodeRecursion::Jump))
            }
            Expr::Column(column) => plan_err!("{column} is outside any aggregate function"),
            _ => Ok(Transformed::no(part)),
        })?;
        Ok(named_as(replaced.data, &written))
    }

    fn call(&mut self, function: &AggregateFunction, written: &Expr) -> Result<Expr> {
        let (name, returns) = (written.schema_name().to_string(), self.columns.type_of(written)?);
        if let Some(result) = self.built_in(function, &name, &returns)? {
            return Ok(result);
        }
        let params = &function.params;
        if params.filter.is_some() || !params.order_by.is_empty() {
            return not_impl_err!(
                "{name}: a window's rows are aggregated as they arrive, with no FILTER or ORDER \
                 BY. Put a CASE in the argument, or order the events."
            );
        }
        let (mut arguments, mut inputs) = (Vec::new(), Vec::new());
        for argument in &params.args {
            let constant = argument.clone().unalias().as_literal().cloned();
            arguments.push(Argument { data_type: self.columns.type_of(argument)?, constant });
            inputs.push(self.columns.define(argument)?.0);
        }
        let ignore_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let modifiers = Modifiers { distinct: params.distinct, ignore_nulls };
        let bound = aggregate::bind_user(&function.func, &arguments, modifiers);
        let function = bound.map_err(DataFusionError::Plan)?.function;
        let returns = if is_held_exactly(&returns) { returns } else { function.return_type() };
        Ok(self.add(AggregateCall { function, arguments: inputs, name }, returns))
    }

    /// DataFusion's commonest aggregates, through ksqlDB's, which take a whole batch at a time.
    fn built_in(
        &mut self,
        AggregateFunction { func, params }: &AggregateFunction,
        name: &str,
        returns: &DataType,
    ) -> Result<Option<Expr>> {
        let ([value], false) = (&params.args[..], params.distinct) else { return Ok(None) };
        let value = match &params.filter {
            Some(filter) => when((**filter).clone(), value.clone()).end()?,
            None => value.clone(),
        };
        let function = func.inner();
        if function.is::<Count>() {
            return self.ksql("COUNT", &value, name, DataType::Int64).map(Some);
        }
        let is_ordered = returns.is_numeric() || returns.is_temporal();
        if (function.is::<Min>() || function.is::<Max>()) && is_ordered {
            return self.ksql(func.name(), &value, name, returns.clone()).map(Some);
        }
        let is_plain = matches!(returns, DataType::Int64 | DataType::Float64);
        if !(is_plain && (function.is::<Sum>() || function.is::<Avg>())) {
            return Ok(None);
        }
        let is_cast = self.columns.type_of(&value)? != *returns;
        let value = if is_cast { cast(value, returns.clone()) } else { value };
        let result = self.ksql(func.name(), &value, name, returns.clone())?;
        // Over nothing but NULLs, ksqlDB gives 0 and DataFusion NULL.
        let values = self.ksql("COUNT", &value, &format!("values of {name}"), DataType::Int64)?;
        when(values.gt(lit(0_i64)), result).end().map(Some)
    }

    fn ksql(
        &mut self,
        function: &str,
        value: &Expr,
        name: &str,
        returns: DataType,
    ) -> Result<Expr> {
        let (mut arguments, mut inputs) = (Vec::new(), Vec::new());
        if function != "COUNT" || value.as_literal().is_none_or(ScalarValue::is_null) {
            let (index, data_type) = self.columns.define(value)?;
            arguments.push(Argument { data_type, constant: None });
            inputs.push(index);
        }
        let bound = aggregate::bind(&function.to_uppercase(), &arguments, CollectLimits::default());
        let function = bound.map_err(DataFusionError::Plan)?.function;
        Ok(self.add(AggregateCall { function, arguments: inputs, name: name.into() }, returns))
    }

    fn add(&mut self, call: AggregateCall, returns: DataType) -> Expr {
        self.grouping.calls.push(call);
        restore(self.grouping.keys.len() + self.grouping.calls.len() - 1, returns)
    }
}

//! GROUP BY, aggregate functions and HAVING.

use std::mem::discriminant;
use std::sync::Arc;

use arrow::array::new_null_array;
use datafusion::logical_expr::ScalarUDF;
use itertools::Itertools;

use super::scope::Sources;
use super::select::bind_items;
use super::{Key, Planner, Selection};
use crate::aggregate::{self, AggregateCall, Argument, CollectLimits};
use crate::dataflow::{Batch, Ledger};
use crate::expression::Expression;
use crate::operators::{Emit, OldRow, Projected};
use crate::plan::expression::{Scope, bind, bind_condition};
use crate::plan::logical::{Aggregation, Column, Definition, Graph, Op, Over, Rows, Window, ids};
use crate::record::WindowKind;
use crate::sql::ast::{Expr, ExprKind, Ident, Refinement, RelationKind};
use crate::sql::{SqlError, SqlResult};

/// What SELECT and HAVING see of a group: its key, its window, and aggregates of its rows.
struct Grouped<'a> {
    sources: &'a Sources<'a>,
    graph: &'a mut Graph,
    limits: CollectLimits,
    over_table: bool,
    keys: &'a [Key],
    bounds: &'a [Column],
    /// Each in canonical form, with its result.
    calls: Vec<(Expr, Column, AggregateCall)>,
    /// What the operator reads of each row.
    inputs: Vec<Definition>,
}

impl Scope for Grouped<'_> {
    fn column(&mut self, source: Option<&Ident>, name: &Ident) -> SqlResult<Expression> {
        if let Some(bound) = self.bounds.iter().find(|bound| bound.name == name.name) {
            source.map(|source| self.sources.source(source)).transpose()?;
            return Ok(bound.expression());
        }
        self.sources.resolve(source, name)?;
        Err(SqlError::new(format!("{name} is neither grouped nor aggregated"), name.span)
            .with_help(format!(
                "add it to GROUP BY, or write for example LATEST_BY_OFFSET({name})"
            )))
    }

    fn intercept(&mut self, expr: &Expr) -> SqlResult<Option<Expression>> {
        if let Some((name, arguments)) = self.sources.aggregate_call(expr) {
            return self.call(expr, name, arguments).map(|result| Some(result.expression()));
        }
        // Under GROUP BY 1, the 1 in `COUNT(*) + 1` stays a constant.
        let alike = |key: &&Key| discriminant(&key.forms[0].kind) == discriminant(&expr.kind);
        let mut candidates = self.keys.iter().filter(alike).peekable();
        if candidates.peek().is_none() || matches!(expr.kind, ExprKind::Literal(_)) {
            return Ok(None);
        }
        let form = self.sources.canonical(expr);
        Ok(candidates.find(|key| key.forms[0] == form).map(|key| key.column.expression()))
    }

    fn user_function(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.sources.user_function(name)
    }
}

impl Grouped<'_> {
    fn call(&mut self, expr: &Expr, name: &Ident, arguments: &[Expr]) -> SqlResult<Column> {
        let form = self.sources.canonical(expr);
        if let Some((_, result, _)) = self.calls.iter().find(|(call, ..)| *call == form) {
            return Ok(result.clone());
        }
        let values: Vec<_> =
            arguments.iter().map(|each| bind(each, &mut self.sources)).try_collect()?;
        let describe = |value: &Expression| Argument {
            data_type: value.data_type().clone(),
            constant: value.as_constant().cloned(),
        };
        let described = values.iter().map(describe).collect_vec();
        let bound = match self.sources.inputs.user_aggregate(&name.name) {
            Some(function) if !aggregate::is_aggregate(&name.name) => {
                aggregate::bind_user(&function, &described, Default::default())
            }
            _ => aggregate::bind(&name.name, &described, self.limits),
        };
        let bound = bound.map_err(|message| SqlError::new(message, expr.span))?;
        if self.over_table && !bound.function.can_undo() {
            let message = format!("{name} cannot aggregate a table: it cannot take a row back");
            return Err(SqlError::new(message, expr.span).with_help("aggregate a stream instead"));
        }
        let mut arguments = Vec::new();
        for (value, parameter) in values.into_iter().zip(&bound.parameters) {
            let name = value.to_string();
            let value =
                value.cast(parameter).map_err(|e| SqlError::new(e.to_string(), expr.span))?;
            arguments.push(self.graph.define(&name, Projected::Value(value), &mut self.inputs).id);
        }
        let call = AggregateCall { function: bound.function, arguments, name: expr.to_string() };
        let result = self.graph.column(&call.name, &call.function.return_type());
        self.calls.push((form, result.clone(), call));
        Ok(result)
    }
}

/// Whether HAVING holds for a group of no rows, in which `others` are NULL.
///
/// That is the old row of a stream's new group (KStreamAggregate, KStreamWindowAggregate). So under
/// `HAVING SUM(v) < 10`, a first row with 20 gives a tombstone for a key that was never there.
fn holds_for_no_rows(
    having: &Expression,
    calls: &[(Expr, Column, AggregateCall)],
    others: &[Column],
) -> bool {
    let value = |id| match calls.iter().find(|(_, result, _)| result.id == id) {
        Some((.., call)) => {
            let mut empty = call.function.accumulator();
            empty.resize(1);
            empty.drain(&[0]).ok()
        }
        None => others.iter().find(|other| other.id == id).map(|c| new_null_array(&c.data_type, 1)),
    };
    let read = having.columns();
    let Some(columns) = read.iter().copied().map(value).collect() else { return false };
    let row = Batch { columns, times: vec![0].into(), positions: vec![0].into(), deleted: None };
    let having = having.remap(&|id| read.iter().take_while(|&&other| other != id).count());
    having.holds(&row, &Ledger::default()).is_ok_and(|holds| holds.value(0))
}

impl Planner<'_, '_> {
    pub(super) fn is_aggregation(&self) -> bool {
        let mut parts = self.query.selected().chain(&self.query.having).flat_map(Expr::descendants);
        !self.query.group_by.is_empty()
            || parts.any(|part| self.sources.aggregate_call(part).is_some())
    }

    pub(super) fn aggregate(&mut self, mut input: Rows) -> SqlResult<Selection> {
        let query = self.query;
        let is_final = matches!(query.emit, Some((Refinement::Final, _)));
        let (over, window) = match &query.window {
            Some(clause) => {
                let (over, window) = self.windows(clause, input.is_table(), is_final)?;
                (over, Some(window))
            }
            None if input.is_table() => (Over::Table(input.identity()), None),
            None => (Over::Stream, None),
        };
        let mut inputs = Vec::new();
        let keys = self.keys(&query.group_by, |graph, name, value| {
            graph.define(name, Projected::Value(value), &mut inputs)
        })?;
        let bounds = window.as_ref().map_or(&[][..], |window| &window.bounds);
        let mut scope = Grouped {
            sources: &self.sources,
            graph: self.graph,
            limits: self.context.settings.collect_limits,
            over_table: matches!(over, Over::Table(_)),
            keys: &keys,
            bounds,
            calls: Vec::new(),
            inputs,
        };
        let items = bind_items(query, self.persistent, &self.sources, &keys, &mut scope)?;
        let having =
            query.having.as_ref().map(|having| bind_condition(having, "HAVING", &mut scope));
        let having = having.transpose()?;
        let Grouped { calls, inputs, .. } = scope;
        self.check_grouping(calls.is_empty(), having.as_ref(), bounds)?;

        let key_columns = keys.iter().map(|key| key.column.clone()).collect_vec();
        let is_session = matches!(window, Some(Window { kind: WindowKind::Session, .. }));
        let others = [&key_columns, bounds].concat();
        let old_row = match (&having, &over) {
            _ if is_session => OldRow::Absent,
            (None, _) | (_, Over::Table(_)) => OldRow::Last,
            (Some(having), _) if holds_for_no_rows(having, &calls, &others) => {
                OldRow::LastOrPassing
            }
            _ => OldRow::Last,
        };
        let aggregation = Aggregation {
            keys: ids(&key_columns),
            output: ids(key_columns.iter().chain(calls.iter().map(|call| &call.1)).chain(bounds)),
            calls: calls.into_iter().map(|(.., call)| call).collect(),
            over,
            emit: if is_final { Emit::Final } else { Emit::Changes },
        };
        self.graph.apply(&mut input, Op::Extend(inputs));
        self.graph.apply(&mut input, Op::Aggregate(aggregation.into()));
        let mut rows =
            Rows { step: input.step, kind: RelationKind::Table, keys: key_columns, window };
        match having {
            Some(predicate) if is_final => {
                self.graph.apply(&mut rows, Op::Filter { predicate, keep_tombstones: false });
            }
            Some(predicate) => self.graph.filter(&mut rows, predicate, old_row),
            None => {}
        }
        self.select(rows, &keys, items)
    }

    fn check_grouping(
        &mut self,
        no_calls: bool,
        having: Option<&Expression>,
        bounds: &[Column],
    ) -> SqlResult<()> {
        let query = self.query;
        match query.group_by.first() {
            Some(key) if no_calls => {
                return Err(SqlError::new("GROUP BY needs an aggregate function", key.span)
                    .with_help("select one, such as COUNT(*); PARTITION BY only changes the key"));
            }
            None if self.persistent => {
                return Err(SqlError::new(
                    "a persistent aggregate needs a GROUP BY clause",
                    query.span,
                )
                .with_help(super::ONE_GROUP));
            }
            _ => {}
        }
        if let Some((predicate, written)) = having.zip(query.having.as_ref())
            && bounds.iter().any(|bound| predicate.columns().contains(&bound.id))
        {
            self.context.beyond("HAVING cannot use a window's bounds", written.span);
        }
        Ok(())
    }
}

//! One SELECT, as logical steps.
//!
//! They come in ksqlDB's order: joins, WHERE, PARTITION BY, table functions or GROUP BY, HAVING,
//! projection. No filter is moved, since that would change stream time.

mod aggregate;
mod join;
mod join_keys;
mod join_method;
mod names;
mod portability;
mod scope;
mod select;
mod window;

use super::catalog::Relation;
use super::context::Context;
use super::expression::{bind, bind_condition};
use super::logical::{Column, Graph, Op, Rows};
use crate::expression::Expression;
use crate::operators::OldRow;
use crate::operators::{Emit, Projected};
use crate::sql::ast::{Expr, ExprKind, Literal, Query, Refinement, RelationKind};
use crate::sql::{SqlError, SqlResult};
use names::Names;
pub(super) use names::claim;
use scope::Sources;

const ONE_GROUP: &str = "to put all rows in one group, write SELECT 1 AS k, COUNT(*) … GROUP BY 1";

/// What a query gives.
#[derive(Debug, Clone)]
pub(super) struct Selection {
    pub rows: Rows,
    /// The selected columns, which need not include the key.
    pub columns: Vec<Column>,
    /// Whether a selected expression reads WINDOWSTART or WINDOWEND.
    pub mentions_bounds: bool,
    /// Whether each of those is selected as it stands.
    pub shows_bounds: [bool; 2],
}

impl Selection {
    /// The columns that are not in the key.
    pub fn values(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| self.rows.keys.iter().all(|key| key.id != column.id))
    }

    /// What a record holds: the key, the values, and any window's bounds.
    pub fn stored(&self) -> impl Iterator<Item = &Column> {
        self.rows.keys.iter().chain(self.values()).chain(self.rows.bounds())
    }
}

/// A column of the key that the rows have so far.
#[derive(Debug, Clone)]
struct Key {
    column: Column,
    /// The expressions that stand for it, in canonical form, the preferred one first.
    forms: Vec<Expr>,
}

/// A query being planned.
struct Planner<'a, 'c> {
    query: &'a Query,
    /// Whether it writes a stream or a table, rather than answering a client.
    persistent: bool,
    context: &'a mut Context<'c>,
    graph: &'a mut Graph,
    sources: Sources<'c>,
}

/// Plans `query`, which reads `relations`.
pub(super) fn plan(
    query: &Query,
    relations: &[&Relation],
    persistent: bool,
    context: &mut Context,
    graph: &mut Graph,
) -> SqlResult<Selection> {
    let sources = Sources::new(context.inputs);
    Planner { query, persistent, context, graph, sources }.plan(relations)
}

impl Planner<'_, '_> {
    fn plan(mut self, relations: &[&Relation]) -> SqlResult<Selection> {
        let query = self.query;
        let aggregates = self.is_aggregation();
        self.check_clauses(aggregates)?;
        self.note_extensions(relations);
        let (mut rows, mut keys) = self.joined(relations)?;
        if let Some(window) = query.window.as_ref().filter(|_| rows.is_table()) {
            if rows.window.is_none() {
                return Err(SqlError::new(
                    "WINDOW needs a stream or a windowed table",
                    window.span,
                )
                .with_help("declare a stream over the same input, and window that"));
            }
            self.graph.final_rows(&mut rows, Emit::Rollup);
        }
        if let Some(filter) = &query.filter {
            let predicate = bind_condition(filter, "WHERE", &mut &self.sources)?;
            if rows.is_table() && query.window.is_some() {
                self.graph.apply(&mut rows, Op::Filter { predicate, keep_tombstones: true });
            } else {
                self.graph.filter(&mut rows, predicate, OldRow::Last);
            }
        }
        if !query.partition_by.is_empty() {
            keys = self.partition(&mut rows)?;
        }
        if aggregates { self.aggregate(rows) } else { self.project(rows, keys) }
    }

    fn check_clauses(&self, aggregates: bool) -> SqlResult<()> {
        let query = self.query;
        let refuse =
            |message: &str, span, help: &str| Err(SqlError::new(message, span).with_help(help));
        let keyless = query.group_by.is_empty() && (self.persistent || !aggregates);
        if let Some(window) = query.window.as_ref().filter(|_| keyless) {
            return refuse("WINDOW needs a GROUP BY clause", window.span, ONE_GROUP);
        } else if let Some((Refinement::Final, span)) =
            query.emit.filter(|_| query.window.is_none())
        {
            let help = "add a WINDOW clause, or write EMIT CHANGES";
            return refuse("EMIT FINAL needs a windowed GROUP BY", span, help);
        } else if let Some(having) = query.having.as_ref().filter(|_| !aggregates) {
            return refuse(
                "HAVING needs a GROUP BY clause",
                having.span,
                "use WHERE to filter rows",
            );
        } else if let Some(key) = query.partition_by.first().filter(|_| aggregates) {
            let help = "the GROUP BY expressions are the result's key";
            return refuse("an aggregate cannot have PARTITION BY", key.span, help);
        } else if let Some((_, span)) = query.limit.filter(|_| self.persistent) {
            let help = "put it in a SELECT from the result";
            return refuse("a persistent query cannot have LIMIT", span, help);
        }
        let needs_emit = aggregates || !query.joins.is_empty() || !query.partition_by.is_empty();
        if needs_emit && !self.persistent && query.emit.is_none() {
            return refuse(
                "a SELECT without EMIT is a pull query, which cannot join, aggregate or repartition",
                query.span,
                "add EMIT CHANGES, or pull from a table made with CREATE TABLE … AS",
            );
        }
        Ok(())
    }

    fn partition(&mut self, rows: &mut Rows) -> SqlResult<Vec<Key>> {
        let exprs = &self.query.partition_by;
        if rows.kind == RelationKind::Table {
            return Err(SqlError::new("PARTITION BY needs a stream", exprs[0].span)
                .with_help("a table gets a new key only from GROUP BY"));
        }
        let is_null = |expr: &&Expr| expr.kind == ExprKind::Literal(Literal::Null);
        if let Some(null) = exprs.iter().find(is_null) {
            if exprs.len() > 1 {
                return Err(SqlError::new("PARTITION BY NULL takes no other keys", null.span));
            }
            (rows.keys, rows.window) = (Vec::new(), None);
            return Ok(Vec::new());
        }
        let mut definitions = Vec::new();
        let keys = self.keys(exprs, |graph, name, value| {
            let is_constant = value.columns().is_empty();
            let value = if is_constant { Projected::Key(value) } else { rows.projected(value) };
            graph.define(name, value, &mut definitions)
        })?;
        self.graph.apply(rows, Op::Extend(definitions));
        rows.keys = keys.iter().map(|key| key.column.clone()).collect();
        Ok(keys)
    }

    /// Binds and names the expressions of GROUP BY or PARTITION BY. `column` makes each a column.
    fn keys(
        &mut self,
        exprs: &[Expr],
        mut column: impl FnMut(&mut Graph, &str, Expression) -> Column,
    ) -> SqlResult<Vec<Key>> {
        let mut names = Names::new(&self.sources);
        let mut keys: Vec<Key> = Vec::new();
        for expr in exprs {
            let value = bind(expr, &mut &self.sources)?;
            let form = self.sources.canonical(expr);
            if keys.iter().any(|key| key.forms.contains(&form)) {
                return Err(SqlError::new(format!("{expr} is in the key twice"), expr.span));
            } else if value.data_type().is_null() {
                return Err(SqlError::new("a key cannot be a NULL of no type", expr.span));
            }
            keys.push(Key {
                column: column(self.graph, &names.of(expr), value),
                forms: vec![form],
            });
        }
        Ok(keys)
    }
}

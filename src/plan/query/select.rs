//! The SELECT list: its expansion, table functions, and which of its columns are the key.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::ScalarUDF;
use itertools::Itertools;
use rowtime_udfs::types::sql_name;

use super::names::{Names, claim};
use super::portability::is_untyped;
use super::scope::{Role, Source, Sources, canonical_column, reference};
use super::{Key, Planner, Selection};
use crate::expression::{Expression, TableCall};
use crate::plan::catalog::PSEUDOCOLUMNS;
use crate::plan::expression::{Scope, bind, bind_table_call};
use crate::plan::logical::{Column, ColumnId, Graph, Op, Rows, ids};
use crate::sql::ast::{Expr, ExprKind, Ident, Query, SelectItem};
use crate::sql::{Span, SqlError, SqlResult};

/// One selected column.
pub(super) struct Item {
    name: String,
    expr: Expr,
    value: Expression,
}

/// Binds the SELECT list in `scope`, with each `*` written out.
pub(super) fn bind_items(
    query: &Query,
    persistent: bool,
    sources: &Sources,
    keys: &[Key],
    scope: &mut dyn Scope,
) -> SqlResult<Vec<Item>> {
    let mut names = Names::new(sources);
    let mut items = Vec::new();
    for item in &query.select {
        let named = match item {
            SelectItem::Expr { expr, alias: None } => vec![(names.of(expr), expr.clone())],
            SelectItem::Expr { expr, alias: Some(alias) } => {
                check_alias(alias, expr)?;
                vec![(alias.name.clone(), expr.clone())]
            }
            SelectItem::Columns { source, span } => {
                let source = source.as_ref().map(|name| sources.source(name)).transpose()?;
                Star { query, persistent, sources, span: *span }.expand(source, keys)
            }
            SelectItem::Fields(base) => fields(base, scope)?,
        };
        for (name, expr) in named {
            items.push(Item { name, value: bind(&expr, scope)?, expr });
        }
    }
    Ok(items)
}

fn check_alias(alias: &Ident, expr: &Expr) -> SqlResult<()> {
    let unchanged = matches!(&expr.kind, ExprKind::Column { name, .. } if name == alias);
    if PSEUDOCOLUMNS.contains(&alias.name.as_str()) && !unchanged {
        return Err(SqlError::new(format!("{alias} is a reserved column name"), alias.span)
            .with_help("choose another alias; WITH (TIMESTAMP='…') sets a result's ROWTIME"));
    }
    Ok(())
}

/// `base->*`
fn fields(base: &Expr, scope: &mut dyn Scope) -> SqlResult<Vec<(String, Expr)>> {
    let bound = bind(base, scope)?;
    let DataType::Struct(fields) = bound.data_type() else {
        let message = format!("->* needs a STRUCT, but {base} is {}", sql_name(bound.data_type()));
        return Err(SqlError::new(message, base.span));
    };
    let field = |name: &String| {
        let ident = Ident { name: name.clone(), quoted: false, span: base.span };
        let kind = ExprKind::Field { base: base.clone().into(), name: ident };
        (name.clone(), Expr { kind, span: base.span })
    };
    Ok(fields.iter().map(|each| field(each.name())).collect())
}

struct Star<'a> {
    query: &'a Query,
    persistent: bool,
    sources: &'a Sources<'a>,
    span: Span,
}

impl Star<'_> {
    /// Keys come first. After PARTITION BY that is the new key, and the old one comes last.
    fn expand(&self, only: Option<&Source>, keys: &[Key]) -> Vec<(String, Expr)> {
        let (sources, partition_by) = (self.sources, &self.query.partition_by);
        let mut order = match (partition_by.is_empty(), sources.is_join(), only) {
            (false, false, _) => vec![Role::Value, Role::Bound, Role::Key],
            // Once a join has prefixed them, `UserRepartitionNode` does not know the pseudocolumns.
            (false, true, None) => vec![Role::Value, Role::Pseudo, Role::Bound, Role::Key],
            _ => vec![Role::Key, Role::Bound, Role::Value],
        };
        // In a topic the record's key has the window, but it can hold only one source's.
        order.retain(|role| *role != Role::Bound || !self.persistent || sources.is_join());

        let mut expanded = Vec::new();
        if only.is_none() || !sources.is_join() {
            let new_keys = keys.iter().zip(partition_by);
            expanded.extend(new_keys.map(|(key, expr)| (key.column.name.clone(), expr.clone())));
            let synthetic = sources.synthetic.iter().filter(|_| partition_by.is_empty());
            expanded.extend(
                synthetic.map(|key| (key.name.clone(), reference(None, &key.name, self.span))),
            );
        }
        let listed = expanded.iter().map(|(_, expr)| sources.canonical(expr)).collect_vec();
        for source in only.map_or(&sources.all[..], std::slice::from_ref) {
            for column in order.iter().flat_map(|role| source.with_role(*role)) {
                let qualifier = sources.is_join().then_some(source.qualifier.as_str());
                let name = qualifier.into_iter().chain([column.name.as_str()]).join("_");
                match listed.iter().position(|key| *key == canonical_column(column)) {
                    Some(key) => expanded[key].0 = name,
                    None => expanded.push((name, reference(qualifier, &column.name, self.span))),
                }
            }
        }
        expanded
    }
}

/// Turns calls of table functions into columns.
struct Exploding<'a> {
    sources: &'a Sources<'a>,
    graph: &'a mut Graph,
    calls: Vec<(Expr, Column, TableCall)>,
}

impl Scope for Exploding<'_> {
    fn column(&mut self, source: Option<&Ident>, name: &Ident) -> SqlResult<Expression> {
        self.sources.column(source, name)
    }

    fn intercept(&mut self, expr: &Expr) -> SqlResult<Option<Expression>> {
        if let Some((_, column, _)) = self.calls.iter().find(|(call, ..)| call == expr) {
            return Ok(Some(column.expression()));
        }
        let Some(call) = bind_table_call(expr, &mut self.sources)? else { return Ok(None) };
        let column = self.graph.column(&call.name, &call.data_type());
        self.calls.push((expr.clone(), column.clone(), call));
        Ok(Some(column.expression()))
    }

    fn user_function(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.sources.user_function(name)
    }
}

impl Planner<'_, '_> {
    /// The SELECT list of a query that does not aggregate.
    pub(super) fn project(&mut self, mut rows: Rows, keys: Vec<Key>) -> SqlResult<Selection> {
        let mut scope = Exploding { sources: &self.sources, graph: self.graph, calls: Vec::new() };
        let items = bind_items(self.query, self.persistent, &self.sources, &keys, &mut scope)?;
        let calls = scope.calls;
        if let Some((call, ..)) = calls.first() {
            if rows.is_table() {
                return Err(SqlError::new("a table function needs a stream", call.span)
                    .with_help("declare a stream over the same input"));
            }
            let calls: Vec<(ColumnId, _)> =
                calls.into_iter().map(|(_, of, call)| (of.id, call)).collect();
            self.graph.apply(&mut rows, Op::Explode(calls));
        }
        self.select(rows, &keys, items)
    }

    /// Computes `items`, and works out which of them are `keys`.
    pub(super) fn select(
        &mut self,
        mut rows: Rows,
        keys: &[Key],
        items: Vec<Item>,
    ) -> SqlResult<Selection> {
        let mut taken = HashSet::new();
        if let Some(Item { name, expr, .. }) =
            items.iter().find(|item| !taken.insert(item.name.clone()))
        {
            return Err(SqlError::new(format!("two columns are named {name}"), expr.span)
                .with_help("give one of them another name with AS"));
        }
        let forms = items.iter().map(|item| self.sources.canonical(&item.expr)).collect_vec();
        let selected = |key: &Key| {
            key.forms.iter().find_map(|form| forms.iter().position(|each| each == form))
        };
        let key_items = keys.iter().map(selected).collect_vec();
        if self.persistent {
            self.check_persistent(keys, &key_items, &items, &forms);
        }
        let source_bounds =
            self.sources.all.iter().flat_map(|source| source.with_role(Role::Bound));
        let bounds = match self.query.window {
            Some(_) => ids(rows.bounds()),
            None => ids(rows.bounds().iter().chain(source_bounds)),
        };
        let mentions = |item: &Item| item.value.columns().iter().any(|id| bounds.contains(id));
        let mentions_bounds = items.iter().any(mentions);
        let is_shown = |id| items.iter().any(|item| item.value.as_column() == Some(id));
        let shows_bounds = [0, 1].map(|end| bounds.get(end).copied().is_some_and(is_shown));

        // A join's key has a value even where its column is padded. A push query on streams has
        // no key, and shows the column.
        let shows_key = self.persistent || rows.is_table();
        let (mut definitions, mut columns) = (Vec::new(), Vec::new());
        for (index, item) in items.into_iter().enumerate() {
            let value = match key_items.iter().position(|&key| key == Some(index)) {
                Some(key) if shows_key => keys[key].column.kept(),
                _ => rows.projected(item.value),
            };
            columns.push(self.graph.define(&item.name, value, &mut definitions));
        }
        self.graph.apply(&mut rows, Op::Extend(definitions));
        let key_column = |(key, item): (&Key, Option<usize>)| match item {
            Some(index) => columns[index].clone(),
            None => Column { name: claim(&key.column.name, &mut taken), ..key.column.clone() },
        };
        rows.keys = keys.iter().zip(key_items).map(key_column).collect();
        Ok(Selection { rows, columns, mentions_bounds, shows_bounds })
    }

    /// Notes what ksqlDB asks of a persistent query's columns, and rowtime does not.
    fn check_persistent(
        &mut self,
        keys: &[Key],
        key_items: &[Option<usize>],
        items: &[Item],
        forms: &[Expr],
    ) {
        let (context, span) = (&mut *self.context, self.query.span);
        for (key, item) in keys.iter().zip(key_items) {
            let name = &key.column.name;
            match *item {
                None => context.beyond(format!("the key {name} must be selected"), span),
                Some(first) => {
                    for again in (first + 1..items.len()).filter(|&i| forms[i] == forms[first]) {
                        let message = format!("a copy of the key {name} needs AS_VALUE");
                        context.beyond(message, items[again].expr.span);
                    }
                }
            }
        }
        if key_items.iter().flatten().count() == items.len() {
            context.beyond("a column besides the key must be selected", span);
        }
        for (index, Item { name, expr, value }) in items.iter().enumerate() {
            if PSEUDOCOLUMNS.contains(&name.as_str()) && !key_items.contains(&Some(index)) {
                context.beyond(format!("{name} needs an alias"), expr.span);
            } else if is_untyped(value.data_type()) {
                context.beyond("a NULL needs a CAST to give it a type", expr.span);
            }
        }
    }
}

//! FROM and JOIN. Several joins are taken left to right, each on the result so far.

use std::collections::{HashMap, HashSet};

use super::join_keys::{conjunction, split};
use super::join_method::{Side, matching_bounds, on_primary_key};
use super::names::claim;
use super::scope::{Source, canonical_column};
use super::{Key, Planner};
use crate::expression::Expression;
use crate::operators::{JoinKind, Projected};
use crate::plan::catalog::Relation;
use crate::plan::logical::{Column, ColumnId, Joining, Method, Op, Rows, ids};
use crate::sql::ast::{self, Expr, ExprKind, JoinClause, JoinType};
use crate::sql::{SqlError, SqlResult};

impl Planner<'_, '_> {
    /// The rows that FROM and all joins give, and their key.
    pub(super) fn joined(&mut self, relations: &[&Relation]) -> SqlResult<(Rows, Vec<Key>)> {
        let query = self.query;
        let (mut side, _) = self.enter(&query.from, relations[0])?;
        for (clause, relation) in query.joins.iter().zip(&relations[1..]) {
            let (right, added) = self.enter(&clause.right, relation)?;
            side = self.join(side, right, added, clause)?;
        }
        let mut taken = self.sources.names().map(String::from).collect();
        for key in side.keys.iter_mut().filter(|_| !query.joins.is_empty()) {
            key.forms.retain(|form| matches!(form.kind, ExprKind::Column { .. }));
            if let Some(name) = key.forms.first().and_then(|form| self.prefixed_name(form)) {
                key.column.name = name;
            } else {
                key.column.name = claim("ROWKEY", &mut taken);
                key.forms = vec![canonical_column(&key.column)];
                self.sources.synthetic.push(key.column.clone());
            }
        }
        Ok((side.rows, side.keys))
    }

    /// The name that selecting the column `form` would give it.
    fn prefixed_name(&self, form: &Expr) -> Option<String> {
        self.sources.all.iter().find_map(|source| {
            let (name, _) =
                source.columns.iter().find(|(_, of)| canonical_column(&of.0) == *form)?;
            Some(self.sources.output_name(source, name))
        })
    }

    /// Brings `relation` into scope. In a join it gets columns of its own, returned here too,
    /// since it may be read twice and its ROWTIME is not the result's.
    fn enter(
        &mut self,
        written: &ast::Relation,
        relation: &Relation,
    ) -> SqlResult<(Side, HashSet<ColumnId>)> {
        let (qualifier, span) = (written.qualifier(), written.name.span);
        if self.sources.all.iter().any(|source| source.qualifier == qualifier.name) {
            return Err(SqlError::new(
                format!("two sources are called {qualifier}"),
                qualifier.span,
            )
            .with_help("give each an alias of its own"));
        } else if self.sources.all.iter().any(|source| source.name == written.name.name) {
            self.context.beyond("a query can read a source only once", span);
        }
        let mut rows = relation.rows.clone();
        let (mut definitions, mut renamed) = (Vec::new(), HashMap::new());
        self.sources.all.push(Source::new(written, relation, |column| {
            if self.query.joins.is_empty() {
                return column.clone();
            }
            let own = self.graph.define(&column.name, column.kept(), &mut definitions);
            renamed.insert(column.id, own.id);
            own
        }));
        let bounds = rows.window.iter_mut().flat_map(|window| &mut window.bounds);
        for column in rows.keys.iter_mut().chain(bounds) {
            column.id = renamed.get(&column.id).copied().unwrap_or(column.id);
        }
        self.graph.apply(&mut rows, Op::Extend(definitions));
        let key =
            |column: &Column| Key { column: column.clone(), forms: vec![canonical_column(column)] };
        let keys = rows.keys.iter().map(key).collect();
        Ok((Side { rows, keys, partitions: relation.partitions }, renamed.into_values().collect()))
    }

    fn join(
        &mut self,
        left: Side,
        right: Side,
        mut added: HashSet<ColumnId>,
        clause: &JoinClause,
    ) -> SqlResult<Side> {
        let (mut equalities, mut others) = split(&clause.on, &added, &self.sources)?;
        if equalities.len() + others.len() > 1 {
            self.context.beyond("ON can hold only one equality", clause.on.span);
        }
        let bounds = matching_bounds(&left.rows, &right.rows, clause)?;
        if right.rows.is_table() {
            equalities = on_primary_key(equalities, &right, &mut others, clause)?;
        }
        let method = self.method(&left, &right, &equalities, clause)?;
        self.note_repartitioning([&left, &right], &equalities, &method, clause);
        if let (Some(other), JoinType::Full, true) =
            (others.first(), clause.kind, left.rows.is_table())
        {
            return Err(SqlError::new(
                "a FULL JOIN of tables can match only on their keys",
                other.span,
            )
            .with_help("a key could otherwise have two rows; move this condition to WHERE"));
        }

        let mut definitions = [Vec::new(), Vec::new()];
        let mut lookup: [Vec<Column>; 2] = Default::default();
        let is_first = self.sources.all.len() == 2;
        for equality in &mut equalities {
            if equality.values[0].data_type() != equality.values[1].data_type() {
                self.context.beyond("join keys must have the same type", equality.written.span);
            }
            // Like ksqlDB, use the key of the join before, though its column may be padded.
            if let Some(key) = left.key_of(equality).filter(|_| !is_first) {
                equality.values[0] = key.column.expression();
            }
            for (side, value) in equality.unified()?.into_iter().enumerate() {
                let (name, value) =
                    (value.to_string(), [&left, &right][side].rows.projected(value));
                lookup[side].push(self.graph.define(&name, value, &mut definitions[side]));
            }
        }
        added.extend(ids(&lookup[1]));
        let mut sides = [left.rows.clone(), right.rows];
        for ((rows, definitions), lookup) in sides.iter_mut().zip(definitions).zip(&mut lookup) {
            self.graph.apply(rows, Op::Extend(definitions));
            lookup.extend(rows.bounds().iter().cloned());
        }
        // As in ksqlDB's `StreamStreamJoinBuilder`, RIGHT swaps the sides but not WITHIN's bounds.
        let swapped = clause.kind == JoinType::Right;
        if swapped {
            sides.reverse();
            lookup.reverse();
        }
        let kind = match clause.kind {
            JoinType::Inner => JoinKind::Inner,
            JoinType::Left | JoinType::Right => JoinKind::Left,
            JoinType::Full => JoinKind::Full,
        };
        let mut keys = match method {
            Method::ForeignKey { .. } => left.keys.clone(),
            _ => equalities
                .iter()
                .zip(&lookup[0])
                .map(|(on, of)| left.key_after(on, of, kind))
                .collect(),
        };
        let mut joining = Joining {
            kind,
            keys: lookup.each_ref().map(|columns| ids(&columns[..equalities.len() + bounds])),
            condition: conjunction(&others, &self.sources)?,
            added: (usize::from(!swapped), added),
            output_key: Vec::new(),
            method,
        };
        let mut rows = sides[0].clone();
        let mut coalesced = Vec::new();
        let bounds = rows.window.iter_mut().flat_map(|window| {
            window.open_ms = None;
            &mut window.bounds
        });
        for (index, column) in keys.iter_mut().map(|key| &mut key.column).chain(bounds).enumerate()
        {
            if left.rows.is_table() {
                *column = self.graph.column(&column.name, &column.data_type);
                joining.output_key.push(column.id);
            } else if kind == JoinKind::Full {
                let either = lookup.iter().map(|side| side[index].expression()).collect();
                let either = Expression::coalesce(either);
                let either =
                    either.map_err(|error| SqlError::new(error.to_string(), clause.span))?;
                *column = self.graph.define(&column.name, Projected::Key(either), &mut coalesced);
            }
        }
        rows.step = self.graph.add(Op::Join(joining.into()), sides.map(|side| side.step).to_vec());
        self.graph.apply(&mut rows, Op::Extend(coalesced));
        rows.keys = keys.iter().map(|key| key.column.clone()).collect();
        Ok(Side { rows, keys, partitions: left.partitions })
    }
}

//! An ON clause, split into the equalities that a join looks rows up by and the rest.

use std::collections::HashSet;

use arrow::datatypes::DataType::{Int32, Int64};
use itertools::Itertools;
use rowtime_udfs::types::sql_name;

use super::scope::{Sources, canonical_column};
use crate::expression::{Connective, Expression};
use crate::plan::expression::{bind, bind_condition};
use crate::plan::logical::{Column, ColumnId};
use crate::sql::ast::{Comparison, Expr, ExprKind};
use crate::sql::{SqlError, SqlResult};

/// An equality between the rows so far (first) and the source being joined.
pub(super) struct Equality<'q> {
    pub written: &'q Expr,
    /// Each operand in canonical form.
    pub forms: [Expr; 2],
    pub values: [Expression; 2],
}

impl Equality<'_> {
    /// The operands in one type. INT widens to BIGINT, and nothing else is converted.
    pub fn unified(&self) -> SqlResult<[Expression; 2]> {
        let [left, right] = self.values.clone();
        let widen = |value: Expression| {
            value.cast(&Int64).map_err(|error| SqlError::new(error.to_string(), self.written.span))
        };
        match (left.data_type(), right.data_type()) {
            (a, b) if a == b => Ok([left, right]),
            (Int32, Int64) | (Int64, Int32) => Ok([widen(left)?, widen(right)?]),
            (a, b) => {
                let (a, b) = (sql_name(a), sql_name(b));
                let message = format!("cannot join {left} ({a}) to {right} ({b})");
                Err(SqlError::new(message, self.written.span)
                    .with_help("CAST one to the other's type"))
            }
        }
    }
}

/// The equalities of `on`, and its other terms. `added` are the columns of the source being joined.
pub(super) fn split<'q>(
    on: &'q Expr,
    added: &HashSet<ColumnId>,
    mut sources: &Sources,
) -> SqlResult<(Vec<Equality<'q>>, Vec<&'q Expr>)> {
    let (mut equalities, mut others) = (Vec::new(), Vec::new());
    let mut pending = vec![on];
    while let Some(term) = pending.pop() {
        match &term.kind {
            ExprKind::And(terms) => pending.extend(terms.iter().rev()),
            ExprKind::Comparison { left, operator: Comparison::Equal, right } => {
                let mut forms = [sources.canonical(left), sources.canonical(right)];
                let mut values = [bind(left, &mut sources)?, bind(right, &mut sources)?];
                let side = |value: &Expression| {
                    value.columns().iter().map(|id| added.contains(id)).all_equal_value().ok()
                };
                match values.each_ref().map(side) {
                    [Some(left), Some(right)] if left != right => {
                        if left {
                            forms.reverse();
                            values.reverse();
                        }
                        equalities.push(Equality { written: term, forms, values });
                    }
                    _ => others.push(term),
                }
            }
            _ => others.push(term),
        }
    }
    let rowtime = canonical_column(&Column::rowtime());
    if sources.canonical(on).descendants().any(|part| *part == rowtime) {
        return Err(SqlError::new("ROWTIME is ambiguous in ON", on.span)
            .with_help("put its source's name before it"));
    } else if equalities.is_empty() {
        return Err(SqlError::new("ON needs an equality with one source on each side", on.span)
            .with_help("write for example ON a.id = b.id; AND may add further conditions"));
    }
    Ok((equalities, others))
}

/// All of `terms` together, if there are any.
pub(super) fn conjunction(terms: &[&Expr], mut sources: &Sources) -> SqlResult<Option<Expression>> {
    let bound = terms.iter().map(|term| bind_condition(term, "ON", &mut sources));
    let mut bound = bound.collect::<SqlResult<Vec<_>>>()?;
    Ok(if bound.len() > 1 { Some(Expression::logic(Connective::And, bound)) } else { bound.pop() })
}

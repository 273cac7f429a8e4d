//! All of a script's steps.

use std::collections::HashSet;

use arrow::datatypes::DataType;

use super::{Column, ColumnId, Definition, Method, Op, Over, Rows, StepId, Windows};
use crate::expression::Expression;
use crate::operators::{Emit, OldRow, Projected};
use crate::sql::{Span, SqlError, SqlResult};

/// The longest chain of steps. A query has about six.
const MAX_CHAIN: usize = 10_000;

#[derive(Debug, Clone)]
pub(in crate::plan) struct Step {
    pub op: Op,
    pub inputs: Vec<StepId>,
    pub owner: Owner,
}

/// The stream, table or query that a step helps to compute.
#[derive(Debug, Clone, Default)]
pub(in crate::plan) struct Owner {
    pub name: String,
    pub span: Span,
}

#[derive(Debug, Default)]
pub(in crate::plan) struct Graph {
    pub steps: Vec<Step>,
    /// Of the steps added from now on.
    pub owner: Owner,
    last_column: ColumnId,
}

impl Graph {
    pub fn column(&mut self, name: &str, data_type: &DataType) -> Column {
        self.last_column += 1;
        Column { id: self.last_column, name: name.into(), data_type: data_type.clone() }
    }

    pub fn bounds(&mut self) -> [Column; 2] {
        ["WINDOWSTART", "WINDOWEND"].map(|name| self.column(name, &DataType::Int64))
    }

    /// A new column for `value`, noted in `definitions`.
    pub fn define(
        &mut self,
        name: &str,
        value: Projected,
        definitions: &mut Vec<Definition>,
    ) -> Column {
        let column = self.column(name, &value.data_type());
        definitions.push((column.clone(), value));
        column
    }

    pub fn add(&mut self, op: Op, inputs: Vec<StepId>) -> StepId {
        self.steps.push(Step { op, inputs, owner: self.owner.clone() });
        self.steps.len() - 1
    }

    /// Puts `rows` through `op`.
    pub fn apply(&mut self, rows: &mut Rows, op: Op) {
        rows.step = self.add(op, vec![rows.step]);
    }

    /// WHERE or HAVING. Only a table has an `old_row`.
    pub fn filter(&mut self, rows: &mut Rows, predicate: Expression, old_row: OldRow) {
        let op = if rows.is_table() {
            let window = rows.window.as_ref();
            let expiry = window.and_then(|window| Some((window.bounds[1].id, window.open_ms?)));
            Op::TableFilter { predicate, keys: rows.identity(), expiry, old_row }
        } else {
            Op::Filter { predicate, keep_tombstones: false }
        };
        self.apply(rows, op);
    }

    /// Turns a table's changes into its final rows.
    pub fn final_rows(&mut self, rows: &mut Rows, emit: Emit) {
        self.apply(
            rows,
            Op::Settle { emit, keys: rows.identity(), bounds: rows.bounds().to_vec() },
        );
    }

    /// Whether the output of `top` can hold tombstones.
    pub fn has_tombstones(&self, top: StepId) -> bool {
        let (mut pending, mut seen) = (vec![top], HashSet::new());
        while let Some(id) = pending.pop() {
            let Step { op, inputs, .. } = &self.steps[id];
            let makes_them = match op {
                Op::Source { .. } | Op::TableFilter { .. } => true,
                Op::Join(join) => matches!(join.method, Method::Table | Method::ForeignKey { .. }),
                Op::Aggregate(aggregation) => {
                    let Over::Windows { windows, .. } = &aggregation.over else { continue };
                    matches!(windows, Windows::Session { .. }) && aggregation.emit == Emit::Changes
                }
                Op::Filter { .. } | Op::Explode(_) | Op::Settle { .. } | Op::SkipTombstones => {
                    false
                }
                _ => {
                    pending.extend(inputs.iter().filter(|&&input| seen.insert(input)));
                    false
                }
            };
            if makes_them {
                return true;
            }
        }
        false
    }

    /// Every step, each after its inputs.
    pub fn order(&self) -> SqlResult<Vec<StepId>> {
        let mut order = Vec::new();
        let mut entered = vec![false; self.steps.len()];
        let mut chains: Vec<Option<usize>> = vec![None; self.steps.len()];
        let mut pending: Vec<_> = (0..self.steps.len()).rev().map(|id| (id, false)).collect();
        while let Some((id, inputs_done)) = pending.pop() {
            let Step { inputs, owner: Owner { name, span }, .. } = &self.steps[id];
            if inputs_done {
                let chain = inputs.iter().filter_map(|&input| chains[input]).max().unwrap_or(0);
                if chain >= MAX_CHAIN {
                    let message = format!("{name} is over {MAX_CHAIN} steps from its sources");
                    return Err(SqlError::new(message, *span));
                }
                chains[id] = Some(chain + 1);
                order.push(id);
            } else if !std::mem::replace(&mut entered[id], true) {
                pending.push((id, true));
                pending.extend(inputs.iter().map(|&input| (input, false)));
            } else if chains[id].is_none() {
                return Err(SqlError::new(format!("{name} is computed from itself"), *span)
                    .with_help(
                        "no query may write, however indirectly, to a topic that it reads",
                    ));
            }
        }
        Ok(order)
    }
}

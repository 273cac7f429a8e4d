//! The logical plan: steps over columns that are known by identity rather than by position.
//!
//! A step passes on its input's columns besides any that it defines, except an aggregate. Only
//! once the wanted results are known is it settled which steps run and which columns they carry.

mod demand;
mod lower;
mod reach;
mod settle;

use std::collections::HashSet;
use std::ops::Range;

use arrow::datatypes::{DataType, TimeUnit};

pub(super) use lower::{Reading, lower};

use crate::aggregate::AggregateCall;
use crate::expression::{Expression, TableCall};
use crate::operators::{Emit, JoinKind, OldRow, Padding, Projected, StreamTime};
use crate::record::WindowKind;
use crate::sql::ast::RelationKind;
use crate::sql::{Span, SqlError, SqlResult};
use crate::time::TimeWindows;

/// The longest chain of steps. A query has about six.
const MAX_CHAIN: usize = 10_000;

/// Stands where an expression or an operator would have a column's index.
pub(super) type ColumnId = usize;
pub(super) type StepId = usize;

/// The row's own time, whichever step it is in.
pub(super) const ROWTIME: ColumnId = 0;

#[derive(Debug, Clone)]
pub(super) struct Column {
    pub id: ColumnId,
    pub name: String,
    pub data_type: DataType,
}

impl Column {
    pub fn rowtime() -> Self {
        Self { id: ROWTIME, name: "ROWTIME".into(), data_type: DataType::Int64 }
    }

    pub fn expression(&self) -> Expression {
        Expression::column(self.id, &self.name, self.data_type.clone())
    }

    /// A copy that even tombstones have.
    pub fn kept(&self) -> Projected {
        Projected::Key(self.expression())
    }

    /// Its definition where it has no value.
    pub fn null(&self) -> Definition {
        (self.clone(), Projected::Key(Expression::null(&self.data_type)))
    }
}

/// A column that gives rows their ROWTIME.
#[derive(Debug, Clone)]
pub(super) struct Stamp {
    pub column: Column,
    /// An integer's.
    pub unit: Option<TimeUnit>,
    /// A STRING's.
    pub format: Option<String>,
}

pub(super) fn ids<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Vec<ColumnId> {
    columns.into_iter().map(|column| column.id).collect()
}

/// A step's output, as a stream or a table.
#[derive(Debug, Clone)]
pub(super) struct Rows {
    pub step: StepId,
    pub kind: RelationKind,
    pub keys: Vec<Column>,
    pub window: Option<Window>,
}

#[derive(Debug, Clone)]
pub(super) struct Window {
    pub kind: WindowKind,
    /// WINDOWSTART and WINDOWEND.
    pub bounds: [Column; 2],
    /// How long after its end a window can still change, if that is known.
    pub open_ms: Option<i64>,
}

impl Rows {
    pub fn is_table(&self) -> bool {
        self.kind == RelationKind::Table
    }

    pub fn bounds(&self) -> &[Column] {
        self.window.as_ref().map_or(&[], |window| &window.bounds)
    }

    /// What tells a table's rows apart, and what a tombstone keeps: the key and the window.
    pub fn identity(&self) -> Vec<ColumnId> {
        ids(self.keys.iter().chain(self.bounds()))
    }

    /// `expression`, with a value in tombstones too if it needs only what they keep.
    pub fn projected(&self, expression: Expression) -> Projected {
        let (columns, identity) = (expression.columns(), self.identity());
        if !columns.is_empty() && columns.iter().all(|id| identity.contains(id)) {
            Projected::Key(expression)
        } else {
            Projected::Value(expression)
        }
    }
}

#[derive(Debug, Clone)]
pub(super) enum Op {
    /// The input of the catalog's relation with this index.
    Source {
        relation: usize,
        columns: Vec<Column>,
        has_stated_time: bool,
    },
    /// Any number of inputs that define the same columns.
    Merge,
    /// The same, for records that a relation with another key may read.
    Topic,
    Extend(Vec<Definition>),
    Filter {
        predicate: Expression,
        keep_tombstones: bool,
    },
    TableFilter {
        predicate: Expression,
        keys: Vec<ColumnId>,
        expiry: Option<(ColumnId, i64)>,
        old_row: OldRow,
    },
    Explode(Vec<(ColumnId, TableCall)>),
    Restamp(Stamp),
    Aggregate(Box<Aggregation>),
    Join(Box<Joining>),
    /// A table's final rows. [`Graph::settle`] works out how to get them.
    Settle {
        emit: Emit,
        keys: Vec<ColumnId>,
        bounds: Vec<Column>,
    },
    FinalContents {
        keys: Vec<ColumnId>,
        bounds: Vec<ColumnId>,
    },
    /// By this column, or else by ROWTIME.
    TimeRange(Option<ColumnId>, Range<i64>),
    SkipTombstones,
    SkipKeyless(Vec<ColumnId>),
    /// Exactly these columns, for a sink.
    Output(Vec<(String, Projected)>),
    Limit(usize),
}

pub(super) type Definition = (Column, Projected);

#[derive(Debug, Clone)]
pub(super) struct Aggregation {
    pub keys: Vec<ColumnId>,
    pub calls: Vec<AggregateCall>,
    /// The keys, the calls' results, then any window's bounds.
    pub output: Vec<ColumnId>,
    pub over: Over,
    pub emit: Emit,
}

#[derive(Debug, Clone)]
pub(super) enum Over {
    Stream,
    /// A table with this identity.
    Table(Vec<ColumnId>),
    Windows {
        windows: Windows,
        grace_ms: i64,
        stream_time: StreamTime,
    },
}

#[derive(Debug, Clone)]
pub(super) enum Windows {
    Time(TimeWindows),
    Session { gap_ms: i64, retention_ms: Option<i64> },
}

#[derive(Debug, Clone)]
pub(super) struct Joining {
    pub kind: JoinKind,
    pub method: Method,
    pub keys: [Vec<ColumnId>; 2],
    pub condition: Option<Expression>,
    /// The input that this join adds to the query, and its columns.
    pub added: (usize, HashSet<ColumnId>),
    /// The key that a join of two tables puts after its other columns.
    pub output_key: Vec<ColumnId>,
}

#[derive(Debug, Clone)]
pub(super) enum Method {
    Interval { before_ms: i64, after_ms: i64, grace_ms: i64, padding: Padding },
    StreamTable,
    Temporal { grace_ms: i64 },
    Table,
    ForeignKey { primary_key: Vec<ColumnId> },
}

#[derive(Debug, Clone)]
pub(super) struct Step {
    pub op: Op,
    pub inputs: Vec<StepId>,
    pub owner: Owner,
}

/// The stream, table or query that a step helps to compute.
#[derive(Debug, Clone, Default)]
pub(super) struct Owner {
    pub name: String,
    pub span: Span,
}

#[derive(Debug, Default)]
pub(super) struct Graph {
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

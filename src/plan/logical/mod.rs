//! The logical plan: steps over columns that are known by identity rather than by position.
//!
//! A step passes on its input's columns besides any that it defines, except an aggregate. Only
//! once the wanted results are known is it settled which steps run and which columns they carry.

mod demand;
mod graph;
mod lower;
mod op;
mod reach;
mod settle;

use arrow::datatypes::{DataType, TimeUnit};

pub(super) use graph::{Graph, Owner, Step};
pub(super) use lower::{Reading, lower};
pub(super) use op::{Aggregation, Definition, Joining, Method, Op, Over, Windows};

use crate::expression::Expression;
use crate::operators::Projected;
use crate::record::WindowKind;
use crate::sql::ast::RelationKind;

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

//! Columns by identity, as positions in an operator's output.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::physical_plan::ExecutionPlan;
use indexmap::IndexSet;
use itertools::Itertools;

use crate::dataflow::{Node, OperatorExec};
use crate::expression::Expression;
use crate::operators::Projected;
use crate::plan::logical::{Column, ColumnId, ROWTIME};

/// An operator, and where its output has each column. Several columns may share a position.
#[derive(Clone)]
pub(super) struct Lowered {
    pub node: Node,
    pub positions: HashMap<ColumnId, usize>,
}

impl Lowered {
    pub fn new(node: Node, columns: impl IntoIterator<Item = ColumnId>) -> Self {
        Self { node, positions: columns.into_iter().zip(0..).collect() }
    }

    pub fn source(name: &str, index: usize, columns: &[&Column]) -> Self {
        let fields =
            columns.iter().map(|each| Field::new(&each.name, each.data_type.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        Self::new(OperatorExec::source(name, index, schema), columns.iter().map(|each| each.id))
    }

    pub fn width(&self) -> usize {
        self.node.schema().fields().len()
    }

    pub fn position(&self, id: ColumnId) -> usize {
        if id == ROWTIME { self.width() } else { self.positions[&id] }
    }

    pub fn all(&self, ids: &[ColumnId]) -> Vec<usize> {
        ids.iter().map(|&id| self.position(id)).collect()
    }

    pub fn expression(&self, expression: &Expression) -> Expression {
        expression.remap(&|id| self.position(id))
    }

    pub fn projected(&self, projected: &Projected) -> Projected {
        match projected {
            Projected::Value(value) => Projected::Value(self.expression(value)),
            Projected::Key(key) => Projected::Key(self.expression(key)),
            Projected::Deleted => Projected::Deleted,
        }
    }

    /// The distinct positions of `ids`, and where each id is among those.
    pub fn gather(
        &self,
        ids: impl Iterator<Item = ColumnId>,
    ) -> (Vec<usize>, HashMap<ColumnId, usize>) {
        let mut distinct = IndexSet::new();
        let places = ids.map(|id| (id, distinct.insert_full(self.position(id)).0)).collect();
        (Vec::from_iter(distinct), places)
    }

    /// The column at `position`, passed on untouched.
    pub fn passed(&self, position: usize) -> (String, Projected) {
        let schema = self.node.schema();
        let field = schema.field(position);
        let column = Expression::column(position, field.name(), field.data_type().clone());
        (field.name().clone(), Projected::Key(column))
    }
}

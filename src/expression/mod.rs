//! Scalar expressions at run time: trees of whole-array kernels whose failures stay in their row.
//!
//! DataFusion's expressions can only fail a whole batch, so this tree carries each row's failure
//! beside the values. Any `PhysicalExpr` can be a node of it.

mod branch;
mod build;
mod evaluate;
mod evaluated;
mod foreign;
mod frame;
mod lambda;
mod node;
mod table_function;

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use itertools::Itertools;

pub(crate) use lambda::Traversal;
pub(crate) use node::{Connective, Variable};
pub(crate) use table_function::{Expansion, TableCall, TableFunction};

use crate::dataflow::{Batch, Ledger};
use crate::error::Result;
use evaluated::Evaluated;
use frame::Frame;
use node::{Cost, Input, Kind, Node};

/// A typed expression over a batch's columns. The index after the last column is ROWTIME.
#[derive(Clone)]
pub(crate) struct Expression {
    node: Arc<Node>,
    /// As the script wrote it, for plans and failures.
    text: Option<Arc<str>>,
}

impl Expression {
    pub fn data_type(&self) -> &DataType {
        &self.node.data_type
    }

    /// The indices of the columns that it reads, in rising order.
    pub fn columns(&self) -> Vec<usize> {
        self.node.inputs.iter().filter_map(|input| input.column()).collect()
    }

    /// The column's index, if it is nothing but a column.
    pub fn as_column(&self) -> Option<usize> {
        match self.node.kind {
            Kind::Input(input) => input.column(),
            _ => None,
        }
    }

    /// Its value, if that is the same for every row and nothing fails on the way to it.
    pub fn as_constant(&self) -> Option<&ScalarValue> {
        match &self.node.kind {
            Kind::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// The value of an expression that reads no column, or why it has none.
    pub fn evaluate_constant(&self) -> Result<ScalarValue, String> {
        if !self.node.inputs.is_empty() {
            return Err(format!("{self} is not a constant"));
        }
        let evaluated = self.run(&Frame::new(1, Vec::new())).map_err(|error| error.to_string())?;
        if let Some(fault) = evaluated.faults.first() {
            return Err(fault.message.to_string());
        }
        let values = evaluated.into_array(1).map_err(|error| error.to_string())?;
        ScalarValue::try_from_array(&values, 0).map_err(|error| error.to_string())
    }

    /// Whether they take long enough to be worth a job, and give the same in any order of batches.
    pub fn suit_the_workers<'a>(expressions: impl IntoIterator<Item = &'a Self>) -> bool {
        expressions.into_iter().map(|it| it.node.cost).max() == Some(Cost::Considerable)
    }

    /// The same expression over columns that have moved from `index` to `moved(index)`.
    pub fn remap(&self, moved: &dyn Fn(usize) -> usize) -> Self {
        if self.node.inputs.is_empty() {
            return self.clone();
        }
        let kind = match &self.node.kind {
            Kind::Input(Input::Column(index)) => Kind::Input(Input::Column(moved(*index))),
            other => other.clone(),
        };
        let children = self.node.children.iter().map(|child| child.remap(moved)).collect();
        let node = Node::new(kind, children, self.data_type().clone());
        Self { node: Arc::new(node), text: self.text.clone() }
    }

    /// The same expression, shown as `text`.
    pub fn named(self, text: &str) -> Self {
        Self { text: Some(text.into()), ..self }
    }

    /// One value a row. A row that fails is NULL, and is counted unless it is a tombstone.
    /// A plain column keeps its dictionary, and a STRING computed from one may have one.
    pub fn evaluate(&self, batch: &Batch, ledger: &Ledger) -> Result<ArrayRef> {
        self.run_counted(batch, ledger)?.into_array(batch.len())
    }

    /// Where a BOOLEAN expression is true: neither false, NULL nor failed.
    pub fn holds(&self, batch: &Batch, ledger: &Ledger) -> Result<BooleanBuffer> {
        Ok(self.run_counted(batch, ledger)?.truth(batch.len()))
    }

    fn run_counted(&self, batch: &Batch, ledger: &Ledger) -> Result<Evaluated> {
        let rowtime = || Arc::new(Int64Array::new(batch.times.clone(), None)) as ArrayRef;
        let columns = self.columns().into_iter().map(|index| {
            (Input::Column(index), batch.columns.get(index).cloned().unwrap_or_else(rowtime))
        });
        let mut evaluated = self.run(&Frame::new(batch.len(), columns.collect()))?;
        evaluated.contain(batch.len())?;
        evaluated.faults.sort_by_key(|fault| fault.row);
        evaluated.faults.dedup_by_key(|fault| fault.row);
        for fault in evaluated.faults.iter().filter(|fault| !batch.is_deleted(fault.row)) {
            ledger.fail(|| format!("{self}: {}", fault.message));
        }
        Ok(evaluated)
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let children = self.node.children.iter().format(", ");
        match (&self.text, &self.node.kind) {
            (Some(text), _) => f.write_str(text),
            (None, Kind::Literal(value)) => write!(f, "{value}"),
            (None, Kind::Call { name, .. }) => write!(f, "{name}({children})"),
            (None, _) => write!(f, "({children})"),
        }
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

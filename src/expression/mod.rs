//! Scalar expressions at run time: DataFusion `PhysicalExpr`s whose failures stay in their row.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use crate::dataflow::{Batch, Ledger};
use crate::error::Result;

/// A typed expression over a batch's columns. The index after the last column is ROWTIME.
#[derive(Debug, Clone)]
pub(crate) struct Expression {
    index: usize,
    name: String,
    data_type: DataType,
}

impl Expression {
    pub fn column(index: usize, name: &str, data_type: DataType) -> Self {
        Self { index, name: name.into(), data_type }
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The indices of the columns that it reads.
    pub fn columns(&self) -> Vec<usize> {
        vec![self.index]
    }

    /// One value a row. A row that fails is NULL, and is counted unless it is a tombstone.
    /// A plain column keeps its dictionary.
    pub fn evaluate(&self, batch: &Batch, _ledger: &Ledger) -> Result<ArrayRef> {
        let rowtime = || Arc::new(Int64Array::new(batch.times.clone(), None)) as ArrayRef;
        Ok(batch.columns.get(self.index).cloned().unwrap_or_else(rowtime))
    }

    /// Where a BOOLEAN expression is true: neither false, NULL nor failed.
    pub fn holds(&self, batch: &Batch, ledger: &Ledger) -> Result<BooleanBuffer> {
        let values = self.evaluate(batch, ledger)?;
        let values = values.as_boolean();
        Ok(match arrow::array::Array::nulls(values) {
            Some(nulls) => values.values() & nulls.inner(),
            None => values.values().clone(),
        })
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

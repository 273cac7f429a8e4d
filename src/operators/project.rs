//! SELECT: new columns for the same rows.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use arrow::datatypes::{DataType, SchemaRef};
use itertools::Itertools;

use super::{schema_of, stateless};
use crate::dataflow::{Batch, Core, Ledger, Operator, Runtime};
use crate::error::Result;
use crate::expression::Expression;

#[derive(Debug)]
pub(crate) struct Project {
    pub columns: Vec<(String, Projected)>,
}

#[derive(Debug, Clone)]
pub(crate) enum Projected {
    /// NULL in a tombstone.
    Value(Expression),
    /// Evaluated for tombstones too: a key, a window bound or ROWTIME.
    Key(Expression),
    /// Whether the row is a tombstone.
    Deleted,
}

impl Projected {
    pub fn expression(&self) -> Option<&Expression> {
        match self {
            Self::Value(expression) | Self::Key(expression) => Some(expression),
            Self::Deleted => None,
        }
    }

    pub fn data_type(&self) -> DataType {
        self.expression().map_or(DataType::Boolean, |expression| expression.data_type().clone())
    }

    /// The indices of the columns that it reads.
    pub fn columns(&self) -> Vec<usize> {
        self.expression().map(Expression::columns).unwrap_or_default()
    }

    fn evaluate(&self, batch: &Batch, ledger: &Ledger) -> Result<ArrayRef> {
        let deleted = batch.deleted.clone().map(|deleted| BooleanArray::new(deleted, None));
        Ok(match (self, deleted) {
            (Self::Value(expression), Some(deleted)) => {
                let values = expression.evaluate(batch, ledger)?;
                if values.data_type().is_null() { values } else { nullif(&values, &deleted)? }
            }
            (Self::Value(expression) | Self::Key(expression), _) => {
                expression.evaluate(batch, ledger)?
            }
            (Self::Deleted, Some(deleted)) => Arc::new(deleted),
            (Self::Deleted, None) => {
                Arc::new(BooleanArray::new(BooleanBuffer::new_unset(batch.len()), None))
            }
        })
    }
}

impl Operator for Project {
    fn name(&self) -> &'static str {
        "ProjectExec"
    }

    fn schema(&self, _: &[SchemaRef]) -> SchemaRef {
        schema_of(self.columns.iter().map(|(name, column)| (name, column.data_type())))
    }

    fn start(
        self: Arc<Self>,
        _: &[SchemaRef],
        ledger: Ledger,
        runtime: &Runtime,
    ) -> Result<Box<dyn Core>> {
        let operator = self.clone();
        let apply = move |batch: Batch, ledger: &Ledger| {
            let columns = operator.columns.iter().map(|(_, it)| it.evaluate(&batch, ledger));
            Ok(batch.with_columns(columns.collect::<Result<_>>()?))
        };
        let expressions = self.columns.iter().filter_map(|(_, column)| column.expression());
        Ok(stateless::evaluating(expressions, apply, ledger, runtime))
    }
}

impl fmt::Display for Project {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.columns.iter().map(|(name, _)| name).format(", "))
    }
}

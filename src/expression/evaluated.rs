//! A node's values for one batch, with the rows on which something failed.

use std::rc::Rc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ColumnarValue;
use rowtime_udfs::Failure;

use crate::error::Result;

#[derive(Clone)]
pub(super) struct Fault {
    pub row: usize,
    /// Whether it still takes the expression around it. If not, it is left only to be counted.
    pub spreading: bool,
    pub message: Rc<str>,
}

impl From<&Failure> for Fault {
    fn from(failure: &Failure) -> Self {
        Self { row: failure.row, spreading: true, message: failure.message.as_str().into() }
    }
}

pub(super) struct Evaluated {
    /// Meaningless in the rows of spreading faults.
    pub values: ColumnarValue,
    /// In no order of rows, but within a row as they happened.
    pub faults: Vec<Fault>,
}

impl Evaluated {
    pub fn new(values: ArrayRef, faults: Vec<Fault>) -> Self {
        Self { values: ColumnarValue::Array(values), faults }
    }

    pub fn into_array(self, rows: usize) -> Result<ArrayRef> {
        Ok(self.values.into_array(rows)?)
    }

    /// Where a BOOLEAN is true. NULL acts as false.
    pub fn truth(&self, rows: usize) -> BooleanBuffer {
        match &self.values {
            ColumnarValue::Scalar(ScalarValue::Boolean(Some(true))) => BooleanBuffer::new_set(rows),
            ColumnarValue::Scalar(_) => BooleanBuffer::new_unset(rows),
            ColumnarValue::Array(values) => match (values.as_boolean_opt(), values.nulls()) {
                (Some(values), Some(nulls)) => values.values() & nulls.inner(),
                (Some(values), None) => values.values().clone(),
                (None, _) => BooleanBuffer::new_unset(rows),
            },
        }
    }

    /// Turns the rows of spreading faults into NULLs.
    pub fn contain(&mut self, rows: usize) -> Result<()> {
        let Some(failed) = failed_rows(&self.faults, rows) else { return Ok(()) };
        let values = self.values.to_array(rows)?;
        if !values.data_type().is_null() {
            self.values = ColumnarValue::Array(nullif(&values, &BooleanArray::new(failed, None))?);
        }
        self.faults.iter_mut().for_each(|fault| fault.spreading = false);
        Ok(())
    }

    /// Renumbers the faults of rows that were gathered from `origins`.
    pub fn trace_to(&mut self, origins: &[u32]) {
        self.faults.iter_mut().for_each(|fault| fault.row = origins[fault.row] as usize);
    }
}

/// The rows of the spreading faults, if there are any.
pub(super) fn failed_rows(faults: &[Fault], rows: usize) -> Option<BooleanBuffer> {
    let mut spreading = faults.iter().filter(|fault| fault.spreading).peekable();
    spreading.peek()?;
    let mut failed = BooleanBufferBuilder::new(rows);
    failed.append_n(rows, false);
    spreading.for_each(|fault| failed.set_bit(fault.row, true));
    Some(failed.finish())
}

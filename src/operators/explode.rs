//! Table functions: several rows for one.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::{columns_at, schema_of};
use crate::dataflow::{Batch, Core, Ledger, Operator, Runtime};
use crate::error::Result;
use crate::expression::{Expansion, TableCall};

/// Gives some of the input's columns and then one for each call. The calls run side by side: a row repeats
/// for as long as any has values, and the others give NULL.
#[derive(Debug)]
pub(crate) struct Explode {
    /// An array that is only exploded must not be among these, or each value would copy it.
    pub columns: Vec<usize>,
    pub calls: Vec<TableCall>,
}

struct Exploding {
    operator: Arc<Explode>,
    ledger: Ledger,
    batch_size: usize,
    input: Option<(Batch, Vec<Expansion>)>,
    /// The next value to give is the `nth` of this row.
    row: usize,
    nth: usize,
}

impl Operator for Explode {
    fn name(&self) -> &'static str {
        "ExplodeExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        let kept = columns_at(&inputs[0], &self.columns).into_iter();
        schema_of(kept.chain(self.calls.iter().map(|call| (call.name.clone(), call.data_type()))))
    }

    fn start(
        self: Arc<Self>,
        _: &[SchemaRef],
        ledger: Ledger,
        runtime: &Runtime,
    ) -> Result<Box<dyn Core>> {
        let batch_size = runtime.batch_size;
        Ok(Box::new(Exploding { operator: self, ledger, batch_size, input: None, row: 0, nth: 0 }))
    }
}

impl Core for Exploding {
    fn push(&mut self, mut inputs: Vec<Option<Batch>>) -> Result<()> {
        let Some(batch) = inputs.pop().flatten() else { return Ok(()) };
        let expansions = self.operator.calls.iter().map(|call| call.expand(&batch, &self.ledger));
        let expansions = expansions.try_collect()?;
        let batch = batch.with_columns(batch.select(&self.operator.columns));
        (self.input, self.row, self.nth) = (Some((batch, expansions)), 0, 0);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some((batch, expansions)) = &self.input else { return Ok(None) };
        let mut places = Vec::new();
        while self.row < batch.len() && places.len() < self.batch_size {
            let count = expansions.iter().map(|each| each.counts[self.row]).max().unwrap_or(0);
            let end = count.min(self.nth.saturating_add(self.batch_size - places.len()));
            places.extend((self.nth..end).map(|nth| (self.row as u32, nth)));
            (self.row, self.nth) = if end == count { (self.row + 1, 0) } else { (self.row, end) };
        }
        if places.is_empty() {
            self.input = None;
            return Ok(None);
        }
        let mut output = batch.take(places.iter().map(|(row, _)| *row).collect())?;
        for expansion in expansions {
            output.columns.push(expansion.values(&places)?);
        }
        Ok(Some(output))
    }
}

impl fmt::Display for Explode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.calls.iter().map(|call| &call.name).format(", "))
    }
}

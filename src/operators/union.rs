//! INSERT INTO: several queries that write one stream.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use crate::dataflow::{Batch, Core, Ledger, Operator, Runtime};
use crate::error::Result;

/// Merges inputs of the same types by position. On a tie the earlier input goes first.
#[derive(Debug)]
pub(crate) struct Union;

struct Merged(Option<Batch>);

impl Operator for Union {
    fn name(&self) -> &'static str {
        "UnionExec"
    }

    fn start(self: Arc<Self>, _: &[SchemaRef], _: Ledger, _: &Runtime) -> Result<Box<dyn Core>> {
        Ok(Box::new(Merged(None)))
    }
}

impl Core for Merged {
    fn push(&mut self, inputs: Vec<Option<Batch>>) -> Result<()> {
        self.0 = Batch::concat(inputs.into_iter().flatten().collect())?;
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        match self.0.take() {
            Some(batch) if !batch.positions.is_sorted() => {
                let mut rows: Vec<u32> = (0..batch.len() as u32).collect();
                rows.sort_by_key(|&row| batch.positions[row as usize]);
                batch.take(rows).map(Some)
            }
            in_order => Ok(in_order),
        }
    }
}

impl fmt::Display for Union {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("in arrival order")
    }
}

//! LIMIT.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use crate::dataflow::snapshot::{self, Loader, Saver};
use crate::dataflow::{Batch, Core, Ledger, Operator, Runtime};
use crate::error::Result;

/// As a result's last operator, it ends the run as soon as it has its rows.
#[derive(Debug)]
pub(crate) struct Limit {
    pub rows: usize,
}

struct Remaining {
    rows: usize,
    output: Option<Batch>,
}

impl Operator for Limit {
    fn name(&self) -> &'static str {
        "LimitExec"
    }

    fn may_stop_early(&self) -> bool {
        true
    }

    fn start(self: Arc<Self>, _: &[SchemaRef], _: Ledger, _: &Runtime) -> Result<Box<dyn Core>> {
        Ok(Box::new(Remaining { rows: self.rows, output: None }))
    }
}

impl Core for Remaining {
    fn push(&mut self, mut inputs: Vec<Option<Batch>>) -> Result<()> {
        self.output =
            inputs.pop().flatten().map(|batch| batch.slice(0, batch.len().min(self.rows)));
        self.rows -= self.output.as_ref().map_or(0, Batch::len);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        Ok(self.output.take())
    }

    fn is_satisfied(&self) -> bool {
        self.rows == 0
    }

    fn save(&mut self, saver: Saver) -> Result<()> {
        saver(&snapshot::to_bytes(&self.rows)?)
    }

    fn restore(&mut self, loader: Loader) -> Result<()> {
        snapshot::from_bytes(&loader()?).map(|rows| self.rows = rows)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rows.fmt(f)
    }
}

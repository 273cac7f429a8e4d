//! WHERE on a stream, and HAVING on rows that are final.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::stateless;
use crate::dataflow::{Batch, Core, Ledger, Operator, Runtime};
use crate::error::Result;
use crate::expression::Expression;

#[derive(Debug)]
pub(crate) struct Filter {
    pub predicate: Expression,
    /// WHERE removes a stream's tombstones. The ticks of [`super::Emit::Rollup`] must pass.
    pub keep_tombstones: bool,
}

impl Filter {
    fn apply(&self, batch: Batch, ledger: &Ledger) -> Result<Batch> {
        let holds = self.predicate.holds(&batch, ledger)?;
        batch.filter(match &batch.deleted {
            Some(deleted) if self.keep_tombstones => &holds | deleted,
            Some(deleted) => &holds & &!deleted,
            None => holds,
        })
    }
}

impl Operator for Filter {
    fn name(&self) -> &'static str {
        "FilterExec"
    }

    fn start(
        self: Arc<Self>,
        _: &[SchemaRef],
        ledger: Ledger,
        runtime: &Runtime,
    ) -> Result<Box<dyn Core>> {
        let operator = self.clone();
        let apply = move |batch, ledger: &Ledger| operator.apply(batch, ledger);
        Ok(stateless::evaluating([&self.predicate], apply, ledger, runtime))
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.predicate.fmt(f)
    }
}

//! The core of an operator with no state, which turns each batch into one batch.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::dataflow::{AtEnd, Batch, Core, Ledger, Promise, Runtime};
use crate::error::Result;
use crate::expression::Expression;

pub(super) trait Transform:
    Fn(Batch, &Ledger) -> Result<Batch> + Send + Sync + 'static
{
}
impl<F: Fn(Batch, &Ledger) -> Result<Batch> + Send + Sync + 'static> Transform for F {}

/// Transforms each batch on the driver's thread.
pub(super) fn inline(transform: impl Transform, ledger: Ledger) -> Box<dyn Core> {
    Box::new(Inline { transform, ledger, input: None })
}

/// For a `transform` that drops no rows with a reason. Where its `expressions` repay the move to
/// another thread, and results may lag, several batches are transformed at once.
pub(super) fn evaluating<'a>(
    expressions: impl IntoIterator<Item = &'a Expression>,
    transform: impl Transform,
    ledger: Ledger,
    runtime: &Runtime,
) -> Box<dyn Core> {
    if runtime.lag == 0 || !Expression::suit_the_workers(expressions) {
        return inline(transform, ledger);
    }
    Box::new(Parallel {
        transform: Arc::new(transform),
        ledger,
        runtime: runtime.clone(),
        lag: 0,
        output_bytes: usize::MAX,
        owed: VecDeque::new(),
    })
}

struct Inline<F> {
    transform: F,
    ledger: Ledger,
    input: Option<Batch>,
}

impl<F: Transform> Core for Inline<F> {
    fn push(&mut self, mut inputs: Vec<Option<Batch>>) -> Result<()> {
        self.input = inputs.pop().flatten();
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        self.input.take().map(|batch| (self.transform)(batch, &self.ledger)).transpose()
    }
}

struct Parallel<F> {
    transform: Arc<F>,
    ledger: Ledger,
    runtime: Runtime,
    /// What the latest step allows, or none from a call to catch up until the next step.
    lag: usize,
    /// Of the latest result, which may be far larger than its input.
    output_bytes: usize,
    /// Each job has a ledger of its own, so that the first failure is the same on any threads.
    owed: VecDeque<Promise<Result<(Batch, Ledger)>>>,
}

impl<F: Transform> Core for Parallel<F> {
    fn push(&mut self, mut inputs: Vec<Option<Batch>>) -> Result<()> {
        let Some(batch) = inputs.pop().flatten() else { return Ok(()) };
        let (transform, ledger) = (self.transform.clone(), Ledger::default());
        self.lag = self.runtime.lag_at(|| batch.bytes().max(self.output_bytes));
        let job = move || Ok((transform(batch, &ledger)?, ledger));
        self.owed.push_back(self.runtime.workers.spawn(job));
        Ok(())
    }

    fn catch_up(&mut self) -> Result<()> {
        self.lag = 0;
        Ok(())
    }

    fn finish(&mut self, _: AtEnd) -> Result<()> {
        self.catch_up()
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let is_due = self.owed.len() > self.lag;
        let Some(job) = self.owed.pop_front_if(|_| is_due) else { return Ok(None) };
        let (batch, ledger) = job.wait()?;
        self.ledger.add_failures(&ledger);
        self.output_bytes = batch.bytes();
        Ok(Some(batch))
    }
}

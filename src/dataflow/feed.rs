//! Runs a plan for DataFusion: on one of tokio's blocking threads, with results through a channel.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use tokio::sync::mpsc::Sender;

use super::{AtEnd, Dataflow, OperatorExec, Runtime, Step};
use crate::error::{Error, Result};

/// How many batches the operators may run ahead of whoever reads their results.
const BUFFERED_BATCHES: usize = 8;

/// Where an executed node's sources get their rows: an extension of the `SessionConfig`.
pub(crate) struct Feed {
    pub open: Box<OpenSteps>,
    pub at_end: AtEnd,
    /// Whether the input may pause, so that results must not wait for more of it.
    pub is_live: bool,
}

type OpenSteps = dyn Fn(&Runtime) -> Result<Box<dyn Steps>> + Send + Sync;

/// The input of one execution. Its methods may block.
pub(crate) trait Steps {
    fn next_step(&mut self) -> Result<Option<Step>>;

    /// The checks that need the whole run.
    fn finish(&mut self) -> Result<()>;
}

type Results = Sender<datafusion::error::Result<RecordBatch>>;

impl Feed {
    /// The rows of `root`. Dropping the stream stops the run within a step.
    pub(super) fn drive(
        self: Arc<Self>,
        root: &OperatorExec,
        context: &TaskContext,
    ) -> Result<SendableRecordBatchStream> {
        let config = context.session_config();
        let mut runtime = Runtime::new(config.target_partitions(), config.batch_size());
        runtime.memory = context.memory_pool().clone();
        let runtime = if self.is_live { runtime } else { runtime.lagging() };
        let (dataflow, schema) = (Dataflow::new(&[root], &runtime)?, root.schema());
        let mut stream = RecordBatchReceiverStream::builder(schema.clone(), BUFFERED_BATCHES);
        let results = stream.tx();
        stream.spawn_blocking(move || Ok(self.run(dataflow, &runtime, &schema, &results)?));
        Ok(stream.build())
    }

    fn run(
        &self,
        mut dataflow: Dataflow,
        runtime: &Runtime,
        schema: &SchemaRef,
        results: &Results,
    ) -> Result<()> {
        let drain = |dataflow: &mut Dataflow| {
            while let Some((_, batch)) = dataflow.pull()? {
                let batch = batch.to_record_batch(schema)?;
                results.blocking_send(Ok(batch)).map_err(|_| Error::Cancelled)?;
            }
            if results.is_closed() { Err(Error::Cancelled) } else { Ok(()) }
        };
        let mut steps = (self.open)(runtime)?;
        while !dataflow.is_satisfied()
            && let Some(step) = steps.next_step()?
        {
            dataflow.push(step);
            drain(&mut dataflow)?;
            if self.is_live {
                dataflow.catch_up();
                drain(&mut dataflow)?;
            }
        }
        dataflow.finish(self.at_end);
        drain(&mut dataflow)?;
        steps.finish()
    }
}

//! A running script that is fed by hand.

use std::time::Instant;

use arrow::array::RecordBatch;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::Script;
use super::catalog::Catalog;
use crate::dataflow::{AtEnd, Dataflow, OperatorExec, Runtime};
use crate::error::{Error, Result};
use crate::plan::{Contents, Plan};
use crate::run::{Collected, Outcome, OutputReport, Report};
use crate::source::{Inlet, Reader};

/// A running [`Script`] that takes record batches and gives the results that they cause.
///
/// It works on the caller's thread, and starts none. Rows arrive in the order of the calls, so the
/// caller decides how a join's inputs interleave.
///
/// ```
/// # use std::sync::Arc;
/// use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
/// use rowtime::Script;
///
/// let mut pipeline = Script::new(
///     "CREATE STREAM clicks (ts BIGINT, page STRING) WITH (TIMESTAMP='ts');
///      SELECT page, COUNT(*) AS n FROM clicks
///      WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY page EMIT FINAL;",
/// )
/// .start()?;
///
/// let clicks = RecordBatch::try_from_iter([
///     ("ts", Arc::new(Int64Array::from(vec![100, 900, 1_000])) as ArrayRef),
///     ("page", Arc::new(StringArray::from(vec!["a", "a", "b"]))),
/// ])?;
/// let closed = pipeline.push("clicks", &clicks)?;
/// assert_eq!(closed[0].rows(), 1);
/// assert_eq!(pipeline.finish()?.results[0].rows(), 1);
/// # Ok::<(), rowtime::Error>(())
/// ```
pub struct Pipeline {
    plan: Plan,
    inlet: Inlet,
    reader: Reader,
    dataflow: Dataflow,
    at_end: AtEnd,
    started: Instant,
    /// Set while the operators work, and so left set if they fail halfway through a batch.
    is_broken: bool,
}

impl Pipeline {
    pub(super) fn try_new(mut script: Script) -> Result<Self> {
        if !script.inputs.is_empty() || !script.order_by.is_empty() {
            return Err(Error::Invalid(
                "a pipeline takes rows as they are pushed, with no input or order_by".into(),
            ));
        }
        script.options.emit.get_or_insert(Contents::Changes);
        let inputs =
            script.schemas.iter().map(|(name, schema)| (name.clone(), Some(schema.clone())));
        let plan = Catalog::new(&script, None, inputs.collect()).compile()?;
        let runtime = Runtime::new(1, Runtime::DEFAULT_BATCH_SIZE);
        let inlet = Inlet::new(&plan.sources, |source| {
            let given = script.schemas.iter().find(|(name, _)| source.answers_to(name));
            given.map(|(_, schema)| schema.clone())
        })?;
        let reader = Reader::pushed(&plan.sources, inlet.clone(), &runtime)?;
        let dataflow = Dataflow::new(&roots(&plan), &runtime)?;
        let (at_end, started) = (script.at_end, Instant::now());
        Ok(Self { plan, inlet, reader, dataflow, at_end, started, is_broken: false })
    }

    /// Takes rows of the stream, table or topic `name`, whose columns are matched by name. Gives
    /// the new rows of each result, in the order in which the script asked for them.
    ///
    /// A batch that lacks a column is refused, and changes nothing. After any later
    /// failure, such as an overflowing SUM, every further call fails.
    pub fn push(&mut self, name: &str, batch: &RecordBatch) -> Result<Vec<Collected>> {
        let sources = &self.plan.sources;
        let named = sources.iter().positions(|source| source.answers_to(name));
        // As between files, a table has a row before a stream does.
        let named = named.sorted_by_key(|&source| !sources[source].is_table).collect_vec();
        if named.is_empty() {
            let known = sources.iter().map(|source| &source.name).join(", ");
            return Err(Error::Invalid(format!("the results do not read {name}, only {known}")));
        }
        self.inlet.push(&named, batch)?;
        self.advance(None)
    }

    /// The rows read, dropped and given so far.
    pub fn report(&self) -> Report {
        let mut report =
            Report::new(self.reader.summaries(), &OperatorExec::walk(&roots(&self.plan)));
        for output in &self.plan.outputs {
            let rows = output.node.ledger.output_rows.value() as u64;
            report.add_output(output.name.clone(), OutputReport { rows, location: None });
        }
        report.notes = [self.plan.notes.clone(), self.reader.notes()].concat();
        report.seconds = self.started.elapsed().as_secs_f64();
        report
    }

    /// Ends the input, and gives the rows that this releases.
    pub fn finish(mut self) -> Result<Outcome> {
        self.inlet.close();
        let results = self.advance(Some(self.at_end))?;
        self.reader.finish(&roots(&self.plan), true)?;
        Ok(Outcome { report: self.report(), results })
    }

    fn advance(&mut self, end: Option<AtEnd>) -> Result<Vec<Collected>> {
        if std::mem::replace(&mut self.is_broken, true) {
            return Err(Error::Failed("the pipeline has failed: start another".into()));
        }
        let results = self.plan.outputs.iter().map(|output| Collected {
            name: output.name.clone(),
            schema: output.node.schema(),
            batches: Vec::new(),
        });
        let mut results = results.collect_vec();
        while let Some(step) = self.reader.next_step()? {
            self.dataflow.push(step);
            self.drain(&mut results)?;
        }
        if let Some(at_end) = end {
            self.dataflow.finish(at_end);
            self.drain(&mut results)?;
        }
        self.is_broken = false;
        Ok(results)
    }

    fn drain(&mut self, results: &mut [Collected]) -> Result<()> {
        while let Some((index, batch)) = self.dataflow.pull()? {
            let Collected { schema, batches, .. } = &mut results[index];
            batches.push(batch.to_record_batch(schema)?);
        }
        Ok(())
    }
}

fn roots(plan: &Plan) -> Vec<&OperatorExec> {
    plan.outputs.iter().map(|output| &*output.node).collect()
}

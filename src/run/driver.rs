//! The loop of a run.

use std::thread::available_parallelism;
use std::time::Instant;

use super::outputs::Outputs;
use super::{Outcome, Progress, Report, Run};
use crate::dataflow::{AtEnd, Dataflow, OperatorExec, Runtime};
use crate::error::{Error, Result};
use crate::source::{self, Reader, TimeRange};

pub(super) fn drive(mut run: Run) -> Result<Outcome> {
    let started = Instant::now();
    let plan = run.compile()?;
    let threads = run.threads.unwrap_or_else(|| available_parallelism().map_or(1, usize::from));
    let runtime = Runtime::new(threads, run.batch_size);
    let roots: Vec<&OperatorExec> = plan.outputs.iter().map(|output| &*output.node).collect();
    let nodes = OperatorExec::walk(&roots);
    let range =
        TimeRange { to: plan.range.to.filter(|_| run.at_end == AtEnd::Flush), ..plan.range };
    let mut reader = Reader::open(&plan.sources, &run.bindings, range, &runtime)?;
    let mut outputs = Outputs::open(&run, &plan, &nodes, &reader, &runtime.workers)?;
    let mut dataflow = Dataflow::new(&roots, &runtime)?;

    let mut ended = false;
    while !ended && !outputs.are_abandoned() {
        let step = if dataflow.is_satisfied() { None } else { reader.next_step()? };
        ended = step.is_none();
        match step {
            Some(step) => dataflow.push(step),
            None => dataflow.finish(run.at_end),
        }
        while !run.staging.is_discarded()
            && let Some((output, batch)) = dataflow.pull()?
        {
            outputs.write(output, batch, &reader)?;
        }
        if run.staging.is_discarded() {
            return Err(Error::Cancelled);
        }
        outputs.end_step(&mut reader)?;
        if let Some(observer) = &mut run.on_progress {
            let source::Progress { rows, fraction, stream_time } = reader.progress();
            observer(Progress { rows, fraction, stream_time });
        }
    }
    run.on_progress = None;

    reader.finish(&roots, run.options.grace_ms.is_some())?;
    let mut report = Report::new(reader.summaries(), &nodes);
    report.notes = [plan.notes.clone(), reader.notes()].concat();
    report
        .notes
        .extend((!ended).then(|| "the output's reader left, so the run stopped early".into()));
    let results = outputs.finish(&mut report, started)?;
    run.staging.commit()?;
    Ok(Outcome { report, results })
}

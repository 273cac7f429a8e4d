//! The loop of a run.

use std::time::Instant;

use super::follow::Follower;
use super::outputs::Outputs;
use super::state::State;
use super::{Observer, Outcome, Progress, Report, Run, memory, topics};
use crate::dataflow::{AtEnd, Dataflow, OperatorExec, Runtime};
use crate::error::{Error, Result};
use crate::sink::Staging;
use crate::source::{self, Reader, TimeRange};

/// Rows go from the reader through the dataflow to the outputs.
pub(super) struct Pipeline {
    pub reader: Reader,
    pub dataflow: Dataflow,
    pub outputs: Outputs,
    staging: Staging,
}

pub(super) fn drive(mut run: Run) -> Result<Outcome> {
    let started = Instant::now();
    let observer = run.on_progress.take();
    run.prepare_to_follow()?;
    let plan = run.compile()?;
    let follower = Follower::of(&run, &plan)?;
    let runtime = run.runtime();
    let roots: Vec<&OperatorExec> = plan.outputs.iter().map(|output| &*output.node).collect();
    let nodes = OperatorExec::walk(&roots);
    let range =
        TimeRange { to: plan.range.to.filter(|_| run.at_end == AtEnd::Flush), ..plan.range };
    let open_reader = || Reader::open(&plan.sources, &run.bindings, range, &runtime);
    let mut reader = open_reader()?;
    let (topics, partner) = topics::open(&run, &plan, &runtime.workers)?.unzip();
    let mut state = State::open(&run, &plan, &nodes, &mut reader, partner)?;
    let repeats = state.as_ref().is_some_and(|state| state.was_flushed);
    if state.is_some() && !repeats && run.at_end == AtEnd::Hold && follower.is_none() {
        reader.stop_at_frontier(&open_reader)?;
    }
    let drafts = state.as_ref().map(State::drafts);
    let outputs = Outputs::open(&run, &plan, &nodes, &reader, &runtime.workers, drafts, topics)?;
    let is_prompt = follower.is_some() || outputs.refer_to_steps();
    let pace = if is_prompt { runtime.clone() } else { runtime.clone().lagging() };
    let dataflow = Dataflow::new(&roots, &pace)?;
    let mut pipeline = Pipeline { reader, dataflow, outputs, staging: run.staging.clone() };
    state.iter_mut().try_for_each(|state| state.restore(&mut pipeline, &nodes))?;

    let ended = repeats || pipeline.read(observer, state.as_mut(), follower)?;
    let is_flushed = repeats || ended && run.at_end == AtEnd::Flush;
    let expects_late_rows = run.options.grace_ms.is_some();
    match &mut state {
        Some(_) if repeats => pipeline.reader.finish(&roots, expects_late_rows)?,
        // What the end of input gives is left out of the checkpoint, for the next run to replace.
        Some(state) if !is_flushed => {
            pipeline.catch_up()?;
            pipeline.reader.finish(&roots, expects_late_rows)?;
            pipeline.reader.note_frontier(&open_reader)?;
            pipeline.outputs.close_parts()?;
            state.checkpoint(&mut pipeline)?;
            pipeline.finish(ended.then_some(AtEnd::Hold))?;
        }
        _ => {
            pipeline.finish(ended.then_some(run.at_end))?;
            pipeline.reader.finish(&roots, expects_late_rows)?;
        }
    }

    let mut report = Report::new(pipeline.reader.summaries(), &nodes);
    report.notes = [plan.notes.clone(), pipeline.reader.notes()].concat();
    report.notes.extend(state.iter().flat_map(State::note));
    report.notes.extend((!ended).then(Outputs::early_note));
    let mut finish = |outputs: &mut Outputs| outputs.finish(&mut report, started);
    let results = match &state {
        Some(state) if is_flushed && !repeats => state.conclude(&mut pipeline, &nodes, finish)?,
        _ => finish(&mut pipeline.outputs)?,
    };
    pipeline.outputs.publish(is_flushed)?;
    Ok(Outcome { report, results })
}

impl Run {
    pub(crate) fn runtime(&self) -> Runtime {
        Runtime {
            memory: memory::pool(self.memory_limit),
            ..Runtime::new(self.bindings.threads(), self.batch_size)
        }
    }
}

impl Pipeline {
    /// Takes every step of input, and returns true, unless the outputs are abandoned first.
    fn read(
        &mut self,
        mut observer: Option<Observer>,
        mut state: Option<&mut State>,
        mut follower: Option<Follower>,
    ) -> Result<bool> {
        while !self.outputs.are_abandoned() {
            let is_stopped = follower.as_ref().is_some_and(Follower::is_stopped);
            let step = if is_stopped || self.dataflow.is_satisfied() {
                None
            } else {
                self.reader.next_step()?
            };
            let Some(step) = step else { return Ok(true) };
            let has_rows = step.iter().any(Option::is_some);
            if has_rows {
                self.dataflow.push(step);
            }
            self.drain()?;
            if let Some(follower) = &mut follower {
                follower.attend(has_rows, self, state.as_deref_mut())?;
            }
            if let Some(state) = state.as_mut().filter(|state| state.is_due()) {
                state.checkpoint(self)?;
            }
            if let Some(observer) = &mut observer {
                let source::Progress { rows, fraction, stream_time } = self.reader.progress();
                observer(Progress { rows, fraction, stream_time });
            }
        }
        Ok(false)
    }

    /// Writes every result of the input so far, even those that spilled operators owe.
    pub fn catch_up(&mut self) -> Result<()> {
        self.dataflow.catch_up();
        self.drain()
    }

    /// Writes what the end of input gives, if it was reached.
    fn finish(&mut self, at_end: Option<AtEnd>) -> Result<()> {
        let Some(at_end) = at_end else { return Ok(()) };
        self.dataflow.finish(at_end);
        self.drain()
    }

    fn drain(&mut self) -> Result<()> {
        while !self.staging.is_discarded()
            && let Some((output, batch)) = self.dataflow.pull()?
        {
            self.outputs.write(output, batch, &self.reader)?;
        }
        if self.staging.is_discarded() {
            return Err(Error::Cancelled);
        }
        self.outputs.end_step(&mut self.reader, self.dataflow.is_behind())
    }
}

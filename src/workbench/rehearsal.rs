//! A run whose results go to the caller, and to no file.

use crate::dataflow::{Batch, Dataflow, OperatorExec, Runtime};
use crate::error::Result;
use crate::plan::Plan;
use crate::run::Run;
use crate::source::Reader;

/// A plan whose input is open.
pub(crate) struct Rehearsal<'a> {
    roots: Vec<&'a OperatorExec>,
    runtime: Runtime,
    pub reader: Reader,
}

impl<'a> Rehearsal<'a> {
    pub fn open(run: &Run, plan: &'a Plan) -> Result<Self> {
        let runtime = run.runtime();
        let roots = plan.outputs.iter().map(|output| &*output.node).collect();
        Ok(Self { roots, reader: run.open(&plan.sources, &runtime)?, runtime })
    }

    /// Gives `take` each batch with the index of its output, while the reader can describe its rows.
    pub fn perform(
        &mut self,
        run: &mut Run,
        mut take: impl FnMut(usize, Batch, &Reader) -> Result<()>,
    ) -> Result<()> {
        let mut dataflow = Dataflow::new(&self.roots, &self.runtime)?;
        loop {
            let step = if dataflow.is_satisfied() { None } else { self.reader.next_step()? };
            let is_last = step.is_none();
            run.step(&mut dataflow, step, self.reader.progress(), |output, batch| {
                take(output, batch, &self.reader)
            })?;
            if is_last {
                return self.reader.finish(&self.roots, run.options().grace_ms.is_some());
            }
        }
    }
}

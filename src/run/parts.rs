//! The parts of a run one by one, for the commands that study a script and write no results.

use std::path::Path;

use super::{Progress, Run, overlap};
use crate::dataflow::{Batch, Dataflow, Runtime, Step};
use crate::error::{Error, Result};
use crate::plan::{self, Options, Outline, Plan};
use crate::sink::{Outlet, Place, Staging};
use crate::source::{self, Arrival, Reader, SourceSpec, TimeRange, TimeSpec};

impl Run {
    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    pub(crate) fn outline(&self) -> Result<Outline> {
        Outline::of(&self.script, &self.options, &self.bindings, &[])
    }

    /// With the inputs that the script does not mention.
    pub(crate) fn outline_with_inputs(&self) -> Result<Outline> {
        Outline::of(&self.script, &self.options, &self.bindings, &self.bindings.names())
    }

    /// Starts afresh with another script, of which `preamble` bytes come before the text of `path`.
    pub(crate) fn rewrite(&mut self, script: String, preamble: usize, path: Option<&Path>) {
        (self.script, self.staging) = (script, Staging::default());
        (self.options.preamble, self.options.path) = (preamble, path.map(Into::into));
        self.bindings.forget_listings();
    }

    pub(crate) fn is_bound(&self, source: &SourceSpec) -> Result<bool> {
        Ok(self.bindings.records.is_some() || self.bindings.input(source)?.is_some())
    }

    /// Of each of the sources that `reader` was opened with.
    pub(crate) fn arrivals(&self, reader: &Reader) -> Vec<Arrival> {
        (0..reader.summaries().len()).map(|index| reader.arrival(index, &self.bindings)).collect()
    }

    /// Compiles the script with its options as `adjust` leaves them.
    pub(crate) fn plan(&self, adjust: impl FnOnce(&mut Options)) -> Result<Plan> {
        let mut options = self.options.clone();
        adjust(&mut options);
        plan::compile(&self.script, &options, &self.bindings)
    }

    pub(crate) fn open(&self, sources: &[SourceSpec], runtime: &Runtime) -> Result<Reader> {
        Reader::open(sources, &self.bindings, TimeRange::default(), runtime)
    }

    /// Whether opening `sources` again gives the same rows, as a pipe or the clock would not.
    pub(crate) fn can_read_again(&self, plan: &Plan) -> bool {
        let is_pipe = |path: &Path| {
            path == Path::new("-")
                || path.starts_with("/dev")
                || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
        };
        !overlap::inputs(self, plan).into_iter().any(is_pipe)
            && plan.sources.iter().all(|source| source.time != TimeSpec::ProcessingTime)
    }

    /// Takes `step`, or else the end of input, through `dataflow`.
    pub(crate) fn step(
        &mut self,
        dataflow: &mut Dataflow,
        step: Option<Step>,
        at: source::Progress,
        mut take: impl FnMut(usize, Batch) -> Result<()>,
    ) -> Result<()> {
        match step {
            Some(step) => dataflow.push(step),
            None => dataflow.finish(self.at_end),
        }
        while !self.staging.is_discarded() {
            if let Some(observer) = &mut self.on_progress {
                let source::Progress { rows, fraction, stream_time } = at;
                observer(Progress { rows, fraction, stream_time });
            }
            let Some((output, batch)) = dataflow.pull()? else { return Ok(()) };
            take(output, batch)?;
        }
        Err(Error::Cancelled)
    }

    pub(crate) fn observe_progress(&mut self, observer: Option<Box<dyn FnMut(Progress) + Send>>) {
        self.on_progress = observer;
    }

    /// Files that appear at [`Self::publish`], none of which may overwrite an input.
    pub(crate) fn stage(
        &self,
        paths: &[&Path],
        plan: &Plan,
        reader: &Reader,
    ) -> Result<Vec<Outlet>> {
        let places = paths.iter().map(|path| Place::of(path)).collect::<Result<Vec<_>>>()?;
        overlap::refuse(&places.iter().collect::<Vec<_>>(), self, plan, reader)?;
        places.iter().map(|place| place.open(&self.staging)).collect()
    }

    pub(crate) fn publish(&self) -> Result<()> {
        self.staging.commit()
    }
}

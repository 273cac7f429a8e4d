//! Runs gauges over a run's input, as often as needed.

use std::sync::Arc;

use parking_lot::Mutex;

use super::readings::Readings;
use crate::dataflow::{Dataflow, END_OF_INPUT, Extent, Node, Runtime, SpillFile, Step};
use crate::error::Result;
use crate::run::Run;
use crate::source::{Progress, Reader, SourceSpec};

pub(super) type Gauged = (Node, Arc<Mutex<Readings>>);

pub(super) struct Passes<'a> {
    pub run: &'a mut Run,
    runtime: Runtime,
    sources: Vec<SourceSpec>,
    /// Opened for the next pass.
    reader: Option<Reader>,
    /// The steps of an input that cannot be read again, such as a pipe.
    copy: Option<(SpillFile, Vec<Vec<Option<Extent>>>)>,
    pub count: usize,
    /// At the end of the input.
    pub read: Progress,
    pub notes: Vec<String>,
}

impl<'a> Passes<'a> {
    pub fn new(
        run: &'a mut Run,
        runtime: Runtime,
        sources: Vec<SourceSpec>,
        reader: Reader,
        must_copy: bool,
    ) -> Self {
        let copy = must_copy.then(Default::default);
        Self {
            run,
            runtime,
            sources,
            reader: Some(reader),
            copy,
            count: 0,
            read: Progress::default(),
            notes: Vec::new(),
        }
    }

    pub fn read(&mut self, gauges: Vec<Gauged>) -> Result<Vec<Readings>> {
        let roots: Vec<_> = gauges.iter().map(|(node, _)| &**node).collect();
        let mut dataflow = Dataflow::new(&roots, &self.runtime)?;
        self.count += 1;
        if let Some((_, steps)) = self.copy.as_ref().filter(|_| self.count > 1) {
            for step in steps {
                let batches =
                    step.iter().map(|batch| batch.as_ref().map(Extent::read_batch).transpose());
                self.run.step(
                    &mut dataflow,
                    Some(batches.collect::<Result<Step>>()?),
                    self.read,
                    |_, _| Ok(()),
                )?;
            }
        } else {
            let opened = self.reader.take();
            let mut reader =
                opened.map_or_else(|| self.run.open(&self.sources, &self.runtime), Ok)?;
            while let Some(step) = reader.next_step()? {
                if let Some((file, steps)) = &mut self.copy {
                    let batches = step.iter().map(|batch| {
                        batch.as_ref().map(|batch| file.write_batch(batch)).transpose()
                    });
                    steps.push(batches.collect::<Result<_>>()?);
                }
                let first = step
                    .iter()
                    .flatten()
                    .filter_map(|batch| batch.positions.first())
                    .min()
                    .copied();
                self.run.step(&mut dataflow, Some(step), reader.progress(), |_, _| Ok(()))?;
                for (_, readings) in &gauges {
                    locate(&mut readings.lock(), first.unwrap_or(END_OF_INPUT), &reader);
                }
            }
            reader.finish(&[], true)?;
            if self.count == 1 {
                let late = gauges.iter().map(|(_, readings)| readings.lock().needy_rows).max();
                self.notes = [reader.notes(), reader.stray_rows(late.unwrap_or(0))].concat();
                self.read = reader.progress();
            }
        }
        self.run.step(&mut dataflow, None, self.read, |_, _| Ok(()))?;
        Ok(gauges.iter().map(|(_, readings)| std::mem::take(&mut *readings.lock())).collect())
    }
}

/// Finds the places of the stragglers in the latest step, which starts at position `first`.
fn locate(readings: &mut Readings, first: u64, reader: &Reader) {
    for straggler in readings.stragglers.iter_mut().filter(|straggler| straggler.position >= first)
    {
        straggler.place = reader.describe(straggler.position).map(|row| row.place);
    }
}

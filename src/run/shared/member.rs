//! The loop of a member.

use arrow::array::ArrayRef;

use super::{Ending, Given, Job, Means, as_limit, fingerprint, roots};
use crate::dataflow::snapshot::{self, Loader, Saver};
use crate::dataflow::team::{Parcel, Spool, Team};
use crate::dataflow::{AtEnd, Batch, Dataflow, OperatorExec, Runtime};
use crate::error::{Error, Result};
use crate::run::dropped::DroppedRows;
use crate::run::{Run, WorkerReport};
use crate::sink::Sink;
use crate::source::SharedReader;

/// About how many batches make a stretch: enough to outweigh a round's few waits for the network.
const STRETCH_BATCHES: usize = 32;

impl Means {
    /// Does `team.member`'s part of `job`.
    pub fn work(&self, job: &[u8], team: &Team) -> Result<WorkerReport> {
        let job: Job = snapshot::from_bytes(job).map_err(|_| another_build())?;
        let mut run = Run::new(job.script).batch_size(job.batch_size);
        (run.options, run.bindings) = (job.options.into(), job.bindings.open(&self.allowed)?);
        (run.bindings.threads, run.memory_limit) = (Some(self.threads), self.memory_limit);
        run.at_end = if job.holds_at_end { AtEnd::Hold } else { AtEnd::Flush };
        let plan = run.compile()?;
        run.check_shareable(&plan)?;
        if fingerprint(&plan) != job.plan {
            return Err(another_build());
        }

        // Each member's shards then get about a batch of every step.
        let runtime = Runtime { team: Some(team.clone()), ..run.runtime() };
        let stretch_rows = STRETCH_BATCHES * runtime.batch_size;
        let step_rows = stretch_rows.min(runtime.batch_size * team.size);
        let reader =
            run.open_reader(&plan, &Runtime { batch_size: step_rows, ..runtime.clone() })?;
        let mut reader = SharedReader::new(reader, job.lanes, team, stretch_rows);
        let mut roots = roots(&plan);
        let nodes = OperatorExec::walk(&roots);
        roots.iter_mut().for_each(|root| *root = as_limit(root).map_or(root, |(_, input)| input));
        let mut dataflow = Dataflow::new(&roots, &runtime)?;
        let sink = Box::new(ToCoordinator(team.clone()));
        let mut dropped = run.bindings.itemize.then(|| DroppedRows::new(sink, &nodes));

        loop {
            // The coordinator may have no room until other members have ended this round, which
            // they cannot without this one. So its results wait here until it has done its part.
            let mut results = Spool::default();
            let mut drain = |dataflow: &mut Dataflow| {
                while let Some((output, batch)) = dataflow.pull()? {
                    results.push(Parcel::new(&Given::Rows(output), vec![batch])?)?;
                }
                Ok::<_, Error>(())
            };
            let is_last = reader.begin_round()?;
            while let Some(step) = reader.next_step()? {
                dataflow.push(step);
                drain(&mut dataflow)?;
            }
            if is_last {
                dataflow.finish(run.at_end)
            } else {
                dataflow.catch_up()
            }
            drain(&mut dataflow)?;

            std::iter::from_fn(|| results.pop())
                .try_for_each(|it| team.send(team.coordinator(), it))?;
            dropped.iter_mut().try_for_each(|dropped| dropped.gather(reader.end_round(), false))?;
            let (sources, traces) = reader.take_accounts()?;
            let work = WorkerReport {
                rows_read: reader.rows_read(),
                rows_applied: team.applied_rows.value() as u64,
                bytes_sent: team.sent_bytes.value() as u64,
            };
            let operators = nodes.iter().map(|node| node.ledger.totals()).collect();
            let ending = Box::new(Ending { sources, operators, work, is_last });
            team.send(team.coordinator(), Parcel::new(&Given::End(ending), traces)?)?;
            if is_last {
                return Ok(work);
            }
        }
    }
}

/// Passes the rows of `--dropped` on. It keeps nothing.
struct ToCoordinator(Team);

impl Sink for ToCoordinator {
    fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let rows = columns.first().map_or(0, |column| column.len());
        let (times, positions) = (vec![0; rows].into(), vec![0; rows].into());
        let batch = Batch { columns: columns.into(), times, positions, deleted: None };
        self.0.send(self.0.coordinator(), Parcel::new(&Given::Dropped, vec![batch])?)
    }

    fn save(&mut self, _: Saver) -> Result<()> {
        Ok(())
    }

    fn restore(&mut self, _: Loader) -> Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

fn another_build() -> Error {
    Error::Failed("it plans the run differently; run the same build on every machine".into())
}

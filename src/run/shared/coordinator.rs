//! The loop of the coordinator: takes the members' stretches in turn, and writes them.

use std::time::Instant;

use super::{Ending, Given, Job, as_limit, fingerprint, roots};
use crate::dataflow::team::Parcel;
use crate::dataflow::{AtEnd, Batch, OperatorExec, Totals, snapshot};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::run::outputs::Outputs;
use crate::run::{Outcome, Progress, Report, Run, WorkerReport};
use crate::sink::DiscardOnDrop;
use crate::source::{self, Reader, TimeSpec};

/// The members of a team, as its coordinator reaches them. Dropping it ends their work.
pub(crate) trait Members {
    /// In the order of their stretches.
    fn names(&self) -> Vec<String>;

    /// Fails unless every member is ready to take a job.
    fn check(&self) -> Result<()>;

    fn start(&mut self, job: Vec<u8>) -> Result<()>;

    /// Waits for the next parcel from a member, or for any member to fail.
    fn receive(&mut self, member: usize) -> Result<Parcel>;
}

impl Run {
    /// [`Self::execute`], with `members` doing the work.
    pub(crate) fn coordinate(mut self, mut members: impl Members) -> Result<Outcome> {
        let (started, _unless_committed) = (Instant::now(), DiscardOnDrop(self.staging.clone()));
        let (mut observer, names) = (self.on_progress.take(), members.names());
        let (plan, runtime) = (self.compile()?, self.runtime());
        self.check_shareable(&plan)?;
        let bindings = self.bindings.pin(&plan.sources)?;
        members.check()?;
        let mut reader = self.open_reader(&plan, &runtime)?;
        let job = Job {
            script: self.script.clone(),
            options: self.options.clone().into(),
            bindings,
            holds_at_end: self.at_end == AtEnd::Hold,
            batch_size: self.batch_size,
            lanes: reader.lanes(names.len())?.into_iter().map(|(_, lanes)| lanes).collect(),
            plan: fingerprint(&plan),
        };
        let roots = roots(&plan);
        let nodes = OperatorExec::walk(&roots);
        let outputs = Outputs::open(&self, &plan, &nodes, &reader, &runtime.workers, None, None)?;
        members.start(snapshot::to_bytes(&job)?)?;

        let counted = vec![vec![Totals::default(); nodes.len()]; names.len()];
        let work = vec![WorkerReport::default(); names.len()];
        let mut gathering =
            Gathering { reader, outputs, roots: &roots, nodes: &nodes, counted, work };
        let mut has_ended = false;
        for member in (0..names.len()).cycle() {
            has_ended = gathering.take_stretch(member, &mut members)? && member + 1 == names.len();
            if let Some(observer) = &mut observer {
                let source::Progress { rows, fraction, stream_time } = gathering.reader.progress();
                observer(Progress { rows, fraction, stream_time });
            }
            if self.staging.is_discarded() {
                return Err(Error::Cancelled);
            }
            if has_ended || gathering.is_satisfied() || gathering.outputs.are_abandoned() {
                break;
            }
        }
        drop((members, observer));

        let Gathering { mut reader, mut outputs, work, .. } = gathering;
        if has_ended {
            reader.check_ends()?;
        }
        reader.finish(&roots, self.options.grace_ms.is_some())?;
        let mut report = Report::new(reader.summaries(), &nodes);
        report.notes = [plan.notes.clone(), reader.notes()].concat();
        report.notes.extend((!has_ended && outputs.are_abandoned()).then(Outputs::early_note));
        report.workers = names.into_iter().zip(work).collect();
        let results = outputs.finish(&mut report, started)?;
        outputs.publish(self.at_end == AtEnd::Flush)?;
        Ok(Outcome { report, results })
    }

    pub(super) fn check_shareable(&self, plan: &Plan) -> Result<()> {
        let uses_clock = plan.sources.iter().any(|source| source.time == TimeSpec::ProcessingTime);
        let topics = plan.sources.iter().map(|source| self.bindings.topic(source));
        let reads_topic = topics.collect::<Result<Vec<_>>>()?.iter().any(Option::is_some);
        let obstacles = [
            (self.follow.is_some(), "--follow"),
            (reads_topic, "a Kafka topic; give its archive"),
            (self.bindings.kafka.registry_url.is_some(), "--schema-registry; declare the columns"),
            (self.state.is_some(), "--state"),
            (self.bindings.records.is_some(), "--records"),
            (plan.outputs.iter().any(|it| it.topic.is_some()), "an output of records"),
            (uses_clock, "ProcessingTime, since each machine has its own clock"),
        ];
        match obstacles.into_iter().find(|(applies, _)| *applies) {
            Some((_, what)) => Err(Error::Invalid(format!("--workers cannot be used with {what}"))),
            None => Ok(()),
        }
    }
}

struct Gathering<'a> {
    reader: Reader,
    outputs: Outputs,
    roots: &'a [&'a OperatorExec],
    nodes: &'a [&'a OperatorExec],
    /// By member, what it last said of each node and of itself.
    counted: Vec<Vec<Totals>>,
    work: Vec<WorkerReport>,
}

impl Gathering<'_> {
    /// Returns whether it was the member's last.
    fn take_stretch(&mut self, member: usize, members: &mut impl Members) -> Result<bool> {
        loop {
            let mut parcel = members.receive(member)?;
            match parcel.note()? {
                Given::Rows(output) => {
                    let rows = limited(self.roots[output], parcel.pop()?);
                    if !rows.is_empty() {
                        self.outputs.write(output, rows, &self.reader)?;
                    }
                }
                Given::Dropped => self.outputs.write_dropped(&parcel.pop()?.columns)?,
                Given::End(ending) => {
                    let Ending { sources, operators, work, is_last } = *ending;
                    for (node, (now, before)) in
                        self.nodes.iter().zip(operators.iter().zip(&self.counted[member]))
                    {
                        node.ledger.add(now, before);
                    }
                    (self.counted[member], self.work[member]) = (operators, work);
                    self.reader.add_accounts(sources, parcel.batches)?;
                    return Ok(is_last);
                }
            }
        }
    }

    fn is_satisfied(&self) -> bool {
        self.roots.iter().all(|root| room(root) == Some(0))
    }
}

/// How many more rows `root` may give, if it is a LIMIT.
fn room(root: &OperatorExec) -> Option<usize> {
    Some(as_limit(root)?.0 - root.ledger.output_rows.value())
}

fn limited(root: &OperatorExec, rows: Batch) -> Batch {
    let Some(room) = room(root) else { return rows };
    root.ledger.input_rows.add(rows.len());
    root.ledger.output_rows.add(room.min(rows.len()));
    rows.slice(0, room.min(rows.len()))
}

//! Everything that a run writes: results, the record log, dropped rows and the report.

mod resume;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::Int64Array;
use datafusion::physical_plan::ExecutionPlan;

use super::dropped::DroppedRows;
use super::records::Records;
use super::{Collected, DEFAULT_FORMAT, Output, OutputReport, Report, Run, overlap};
use crate::checkpoint::Drafts;
use crate::dataflow::{Batch, OperatorExec, Workers};
use crate::error::Result;
use crate::plan::{self, Plan};
use crate::sink::{
    FileType, Format, Hangup, Outlet, PartitionedWriter, Place, Publisher, RecordLogWriter,
    RecordWriter, Sink,
};
use crate::source::Reader;

pub(super) struct Outputs {
    /// For each of the plan's outputs that is wanted as rows. The rest go to `records`.
    targets: Vec<Target>,
    /// Of the targets that are topics.
    topics: Option<Records>,
    records: Option<Records>,
    /// For each of the plan's outputs.
    accounts: Vec<Account>,
    dropped: Option<DroppedRows>,
    report: Option<Outlet>,
    publisher: Publisher,
}

enum Target {
    Nowhere,
    Memory(Collected),
    File(Box<dyn Sink>),
    /// With its index among the topics.
    Topic(usize),
    Folder(Box<PartitionedWriter>),
}

struct Account {
    name: String,
    location: Option<String>,
    rows: u64,
    hangup: Hangup,
}

impl Outputs {
    pub fn open(
        run: &Run,
        plan: &Plan,
        nodes: &[&OperatorExec],
        reader: &Reader,
        workers: &Workers,
        drafts: Option<&Drafts>,
        mut topics: Option<Box<dyn RecordWriter>>,
    ) -> Result<Self> {
        let place = |path: &Option<PathBuf>| path.as_deref().map(Place::of).transpose();
        let places = run
            .outputs
            .iter()
            .map(|output| if output.is_topic() { Ok(None) } else { place(&output.path) });
        let places = places.collect::<Result<Vec<_>>>()?;
        let (records, dropped, report) =
            (place(&run.records)?, place(&run.dropped)?, place(&run.report)?);
        let all: Vec<_> = places.iter().chain([&records, &dropped, &report]).flatten().collect();
        overlap::refuse(&all, run, plan, reader)?;
        topics.iter_mut().try_for_each(|writer| writer.start())?;

        let mut outputs = Self {
            targets: Vec::new(),
            topics: topics.map(|writer| Records::new(writer, run.options.as_records.len())),
            records: None,
            accounts: Vec::new(),
            dropped: None,
            report: None,
            publisher: Publisher::new(&run.staging, drafts),
        };
        let publisher = &mut outputs.publisher;
        for ((output, place), planned) in run.outputs.iter().zip(&places).zip(&plan.outputs) {
            if let Some(address) = output.topic()? {
                let earlier = outputs.targets.iter().filter(|it| matches!(it, Target::Topic(_)));
                outputs.targets.push(Target::Topic(earlier.count()));
                let account = Account::new(planned, None, Hangup::default());
                outputs.accounts.push(Account { location: Some(address.to_string()), ..account });
                continue;
            }
            let (target, hangup) =
                Target::open(output, place.as_ref(), planned, publisher, workers)?;
            outputs.targets.push(target);
            outputs.accounts.push(Account::new(planned, place.as_ref(), hangup));
        }
        if let Some(place) = &records {
            let outlet = publisher.file(place)?;
            let mut topics = Vec::new();
            for planned in &plan.outputs[run.outputs.len()..] {
                if let Some(topic) = &planned.topic {
                    topics.push((topic, planned.node.schema()));
                    outputs.accounts.push(Account::new(planned, Some(place), outlet.hangup()));
                }
            }
            let count = topics.len();
            let writer = RecordLogWriter::new(outlet, place.path(), topics, workers);
            outputs.records = Some(Records::new(Box::new(writer), count));
        }
        if let Some(place) = &dropped {
            let file_type = FileType::of(place.path(), Some(DEFAULT_FORMAT))?;
            let sink = file_type.open(publisher.file(place)?, DroppedRows::schema(), workers)?;
            outputs.dropped = Some(DroppedRows::new(sink, nodes));
        }
        outputs.report = report.map(|place| publisher.file(&place)).transpose()?;
        Ok(outputs)
    }

    /// Takes rows of the plan's output at `index`.
    pub fn write(&mut self, index: usize, batch: Batch, reader: &Reader) -> Result<()> {
        self.accounts[index].rows += batch.len() as u64;
        let first_topic = self.targets.len();
        match (self.targets.get_mut(index), &mut self.records) {
            (Some(Target::Topic(topic)), _) => {
                self.topics.as_mut().map_or(Ok(()), |topics| topics.write(*topic, batch, reader))
            }
            (Some(target), _) => target.write(batch),
            (None, Some(records)) => records.write(index - first_topic, batch, reader),
            (None, None) => Ok(()),
        }
    }

    /// Whether any output asks the reader about the input rows that caused its own.
    pub fn refer_to_steps(&self) -> bool {
        self.topics.is_some() || self.records.is_some() || self.dropped.is_some()
    }

    /// Must be called while `reader` can still describe the step's rows. With `is_behind`, some
    /// of its results will come only after later steps.
    pub fn end_step(&mut self, reader: &mut Reader, is_behind: bool) -> Result<()> {
        self.record_writers().try_for_each(|records| records.end_step(reader, is_behind))?;
        self.dropped.iter_mut().try_for_each(|dropped| dropped.gather(reader, is_behind))
    }

    /// Has topics, pipes and terminals given every row so far.
    pub fn flush(&mut self) -> Result<()> {
        self.record_writers().try_for_each(Records::flush)?;
        self.targets.iter_mut().try_for_each(|target| match target {
            // Saving flushes a sink. What it holds back, it still has afterwards.
            Target::File(sink) => sink.save(&mut |_| Ok(())),
            _ => Ok(()),
        })
    }

    fn record_writers(&mut self) -> impl Iterator<Item = &mut Records> {
        self.topics.iter_mut().chain(&mut self.records)
    }

    /// Takes rows of `--dropped` that a worker has described.
    #[cfg(feature = "cluster")]
    pub fn write_dropped(&mut self, columns: &[arrow::array::ArrayRef]) -> Result<()> {
        self.dropped.iter_mut().try_for_each(|dropped| dropped.sink().write(columns))
    }

    /// For a run that stopped because they [were abandoned](Self::are_abandoned).
    pub fn early_note() -> String {
        "the output's reader left, so the run stopped early".into()
    }

    /// Whether every result goes to a pipe whose reader has left.
    pub fn are_abandoned(&self) -> bool {
        !self.accounts.is_empty() && self.accounts.iter().all(|account| account.hangup.happened())
    }

    /// Finishes every output, and completes `report` before writing it.
    pub fn finish(&mut self, report: &mut Report, started: Instant) -> Result<Vec<Collected>> {
        let mut results = Vec::new();
        for target in self.targets.drain(..) {
            match target {
                Target::Nowhere | Target::Topic(_) => {}
                Target::Memory(collected) => results.push(collected),
                Target::File(sink) => sink.finish()?,
                Target::Folder(writer) => writer.finish()?,
            }
        }
        self.record_writers().try_for_each(Records::flush)?;
        self.dropped.take().into_iter().try_for_each(DroppedRows::finish)?;
        for Account { name, location, rows, .. } in self.accounts.drain(..) {
            report.add_output(name, OutputReport { rows, location });
        }
        report.seconds = started.elapsed().as_secs_f64();
        if let Some(mut outlet) = self.report.take() {
            serde_json::to_writer_pretty(&mut outlet, report).map_err(std::io::Error::from)?;
            outlet.write_all(b"\n")?;
            outlet.flush()?;
        }
        Ok(results)
    }

    /// Puts the finished outputs in their places. With `is_flushed`, no later run can add to them.
    pub fn publish(self, is_flushed: bool) -> Result<()> {
        self.publisher.publish(is_flushed)
    }
}

impl Account {
    fn new(planned: &plan::Output, place: Option<&Place>, hangup: Hangup) -> Self {
        Self { name: planned.name.clone(), location: place.map(Place::to_string), rows: 0, hangup }
    }
}

impl Target {
    fn open(
        output: &Output,
        place: Option<&Place>,
        planned: &plan::Output,
        publisher: &mut Publisher,
        workers: &Workers,
    ) -> Result<(Self, Hangup)> {
        let schema = planned.node.schema();
        let rolls = place.is_some_and(|place| rolls(output, place));
        let target = match (place, output.period) {
            (None, _) if output.discards => Self::Nowhere,
            (None, _) => {
                Self::Memory(Collected { name: planned.name.clone(), schema, batches: Vec::new() })
            }
            (Some(place), period) if rolls || period.is_some() => {
                let file_type = file_type(output, place)?;
                let writer = PartitionedWriter::try_new(
                    place,
                    (period, rolls),
                    file_type,
                    schema,
                    publisher,
                    workers,
                );
                Self::Folder(Box::new(writer?))
            }
            (Some(place), _) => {
                let file_type = file_type(output, place)?;
                let outlet = publisher.file(place)?;
                let hangup = outlet.hangup();
                return Ok((Self::File(file_type.open(outlet, schema, workers)?), hangup));
            }
        };
        Ok((target, Hangup::default()))
    }

    fn write(&mut self, mut batch: Batch) -> Result<()> {
        match self {
            Self::Nowhere | Self::Topic(_) => {}
            Self::Memory(collected) => {
                collected.batches.push(batch.to_record_batch(&collected.schema)?)
            }
            Self::File(sink) => sink.write(&batch.columns)?,
            Self::Folder(writer) => {
                batch.columns.push(Arc::new(Int64Array::new(batch.times, None)));
                writer.write(&batch.columns)?;
            }
        }
        Ok(())
    }
}

fn rolls(output: &Output, place: &Place) -> bool {
    output.rolls && matches!(place, Place::Stored { .. })
}

fn file_type(output: &Output, place: &Place) -> Result<FileType> {
    let needs_no_name = !matches!(place, Place::Stored { .. }) || place.path().is_dir();
    let is_folder = output.period.is_some() || rolls(output, place);
    let usual = is_folder.then_some(Format::Parquet).or(needs_no_name.then_some(DEFAULT_FORMAT));
    FileType::of(place.path(), output.format.or(usual))
}

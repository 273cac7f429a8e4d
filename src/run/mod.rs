//! Runs a script: compiles it, opens its sources and outputs, and drives the dataflow between them.

mod driver;
mod dropped;
mod follow;
mod memory;
mod output;
mod outputs;
mod overlap;
#[cfg(feature = "cli")]
mod parts;
mod records;
mod report;
#[cfg(feature = "cluster")]
mod shared;
mod state;
mod text;
mod topics;

use std::path::{Path, PathBuf};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{SchemaRef, TimeUnit};

pub use follow::Follow;
pub use output::{Collected, Output};
#[cfg(feature = "cli")]
pub(crate) use report::label;
pub use report::{Counts, OperatorReport, OutputReport, Report, SourceReport, WorkerReport};
#[cfg(feature = "cluster")]
pub(crate) use shared::{Means, Members};
pub(crate) use text::read_text;

use crate::dataflow::{AtEnd, Runtime};
use crate::error::{Error, Result};
use crate::kafka::Address;
use crate::plan::{self, Contents, Plan};
use crate::sink::{DiscardOnDrop, Format, Staging};
use crate::source::{Bindings, Input, SourceSpec};

/// A script with its inputs, outputs and options. Each method matches an option of `rowtime run`.
///
/// ```no_run
/// use rowtime::{Output, Run};
///
/// let sql = "SELECT regionId, COUNT(*) AS cnt FROM pageviews
///            WINDOW SESSION (60 SECONDS) GROUP BY regionId EMIT FINAL;";
/// let outcome =
///     Run::new(sql).input("pageviews", "pageviews.parquet").output(Output::memory()).execute()?;
/// println!("{} sessions", outcome.results[0].rows());
/// # Ok::<(), rowtime::Error>(())
/// ```
#[must_use = "a run does nothing until it is executed"]
pub struct Run {
    script: String,
    options: plan::Options,
    bindings: Bindings,
    outputs: Vec<Output>,
    records: Option<PathBuf>,
    dropped: Option<PathBuf>,
    report: Option<PathBuf>,
    at_end: AtEnd,
    batch_size: usize,
    memory_limit: Option<usize>,
    state: Option<PathBuf>,
    checkpoint_every: Option<Duration>,
    follow: Option<Follow>,
    staging: Staging,
    on_progress: Option<Observer>,
}

type Observer = Box<dyn FnMut(Progress) + Send>;

/// What a finished run gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The rows read, dropped and written.
    pub report: Report,
    /// One for each [`Output::memory`], in order.
    pub results: Vec<Collected>,
}

/// What [`Run::check`] found in a valid script.
#[derive(Debug)]
#[non_exhaustive]
pub struct Checked {
    /// Such as the statements that a run would skip.
    pub notes: Vec<String>,
    /// What ksqlDB itself would refuse, each with its place in the script.
    pub beyond_ksqldb: Vec<String>,
}

/// How far a run has read.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress {
    /// From all sources.
    pub rows: u64,
    /// From 0 to 1, if the input's size is known.
    pub fraction: Option<f64>,
    /// The largest ROWTIME read.
    pub stream_time: Option<i64>,
}

/// Cancels a run from another thread.
#[derive(Debug, Clone)]
pub struct Canceller(Staging);

impl Canceller {
    /// Removes the run's unfinished outputs at once, so that the process may exit. If it does not,
    /// the run ends soon with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.0.discard();
    }
}

impl Run {
    /// A run of the statements in `script`.
    pub fn new(script: impl Into<String>) -> Self {
        Self {
            script: script.into(),
            options: plan::Options::default(),
            bindings: Bindings::default(),
            outputs: Vec::new(),
            records: None,
            dropped: None,
            report: None,
            at_end: AtEnd::default(),
            batch_size: Runtime::DEFAULT_BATCH_SIZE,
            memory_limit: None,
            state: None,
            checkpoint_every: None,
            follow: None,
            staging: Staging::default(),
            on_progress: None,
        }
    }

    /// A run of the script in a file. A `PATH` in it is relative to that file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut run = Self::new(read_text(path)?);
        run.options.path = Some(path.into());
        Ok(run)
    }

    /// Binds a stream, table or topic to a file, folder, glob, URL or `-`, or with the `kafka`
    /// feature to `kafka://host:port/topic`. A name may be bound to an archive and to its topic.
    pub fn input(mut self, name: &str, location: impl AsRef<Path>) -> Self {
        let location = location.as_ref().to_string_lossy().into_owned();
        self.bindings.inputs.push((name.into(), Input::Location(location)));
        self
    }

    /// Binds a stream, table or topic to rows in memory.
    pub fn input_batches(
        mut self,
        name: &str,
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
    ) -> Self {
        self.bindings.inputs.push((name.into(), Input::in_memory(schema, batches)));
        self
    }

    /// Says how to read an input, as `KEY=VALUE`, such as `format=csv`.
    pub fn read_option(mut self, name: &str, option: &str) -> Self {
        self.bindings.options.push((name.into(), option.into()));
        self
    }

    /// Reads every topic that has no input of its own from a record log.
    pub fn records(mut self, path: impl Into<PathBuf>) -> Self {
        self.bindings.records = Some(path.into());
        self
    }

    /// Reads each `KAFKA_TOPIC` that has no other input from these brokers.
    pub fn bootstrap_servers(mut self, servers: &str) -> Self {
        self.bindings.kafka.servers = Some(servers.into());
        self
    }

    /// Takes the Kafka clients' properties, such as those for TLS and SASL, from a file.
    pub fn kafka_properties(mut self, path: impl Into<PathBuf>) -> Self {
        self.bindings.kafka.properties_file = Some(path.into());
        self
    }

    /// Names the Schema Registry of topics in the AVRO and JSON_SR formats.
    pub fn schema_registry(mut self, url: &str) -> Self {
        self.bindings.kafka.registry_url = Some(url.into());
        self
    }

    /// Goes on reading topics as records come, until [`Follow::stop`]. Each output gets every
    /// update, and a file becomes a folder that gains finished parts.
    pub fn follow(mut self, follow: Follow) -> Self {
        self.follow = Some(follow);
        self
    }

    /// Takes a source's ROWTIME from `column`. An integer is in milliseconds unless `unit` is given.
    pub fn time(mut self, name: &str, column: &str, unit: Option<TimeUnit>) -> Self {
        self.options.times.push((name.into(), column.into(), unit));
        self
    }

    /// Makes a source's rows arrive in the order of `column`. `file` confirms the stored order.
    pub fn order_by(mut self, name: &str, column: &str) -> Self {
        self.bindings.order_by.push((name.into(), column.into()));
        self
    }

    /// Gives a ksqlDB setting, as `SET` does.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.options.settings.push((key.into(), value.into()));
        self
    }

    /// Gives a `${variable}`, as `DEFINE` does.
    pub fn define(mut self, variable: &str, value: &str) -> Self {
        self.options.variables.push((variable.into(), value.into()));
        self
    }

    /// Adds a place for one result's rows.
    pub fn output(mut self, output: Output) -> Self {
        if output.is_topic() {
            self.options.as_records.push(self.outputs.len());
            self.bindings.passes_headers = true;
        }
        self.options.results.push(output.result.clone());
        self.outputs.push(output);
        self
    }

    /// Writes every query's records as one record log.
    pub fn emit_records(mut self, path: impl Into<PathBuf>) -> Self {
        (self.options.topics, self.bindings.passes_headers) = (true, true);
        self.records = Some(path.into());
        self
    }

    /// Writes every row that was not used. The format is JSON Lines unless the name says otherwise.
    pub fn dropped(mut self, path: impl Into<PathBuf>) -> Self {
        self.bindings.itemize = true;
        self.dropped = Some(path.into());
        self
    }

    /// Writes the [`Report`] as JSON.
    pub fn report(mut self, path: impl Into<PathBuf>) -> Self {
        self.report = Some(path.into());
        self
    }

    /// Chooses between a table's final contents and its every update.
    pub fn emit(mut self, contents: Contents) -> Self {
        self.options.emit = Some(contents);
        self
    }

    /// Chooses what the end of input does to open windows.
    pub fn at_end(mut self, at_end: AtEnd) -> Self {
        self.at_end = at_end;
        self
    }

    /// Overrides every grace period. `i64::MAX` is unbounded.
    pub fn grace_ms(mut self, grace_ms: i64) -> Self {
        self.options.grace_ms = Some(grace_ms);
        self
    }

    /// Keeps the results whose WINDOWSTART, or else ROWTIME, is in `[from, to)`, in milliseconds.
    pub fn range(mut self, from: Option<i64>, to: Option<i64>) -> Self {
        self.options.range = (from, to);
        self
    }

    /// By default, one for each core. Results do not depend on it.
    pub fn threads(mut self, threads: usize) -> Self {
        self.bindings.threads = Some(threads);
        self
    }

    /// The rows in a batch, by default 8,192. Results do not depend on it.
    pub fn batch_size(mut self, rows: usize) -> Self {
        self.batch_size = rows;
        self
    }

    /// Past this many bytes, state moves to disk. By default, half of the machine's or container's
    /// memory. Results do not depend on it.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Takes checkpoints in `folder`, and continues from the one that is there. Each output then
    /// holds the results of this run and of those before it.
    pub fn state(mut self, folder: impl Into<PathBuf>) -> Self {
        self.state = Some(folder.into());
        self
    }

    /// The time between checkpoints. By default 30 seconds, or longer if they are slow to take.
    pub fn checkpoint_every(mut self, interval: Duration) -> Self {
        self.checkpoint_every = Some(interval);
        self
    }

    /// Calls `observer` after each batch of input, and drops it before the outputs are finished.
    pub fn on_progress(mut self, observer: impl FnMut(Progress) + Send + 'static) -> Self {
        self.on_progress = Some(Box::new(observer));
        self
    }

    /// A handle that cancels this run.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.staging.clone())
    }

    /// Validates the script, reading only the schemas of inputs that it does not declare.
    pub fn check(&self) -> Result<Checked> {
        let Plan { notes, beyond_ksqldb, .. } = self.compile()?;
        Ok(Checked { notes, beyond_ksqldb })
    }

    /// Runs to the end of input. If it fails, no output appears and earlier ones are as they were.
    pub fn execute(self) -> Result<Outcome> {
        let _unless_committed = DiscardOnDrop(self.staging.clone());
        driver::drive(self)
    }

    /// The sources that the run would read, and that nothing gives rows to.
    pub(crate) fn unbound_sources(&self) -> Result<Vec<SourceSpec>> {
        let mut unbound = Vec::new();
        for source in self.compile()?.sources {
            let has_rows = self.bindings.records.is_some() || !source.inserted.is_empty();
            if !has_rows && self.bindings.input(&source)?.is_none() {
                unbound.push(source);
            }
        }
        Ok(unbound)
    }

    fn compile(&self) -> Result<Plan> {
        if let (Some(from), Some(to)) = self.options.range
            && from >= to
        {
            return Err(Error::Invalid("--from must be earlier than --to".into()));
        }
        plan::compile(&self.script, &self.options, &self.bindings)
            .map_err(|error| self.bindings.with_notes(error))
    }
}

/// The format of standard output, a device or `--dropped`, where nothing else gives one.
const DEFAULT_FORMAT: Format = Format::JsonLines;

impl plan::Inputs for Bindings {
    fn names(&self) -> Vec<String> {
        Bindings::names(self)
    }

    fn has_every_topic(&self) -> bool {
        self.records.is_some()
    }

    fn schema(&self, name: &str) -> Result<Option<SchemaRef>> {
        Bindings::schema(self, name)
    }

    fn schema_at(&self, path: &Path) -> Result<SchemaRef> {
        Bindings::schema_at(self, path)
    }

    fn topic(
        &self,
        name: &str,
        topic: Option<&str>,
        path: Option<&Path>,
    ) -> Result<Option<Address>> {
        self.topic_of(name, topic, path)
    }

    #[cfg(feature = "kafka")]
    fn registered_type(
        &self,
        subject: &str,
        id: Option<u32>,
    ) -> Result<Option<arrow::datatypes::DataType>> {
        let registry = self.kafka.registry(&format!("taking columns from {subject}"))?;
        Ok(registry.schema(subject, id)?.and_then(crate::record::Schema::sql_type))
    }
}

//! `rowtime run`

use std::io::{IsTerminal, stderr, stdout};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};

use super::progress::Bar;
use super::script::Script;
use super::values::{self, Location};
use super::{interrupt, say, say_notes, summary};
use crate::dataflow::AtEnd;
use crate::error::{Error, Result};
use crate::plan::Contents;
use crate::run::{Follow, Output, Run};
use crate::sink::{Format, Period};

/// A terminal gets no more of a printed table than this.
const TERMINAL_ROWS: usize = 1000;

const EXAMPLES: &str = "\
Examples:
  Print the script's last result:
    rowtime run orders.sql --input orders=orders.parquet

  Query a file with no script:
    rowtime run --input views=views.csv --time views=seen_at:s -e 'SELECT page, COUNT(*)
      FROM views WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY page EMIT FINAL;'

  Backfill one day, and keep the rows that came too late:
    rowtime run orders.sql --input orders=archive/ --from 2024-03-10 --to 2024-03-11 \\
      --output counts=counts.parquet --dropped dropped.jsonl

  Feed another program:
    rowtime run orders.sql --input orders=orders.parquet --output - --format csv | head";

/// Run a script over files or topics
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    #[command(flatten)]
    script: Script,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    results: Results,
    #[command(flatten)]
    means: Means,
    #[command(flatten)]
    checkpoints: Checkpoints,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    workers: super::cluster::Workers,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
struct Outputs {
    /// Write a named result, or the script's last, to a file, - or kafka://HOST:PORT/TOPIC. With none, print a table
    #[arg(short, long, value_name = "[NAME=]LOCATION", value_parser = values::location)]
    output: Vec<Location>,

    /// The format where a name gives none: parquet, arrow, arrows, jsonl, csv, tsv or table
    #[arg(long)]
    format: Option<Format>,

    /// Write each output as Hive-style folders, by the date or hour of the window's start
    #[arg(long, value_name = "date|hour", requires = "output")]
    partition_by: Option<Period>,

    /// Write all queries' records as one record log
    #[arg(long, value_name = "FILE")]
    emit_records: Option<PathBuf>,

    /// Write every row that was not used, with its place and the reason
    #[arg(long, value_name = "FILE")]
    dropped: Option<PathBuf>,

    /// Write the counts of rows read, dropped and written, as JSON
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,

    /// Show no progress and no summary
    #[arg(short, long)]
    quiet: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Results")]
struct Results {
    /// Give a table's final contents, or every update
    #[arg(long, value_name = "WHAT", value_parser = either(("table", Contents::Table), ("changes", Contents::Changes)))]
    emit: Option<Contents>,

    /// Close open windows at the end of input, or leave them open as ksqlDB does
    #[arg(long, value_name = "WHAT", default_value = "flush", value_parser = at_end())]
    at_end: AtEnd,

    /// Override every grace period, such as 15m, or unbounded
    #[arg(long, value_name = "DURATION", value_parser = values::grace, allow_hyphen_values = true)]
    grace: Option<i64>,

    /// Keep only results whose WINDOWSTART, or else ROWTIME, is at or after this
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    from: Option<i64>,

    /// Keep only results whose WINDOWSTART, or else ROWTIME, is before this
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    to: Option<i64>,
}

#[derive(Args)]
#[command(next_help_heading = "Resources (these never change a result)")]
pub(super) struct Means {
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = values::threads())]
    threads: Option<usize>,

    /// How many rows make a batch [default: 8192]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1 << 24))]
    batch_size: Option<usize>,

    /// Move state to disk past this, such as 512MiB [default: half of the machine's memory]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    memory_limit: Option<usize>,
}

#[derive(Args)]
#[command(next_help_heading = "Checkpoints")]
struct Checkpoints {
    /// Take checkpoints in this folder, and continue from the one that is there
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,

    /// The time between checkpoints [default: 30s, or longer if they are slow to take]
    #[arg(long, value_name = "DURATION", requires = "state", value_parser = values::interval)]
    checkpoint_every: Option<Duration>,
}

#[derive(Args)]
#[command(next_help_heading = "Following topics")]
struct Following {
    /// Go on reading as records come, until Ctrl-C. A file output becomes a folder of parts
    #[arg(short, long, conflicts_with = "at_end")]
    follow: bool,

    /// How long to wait for a partition that has nothing to read [default: 1s]
    #[arg(long, value_name = "DURATION", requires = "follow", value_parser = values::interval)]
    idle_timeout: Option<Duration>,

    /// How often to finish the parts of file outputs [default: 10s]
    #[arg(long, value_name = "DURATION", requires = "follow", value_parser = values::interval)]
    roll_every: Option<Duration>,
}

impl Following {
    fn into_follow(self) -> Option<Follow> {
        let follow = self.idle_timeout.into_iter().fold(Follow::default(), Follow::idle_timeout);
        self.follow.then(|| self.roll_every.into_iter().fold(follow, Follow::roll_every))
    }
}

pub(super) fn at_end() -> impl TypedValueParser<Value = AtEnd> {
    either(("flush", AtEnd::Flush), ("hold", AtEnd::Hold))
}

fn either<T: Copy + Send + Sync + 'static>(
    first: (&'static str, T),
    second: (&'static str, T),
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new([first.0, second.0])
        .map(move |name| if name == first.0 { first.1 } else { second.1 })
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let Self { script, mut outputs, results, means, following, checkpoints, workers } = self;
        let mut run = script.into_run()?.at_end(results.at_end).range(results.from, results.to);
        run = results.emit.into_iter().fold(run, Run::emit);
        run = results.grace.into_iter().fold(run, Run::grace_ms);
        run = means.add_to(run);
        let has_state = checkpoints.state.is_some();
        run = checkpoints.state.into_iter().fold(run, Run::state);
        run = checkpoints.checkpoint_every.into_iter().fold(run, Run::checkpoint_every);
        let follow = following.into_follow();
        run = follow.clone().into_iter().fold(run, Run::follow);
        if follow.is_some() {
            outputs.avoid_table()?;
        }

        let (quiet, streams_to_terminal) = (outputs.quiet, outputs.stream_to_terminal());
        run = outputs.add_to(run)?;
        if !quiet && stderr().is_terminal() && !streams_to_terminal {
            let mut bar = Bar::new();
            run = run.on_progress(move |progress| bar.show(progress));
        }
        interrupt::stop_or_cancel(follow, run.canceller(), has_state)?;
        let report = if workers.are_given() { workers.execute(run) } else { run.execute() }?.report;
        if !quiet {
            say(None, &summary::of(&report));
            say_notes(&report.notes);
        }
        Ok(())
    }
}

impl Means {
    pub fn add_to(&self, mut run: Run) -> Run {
        run = self.threads.into_iter().fold(run, Run::threads);
        run = self.batch_size.into_iter().fold(run, Run::batch_size);
        self.memory_limit.into_iter().fold(run, Run::memory_limit)
    }
}

impl Outputs {
    fn prints_last_result(&self) -> bool {
        self.output.is_empty() && self.emit_records.is_none()
    }

    /// A table is printed at the end, which a run that follows may never reach.
    fn avoid_table(&mut self) -> Result<()> {
        if matches!(self.format, Some(Format::Table { .. })) {
            let message =
                "--follow cannot print a table, which needs every row first; use jsonl or csv";
            return Err(Error::Invalid(message.into()));
        }
        self.format = self.format.or(self.prints_last_result().then_some(Format::JsonLines));
        Ok(())
    }

    /// Whether rows reach the terminal as they come. A printed table waits for the end.
    fn stream_to_terminal(&self) -> bool {
        let paths = self.output.iter().map(|(_, path)| path);
        let mut paths = paths.chain(&self.emit_records).chain(&self.dropped);
        let uses_stdout = paths.any(|path| path == Path::new("-"));
        stdout().is_terminal()
            && (uses_stdout || self.prints_last_result() && self.format.is_some())
    }

    fn add_to(self, mut run: Run) -> Result<Run> {
        if self.stream_to_terminal() && self.format.is_some_and(|format| !format.is_text()) {
            return Err(Error::Invalid(
                "that format would garble the terminal; name a file with --output, or pipe it"
                    .into(),
            ));
        }
        if self.prints_last_result() {
            let table = Format::Table { max_rows: stdout().is_terminal().then_some(TERMINAL_ROWS) };
            run = run.output(Output::file("-").format(self.format.unwrap_or(table)));
        }
        for (name, path) in self.output {
            let mut output = name.iter().fold(Output::file(path), |output, name| output.of(name));
            output = self.format.into_iter().fold(output, Output::format);
            run = run.output(self.partition_by.into_iter().fold(output, Output::partition_by));
        }
        run = self.emit_records.into_iter().fold(run, Run::emit_records);
        run = self.dropped.into_iter().fold(run, Run::dropped);
        Ok(self.report.into_iter().fold(run, Run::report))
    }
}

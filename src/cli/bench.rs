//! `rowtime bench`

use std::io::{Write, stdout};
use std::num::NonZeroU32;
use std::process::{Command, Stdio};

use clap::Args;
use clap::builder::{RangedU64ValueParser, Resettable};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::script::Script;
use super::summary::grouped;
use super::{run, say_notes};
use crate::bench::{Events, Job, functions, operators};
use crate::error::{Error, Result};
use crate::run::{Output, Run};

const EXAMPLES: &str = "\
Examples:
  rowtime bench
  rowtime bench --only session,interval-join --keys 1000000 --threads 1
  rowtime bench --functions --json

  A script's sources are generated from their declarations, unless they have an input:
    rowtime bench orders.sql --rows 20000000
    rowtime bench orders.sql --input orders=orders.parquet";

/// Time each operator, each function, or a script, on generated events
#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("script", |script| script.required_unless_present(Resettable::Reset)))]
pub(super) struct Arguments {
    /// Time every function, in place of the operators
    #[arg(long, conflicts_with_all = ["script", "sql"])]
    functions: bool,

    /// Time only these operators or functions
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', conflicts_with_all = ["script", "sql"])]
    only: Vec<String>,

    /// Print the figures as JSON
    #[arg(long)]
    json: bool,

    /// Measure this job in this process, for the process that prints the table
    #[arg(long, hide = true)]
    child: Option<String>,

    #[command(flatten)]
    script: Script,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    means: run::Means,
}

#[derive(Args)]
#[command(next_help_heading = "Generated events")]
struct Shape {
    /// The rows of each source, all held in memory [default: 5000000, or 1000000 for a function]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1_000_000_000))]
    rows: Option<usize>,

    /// The distinct values of each column
    #[arg(long, value_name = "N", default_value_t = Events::default().keys)]
    keys: NonZeroU32,

    /// The rows of each source in a second of event time
    #[arg(long, value_name = "N", default_value_t = Events::default().rate)]
    rate: NonZeroU32,

    /// Where the random numbers start
    #[arg(long, value_name = "N", default_value_t = Events::default().seed)]
    seed: u64,
}

#[derive(Serialize, Deserialize)]
struct Figures {
    name: String,
    rows_in: u64,
    rows_out: u64,
    rows_dropped: u64,
    failed_expressions: u64,
    seconds: f64,
    rows_per_second: f64,
    /// How far the run raised the process's peak, which already held the generated input.
    peak_memory_bytes: Option<u64>,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let Some(name) = &self.child else { return self.measure_all() };
        let run = if self.script.is_given() {
            self.shape.events(false).supply(self.script.into_run()?.output(Output::nowhere()))?
        } else {
            let job = find(name)?;
            job.prepare(&self.shape.events(is_function(&job)))?
        };
        print_json(&measure(name, self.means.add_to(run))?)
    }

    fn measure_all(&self) -> Result<()> {
        let names: Vec<_> = match self.only[..] {
            _ if self.script.is_given() => vec!["script"],
            _ if self.script.has_options() => {
                return Err(Error::Invalid("inputs and settings need a script, or -e".into()));
            }
            [] if self.functions => functions().map(|job| job.name()).collect(),
            [] => operators().map(|job| job.name()).collect(),
            _ => self.only.iter().map(|name| find(name).map(|job| job.name())).try_collect()?,
        };
        if cfg!(debug_assertions) {
            say_notes(&["this is a debug build; a release build is many times faster".into()]);
        }
        let measured = names.into_iter().map(measure_apart);
        if self.json {
            print_json(&measured.collect::<Result<Vec<_>>>()?)
        } else {
            tabulate(measured)
        }
    }
}

impl Shape {
    fn events(&self, for_function: bool) -> Events {
        let rows = self.rows.unwrap_or(if for_function { 1_000_000 } else { 5_000_000 });
        Events { rows, keys: self.keys, rate: self.rate, seed: self.seed }
    }
}

fn is_function(job: &Job) -> bool {
    functions().any(|function| function.name() == job.name())
}

/// `filter` is the operator and `FILTER` the function. Other names may be in any letter case.
fn find(name: &str) -> Result<Job> {
    let named = operators().chain(functions()).filter(|job| job.name().eq_ignore_ascii_case(name));
    named.min_by_key(|job| job.name() != name).ok_or_else(|| {
        let operators = operators().map(|job| job.name()).join(", ");
        Error::Invalid(format!("{name} is neither a function nor one of {operators}"))
    })
}

fn measure(name: &str, run: Run) -> Result<Figures> {
    let before = peak_resident_bytes();
    let report = run.execute()?.report;
    let rows_in = report.sources.values().map(|source| source.rows).sum();
    Ok(Figures {
        name: name.into(),
        rows_in,
        rows_out: report.outputs.values().map(|output| output.rows).sum(),
        rows_dropped: report.dropped.total(),
        failed_expressions: report.failed_expressions,
        seconds: report.seconds,
        rows_per_second: (rows_in as f64 / report.seconds).round(),
        peak_memory_bytes: peak_resident_bytes().zip(before).map(|(after, before)| after - before),
    })
}

/// A process's peak never falls, so each job gets a process of its own.
fn measure_apart(name: &str) -> Result<Figures> {
    let mut child = Command::new(std::env::current_exe()?);
    let shared = std::env::args_os().skip(2);
    let output =
        child.args(["bench", "--child", name]).args(shared).stdin(Stdio::inherit()).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    let message = said.strip_prefix("error: ").unwrap_or(&said).to_string();
    match output.status.code() {
        Some(0) => Ok(serde_json::from_slice(&output.stdout).map_err(std::io::Error::from)?),
        Some(1) => Err(Error::Failed(message)),
        Some(2) => Err(Error::Invalid(message)),
        _ => Err(Error::Failed(format!(
            "{name} ended with {}; if memory ran out, lower --rows\n{message}",
            output.status
        ))),
    }
}

#[cfg(unix)]
fn peak_resident_bytes() -> Option<u64> {
    use nix::sys::resource::{UsageWho, getrusage};
    let unit = if cfg!(target_vendor = "apple") { 1 } else { 1024 };
    Some(u64::try_from(getrusage(UsageWho::RUSAGE_SELF).ok()?.max_rss()).ok()? * unit)
}

#[cfg(not(unix))]
fn peak_resident_bytes() -> Option<u64> {
    None
}

/// Prints each line as soon as it is measured.
fn tabulate(measured: impl Iterator<Item = Result<Figures>>) -> Result<()> {
    for (line, figures) in measured.enumerate() {
        let figures = figures?;
        if line == 0 {
            print_line([
                "job",
                "rows in",
                "rows out",
                "dropped",
                "seconds",
                "rows/s",
                "peak memory",
            ])?;
        }
        let mebibytes = |bytes| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
        print_line([
            &figures.name,
            &grouped(figures.rows_in),
            &grouped(figures.rows_out),
            &grouped(figures.rows_dropped),
            &format!("{:.3}", figures.seconds),
            &grouped(figures.rows_per_second as u64),
            &figures.peak_memory_bytes.map_or("unknown".into(), mebibytes),
        ])?;
    }
    Ok(())
}

fn print_line([name, cells @ ..]: [&str; 7]) -> Result<()> {
    let cells = cells.map(|cell| format!("{cell:>14}")).concat();
    Ok(writeln!(stdout(), "{name:<22}{cells}")?)
}

fn print_json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).map_err(std::io::Error::from)?;
    Ok(writeln!(stdout(), "{text}")?)
}

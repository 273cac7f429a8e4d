//! The `rowtime` command: its arguments, and what it says on the terminal.

mod bench;
mod check;
mod interrupt;
mod progress;
mod run;
mod script;
mod summary;
mod values;

use std::io::{Write, stderr};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use console::style;
use itertools::Itertools;

use crate::error::Error;
use crate::sink::printable;

const EXAMPLES: &str = "\
Examples:
  rowtime run orders.sql --input orders=orders.parquet
  rowtime run orders.sql --input orders=archive/ --output counts.parquet
  rowtime check orders.sql --ksqldb

Exit status: 0 done, 1 the run failed, 2 the script or the arguments are wrong.";

/// Runs ksqlDB's time and window SQL over files.
#[derive(Parser)]
#[command(name = "rowtime", version, after_help = EXAMPLES, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Arguments>),
    Check(Box<check::Arguments>),
    Bench(Box<bench::Arguments>),
}

/// Does what the process's arguments say.
pub fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Run(arguments) => arguments.execute(),
        Command::Check(arguments) => arguments.execute(),
        Command::Bench(arguments) => arguments.execute(),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    say(Some(style("error").red()), &error.to_string());
    ExitCode::from(if matches!(error, Error::Invalid(_)) { 2 } else { 1 })
}

/// Writes to standard error, keeping any control characters from the data harmless.
fn say(label: Option<console::StyledObject<&str>>, message: &str) {
    let label = label.map(|label| format!("{}: ", label.bold().for_stderr())).unwrap_or_default();
    let text = format!("{label}{}\n", message.lines().map(printable).join("\n"));
    // If standard error is closed, there is nowhere left to say so.
    stderr().write_all(text.as_bytes()).ok();
}

fn say_notes(notes: &[String]) {
    notes.iter().for_each(|note| say(Some(style("note").cyan()), note));
}

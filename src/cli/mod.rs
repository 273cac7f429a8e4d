//! The `rowtime` command: its arguments, and what it says on the terminal.

mod bench;
mod check;
mod cluster;
mod explain;
mod grid;
mod interrupt;
mod lateness;
mod progress;
mod run;
mod script;
mod shell;
mod summary;
mod test;
mod tuning;
mod values;

use std::io::{Write, stderr};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use console::style;
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::sink::{Place, Staging, printable};

const EXAMPLES: &str = "\
Examples:
  rowtime run orders.sql --input orders=orders.parquet
  rowtime run orders.sql --input orders=archive/ --output counts.parquet
  rowtime check orders.sql --ksqldb
  rowtime lateness orders.sql --input orders=orders.parquet --try 0s,15m,4h
  rowtime --input orders=orders.parquet        (no command: the shell)

Exit status: 0 done, 1 the run failed, 2 the script or the arguments are wrong.";

const COMPLETION_EXAMPLES: &str = "\
Examples:
  rowtime completions bash > ~/.local/share/bash-completion/completions/rowtime
  rowtime completions zsh > ~/.zfunc/_rowtime
  rowtime completions fish > ~/.config/fish/completions/rowtime.fish";

/// Runs ksqlDB's time and window SQL over files. With no command, starts a shell.
#[derive(Parser)]
#[command(name = "rowtime", version, after_help = EXAMPLES, max_term_width = 100)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    shell: shell::Options,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Arguments>),
    Check(Box<check::Arguments>),
    Explain(Box<explain::Arguments>),
    Lateness(Box<lateness::Arguments>),
    Test(Box<test::Arguments>),
    Bench(Box<bench::Arguments>),
    Worker(Box<cluster::Arguments>),
    /// Print a script that completes rowtime's arguments in your shell
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completions {
        shell: Shell,
    },
}

impl Command {
    fn execute(self) -> Result<()> {
        match self {
            Command::Run(arguments) => arguments.execute(),
            Command::Check(arguments) => arguments.execute(),
            Command::Bench(arguments) => arguments.execute(),
            Command::Explain(arguments) => arguments.execute(),
            Command::Lateness(arguments) => arguments.execute(),
            Command::Test(arguments) => arguments.execute(),
            Command::Worker(arguments) => arguments.execute(),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "rowtime", &mut script);
                print(&String::from_utf8_lossy(&script))
            }
        }
    }
}

/// Does what the process's arguments say.
pub fn main() -> ExitCode {
    let Arguments { command, shell } = Arguments::parse();
    let outcome = command.map_or_else(|| shell.execute(), Command::execute);
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    say(Some(style("error").red()), &error.to_string());
    ExitCode::from(if matches!(error, Error::Invalid(_)) { 2 } else { 1 })
}

/// Writes to standard output, whose reader may have left.
fn print(text: &str) -> Result<()> {
    let mut outlet = Place::Stdout.open(&Staging::default())?;
    outlet.write_all(text.as_bytes())?;
    Ok(outlet.flush()?)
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

//! `rowtime` with no command.

mod catalog;
mod editor;
mod query;
mod session;

use std::io::{IsTerminal, Read, stdin};
use std::path::PathBuf;

use clap::Args;
use console::style;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use super::script::{Inputs, Settings};
use super::{interrupt, print, say};
use crate::error::{Error, Result};
use crate::run::Run;
use editor::Assistant;
use session::Session;

const HELP: &str = "\
End each statement with a semicolon. Tab completes, Ctrl-R searches the history, Ctrl-C cancels a
query, and Ctrl-D or `exit` leaves.

  CREATE STREAM s WITH (PATH='s.parquet');    read a file, folder, glob or URL
  CREATE STREAM | TABLE … AS SELECT …;        name a query
  SELECT … EMIT CHANGES | FINAL;              every update, or each window as it closes
  SELECT … FROM t WHERE …;                    a table as it stands at the end
  SHOW STREAMS | TABLES | TOPICS | FUNCTIONS;
  DESCRIBE name;  DESCRIBE FUNCTION name;
  EXPLAIN name | SELECT …;
  PRINT topic [LIMIT n];
  RUN SCRIPT 'file.sql';
";

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    settings: Settings,

    #[command(flatten)]
    inputs: Inputs,
}

impl Options {
    pub fn execute(self) -> Result<()> {
        if self.inputs.reads_standard_input() {
            return Err(Error::Invalid(
                "the shell reads its statements from standard input, so no input can be -".into(),
            ));
        }
        let mut session = Session::new(self.inputs.apply(self.settings.apply(Run::new(""))))?;
        if stdin().is_terminal() {
            return converse(session);
        }
        let mut text = String::new();
        stdin()
            .read_to_string(&mut text)
            .map_err(|error| Error::Invalid(format!("cannot read the statements: {error}")))?;
        session.take(&text, None).map(drop)
    }
}

fn converse(mut session: Session) -> Result<()> {
    let broken = |error: ReadlineError| Error::Failed(format!("cannot use the terminal: {error}"));
    let config = Config::builder()
        .completion_type(CompletionType::List)
        .max_history_size(1000)
        .map_err(broken)?;
    let mut editor =
        Editor::<Assistant, FileHistory>::with_config(config.build()).map_err(broken)?;
    let history = history_file();
    // A first session has no history, and one that cannot be kept is no reason to stop.
    history.iter().for_each(|file| _ = editor.load_history(file));
    interrupt::cancel_queries(session.running.clone())?;
    print(&format!("rowtime {}. Type `help` for help.\n", env!("CARGO_PKG_VERSION")))?;
    loop {
        editor.set_helper(Some(Assistant::new(&session.outline)));
        let text = match editor.readline("rowtime> ") {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(broken(error)),
        };
        editor.add_history_entry(text.trim()).map_err(broken)?;
        history.iter().for_each(|file| _ = editor.append_history(file));
        match session.take(&text, None) {
            Ok(flow) if flow.is_break() => return Ok(()),
            Ok(_) => {}
            Err(Error::Cancelled) => say(None, "Cancelled."),
            Err(error) => say(Some(style("error").red()), &error.to_string()),
        }
    }
}

/// `ROWTIME_HISTORY`, which may be empty for none, or else `~/.rowtime_history`.
fn history_file() -> Option<PathBuf> {
    match std::env::var_os("ROWTIME_HISTORY") {
        Some(file) => (!file.is_empty()).then(|| file.into()),
        None => Some(std::env::home_dir()?.join(".rowtime_history")),
    }
}

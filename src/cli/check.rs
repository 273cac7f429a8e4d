//! `rowtime check`

use clap::Args;
use console::style;

use super::script::Script;
use super::summary::count;
use super::{say, say_notes};
use crate::error::{Error, Result};

const EXAMPLES: &str = "\
Examples:
  rowtime check orders.sql
  rowtime check orders.sql --ksqldb
  rowtime check -e 'SELECT * FROM orders EMIT CHANGES;' --input orders=orders.parquet";

/// Validate a script without running it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// Also refuse what ksqlDB itself would refuse
    #[arg(long)]
    ksqldb: bool,

    #[command(flatten)]
    script: Script,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let checked = self.script.into_run()?.check()?;
        say_notes(&checked.notes);
        if self.ksqldb && !checked.beyond_ksqldb.is_empty() {
            for refusal in &checked.beyond_ksqldb {
                say(Some(style("ksqlDB").yellow()), refusal);
            }
            let places = count(checked.beyond_ksqldb.len() as u64, "place");
            return Err(Error::Invalid(format!(
                "rowtime can run the script, but ksqlDB would refuse it in {places}"
            )));
        }
        say(None, "The script is valid.");
        Ok(())
    }
}
